# Reasoning items and a model to pooled attention, that to probe scores, and those to tables and figures.

from senselens.stages.probing.plan import FEATURES, NOISE_SUBSETS, PROBES, features_files, features_work

PROBING = study.sections["probing"]
PROBING_TABLES = tables("probing", "probing_layers", "noise")


rule probing:
    input:
        PROBING_TABLES,
        figures("probing"),
    localrule: True


rule save_features:
    """The attention that each statement gets, from the model and from untrained copies of it."""
    input:
        model=model_file,
        evaluation=measured_items,
        training=shot_items,
    output:
        FEATURES,
    log:
        log_of(FEATURES),
    conda:
        ENVIRONMENT
    threads: threads_for(features_work)
    resources:
        **resources_for(features_work),
    params:
        options=options(
            count=PROBING.items, shots=shot_count, seed=study.config.seed, metric=metric, precision=precision
        ),
    shell:
        model_step(
            "stages.probing.features.save_features --model {input.model:q} --items {input.evaluation:q}"
            " --training {input.training:q} --out {output:q} {params.options:q}"
        )


rule run_probes:
    """Probe scores by layer, and the noise test. It runs no model."""
    input:
        lambda w: features_files(study, w.task, w.model),
    output:
        probes=PROBES,
        subsets=NOISE_SUBSETS,
    log:
        log_of(PROBES),
    conda:
        ENVIRONMENT
    resources:
        **resources_for(),
    params:
        options=options(neighbours=PROBING.neighbours, folds=PROBING.folds, seed=study.config.seed),
    shell:
        step(
            "stages.probing.scores.run_probes --features {input:q} --out {output.probes:q}"
            " --subsets {output.subsets:q} {params.options:q}"
        )


rule probing_tables:
    """Probe scores over all layers and by layer, and how they go with accuracy."""
    input:
        probes=study.files("probing", PROBES),
        subsets=study.files("probing", NOISE_SUBSETS),
    output:
        PROBING_TABLES,
    log:
        "logs/tables/probing.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step(
            "stages.probing.tables.probing_tables --probes {input.probes:q} --subsets {input.subsets:q}"
            " --out {output:q}"
        )


rule probing_figures:
    """Probe scores over the grid and by layer, where attention goes, and the noise test."""
    input:
        tables=PROBING_TABLES,
        features=[path for case in study.cases("probing") for path in features_files(study, *case)],
        subsets=study.files("probing", NOISE_SUBSETS),
    output:
        figures_output("probing"),
    log:
        "logs/figures/probing.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("probing")),
    shell:
        step(
            "stages.probing.figures.probing_figures --tables {input.tables:q} --out {output:q}"
            " --features {input.features:q} --subsets {input.subsets:q} {params.options:q}"
        )
