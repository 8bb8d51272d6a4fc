"""The accuracy stage's result paths and jobs. Its config section is in study/config.py."""

import math
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from senselens.files import provenance_if_any
from senselens.files.paths import SCORES
from senselens.study.config import BUILT_IN_HEADLINES
from senselens.study.resources import Work
from senselens.study.stage import Stage
from senselens.study.study import Case, Study, unknown_names

SHARD = "results/shards/{task}/{model}/k{shots}.{shard}-of-{shards}.csv"
TENSORBOARD = "results/tensorboard.json"  # says where the events were written
ANSWERS = "results/answers"
TABLE_NAMES = (
    *("summary", "changes", "trends", "breaks", "category_changes", "category_trends", "signal", "suites"),
    *("categories", "formats", "accuracy", "comparisons", "baselines", "predictions"),
)
SHARD_FLOPS = 1e16  # about a quarter of an hour on a GPU


def errors(study: Study) -> Iterator[str]:
    settings = study.config.accuracy
    if isinstance(settings.metric, dict):
        yield from unknown_names("accuracy.metric", settings.metric, list(study.tasks))
    for task, metric in study.named_metrics().items():
        if not any(
            scores.is_log and task in (None, scores.task)
            for model in study.stored.values()
            for scores in model.scores
        ):
            yield from unknown_names("accuracy.metric", [metric], BUILT_IN_HEADLINES)
    if settings.reference:
        yield from unknown_names(
            "accuracy.reference", [settings.reference], [*study.models, *study.series, *study.seeds]
        )
    if settings.tensorboard and not find_spec("tensorboard"):
        yield "accuracy.tensorboard: this needs a package: pip install tensorboard"


def remarks(study: Study) -> Iterator[tuple[Case, str]]:
    for case, shots in study.grid.items():
        if any(shots) and not study.takes_shots(*case):
            yield (
                case,
                "a model that was fine-tuned to score the choices takes no shots, so it is scored without",
            )


def is_shown(study: Study, model: str) -> bool:
    """Return whether the report shows a model's single answers. Of a run, it shows the last checkpoint's."""
    return model not in study.checkpoints or study.series[study.checkpoints[model].run.name] == model


def earlier_settings(task: str, model: str, shots: int) -> dict[str, Any]:
    """Return how a checkpoint was scored before, so that it is not scored again only to give less."""
    return provenance_if_any(Path(SCORES.format(task=task, model=model, shots=shots))).get("settings", {})


def needs_choices_alone(study: Study, task: str, model: str, shots: int) -> bool:
    """A series needs this baseline only at its last checkpoint. A fine-tune always gets it on its task."""
    tuning = study.tuning(model)
    if study.metric(task) == "acc_pmi" or (tuning and tuning.task == task):
        return True
    if is_shown(study, model):
        return study.config.accuracy.choices_alone
    return earlier_settings(task, model, shots).get("choices_alone", False)


def needs_last_words(study: Study, task: str, model: str, shots: int) -> bool:
    """Return whether the model writes its own last word, as in LAMBADA. That word is only for display."""
    earlier = earlier_settings(task, model, shots)
    return is_shown(study, model) or earlier.get("last_words", bool(earlier))  # Release 3 always wrote them.


def shard_work(study: Study, task: str, model: str, shots: str, shard: str = "0", shards: str = "1") -> Work:
    # At worst, with padded rows, each item repeats the shots. The choices alone add about half.
    items = (1.5 + int(shots)) * study.item_count(task) / int(shards)
    return study.work(model, task, items)


def shard_files(study: Study, task: str, model: str, shots: str) -> list[str]:
    """The shards of a long evaluation. A short one has none."""
    # The size of a user's task is only a guess, and a shard must not come out empty.
    is_guess = study.task(task).reader in ("questions", "text", "lm_eval", "mmlu")
    needed = 1 if is_guess else math.ceil(shard_work(study, task, model, shots).flops / SHARD_FLOPS)
    count = min(study.config.accuracy.shards or needed, study.item_count(task))
    names = {"task": task, "model": model, "shots": shots, "shards": count}
    return (
        [SHARD.format(**names, shard=shard) for shard in range(count)]
        if count > 1 and study.base(model).place != "deleted"
        else []
    )


def scores_work(study: Study, task: str, model: str, shots: str) -> Work:
    """Merging shards runs no model."""
    return Work() if shard_files(study, task, model, shots) else shard_work(study, task, model, shots)


ACCURACY = Stage("accuracy", takes_deleted=True, needs_choices=False, errors=errors, remarks=remarks)
