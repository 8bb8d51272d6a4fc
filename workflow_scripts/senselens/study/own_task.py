"""Which tasks a checkpoint's blend was fitted for. On any other, the model is scored as a language model."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from senselens.errors import UserError
from senselens.models import folders
from senselens.models.spec import ModelSpec
from senselens.models.trained_on import item_hash
from senselens.tasks.spec import TaskSpec
from senselens.tasks.splits import read_source

Spec = TypeVar("Spec", bound=ModelSpec)


def was_trained_on(folder: Path, task: TaskSpec) -> bool:
    """Return whether the checkpoint in a folder was trained on any of a task's items."""
    with suppress(UserError, OSError):
        trained = set((folder / folders.TRAINED_FILE).read_text(encoding="utf-8").split())
        items = read_source(task, "train" if task.has_train else "eval").items
        return not trained.isdisjoint(map(item_hash, items))
    return False


def with_own_tasks(model: Spec, tasks: Iterable[TaskSpec]) -> Spec:
    """Return the model with the names of the tasks that its blend was fitted for.

    The checkpoint records its task's name. A user's own task may have been renamed, so there the items are
    compared too.
    """
    folder = Path(model.source)
    if model.place != "folder" or not (folder / folders.BLEND_FILE).exists():
        return model
    record = folder / folders.TRAINING_FILE
    recorded_name = folders.read_settings(record).get("task") if record.exists() else None
    maybe_renamed = (
        task
        for task in tasks
        if task.name != recorded_name and (not recorded_name or task.reader == "questions")
    )
    names = [recorded_name, *(task.name for task in maybe_renamed if was_trained_on(folder, task))]
    return replace(model, own_tasks=tuple(filter(None, names)))
