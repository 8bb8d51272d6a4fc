"""Finds the task and the models that `senselens explain` names, and makes their page.

A name may be one of the study in this folder, a file that a study wrote, or any task or model.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from senselens import api
from senselens.errors import UserError, warn
from senselens.files import provenance_if_any, read_provenance
from senselens.files.paths import FINE_TUNED_MODEL, ITEMS, MODEL, fits_pattern
from senselens.items import Item, read_items
from senselens.models.fetch import fetch
from senselens.models.precision import precision_here
from senselens.models.resolved import ResolvedModel, read_resolved
from senselens.models.spec import ONLY_RESULTS, Precision, PrecisionSetting
from senselens.stages import STAGES
from senselens.study.build import build_study
from senselens.study.own_task import with_own_tasks
from senselens.study.study import Study
from senselens.tasks.catalogue import usual_metric
from senselens.tasks.spec import TaskSpec
from senselens.tasks.splits import load_part
from senselens.workflow.read_config import read_config

CONFIG = Path("config.yaml")


class NameAndOptions(NamedTuple):
    """A task or a model as the command names it. One that has options is not looked up in a study."""

    name: str
    options: dict[str, Any]


class FoundTask(NamedTuple):
    name: str
    spec: TaskSpec | None  # A study's items file has none.
    metric: str
    items: Sequence[Item]


class FoundModel(NamedTuple):
    resolved: ResolvedModel
    label: str
    precision: Precision


def with_given_options(name: str, **options: Any) -> NameAndOptions:
    """Return a name with those of the command's options that the user has given."""
    return NameAndOptions(
        name, {key: value for key, value in options.items() if value is not None and value is not False}
    )


def is_items_file(text: str) -> bool:
    """Return whether it is a study's items file. A user's file at such a path has no provenance."""
    return bool(fits_pattern(ITEMS, Path(text)) and Path(text).is_file() and provenance_if_any(Path(text)))


def is_model_file(text: str) -> bool:
    """Return whether it is a file in which a study has noted a model's weights and settings."""
    return Path(text).is_file() and any(
        fits_pattern(pattern, Path(text)) for pattern in (MODEL, FINE_TUNED_MODEL)
    )


def study_here() -> Study | None:
    """Return the study in this folder's config.yaml, or None if there is none.

    The file may be another program's, so a fault in it does not stop the command.
    """
    try:
        return build_study(read_config([CONFIG], {}), STAGES) if CONFIG.is_file() else None
    except UserError as error:
        warn(f"The names in {CONFIG} are not used, because it has an error. {error}")
        return None


def model_in_study(study: Study, name: str) -> ResolvedModel | None:
    """Return the model that the study lists or fine-tunes under this name, or else None.

    A series stands for its last checkpoint.
    """
    if name in study.models or name in study.series:
        if study.base(name).place == "deleted":
            raise UserError(f"The weights of {name} have been deleted. Choose another checkpoint.")
        if study.base(name).place == "results":
            raise UserError(f"{name} cannot answer a question, because {ONLY_RESULTS}. Choose another model.")
        return fetch(study.base(name))
    if Path(name).exists() or not study.tuning(name):
        return None
    if not (path := Path(study.model_file(name))).exists():
        raise UserError(f"{name} has not been trained yet. Train it with: senselens run {path}")
    return read_resolved(path)


def find_task(task: NameAndOptions, study: Study | None) -> FoundTask:
    name, options = task
    if not options and is_items_file(name):
        published_metric = read_provenance(Path(name))["protocol"]["metric"]
        return FoundTask(Path(name).parent.name, None, published_metric or "acc", read_items(Path(name)))
    if study and not options and (name in study.tasks or not Path(name).suffix):
        spec = study.task(name)
        return FoundTask(
            spec.name, spec, study.metric(name), load_part(spec, "eval", seed=study.config.seed).items
        )
    loaded = api.load_task(name, shots=0, **options)
    return FoundTask(loaded.spec.name, loaded.spec, usual_metric(loaded.spec), loaded.items)


def find_model(
    model: NameAndOptions, study: Study | None, task: FoundTask, precision: PrecisionSetting
) -> FoundModel:
    name, options = model
    if study and not options and (resolved := model_in_study(study, name)):
        label = str(study.subject(resolved.name).label(task.name))
        precision = study.precision(name) if precision == "auto" else precision
    else:
        is_stored = not options and is_model_file(name)
        resolved = read_resolved(Path(name)) if is_stored else api.resolve_model(name, options)
        label = resolved.name
    with_task = with_own_tasks(resolved, [task.spec]) if task.spec else resolved
    return FoundModel(with_task, label, precision_here(resolved, precision))


def explanation_page(
    models: Sequence[NameAndOptions],
    task: NameAndOptions,
    row: int,
    metric: str | None,
    precision: PrecisionSetting,
) -> str:
    """Return the page that explains the answer of one model, or of two, to the item in this row."""
    study = study_here()
    asked = find_task(task, study)
    if not (items := [item for item in asked.items if item.row == row]):
        first, last = asked.items[0].row, asked.items[-1].row
        raise UserError(f"{task.name} has no item in row {row}. Its rows go from {first} to {last}.")
    resolved, labels, precisions = zip(
        *(find_model(model, study, asked, precision) for model in models), strict=True
    )
    if len(set(labels)) < len(labels):
        labels = tuple(model.name for model in models)
    from senselens.stages.explanations.explain import (
        pages,  # It imports torch, so wrong names are refused first.
    )

    return pages(resolved, labels, asked.name, items, metric or asked.metric, precisions)[row]
