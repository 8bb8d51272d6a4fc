# Items and a model to pruning curves, and those to a table and figures.

from senselens.stages.pruning.plan import CURVES, HEAD_ORDERS, OUTCOMES, pruning_work

PRUNING = study.sections["pruning"]
PRUNING_TABLES = tables("pruning", "pruning_tests", "importance")


rule pruning:
    input:
        PRUNING_TABLES,
        verdicts("pruning"),
        figures("pruning"),
        study.files("pruning", CURVES),
    localrule: True


rule prune_heads:
    """Accuracy as more and more attention heads are switched off."""
    input:
        model=model_file,
        evaluation=lambda w: study.measured_items(w.task, w.model, uses_training=True),
        training=items("train"),
    output:
        curves=CURVES,
        outcomes=OUTCOMES,
        head_orders=HEAD_ORDERS,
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
            metric=metric,
            precision=precision,
            seed=study.config.seed,
        ),
    shell:
        model_step(
            "stages.pruning.curves.prune_heads --model {input.model:q} --items {input.evaluation:q}"
            " --training {input.training:q} --out {output.curves:q} --outcomes {output.outcomes:q}"
            " --head-orders {output.head_orders:q} {params.options:q}"
        )


rule pruning_table:
    """All curves, each order's test against the random ones, and the heads' importance."""
    input:
        outcomes=study.files("pruning", OUTCOMES),
        head_orders=study.files("pruning", HEAD_ORDERS),
    output:
        tables=PRUNING_TABLES,
        typed=verdicts("pruning"),
    log:
        "logs/tables/pruning.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(margins=MANIFEST.margins),
    shell:
        step(
            "stages.pruning.tables.pruning_table --outcomes {input.outcomes:q}"
            " --head-orders {input.head_orders:q} --out {output.tables:q} --typed {output.typed:q}"
            " {params.options:q}"
        )


rule pruning_figures:
    """Accuracy and cross-entropy against the share of heads that are off."""
    input:
        tables=PRUNING_TABLES,
    output:
        figures_output("pruning"),
    log:
        "logs/figures/pruning.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("pruning")),
    shell:
        step(
            "stages.pruning.figures.pruning_figures --tables {input.tables:q} --out {output:q}"
            " {params.options:q}"
        )
