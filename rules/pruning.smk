# Items and a model to pruning curves, and those to a table and figures.

from senselens.stages.pruning.plan import CURVES, pruning_work

PRUNING = study.sections["pruning"]


rule pruning:
    input:
        table("pruning"),
        figures("pruning"),
    localrule: True


rule prune_heads:
    """Accuracy as more and more attention heads are switched off."""
    input:
        model=model_file,
        evaluation=lambda w: study.measured_items(w.task, w.model, uses_training=True),
        training=items("train"),
    output:
        CURVES,
    log:
        log_of(CURVES),
    conda:
        ENVIRONMENT
    threads: threads_for(pruning_work)
    resources:
        **resources_for(pruning_work),
    params:
        options=options(
            orders=PRUNING.orders,
            fractions=PRUNING.fractions,
            random_seeds=PRUNING.random_seeds,
            measured_items=PRUNING.items,
            order_items=PRUNING.order_items,
            precision=precision,
            seed=study.config.seed,
        ),
    shell:
        model_step(
            "prune-heads --model {input.model:q} --items {input.evaluation:q} --training {input.training:q}"
            " --out {output:q} {params.options:q}"
        )


rule pruning_table:
    """All curves, with the random order's seeds as a mean and a range."""
    input:
        study.files("pruning", CURVES),
    output:
        table("pruning"),
    log:
        log_of(table("pruning")),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("pruning-table --curves {input:q} --pruning {output:q}")


rule pruning_figures:
    """Accuracy and cross-entropy against the share of heads that are off."""
    input:
        table("pruning"),
    output:
        figures_output("pruning"),
    log:
        log_of(figures("pruning")),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("pruning-figures --pruning {input:q} --out {output:q}")
