"""What was skipped, left out, passed over or truncated, from the provenance beside each result."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from senselens.files import read_provenance
from senselens.reporting.exports import Table
from senselens.reporting.results import Origin, Results
from senselens.reporting.wording import counted, listed, series_name, whole

PARTS = {"eval": "evaluation", "train": "training"}
COUNTS = {
    "truncated": "Cut to fit the model's window",
    "lost_shots": "Given fewer shots than asked, to fit the model's window",
    "no_context": "Left out of the pooled attention, for having no context",
    "used_in_training": "Left out, because the model was trained on their items",
}
HELD_OUT = (
    "Measured on the held-out half of the items. The task has no training file, so a seeded half served for "
    "shots, fine-tuning and pruning orders."
)


class Note(NamedTuple):
    stage: str
    task: str
    text: str
    model: str = ""


def with_reasons(counts: dict[str, int]) -> str:
    return "; ".join(f"{reason} ({whole(count)})" for reason, count in counts.items() if count)


def on_items(results: Results) -> Iterator[Note]:
    for path in results.items:
        record, task, part = read_provenance(path), path.parent.name, PARTS[path.stem]
        if reasons := with_reasons(record["left_out"]):
            yield Note("items", task, f"Left out of the {part} items: {reasons}.")


def on_pairs(results: Results) -> Iterator[Note]:
    for path in results.pairs:
        record, task = read_provenance(path), path.parent.name
        if record["unsuited"]:
            yield Note("robustness", task, record["unsuited"])
        elif reasons := with_reasons(record["skipped"]):
            skipped = f"{sum(record['skipped'].values())} of {record['tried']}"
            yield Note("robustness", task, f"{path.stem} skipped {skipped} tried: {reasons}.")
        if record.get("fallbacks"):
            made = f"{record['fallbacks']} of {counted(record['pairs'], 'pair')}"
            yield Note("robustness", task, f"{path.stem} made {made} with its fallback edit.")


def on_result(results: Results, found: Origin) -> Iterator[str]:
    record, unit = found.record, "pair" if found.stage == "robustness" else "item"
    for key, text in COUNTS.items():
        if count := record.get("counts", {}).get(key):
            yield f"{text}: {counted(count, unit)}."
    if results.is_held_out(found, found.stage):
        yield HELD_OUT
    if reason := record.get("passed_over"):
        yield f"Passed over: {reason}."
    if orders := record.get("unsuited_orders"):
        yield f"Orders that do not apply: {listed(orders, len(orders))}."
    for score, reason in record.get("undefined", {}).items():
        yield f"{score} is undefined: {reason}."


def on_models(results: Results) -> Iterator[Note]:
    for found in results.origins:
        name, model = series_name(found.task, found.model, found.shots), found.record.get("model", {})
        yield from (Note(found.stage, found.task, text, name) for text in on_result(results, found))
        if model.get("note"):
            yield Note("models", "", model["note"], found.model)
        if model.get("path", "").startswith("plain"):
            yield Note("models", "", f"The scoring path is {model['path']}.", found.model)


def on_training(results: Results) -> Iterator[Note]:
    for run in results.tables["finetune"].itertuples() if "finetune" in results.tables else ():
        name = series_name(run.task, run.model)
        counts = [
            (run.truncated, COUNTS["truncated"]),
            (run.also_in_evaluation, "Removed, as also evaluated"),
        ]
        for count, text in counts:
            if count > 0:
                yield Note("finetune", run.task, f"{text}: {counted(count, 'training item')}.", name)


def notes_table(results: Results, passed_over: list[dict[str, str]]) -> Table:
    """Notes that differ only in their model share a line."""
    notes = [
        *on_items(results),
        *on_models(results),
        *on_training(results),
        *on_pairs(results),
        *(
            Note(x["stage"], x["task"], f"Passed over: {x['reason']}.", series_name(x["task"], x["model"]))
            for x in passed_over
        ),
    ]
    models: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for note in notes:
        models[note[:3]][note.model] = None
    rows = [[*key, "; ".join(names)] for key, names in models.items()]
    return Table("notes", "", "", ["Stage", "Task", "What happened", "Models"], rows)
