# Items and a model to scores, and scores to the accuracy tables and figures.

from senselens.stages.accuracy.plan import SCORES, SHARD, scores_files, scores_work, shard_files, shard_work
from senselens.stages.accuracy.plan import ANSWERS, TABLES, final_scores_files, kept_files
from senselens.stages.accuracy.plan import reference_model, task_roles

ACCURACY = study.sections["accuracy"]
ACCURACY_TABLES = [table(name) for name in TABLES]


rule accuracy:
    input:
        ACCURACY_TABLES,
        figures("accuracy"),
        ANSWERS,
    localrule: True


rule score_items:
    """A log-probability for each choice. For a long evaluation, it merges the shards."""
    input:
        model=model_file,
        evaluation=measured_items,
        training=shot_items,
        shards=lambda w: shard_files(study, w.task, w.model, w.shots),
    output:
        SCORES,
    log:
        log_of(SCORES),
    priority: 1  # so that other stages find these scores in the cache
    conda:
        ENVIRONMENT
    threads: threads_for(scores_work)
    resources:
        **resources_for(scores_work),
    params:
        options=options(
            precision=precision,
            choices_alone=with_choices_alone,
            uses_blend=uses_blend,
            shots=shot_count,
            seed=lambda w: study.config.seed if shot_count(w) else 0,
        ),
    shell:
        model_step(
            "score-items --model {input.model:q} --items {input.evaluation:q} --training {input.training:q}"
            " --merge {input.shards:q} --out {output:q} {params.options:q}"
        )


rule score_shard:
    """The scores of every n-th item of a long evaluation."""
    input:
        model=model_file,
        evaluation=measured_items,
        training=shot_items,
    output:
        SHARD,
    log:
        log_of(SHARD),
    wildcard_constraints:
        shard="[0-9]+",
        shards="[1-9][0-9]*",
    conda:
        ENVIRONMENT
    threads: threads_for(shard_work)
    resources:
        **resources_for(shard_work),
    params:
        options=options(
            precision=precision,
            choices_alone=with_choices_alone,
            uses_blend=uses_blend,
            shots=shot_count,
            seed=lambda w: study.config.seed if shot_count(w) else 0,
            shard=lambda w: [int(w.shard), int(w.shards)],
        ),
    shell:
        model_step(
            "score-items --model {input.model:q} --items {input.evaluation:q} --training {input.training:q}"
            " --out {output:q} {params.options:q}"
        )


rule accuracy_tables:
    """The headline table, paired tests between checkpoints and models, baselines, and every prediction."""
    input:
        scores_files(study),
    output:
        ACCURACY_TABLES,
    log:
        log_of(table("accuracy")),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(
            roles=task_roles(study), kept=kept_files(study), reference=reference_model(study) or ""
        ),
    shell:
        step("accuracy-tables --scores {input:q} --out {output:q} {params.options:q}")


rule write_answers:
    """Each model's answers in words, as a sheet for each task."""
    input:
        final_scores_files(study),
    output:
        directory(ANSWERS),
    log:
        log_of(ANSWERS),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(roles=task_roles(study)),
    shell:
        step("write-answers --scores {input:q} --out {output:q} {params.options:q}")


rule accuracy_figures:
    """Accuracy against steps, chance, shots and model size."""
    input:
        summary=table("summary"),
        accuracy=table("accuracy"),
    output:
        figures_output("accuracy"),
    log:
        log_of(figures("accuracy")),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(bases=study.bases("accuracy")),
    shell:
        step(
            "accuracy-figures --summary {input.summary:q} --accuracy {input.accuracy:q} --out {output:q}"
            " {params.options:q}"
        )
