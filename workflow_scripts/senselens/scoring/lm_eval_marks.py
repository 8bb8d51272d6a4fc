"""Marks the answers on a task of lm-eval with that task's own filters and metrics.

Each answer is marked once, when it is scored, against the task's row that its item holds. The result goes
into the column `marks` of the scores. Making the tables then needs lm-eval only for a metric that is no mean
over items, such as BLEU, and never needs the task's data.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache
from numbers import Real
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from senselens.errors import UserError, warn
from senselens.files import digest
from senselens.items import Item, Marking
from senselens.scoring.matching import Marks
from senselens.tasks.lm_eval_loading import (
    accepted_answers,
    fault_of,
    reseed,
    seeded,
    tasks_with_data,
    tasks_without_data,
)

NOT_FOUND = "[invalid]"  # what lm-eval's filters give
BY_CHOICE_ALONE = ("mcc", "f1", "brier_score")  # these need no log-likelihood of the choices' own texts
# What the model wrote; or, for each choice, its score and whether it is greedy.
ModelOutput = str | list[tuple[float, bool]]


class Answer(NamedTuple):
    """All that marking needs to know about one item."""

    marking: Marking
    document: dict[str, Any]  # the task's row
    output: ModelOutput


class MarkedAnswer(NamedTuple):
    """How a task has marked one answer. The column `marks` holds it as a JSON object."""

    marking: Marking
    output_hash: str  # which shows whether the table still has the answer that was marked
    found: str  # the answer that the task's first filter found in a written text
    values: dict[str, Any]  # by metric. Any filter but the first adds its name, as in "exact_match,strict".
    means: list[str]  # the metrics that are a mean over items, from 0 to 1, and of which more is better


@cache
def members_of(task: str, version: str) -> dict[str, Any]:
    """Return the members of a task, without their data. Each `version` of its files is loaded once."""
    return tasks_without_data(task)


def task_of(marking: Marking) -> Any:
    """Return lm-eval's task object that marks these answers, without its data."""
    task = copy(members_of(marking.task, marking.version)[marking.member])
    task.multiple_target, task.multiple_input = marking.multiple_target, marking.multiple_input
    if marking.metrics:  # senselens computes the others itself
        task._metric_fn_list = dict.fromkeys(marking.metrics)
    return task


def hash_of(output: ModelOutput) -> str:
    return digest([json.dumps(output if isinstance(output, str) else np.round(output, 4).tolist())])


def is_share(value: Any) -> bool:
    """Return whether a metric's value is a number from 0 to 1."""
    return isinstance(value, Real | np.bool_) and 0 <= float(value) <= 1


def filtered(task: Any, answers: Sequence[Answer]) -> Iterator[tuple[str, list[list[Any]]]]:
    """Yield, for each filter, the ending of its metrics' names and the results that it gives each answer."""
    if not isinstance(answers[0].output, str):
        yield "", [list(answer.output) for answer in answers]
        return
    requests = [
        SimpleNamespace(resps=[answer.output] * task.config.repeats, doc=answer.document, filtered_resps={})
        for answer in answers
    ]
    for place, pipeline in enumerate(task._filters):
        reseed()
        pipeline.apply(requests)
        yield (
            f",{pipeline.name}" if place else "",
            [[request.filtered_resps[pipeline.name]] for request in requests],
        )


def marks_of(task: Any, answers: Sequence[Answer]) -> list[MarkedAnswer]:
    """Mark answers on one task. Each starts from the same seeds, so no other item can change its mark."""
    marks = [MarkedAnswer(answer.marking, hash_of(answer.output), "", {}, []) for answer in answers]
    for ending, results in filtered(task, answers):
        for place, (answer, result) in enumerate(zip(answers, results, strict=True)):
            if not ending and isinstance(answer.output, str) and result[0] != NOT_FOUND:
                marks[place] = marks[place]._replace(found=str(result[0]).strip())
            reseed()
            for metric, value in task.process_results(answer.document, result).items():
                marks[place].values[metric + ending] = value
                aggregation = getattr(task.aggregation().get(metric), "__name__", "mean")
                if aggregation in ("mean", "nanmean") and task.higher_is_better().get(metric) is not False:
                    marks[place].means.append(metric + ending)
    return marks


def metrics_on_other_scales(task: Any, answer: Answer) -> set[str]:
    """Return the metrics that the right answer shows to be on another scale than 0 to 1, such as percent.

    The model's own answers cannot show that, if all of them get 0.
    """
    with suppress(Exception):  # some tasks have no right answer that could be written
        right = answer._replace(output=accepted_answers(task, answer.document)[0])
        return {metric for metric, value in marks_of(task, [right])[0].values.items() if not is_share(value)}
    return set()


def as_json_value(value: Any) -> Any:
    """Return a metric's value for one item in a form that JSON can hold."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise ValueError(
        f"a metric gives a {type(value).__name__}, and senselens stores only numbers, texts and lists"
    )


def mark_answers(answers: Mapping[int, Answer]) -> dict[int, str]:
    """Return the cell of the column `marks` for each row."""
    by_member: dict[Marking, dict[int, Answer]] = {}
    for row, answer in answers.items():
        by_member.setdefault(answer.marking, {})[row] = answer
    cells = {}
    for marking, member_answers in by_member.items():
        task, first = task_of(marking), next(iter(member_answers.values()))
        task.features = list(first.document)  # the names of its columns
        try:
            with seeded():
                marks = marks_of(task, list(member_answers.values()))
                unscaled = metrics_on_other_scales(task, first) if isinstance(first.output, str) else set()
            for row, mark in zip(member_answers, marks, strict=True):
                record = mark._asdict() | {"means": [name for name in mark.means if name not in unscaled]}
                cells[row] = json.dumps(record, default=as_json_value)
        except Exception as error:  # from the task's own code
            raise UserError(
                f"lm-eval could not mark the answers on {marking.member}: {fault_of(error)}. Fix the task."
            ) from None
    return cells


def outputs_in(scores: pd.DataFrame) -> dict[int, ModelOutput]:
    """Return each row's output, in the order of the rows."""
    lines = scores.sort_values(["row", "choice"])
    if lines["kind"].iloc[0] == "written":
        return dict(zip(lines["row"], map(json.loads, lines["written"]), strict=True))
    outputs: dict[int, Any] = {}
    for line in lines.itertuples():
        outputs.setdefault(line.row, []).append((line.score, getattr(line, "greedy", 0) == 1))
    return outputs


def with_marks(scores: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
    """Return the scores with the column `marks`, if lm-eval marks their items. Others stay as they are."""
    scores = scores.drop(columns="marks", errors="ignore")
    markings = {item.row: item.marking for item in items if item.marking}
    if not markings or scores["kind"].iloc[0] != items[0].kind:  # as when only bits per byte are measured
        return scores
    if items[0].has_choices and (items[0].lettered or "greedy" not in scores):
        names = {metric for marking in markings.values() for metric in marking.metrics}
        if unsuited := sorted(names.difference(BY_CHOICE_ALONE)):
            warn(f"With letters or a fine-tuned head, lm-eval's {' and '.join(unsuited)} must be left out.")
        markings = {
            row: marking._replace(metrics=metrics)
            for row, marking in markings.items()
            if (metrics := tuple(metric for metric in marking.metrics if metric in BY_CHOICE_ALONE))
        }
    outputs = outputs_in(scores)
    answers = {
        item.row: Answer(markings[item.row], json.loads(item.source_row), outputs[item.row])
        for item in items
        if item.row in markings and item.row in outputs
    }
    if not answers:
        return scores
    cells = mark_answers(answers)
    first = parse_marked_answer(next(iter(cells.values())))
    if items[0].writing and not any(is_share(first.values[name]) for name in first.means):
        warn(
            f"lm-eval's task {first.marking.member} has no accuracy-like metric (0 to 1, higher is better), "
            f"so its headline is bits per byte. tables/accuracy.csv has its {' and '.join(first.values)}."
        )
    return scores.assign(marks=scores["row"].map(cells))


def marked_again(name: str, lines: pd.DataFrame) -> dict[int, str]:
    """Mark written answers whose items are not at hand, against the task's data, which are loaded for that.

    This serves a table that release 3 wrote, or one in which a user has changed the answers.
    """
    outputs = outputs_in(lines)
    accepted = dict(zip(lines["row"], map(json.loads, lines["accepted"]), strict=True))
    answers = {}
    with tasks_with_data(name) as (members, _):
        documents = (
            (member, task, document) for member, task in members.items() for document in task.eval_docs
        )
        for row, (member, task, document) in enumerate(documents):
            if row in outputs and list(accepted_answers(task, document)) == accepted[row]:
                marking = Marking(name, member, "", task.multiple_target, task.multiple_input)
                answers[row] = Answer(marking, document, outputs[row])
    if changed := sorted(outputs.keys() - answers.keys()):
        raise UserError(
            f"These answers cannot be marked, because row {changed[0]} of lm-eval's task {name} has another "
            "right answer than when it was scored. Score the task again."
        )
    members_of.cache_clear()  # the task's files may have changed
    return mark_answers(answers)


def parse_marked_answer(cell: str) -> MarkedAnswer:
    record = json.loads(cell)
    return MarkedAnswer(**record | {"marking": Marking.from_record(record["marking"])})


def stored_marks(scores: pd.DataFrame) -> dict[int, MarkedAnswer]:
    """Return, by row, the marks whose answer is still the one that was marked."""
    if "marks" not in scores:
        return {}
    lines, outputs = scores.dropna(subset="marks").drop_duplicates("row"), outputs_in(scores)
    marks = dict(zip(lines["row"], map(parse_marked_answer, lines["marks"]), strict=True))
    return {row: mark for row, mark in marks.items() if mark.output_hash == hash_of(outputs[row])}


def total_of(marking: Marking, name: str, values: list[Any]) -> float:
    """Return a metric that is no mean over items, by the task's own aggregation."""
    aggregations = task_of(marking).aggregation()
    aggregate = aggregations.get(name) or aggregations.get(name.rpartition(",")[0], np.mean)
    try:
        with seeded():
            return float(aggregate(values))
    except Exception as error:  # from the task's own code
        warn(f"The metric {name} of lm-eval's task {marking.member} has no value: {fault_of(error)}.")
        return np.nan


def aggregate_marks(marks: Sequence[MarkedAnswer], count: int) -> Marks:
    """Return the rates that all `count` items have. Every other metric gets a total for each member."""
    rates = {
        name: [float(mark.values[name]) for mark in marks]
        for name in marks[0].means
        if sum(name in mark.means and is_share(mark.values[name]) for mark in marks) == count
    }
    others: dict[tuple[Marking, str], list[Any]] = {}
    for mark in marks:
        for name in (name for name in mark.values if name not in rates):
            others.setdefault((mark.marking, name), []).append(mark.values[name])
    is_one_task = len({mark.marking.member for mark in marks}) == 1 and len(marks) == count
    totals = {
        name if is_one_task else f"{name},{marking.member}": total_of(marking, name, values)
        for (marking, name), values in others.items()
    }
    return Marks([mark.found for mark in marks], rates, totals)


def written_marks(name: str, lines: pd.DataFrame) -> Marks:
    """Return the marks of the written answers on the task `name`. `lines` are in the order of their rows."""
    marks = stored_marks(lines)
    if len(unmarked := lines[~lines["row"].isin(marks)]):
        marks |= {row: parse_marked_answer(cell) for row, cell in marked_again(name, unmarked).items()}
    return aggregate_marks([marks[row] for row in lines["row"]], len(lines))


def choice_marks(scores: pd.DataFrame) -> Marks:
    """Return those metrics of a task with choices that only lm-eval computes, such as mcc."""
    marks = stored_marks(scores)
    if "marks" in scores and len(marks) < scores.dropna(subset="marks")["row"].nunique():
        warn("These scores have changed since lm-eval marked them, so its own metrics are left out.")
        marks = {}
    if not marks:
        return Marks([], {}, {})
    return aggregate_marks([marks[row] for row in sorted(marks)], scores["row"].nunique())
