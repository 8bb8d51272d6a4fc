"""From an entry that names a folder of results to the models that it holds."""

from collections.abc import Iterator
from typing import NamedTuple

from senselens.errors import UserError
from senselens.models.spec import ModelSpec
from senselens.results.positions import checkpoints_of
from senselens.results.stored import StoredModel, StoredResults
from senselens.results.subjects import Checkpoint, Run
from senselens.study.config import ModelEntry

KEYS_FOR_RESULTS = {
    "name",
    "id",
    "path",
    "runs",
    "shots",
    "one_run",
    "finished",
    "tokens_per_step",
    "settings",
}


class StoredEntry(NamedTuple):
    spec: ModelSpec
    checkpoint: Checkpoint | None
    model: StoredModel


def refuse_keys_for_weights(entry: ModelEntry, path: str) -> None:
    if unfit := sorted(entry.model_dump(exclude_defaults=True).keys() - KEYS_FOR_RESULTS):
        raise UserError(
            f"{path} holds results, and no weights, so `{unfit[0]}` can change nothing. Remove it."
        )


def run_name(name: str, results: StoredResults, age: int) -> str:
    """Return the name of a folder's run. The newest has the age 0, and the entry's own name."""
    return f"{name}-old{len(results.runs) - age}" if age else name


def stored_entries(entry: ModelEntry, name: str, path: str, results: StoredResults) -> Iterator[StoredEntry]:
    """Yield each model or checkpoint of a folder of results."""
    for age, stored_run in enumerate(results.runs):
        models, planned = stored_run.models, stored_run.planned_steps
        if (last_step := models[-1].step) is None:
            yield StoredEntry(ModelSpec(name, "results", path), None, models[0])
            continue
        run = Run(
            run_name(name, results, age),
            replaced_by=name if age else None,
            is_finished=(entry.finished and not age) or bool(planned and last_step >= planned),
            planned_steps=planned,
        )
        steps, tokens = [model.step for model in models], [model.tokens for model in models]
        tokens_per_step = None if age else entry.tokens_per_step
        checkpoints = checkpoints_of(run, list(map(str, steps)), steps, tokens, tokens_per_step)
        for checkpoint, model in zip(checkpoints, models, strict=True):
            yield StoredEntry(ModelSpec(checkpoint.name, "results", path, series=run.name), checkpoint, model)
