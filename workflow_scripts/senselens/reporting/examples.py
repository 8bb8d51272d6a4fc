"""Single items for the report: confident mistakes, predictions without answers, and robustness failures."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from senselens.files import read_csv
from senselens.pairs.pair import Pair, read_pairs
from senselens.reporting.exports import Table
from senselens.reporting.results import Origin, Results
from senselens.reporting.wording import ANSWERS, counted, percent, series_name, whole
from senselens.scoring.metrics import predictions

MISTAKES, PREDICTIONS = 3, 50  # shown of each run
TEXT_CHARACTERS, UNCHANGED_CHARACTERS = 1200, 300
WORDS = re.compile(r"\s*\w+|\s*\S|\s+")
Marked = list[tuple[str, bool]]  # pieces of a text, and whether the edit touched each


class Mistake(NamedTuple):
    row: int
    prompt: str
    chosen: str
    right: str
    confidence: str
    choices: int


class Side(NamedTuple):
    prompt: Marked
    options: list[Marked]
    chosen: int
    gold: int | None


class Failure(NamedTuple):
    method: str
    answer: str
    row: int
    edit: str
    before: Side
    after: Side


class Group(NamedTuple):
    """One model's examples on one task."""

    task: str
    model: str
    tally: str
    examples: list[Any]


def shortened(text: str, most: int = TEXT_CHARACTERS) -> str:
    if len(text) <= most + 50:
        return text
    return f"{text[: most // 2]} [… {len(text) - most:,} characters not shown …] {text[-most // 2 :]}"


def mistakes(results: Results, run: Origin, wrong: pd.DataFrame) -> Iterator[Mistake]:
    for line in wrong.nlargest(MISTAKES, "confidence").itertuples():
        item = results.item(run.task, line.Index)
        chosen, right = (shortened(item.options[int(index)]) for index in (line.prediction, line.gold))
        yield Mistake(
            item.row, shortened(item.prompt), chosen, right, percent(line.confidence), len(item.options)
        )


def prediction_table(results: Results, run: Origin, answers: pd.DataFrame) -> Table:
    rows = []
    for line in answers.head(PREDICTIONS).itertuples():
        item = results.item(run.task, line.Index)
        texts = (
            shortened(text, UNCHANGED_CHARACTERS) for text in (item.prompt, item.options[line.prediction])
        )
        rows.append([str(item.row), *texts, percent(line.confidence)])
    shown = f"The first {len(rows)} of {whole(len(answers))} items. " if len(rows) < len(answers) else ""
    kept = "tables/predictions.csv" if "predictions" in results.tables else "/".join(run.path.parts[-4:])
    title, header = f"{run.task}: {results.run_name(run)}", ["Row", "Item", "Prediction", "Confidence"]
    return Table("predictions", title, f"{shown}All are in {kept}.", header, rows, range(3, 4))


def from_scores(results: Results) -> tuple[list[Group], list[Table]]:
    """The most confident mistakes of runs with answers, and the predictions of those without."""
    groups, tables = [], []
    for run in results.scores:
        answers = predictions(read_csv(run.path))
        if answers["gold"].isna().all():
            tables.append(prediction_table(results, run, answers))
        elif len(wrong := answers[answers["prediction"] != answers["gold"]]):
            count = f"{whole(len(wrong))} of {whole(len(answers))} wrong"
            groups.append(Group(run.task, results.run_name(run), count, list(mistakes(results, run, wrong))))
    return groups, tables


def shared_start(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, old, new)))


def differences(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Stretches of both, alike and unlike. The shared ends come off first, as matching is quadratic."""
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    first, second = old[start : len(old) - end], new[start : len(new) - end]
    yield old[:start], new[:start]
    for _, a, b, c, d in SequenceMatcher(None, first, second).get_opcodes():
        yield first[a:b], second[c:d]
    yield old[len(old) - end :], new[len(new) - end :]


def marked(before: str, after: str) -> tuple[Marked, Marked]:
    """Both texts, cut into the words that they share and those that they do not."""
    sides: tuple[Marked, Marked] = ([], [])
    for old, new in differences(WORDS.findall(before), WORDS.findall(after)):
        for side, text in zip(sides, map("".join, (old, new)), strict=True):
            if text:
                side.append((shortened(text, UNCHANGED_CHARACTERS), False) if old == new else (text, True))
    return sides


def failure(pair: Pair, line: Any) -> Failure:
    prompts = marked(pair.original.prompt, pair.changed.prompt)
    options = [marked(*both) for both in zip(pair.original.options, pair.changed.options, strict=True)]
    chosen = (int(line.prediction_before), int(line.prediction_after))
    before, after = (
        Side(prompts[at], [both[at] for both in options], chosen[at], item.gold)
        for at, item in enumerate((pair.original, pair.changed))
    )
    return Failure(pair.method, ANSWERS[pair.answer], pair.original.row, pair.edit, before, after)


def failed(answers: pd.DataFrame) -> pd.Series:
    """Right before and wrong after; or, without answers, another choice where it should have stayed."""
    before, after = answers["prediction_before"], answers["prediction_after"]
    lost = (
        (before == answers["gold_before"]) & answers["gold_after"].notna() & (after != answers["gold_after"])
    )
    return lost | (answers["gold_before"].isna() & (answers["answer"] == "same") & (before != after))


def failures(results: Results) -> Iterator[Group]:
    """For each model and method, the failure in which the right choice lost the most probability."""
    files = {(path.parent.name, path.stem): path for path in results.pairs}

    @cache
    def by_row(path: Path) -> dict[int, Pair]:
        return {pair.original.row: pair for pair in read_pairs(path)}

    for run in results.answers:
        answers = read_csv(run.path)
        lost = answers[failed(answers)]
        lost = lost.assign(change=lost["probability_after"] - lost["probability_before"])
        worst = lost.sort_values("change", kind="stable").drop_duplicates(["method", "answer"]).sort_index()
        examples = [failure(by_row(files[run.task, x.method])[x.row], x) for x in worst.itertuples()]
        if examples:
            count = f"{counted(len(lost), 'failure')} in {counted(len(answers), 'pair')}"
            yield Group(run.task, series_name(run.task, run.model), count, examples)
