"""What was skipped, left out or truncated, from the provenance beside each result."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from senselens.files.paths import ITEMS
from senselens.models.folders import ANSWERS_THROUGH_HEAD
from senselens.report.results import Result, Results
from senselens.report.section import Note, Section
from senselens.report.table import Table
from senselens.report.wording import counted

PARTS = {"eval": "evaluation", "train": "training"}
COUNTS = {
    "truncated": "Cut to fit the model's window",
    "lost_shots": "Given fewer shots than asked, to fit the model's window",
    "not_in_study": "Left out of the stored scores, because the study does not have their items",
    "no_context": "Left out, for having no context",
    "used_in_training": "Left out, because the model was trained on their items",
}
HELD_OUT = (
    "Measured on the held-out half of the items. The task has no training file, so a seeded half served for "
    "shots, fine-tuning and pruning orders."
)


def with_reasons(counts: dict[str, int]) -> str:
    return "; ".join(f"{reason} ({count:,})" for reason, count in counts.items() if count)


def item_files(results: Results) -> Iterator[tuple[Result, str]]:
    """Yield each file of items with the name of its part. A held-out half is no part of its own."""
    for items in results.find(ITEMS):
        if items.path.stem in PARTS:
            yield items, PARTS[items.path.stem]
        elif shots := items.record["settings"].get("shots"):
            yield items, f"{shots}-shot"


def on_items(results: Results) -> Iterator[Note]:
    for items, part in item_files(results):
        if items.path.stem in PARTS and (reasons := with_reasons(items.record["left_out"])):
            yield Note("items", items.task, f"Left out of the {part} items: {reasons}.")
        yield from (Note("items", items.task, warning) for warning in items.record.get("warnings", ()))


def on_result(results: Results, stage: str, result: Result) -> Iterator[Note]:
    counts, model = result.record.get("counts", {}), result.record.get("model", {})
    unit = "pair" if "pairs" in counts else "item"
    texts = [f"{text}: {counted(counts[key], unit)}." for key, text in COUNTS.items() if counts.get(key)]
    if result.is_held_out:
        texts.append(HELD_OUT)
    yield from (
        Note(stage, result.task, text, results.label(result.task, result.model, result.shots))
        for text in texts
    )
    if model.get("note"):
        yield Note("models", "", model["note"], results.label("", result.model))
    if model.get("score") == "linear head" and result.model not in results.manifest.bases:
        yield Note("models", "", f"It {ANSWERS_THROUGH_HEAD}", result.model)
    if model.get("path", "").startswith(("padded", "copied cache")):
        yield Note("models", "", f"The scoring path is {model['path']}.", results.label("", result.model))


def on_empty_result(results: Results, path: Path, reason: str) -> Note:
    """Return why a result was skipped. Its path is kind/model, kind/task/model or kind/task/model/k5."""
    kind, *names = path.with_suffix("").parts
    task, model = names[:2] if len(names) > 1 else ("", names[0])
    return Note(kind, task, f"Skipped: {reason}.", "" if kind == "items" else results.label(task, model))


def notes_table(results: Results, sections: Mapping[str, Section], skipped: list[dict[str, str]]) -> Table:
    """Return the table of all notes. Those that differ only in their model share a row."""
    notes = list(on_items(results))
    for stage, section in sections.items():
        notes += (note for result in section.measured for note in on_result(results, stage, result))
        notes += section.notes
    notes += (
        Note(
            case["stage"],
            case["task"],
            f"Skipped: {case['reason']}.",
            results.label(case["task"], case["model"]),
        )
        for case in skipped
    )
    notes += (on_empty_result(results, path, reason) for path, reason in results.skipped.items())
    models: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for note in notes:
        models[note[:3]][note.model] = None
    rows = [[*key, "; ".join(names)] for key, names in models.items()]
    return Table(
        "notes", "Skipped, left out or truncated", "", ["Stage", "Task", "What happened", "Models"], rows
    )
