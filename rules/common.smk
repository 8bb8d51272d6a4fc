# What all rule files use. They share one namespace, so give each new name to one thing only.

import shlex
from functools import partial
from pathlib import Path

from senselens.files.paths import FIGURES, ITEMS, TABLE, VERDICTS
from senselens.stages.accuracy.plan import needs_choices_alone, needs_last_words
from senselens.study.manifest import for_stage, manifest_of
from senselens.tasks.splits import part_and_shots, source_files
from senselens.workflow.arguments import shortened_arguments
from senselens.workflow.execution import options, reads, version_file


def shell_text(words):
    """Return words as part of a rule's command, safe from the shell and from Snakemake's formatting."""
    return shlex.join(words).replace("{", "{{").replace("}", "}}")


LAUNCHER = shell_text(execution.launcher)
CACHE = shell_text([f"--cache={study.config.cache or ''}"])
ENVIRONMENT = "../envs/senselens.yaml"
MANIFEST, JUDGED_SCORES = manifest_of(study), study.judged_scores_files()
# The items files that stored results are matched with.
STORED_ITEMS = sorted({case.study_items for case in study.stored_cases()})
manifest_for = partial(for_stage, MANIFEST, study)
threads_for, resources_for = execution.threads_for, execution.resources_for


def step(command, flags=""):
    """Return the shell command that runs a step. `snakemake -p` prints it, and it runs by itself."""
    return f"{LAUNCHER} --threads {{threads}} {flags}--log {{log:q}} {command}"


def model_step(command, flags=""):
    """Return the shell command of a step that runs a model, on the job's GPUs if it has any."""
    return step(command, f"--model --gpus {{resources.gpu}} {CACHE} {flags}")


def log_of(result):
    """Return a result's log. For example, results/heads/{model}.csv has logs/heads/{model}.log."""
    return result.replace("results/", "logs/", 1).rsplit(".", 1)[0] + ".log"


def items(part):
    """Return the pattern of one part of each task's items, such as "eval" or "train"."""
    return ITEMS.replace("{part}", part)


def tables(*names):
    return [TABLE.format(name=name) for name in names]


def verdicts(stage):
    return VERDICTS.format(stage=stage)


def all_of(files):
    """Return a parameter that lists files which may be too many for one command, such as all scores."""
    return lambda wildcards: shortened_arguments(files)


def figures(stage):
    return FIGURES.format(stage=stage)


def figures_output(stage):
    """Return the stage's folder of figures as an output, which `snakemake --report` shows too."""
    folder = directory(figures(stage))
    return report(folder, patterns=["{figure}.png"], caption="captions/figure.rst", category=stage)


def model_file(wildcards):
    return study.model_file(wildcards.model)


def measured_items(wildcards):
    """Return the evaluation items, less any that the model is fine-tuned on or is shown as shots."""
    return study.measured_items(wildcards.task, wildcards.model, uses_training=shot_count(wildcards) > 0)


def asked_items(wildcards):
    """Return the items as the model is asked them, with their shots."""
    return study.asked_items(wildcards.task, wildcards.model, shot_count(wildcards))


def shot_count(wildcards):
    return int(wildcards.get("shots", 0))


def shot_items(wildcards):
    """Return the training items, if there are shots to draw from them."""
    return ITEMS.format(task=wildcards.task, part="train") if shot_count(wildcards) else []


def precision(wildcards):
    return execution.precisions.of(wildcards.model)


def metric(wildcards):
    return study.metric(wildcards.task)


def scoring_libraries(wildcards):
    """Return files that change with torch and transformers, so that no comparison mixes two versions."""
    if execution.snakemake.uses_conda:
        return [Path(workflow.basedir, "envs/senselens.yaml")]
    return list(map(version_file, ("torch", "transformers")))


def items_seed(wildcards):
    """Return the seed if it draws a sample or shots, or halves the task. Otherwise return 0.

    A seed that changes nothing must not make the items stale.
    """
    is_sampled = wildcards.part != "train" and study.sample(wildcards.task)
    is_halved = wildcards.part != "eval" and not study.task(wildcards.task).has_train
    return study.config.seed if is_sampled or is_halved or "-k" in wildcards.part else 0


def items_sources(wildcards):
    """Return the task's files. If lm-eval makes the items, its version counts too."""
    task = study.task(wildcards.task)
    libraries = [version_file("lm_eval")] if task.reader == "lm_eval" else []
    return source_files(task, *part_and_shots(wildcards.part)) + libraries


def with_choices_alone(wildcards):
    return needs_choices_alone(study, wildcards.task, wildcards.model, shot_count(wildcards))


def with_last_words(wildcards):
    return needs_last_words(study, wildcards.task, wildcards.model, shot_count(wildcards))
