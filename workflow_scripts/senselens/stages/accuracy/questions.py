"""The report's list of questions, with every model's answers, for its script to search and filter."""

import json
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from senselens.errors import shortened
from senselens.files import read_csv
from senselens.files.paths import FLAGGED, PAIR_ANSWERS
from senselens.items import Item, read_items, sample_items
from senselens.report.cells import half_up
from senselens.report.results import Results
from senselens.report.section import Appendix, packed, render_html
from senselens.results.subjects import Subject
from senselens.verdicts.study import Verdicts

from .answers import KEY

MOST_ITEMS = 20_000  # over all tasks
OTHER_TEXT = -1  # the answer of a model that would not write the right answer


def shares(sizes: Mapping[str, int], room: int) -> dict[str, int]:
    """How many items each task keeps. The largest tasks are cut first, all to about the same size."""
    kept: dict[str, int] = {}
    for task in sorted(sizes, key=sizes.__getitem__):
        kept[task] = min(sizes[task], (room - sum(kept.values())) // (len(sizes) - len(kept)))
    return kept


def rewordings(results: Results) -> Iterator[tuple[str, str, int, dict[str, Any]]]:
    """Task, model, row and the new text, wherever an edit that keeps the meaning changed the choice."""
    for found in results.find(PAIR_ANSWERS):
        pairs = read_csv(found.path)
        pairs = pairs[(pairs["answer"] == "same") & (pairs["method"] != "option-order")]  # which rewords none
        for line in pairs[pairs["prediction_before"] != pairs["prediction_after"]].itertuples():
            pair = results.pair(found.task, line)
            if pair.changed.listing:  # a user's sheet can reorder the options too
                continue
            texts = {
                "prompt": pair.changed.prompt,
                "before": pair.original.options[int(line.prediction_before)],
                "after": pair.changed.options[int(line.prediction_after)],
                "edit": f"{line.method}: {pair.edit}",
            }
            yield found.task, found.model, line.row, {key: shortened(text) for key, text in texts.items()}


def flags_of(results: Results) -> dict[tuple[str, int], dict[str, tuple[int, str]]]:
    """By task and row, each of the audit's flags, with its place in the audit's file and its evidence."""
    flags: dict[tuple[str, int], dict[str, tuple[int, str]]] = {}
    for found in results.find(FLAGGED):
        for place, line in enumerate(read_csv(found.path).itertuples()):
            flags.setdefault((found.task, line.row), {})[line.flag] = place, line.evidence
    return flags


def flagged_first(items: list[Item], count: int, flagged: Container[int]) -> list[Item]:
    """A sample in which the flagged items are the last to be cut."""
    first = sample_items([x for x in items if x.row in flagged], count, seed=0)
    rest = sample_items([x for x in items if x.row not in flagged], count - len(first), seed=0)
    return sorted([*first, *rest], key=lambda item: item.row)


def options_of(item: Item) -> Sequence[str]:
    return [" | ".join(item.accepted)] if item.accepted else item.options


def references(verdicts: Verdicts) -> Iterator[tuple[str, str]]:
    """Yield pairs of labels: a model, and one against which its answers count as fixed or broken."""
    for estimates in verdicts.task_estimates:
        if fine_tune := estimates.subject.fine_tune:
            yield estimates.subject.label(estimates.task), fine_tune.base
    for change in verdicts.changes:
        if (shots := change.scope.shots) is not None:
            yield (
                change.subject.label(change.scope.task, shots),
                change.reference.label(change.scope.task, change.second.shots or 0),
            )


def model_answers(
    results: Results, verdicts: Verdicts, hidden: Container[Subject], shown: list[tuple[str, Item]]
) -> list[dict[str, Any]]:
    """Return each model's answers as lists that follow `shown`, with None where it was not asked.

    The last checkpoint comes first, and a model before its reference, so that "fixed" means a gain.
    """
    places = {(task, item.row): place for place, (task, item) in enumerate(shown)}
    subjects = results.manifest.subjects | {x.subject.name: x.subject for x in verdicts.task_estimates}
    models: dict[str, dict[str, Any]] = {}
    for (task, model, shots), lines in results.table("predictions").groupby(KEY, sort=False):
        # The steps of a fine-tune are in neither place if their items have no answers.
        if (subject := subjects.get(model, Subject(model))) in hidden:
            continue
        name, empty = subject.label(task, shots), [None] * len(shown)
        own = models.setdefault(
            name, {"name": name, "chosen": [*empty], "confidence": empty, "reworded": {}, "written": {}}
        )
        own["step"] = int(subject.position) if subject.checkpoint else None
        for line in lines.itertuples():
            if (place := places.get((task, line.row))) is not None:
                own["chosen"][place] = OTHER_TEXT if pd.isna(line.prediction) else int(line.prediction)
                own["confidence"][place] = (
                    None if pd.isna(line.confidence) else round(half_up(100 * line.confidence))
                )
                if pd.notna(line.written):
                    own["written"][place] = shortened(line.written)
    for task, model, row, edit in rewordings(results):
        if (name := results.label(task, model)) in models and (task, row) in places:
            models[name]["reworded"].setdefault(places[task, row], []).append(edit)
    for label, reference in references(verdicts):
        if label in models and reference in models:
            models[label].setdefault("reference", reference)
    return sorted(models.values(), key=lambda x: (x["step"] is None, -(x["step"] or 0), "reference" not in x))


def questions_appendix(
    results: Results, verdicts: Verdicts, hidden: Container[Subject]
) -> Iterator[Appendix]:
    tasks = results.table("predictions")["task"].unique()
    items = {task: read_items(results.evaluated[task].path) for task in tasks}
    kept = shares({task: len(own) for task, own in items.items()}, MOST_ITEMS)
    flags = flags_of(results)
    on_own_scale = {x.scope.task for x in verdicts.headlines if x.scope.own_metric}  # no answer is just right
    pages: dict[tuple[str, int], dict[str, str]] = {}
    for folder, row, address in results.explanations:
        pages.setdefault((folder.task, row), {})[results.label(folder.task, folder.model)] = address
    shown = [
        (task, item)
        for task, own in items.items()
        for item in flagged_first(own, kept[task], {row for name, row in [*flags, *pages] if name == task})
    ]
    data = {
        "items": [
            {
                "task": task,
                "row": item.row,
                "category": item.category,
                "gold": None if task in on_own_scale else item.gold,
            }
            | {"prompt": shortened(item.prompt), "options": list(map(shortened, options_of(item)))}
            | {"flags": flags.get((task, item.row), {}), "pages": pages.get((task, item.row), {})}
            for task, item in shown
        ],
        "models": model_answers(results, verdicts, hidden, shown),
    }
    cut = [(task, kept[task], len(own)) for task, own in items.items() if kept[task] < len(own)]
    if shown:
        html = render_html(__file__, packed=packed(json.dumps(data).encode()), cut=cut)
        yield Appendix("questions", "Questions", html)
