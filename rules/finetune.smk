# A model and training items to a checkpoint, and its scores to the fine-tuning tables and figures.

from senselens.files.paths import CHECKPOINT, FINE_TUNED_MODEL, SCORES, STEP_SCORES
from senselens.models.folders import TRAINING_FILE
from senselens.stages.finetune.plan import (
    FROZEN,
    frozen_work,
    steps_with_choices_alone,
    steps_work,
    training_work,
    tuning_of,
)

FINETUNE_TABLES = tables("finetune", "seeds", "training", "transfer", "steps")


rule finetune:
    input:
        FINETUNE_TABLES,
        verdicts("finetune"),
        figures("finetune"),
    localrule: True


rule fine_tune:
    """Trains results/checkpoints/{model}, unless it is there already from the same base, items and settings.

    The checkpoint is not an output, because Snakemake would delete it before its replacement is whole.
    """
    input:
        base=lambda w: study.model_file(tuning_of(study, w.model).base),
        training=lambda w: ITEMS.format(task=tuning_of(study, w.model).task, part="train"),
    output:
        FINE_TUNED_MODEL,
    log:
        log_of(CHECKPOINT),
    priority: 2  # it takes long, and many jobs wait for it
    conda:
        ENVIRONMENT
    threads: threads_for(training_work)
    resources:
        **resources_for(training_work),
        processes=1,
    params:
        options=options(
            checkpoint=lambda w: CHECKPOINT.format(model=w.model),
            recipe=lambda w: study.recipe(tuning_of(study, w.model).recipe),
            seed=lambda w: tuning_of(study, w.model).seed,
        ),
    shell:
        model_step(
            "stages.finetune.fine_tune.fine_tune --model {input.base:q} --items {input.training:q}"
            " --out {output:q} {params.options:q}",
            flags="--processes {resources.processes} ",
        )


rule score_steps:
    """The scores of each step that a recipe's `keep_every` saved."""
    input:
        model=model_file,
        evaluation=measured_items,
    output:
        STEP_SCORES,
    log:
        log_of(STEP_SCORES),
    conda:
        ENVIRONMENT
    threads: threads_for(steps_work)
    resources:
        **resources_for(steps_work),
    params:
        options=options(precision=precision, choices_alone=lambda w: steps_with_choices_alone(study, w.task)),
        # The model's file stays the same if only `keep_every` changes, but the record of its training does not.
        reads=reads(lambda w: [*scoring_libraries(w), Path(CHECKPOINT.format(model=w.model), TRAINING_FILE)]),
    shell:
        model_step(
            "stages.finetune.kept_steps.score_steps --model {input.model:q} --items {input.evaluation:q}"
            " --out {output:q} {params.options:q}",
            flags="{params.reads:q} ",
        )


rule score_frozen:
    """The control for a fine-tuned model: its frozen base, with the scores weighed anew."""
    input:
        model=lambda w: study.model_file(tuning_of(study, w.model).base),
        scores=lambda w: SCORES.format(task=w.task, model=tuning_of(study, w.model).base, shots=0),
        training=items("train"),
    output:
        FROZEN,
    log:
        log_of(FROZEN),
    conda:
        ENVIRONMENT
    threads: threads_for(frozen_work)
    resources:
        **resources_for(frozen_work),
    params:
        options=options(
            recipe=lambda w: study.recipe(tuning_of(study, w.model).recipe),
            seed=lambda w: tuning_of(study, w.model).seed,
            precision=lambda w: execution.precisions.of(tuning_of(study, w.model).base),
        ),
    shell:
        model_step(
            "stages.finetune.frozen.score_frozen --model {input.model:q} --scores {input.scores:q}"
            " --training {input.training:q} --out {output:q} {params.options:q}"
        )


rule finetune_tables:
    """Each fine-tuned model against its base, on its own task and on others; its seeds, curves and steps."""
    input:
        models=[study.model_file(name) for name in study.tunings],
        scores=study.files("finetune", SCORES, shots=0) + study.kept_steps_files("finetune"),
        frozen=[FROZEN.format(task=tuning.task, model=name) for name, tuning in study.tunings.items()],
    output:
        tables=FINETUNE_TABLES,
        typed=verdicts("finetune"),
    log:
        "logs/tables/finetune.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(tunings=study.tunings, manifest=manifest_for("finetune")),
    shell:
        step(
            "stages.finetune.tables.finetune_tables --models {input.models:q} --scores {input.scores:q}"
            " --frozen {input.frozen:q} --out {output.tables:q} --typed {output.typed:q} {params.options:q}"
        )


rule finetune_figures:
    """The gains, their spread over seeds, and the training curves."""
    input:
        tables=FINETUNE_TABLES,
    output:
        figures_output("finetune"),
    log:
        "logs/figures/finetune.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("finetune")),
    shell:
        step(
            "stages.finetune.figures.finetune_figures --tables {input.tables:q} --out {output:q}"
            " {params.options:q}"
        )
