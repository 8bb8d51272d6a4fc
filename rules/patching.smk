# Pairs whose right answer flips, and a model, to the effect of each head; and those to tables and figures.

from senselens.stages.patching.plan import EFFECTS, flipping_pairs, patching_work

PATCHING = study.sections["patching"]
PATCHING_TABLES = tables("patching", "patching_checks")


rule patching:
    input:
        PATCHING_TABLES,
        figures("patching"),
    localrule: True


rule patch_pairs:
    """The share of the gap between a pair's texts that each head and MLP restores."""
    input:
        model=model_file,
        evaluation=measured_items,
        pairs=lambda w: flipping_pairs(study, w.task),
    output:
        EFFECTS,
    log:
        log_of(EFFECTS),
    conda:
        ENVIRONMENT
    threads: threads_for(patching_work)
    resources:
        **resources_for(patching_work),
    params:
        options=options(
            count=PATCHING.pairs,
            exact=PATCHING.exact,
            top=PATCHING.top,
            precision=precision,
            seed=study.config.seed,
        ),
    shell:
        model_step(
            "stages.patching.effects.patch_pairs --model {input.model:q} --items {input.evaluation:q}"
            " --pairs {input.pairs:q} --out {output:q} {params.options:q}"
        )


rule patching_tables:
    """All effects, and how much the top heads restore on other pairs."""
    input:
        study.files("patching", EFFECTS),
    output:
        PATCHING_TABLES,
    log:
        "logs/tables/patching.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("stages.patching.tables.patching_tables --effects {input:q} --out {output:q}")


rule patching_figures:
    """The effects, as layers by heads."""
    input:
        tables=PATCHING_TABLES,
    output:
        figures_output("patching"),
    log:
        "logs/figures/patching.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("patching")),
    shell:
        step(
            "stages.patching.figures.patching_figures --tables {input.tables:q} --out {output:q}"
            " {params.options:q}"
        )
