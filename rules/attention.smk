# Items and a model to attention maps and head scores, and those to a table, figures and the viewer.

from senselens.files.paths import EXPLANATIONS
from senselens.files.paths import VIEWER
from senselens.stages.attention.plan import HEAD_SCORES_FILE, INDUCTION, MAPS, heads_work, maps_work

ATTENTION = study.sections["attention"]


rule attention:
    input:
        tables("heads"),
        figures("attention"),
        VIEWER,
        study.files("explanations", EXPLANATIONS),
    localrule: True


rule save_attention:
    """Full attention maps of a few items, and attention pooled over many."""
    input:
        model=model_file,
        evaluation=items("eval"),
    output:
        MAPS,
    log:
        log_of(MAPS),
    conda:
        ENVIRONMENT
    threads: threads_for(maps_work)
    resources:
        **resources_for(maps_work),
    params:
        options=options(
            rows=ATTENTION.rows,
            texts=ATTENTION.texts,
            pooled_items=ATTENTION.items,
            max_megabytes=ATTENTION.max_megabytes,
            seed=study.config.seed,
            precision=precision,
        ),
    shell:
        model_step(
            "stages.attention.tensors.save_attention --model {input.model:q} --items {input.evaluation:q}"
            " --out {output:q} {params.options:q}"
        )


rule score_heads:
    """What kind of head each head is, measured on repeated random tokens."""
    input:
        model_file,
    output:
        scores=HEAD_SCORES_FILE,
        induction=INDUCTION,
    log:
        log_of(HEAD_SCORES_FILE),
    conda:
        ENVIRONMENT
    threads: threads_for(heads_work)
    resources:
        **resources_for(heads_work),
    params:
        options=options(seed=study.config.seed, precision=precision),
    shell:
        model_step(
            "stages.attention.induction.score_heads --model {input:q} --out {output.scores:q}"
            " --induction {output.induction:q} {params.options:q}"
        )


rule heads_table:
    """Every head's scores, and how fine-tuning changed them."""
    input:
        study.files("attention", HEAD_SCORES_FILE),
    output:
        tables("heads"),
    log:
        "logs/tables/heads.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("attention")),
    shell:
        step("stages.attention.tables.heads_table --scores {input:q} --out {output:q} {params.options:q}")


rule attention_figures:
    """One layer's attention maps, the head scores, and the induction test."""
    input:
        maps=study.files("attention", MAPS),
        scores=study.files("attention", HEAD_SCORES_FILE),
        induction=study.files("attention", INDUCTION),
    output:
        figures_output("attention"),
    log:
        log_of(figures("attention")),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(layer=ATTENTION.layer, manifest=manifest_for("attention")),
    shell:
        step(
            "stages.attention.figures.attention_figures --attention {input.maps:q} --heads {input.scores:q}"
            " --induction {input.induction:q} --out {output:q} {params.options:q}"
        )


rule build_viewer:
    """The offline page for exploring attention maps."""
    input:
        maps=study.files("attention", MAPS),
        scores=study.files("attention", HEAD_SCORES_FILE),
    output:
        report(VIEWER, caption="captions/viewer.rst", category="attention"),
    log:
        log_of(VIEWER),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("attention")),
    shell:
        step(
            "stages.attention.viewer.build_viewer --attention {input.maps:q} --heads {input.scores:q}"
            " --out {output:q} {params.options:q}"
        )
