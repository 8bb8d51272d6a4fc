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
    """One model or checkpoint in a folder of results."""

    spec: ModelSpec
    checkpoint: Checkpoint | None
    model: StoredModel


def refuse_keys_for_weights(entry: ModelEntry, path: str) -> None:
    """Refuse a key such as `chat` in the entry of a folder of results, where it could change nothing."""
    if unfit := sorted(entry.model_dump(exclude_defaults=True).keys() - KEYS_FOR_RESULTS):
        raise UserError(
            f"{path} holds results, and no weights, so `{unfit[0]}` can change nothing. Remove it."
        )


def stored_entries(entry: ModelEntry, name: str, path: str, results: StoredResults) -> Iterator[StoredEntry]:
    """Yield each model or checkpoint of a folder of results."""
    for stored_run in results.runs:
        models = stored_run.models
        planned = stored_run.planned_steps
        is_replaced = bool(stored_run.parted_because)
        if not models[0].label:
            yield StoredEntry(ModelSpec(name + stored_run.name_ending, "results", path), None, models[0])
            continue
        has_ended = models[-1].step is None or bool(planned and models[-1].step >= planned)
        run = Run(
            name + stored_run.name_ending,
            stored_run.unit,
            replaced_by=name if is_replaced else None,
            is_finished=(entry.finished and not is_replaced) or has_ended,
            planned_steps=planned,
        )
        labels, steps, tokens = zip(
            *((model.label, model.step, model.tokens) for model in models), strict=True
        )
        checkpoints = checkpoints_of(
            run, labels, steps, tokens, None if is_replaced else entry.tokens_per_step
        )
        for checkpoint, model in zip(checkpoints, models, strict=True):
            yield StoredEntry(ModelSpec(checkpoint.name, "results", path, series=run.name), checkpoint, model)
