# Items and a model to attention maps and head scores, and those to a table, figures and the viewer.

from senselens.stages.attention.plan import EXPLANATIONS, HEAD_SCORES_FILE, INDUCTION, MAPS, VIEWER
from senselens.stages.attention.plan import explained_models, explaining_work, heads_work, maps_work

ATTENTION = study.sections["attention"]


rule attention:
    input:
        table("heads"),
        figures("attention"),
        VIEWER,
        study.files("attention", EXPLANATIONS),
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
            "save-attention --model {input.model:q} --items {input.evaluation:q} --out {output:q}"
            " {params.options:q}"
        )


rule explain_rows:
    """For each of a few items, a page on the tokens, words, layers and heads that decided the answer."""
    input:
        models=lambda w: explained_models(study, w.model),
        evaluation=items("eval"),
    output:
        directory(EXPLANATIONS),
    log:
        "logs/explanations/{task}/{model}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(explaining_work)
    resources:
        **resources_for(explaining_work),
    params:
        options=options(rows=ATTENTION.rows, precision=precision),
    shell:
        model_step(
            "explain-rows --models {input.models:q} --items {input.evaluation:q} --out {output:q}"
            " {params.options:q}"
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
            "score-heads --model {input:q} --out {output.scores:q} --induction {output.induction:q}"
            " {params.options:q}"
        )


rule heads_table:
    """Every head's scores, and how fine-tuning changed them."""
    input:
        study.files("attention", HEAD_SCORES_FILE),
    output:
        table("heads"),
    log:
        log_of(table("heads")),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(bases=study.bases("attention")),
    shell:
        step("heads-table --scores {input:q} --heads {output:q} {params.options:q}")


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
        options=options(layer=ATTENTION.layer, bases=study.bases("attention")),
    shell:
        step(
            "attention-figures --maps {input.maps:q} --scores {input.scores:q}"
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
    shell:
        step("build-viewer --maps {input.maps:q} --scores {input.scores:q} --out {output:q}")
