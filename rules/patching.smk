# Pairs whose right answer flips, and a model, to the effect of each head; and those to tables and figures.

from senselens.stages.patching.plan import EFFECTS, flipping_pairs, patching_work

PATCHING = study.sections["patching"]


rule patching:
    input:
        table("patching"),
        table("patching_checks"),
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
            "patch-pairs --model {input.model:q} --items {input.evaluation:q} --pairs {input.pairs:q}"
            " --out {output:q} {params.options:q}"
        )


rule patching_tables:
    """All effects, and how much the top heads restore on other pairs."""
    input:
        study.files("patching", EFFECTS),
    output:
        patching=table("patching"),
        checks=table("patching_checks"),
    log:
        log_of(table("patching")),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("patching-tables --effects {input:q} --patching {output.patching:q} --checks {output.checks:q}")


rule patching_figures:
    """The effects, as layers by heads."""
    input:
        table("patching"),
    output:
        figures_output("patching"),
    log:
        log_of(figures("patching")),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("patching-figures --patching {input:q} --out {output:q}")
