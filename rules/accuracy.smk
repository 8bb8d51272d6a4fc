# Items and a model to scores, and scores to the accuracy tables and figures.

from senselens.files import user_path
from senselens.files.paths import SCORES
from senselens.stages.accuracy.plan import ANSWERS, SHARD, TABLE_NAMES, TENSORBOARD
from senselens.stages.accuracy.plan import scores_work, shard_files, shard_work
from senselens.tasks.catalogue import usual_metric

ACCURACY_TABLES = tables(*TABLE_NAMES)


rule accuracy:
    input:
        ACCURACY_TABLES,
        verdicts("accuracy"),
        figures("accuracy"),
        ANSWERS,
        TENSORBOARD if study.config.accuracy.tensorboard else [],
    localrule: True


rule score_items:
    """A log-probability for each choice. For a long evaluation, it merges the shards."""
    input:
        model=model_file,
        evaluation=asked_items,
        shards=lambda w: shard_files(study, w.task, w.model, w.shots),
    output:
        SCORES,
    log:
        log_of(SCORES),
    priority: lambda wildcards: 1 + study.priority(wildcards.model)  # other stages find these in the cache
    conda:
        ENVIRONMENT
    threads: threads_for(scores_work)
    resources:
        **resources_for(scores_work),
    params:
        options=options(
            precision=precision,
            choices_alone=with_choices_alone,
            shots=shot_count,
            generate=study.config.accuracy.generate,
            last_words=with_last_words,
            bits_only=lambda w: study.is_bits_only(w.task),
            headline=lambda w: usual_metric(study.task(w.task)),
        ),
        reads=reads(scoring_libraries),
    shell:
        model_step(
            "stages.accuracy.scores.score_items --model {input.model:q} --items {input.evaluation:q}"
            " --merge {input.shards:q} --out {output:q} {params.options:q}",
            flags="{params.reads:q} ",
        )


rule score_shard:
    """The scores of every n-th item of a long evaluation."""
    input:
        model=model_file,
        evaluation=asked_items,
    output:
        SHARD,
    log:
        log_of(SHARD),
    wildcard_constraints:
        shard="[0-9]+",
        shards="[1-9][0-9]*",
    priority: lambda wildcards: 1 + study.priority(wildcards.model)
    conda:
        ENVIRONMENT
    threads: threads_for(shard_work)
    resources:
        **resources_for(shard_work),
    params:
        options=options(
            precision=precision,
            choices_alone=with_choices_alone,
            shots=shot_count,
            generate=study.config.accuracy.generate,
            last_words=with_last_words,
            bits_only=lambda w: study.is_bits_only(w.task),
            headline=lambda w: usual_metric(study.task(w.task)),
            shard=lambda w: [int(w.shard), int(w.shards)],
        ),
        reads=reads(scoring_libraries),
    shell:
        model_step(
            "stages.accuracy.scores.score_items --model {input.model:q} --items {input.evaluation:q}"
            " --out {output:q} {params.options:q}",
            flags="{params.reads:q} ",
        )


rule accuracy_tables:
    """The headline table, paired tests, baselines, and every prediction, also as sheets of answers in words."""
    input:
        scores=JUDGED_SCORES,
        stored_items=STORED_ITEMS,
    output:
        tables=ACCURACY_TABLES,
        answers=directory(ANSWERS),
        typed=verdicts("accuracy"),
    log:
        "logs/tables/accuracy.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("accuracy", reads_stored=True)),
        scores=all_of(JUDGED_SCORES),
    shell:
        step(
            "stages.accuracy.tables.accuracy_tables --scores {params.scores:q} --out {output.tables:q}"
            " --items {input.stored_items:q} --answers {output.answers:q} --typed {output.typed:q}"
            " {params.options:q}"
        )


rule accuracy_figures:
    """Accuracy against steps, chance, shots and model size."""
    input:
        verdicts("accuracy"),
    output:
        figures_output("accuracy"),
    log:
        "logs/figures/accuracy.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("stages.accuracy.figures.accuracy_figures --verdicts {input:q} --out {output:q}")


rule write_tensorboard:
    """The curves as TensorBoard events. They get a folder of their own, beside any that a trainer wrote."""
    input:
        verdicts("accuracy"),
    output:
        TENSORBOARD,
    log:
        log_of(TENSORBOARD),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(folder=user_path(study.config.accuracy.tensorboard or "") / "senselens"),
    shell:
        step(
            "stages.accuracy.tensorboard.write_events --verdicts {input:q} --out {output:q} {params.options:q}"
        )
