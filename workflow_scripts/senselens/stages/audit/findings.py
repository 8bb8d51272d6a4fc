"""The audit's findings: leaks that raised a score, the flagged rows, and verdicts that depend on them."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import pandas as pd

from senselens.files import read_csv
from senselens.files.paths import FLAGGED, TABLE
from senselens.report.cells import Number, PValue, with_interval
from senselens.report.results import Results
from senselens.report.section import Finding, questions_address
from senselens.report.wording import VERDICTS, counted, listed
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL
from senselens.statistics.metrics import BITS

from .plan import DUPLICATE, IN_CORPUS, IN_TRAINING, NO_QUESTION, SUSPECT

MEANINGS = {  # the most serious first
    IN_CORPUS: "Found in the training text",
    IN_TRAINING: "Also in the task's training split",
    SUSPECT: "The label may be wrong",
    DUPLICATE: "A copy of an earlier item",
    NO_QUESTION: "Answered without reading the question",
}
FLAGS_PER_FINDING, MOST_TASKS, MOST_ROWS = 2, 3, 5
FlaggedRows = Mapping[str, Mapping[str, list[int]]]  # by flag and task


def number_form(line: Any) -> dict[str, Any]:
    """Return how a line of audit.csv writes its numbers: bits per byte as they are, and rates in percent."""
    return {"digits": 3, "scale": 1} if line.metric == BITS else {}


def on_leak(results: Results, line: Any) -> Finding:
    """Return whether the leaked items raised a model's score. `line` is a tested line of audit.csv."""
    form = number_form(line)
    score_unit, gain_unit = (" bits per byte", " bits per byte") if form else ("%", " points")
    score, without = (Number(value, unit=score_unit, **form) for value in (line.value, line.value_without))
    extra_gain = with_interval(line, "extra_gain", sign="+", unit=gain_unit, **form)
    source = "the training text" if line.flag == IN_CORPUS else "the task's training split"
    other = results.label(line.task, line.compared_with)
    text = (
        f"It gets {score}, and {without} without the {counted(line.flagged, 'item')} found in {source}. "
        f"From the other items to those, its lead over {other} changes by {extra_gain}."
    )
    if line.extra_gain_low * line.extra_gain_high > 0 and line.p_holm >= SIGNIFICANCE_LEVEL:
        tests = counted(results.table("audit").groupby("model")["p"].count()[line.model], "test")
        p = PValue(line.p_holm)
        text += f" That may be noise: p = {p} is corrected for {tests}, and the interval is not."
    effect = "raised" if line.raised else "is not shown to have raised"
    return Finding(
        f"A leak {effect} the score of {results.label(line.task, line.model)} on {line.task}", text
    )


def flagged_rows(results: Results) -> FlaggedRows:
    """Return the rows of each flag that some item has. Those whose label may be wrong keep their ranking."""
    rows: dict[str, dict[str, list[int]]] = {flag: {} for flag in MEANINGS}
    for result in results.find(FLAGGED):
        for flag, lines in read_csv(result.path).groupby("flag"):
            rows[flag][result.task] = list(lines["row"])
    return {flag: by_task for flag, by_task in rows.items() if by_task}


def rows_text(rows_by_task: Mapping[str, list[int]]) -> str:
    """Return, for example, "rows 3, 17 and 40 of piqa; row 5 of boolq". Long lists end with a count."""
    parts = [
        f"{'rows' if len(rows) > 1 else 'row'} {listed(map(str, rows), MOST_ROWS)} of {task}"
        for task, rows in islice(rows_by_task.items(), MOST_TASKS)
    ]
    if others := list(rows_by_task.values())[MOST_TASKS:]:
        parts.append(f"{counted(sum(map(len, others)), 'row')} of {counted(len(others), 'more task')}")
    return "; ".join(parts)


def on_flags(rows: FlaggedRows, has_question_list: bool) -> Iterator[Finding]:
    """Yield findings that name the flagged rows and their file. Each has only two flags, to stay short."""
    for first in range(0, len(rows), FLAGS_PER_FINDING):
        flags = list(rows)[first : first + FLAGS_PER_FINDING]
        sentences = [f"{MEANINGS[flag]}: {rows_text(rows[flag])}." for flag in flags]
        tasks = list(dict.fromkeys(task for flag in flags for task in rows[flag]))
        path = FLAGGED.format(task="TASK" if tasks[1:] else tasks[0])
        sentences.append(f"{path} has the evidence for each row, counting from 0.")
        links = tuple((f"See {flag}.", questions_address(flag=flag)) for flag in flags if has_question_list)
        items = {(task, row) for flag in flags for task in rows[flag] for row in rows[flag][task]}
        title = (
            f"The audit {'also ' if first else ''}flagged {counted(len(items), 'item')} of {listed(tasks)}"
        )
        yield Finding(title, " ".join(sentences), links)


def verdict_count(changed: pd.DataFrame) -> int:
    """Return the number of verdicts in lines of audit_verdicts.csv, which repeats one for each flag."""
    return len(changed.filter(["task", "shots", "model", "reference", "metric"]).drop_duplicates())


def on_no_flags(has_corpus: bool) -> Finding:
    """Return the finding of an audit that flagged nothing. It must not pass for a check that was not made."""
    if has_corpus:
        return Finding(
            "The audit flagged no item", "It found no copies, and no leak in the text that it read."
        )
    return Finding(
        "The audit flagged no item", "To look for leaks too, name the training text in `audit.corpus`."
    )


def changed_verdict_example(results: Results, changed: pd.DataFrame) -> str:
    """Return a sentence on the first line of audit_verdicts.csv."""
    line = next(changed.itertuples())
    model, reference = (results.label(line.task, name) for name in (line.model, line.reference))
    return (
        f"{'For example, without' if len(changed) > 1 else 'Without'} the items flagged {line.flag}, "
        f"{model} against {reference} on {line.task} goes from “{VERDICTS[line.verdict]}” to "
        f"“{VERDICTS[line.verdict_without]}”."
    )


def on_verdicts(results: Results, rows: FlaggedRows) -> Iterator[Finding]:
    """Yield whether a verdict changes without the flagged items, if any item and any verdict are concerned.

    Items whose label may be wrong stay in. The models got them wrong, so scores always rise without them.
    """
    left_out = [flag for flag in rows if flag != SUSPECT]
    record = next((table.record for table in results.find(TABLE) if table.path.stem == "audit_verdicts"), {})
    if not left_out or not record.get("verdicts"):
        return
    changed = results.table("audit_verdicts").query("flag in @left_out")
    unchecked = max(record["unchecked_verdicts"].get(flag, 0) for flag in left_out)
    if len(changed):
        title = f"{counted(verdict_count(changed), 'verdict')} would change without the flagged items"
        text = changed_verdict_example(results, changed)
    else:
        items = {(task, row) for flag in left_out for task in rows[flag] for row in rows[flag][task]}
        title = (
            "Some verdicts need the flagged items"
            if unchecked
            else "The verdicts on whole tasks hold without the flagged items"
        )
        text = f"No {'other ' if unchecked else ''}verdict changes without the {counted(len(items), 'item')} "
        text += f"flagged {listed(left_out, last='or')}{', one flag at a time' if len(left_out) > 1 else ''}."
    if unchecked:
        text += f" Too few items are left to check at least {counted(unchecked, 'verdict')}."
    if SUSPECT in rows:
        text += " The items whose label may be wrong were not left out."
    yield Finding(title, text)
