"""Sums up the lines that one pair or one run has on several tasks, in accuracy and in bits per byte.

A line is one verdict or figure, as in a table. The overall line of a measure is that on the mean over tasks,
or on the task if there is only one. A figure is "in units" if it is no rate, as bits per byte and a judge's
score are.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from statistics import median_low
from typing import NamedTuple, TypeVar

from senselens.grouping import group_by
from senselens.report.wording import (
    capitalised,
    change_clause,
    counted,
    listed,
    p_text,
    sentences_text,
    step_text,
    what_would_settle,
    where_text,
    with_these_shots,
    without_tasks,
)
from senselens.verdicts.best_checkpoints import BestCheckpoint
from senselens.verdicts.changes import Change
from senselens.verdicts.headlines import Headline
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE, Difference, Verdict
from senselens.verdicts.rankings import Ranking
from senselens.verdicts.trends import Trend

Line = TypeVar("Line", Headline, Change, Trend, BestCheckpoint, Ranking)
Judged = TypeVar("Judged", Change, Trend)
BY_URGENCY = [WORSE, BETTER, SAME, UNCLEAR]  # the order in which a reader needs to hear of them
MOST_CATEGORIES = 2  # whose numbers a finding gives because they stand out
MEASURES = {False: "accuracy", True: "bits per byte"}  # by whether a figure is in bits


def group_by_part(lines: Iterable[Line], key: Callable[[Line], Hashable]) -> list[list[Line]]:
    """Return the lines in groups that share their key, their number of shots and their part of the study.

    A part is a suite, a task outside every mean, or the tasks of the average.
    """
    return list(group_by(lines, lambda line: (key(line), line.scope.study_shots, line.scope.part)).values())


def on_part(lines: Sequence[Line]) -> str:
    """Return, for example, " on core", or nothing for the tasks of the average."""
    return f" on {lines[0].scope.part}" if lines[0].scope.part else ""


def on_tasks(lines: Iterable[Line]) -> list[Line]:
    """Return the lines on single tasks, without the means."""
    return [line for line in lines if not line.scope.is_mean]


def in_measure(lines: Iterable[Judged], in_units: bool) -> list[Judged]:
    return [line for line in lines if line.difference.is_in_units == in_units]


def overall(lines: Sequence[Line]) -> Line | None:
    """Return the line that sums up these lines of one measure: the mean, or the task if there is only one."""
    if len(tasks := on_tasks(lines)) == 1:
        return tasks[0]
    return next((line for line in lines if line.scope.is_mean), None)


def overall_lines(lines: Sequence[Judged]) -> list[Judged]:
    """Return the overall line of each measure. The one with the more urgent verdict comes first."""
    of_measures = [line for in_units in MEASURES if (line := overall(in_measure(lines, in_units)))]
    return sorted(of_measures, key=lambda line: BY_URGENCY.index(line.difference.verdict))


def has_verdict(lines: Iterable[Judged], verdict: str) -> bool:
    return any(line.difference.verdict == verdict for line in lines)


def real_changes(lines: Sequence[Judged]) -> str:
    """Return, for example, "worse on piqa and boolq; better on arc-easy"."""
    tasks = {
        verdict: [
            line.scope.task + with_these_shots(line.scope)
            for line in on_tasks(lines)
            if line.difference.verdict == verdict
        ]
        for verdict in (WORSE, BETTER)
    }
    return "; ".join(f"{verdict} on {listed(names)}" for verdict, names in tasks.items() if names)


def is_decided(line: Change | Trend) -> bool:
    return line.difference.verdict in (BETTER, WORSE)


def by_size(lines: Iterable[Judged]) -> list[Judged]:
    """Return the lines with the largest change first. Those in accuracy come before those in other units."""
    return sorted(lines, key=lambda line: (line.scope.in_units, -abs(line.difference.difference)))


def categories_unlike_their_task(lines: Sequence[Judged], categories: Sequence[Judged]) -> list[Judged]:
    """Return the lines on categories that are better or worse where their task is not."""
    task_verdicts = {line.scope.key: line.difference.verdict for line in lines}
    return by_size(
        line
        for line in filter(is_decided, categories)
        if line.difference.verdict != task_verdicts.get(line.scope.key.whole_task)
    )


def hidden_by_the_whole(lines: Sequence[Judged], categories: Sequence[Judged]) -> dict[Verdict, list[Judged]]:
    """Return by verdict the tasks and categories that are worse or better, although the whole is not."""
    parts = by_size(line for line in on_tasks(lines) if is_decided(line))
    parts += categories_unlike_their_task(lines, categories)
    return {
        verdict: [line for line in parts if line.difference.verdict == verdict]
        for verdict in (WORSE, BETTER)
        if has_verdict(parts, verdict) and not has_verdict(overall_lines(lines), verdict)
    }


def by_measure(named: Sequence[Judged], lines: Sequence[Judged]) -> str:
    """Return, for example, " by accuracy", if `named` has one measure and the other `lines` also another."""
    measures = {line.scope.measure for line in named}
    tasks = {line.scope.task for line in named}
    others = {line.scope.measure for line in lines if line.scope.task in tasks} - measures
    return f" by {measures.pop()}" if others and len(measures) == 1 else ""


def places_text(named: Sequence[Judged], lines: Sequence[Judged]) -> str:
    """Return, for example, "on piqa and boolq by accuracy", or "on the domain math of held-out"."""
    return f"on {where_text(line.scope for line in named)}{by_measure(named, lines)}"


def number_sentence(line: Judged, start: str = "") -> str:
    """Return, for example, "On piqa, accuracy fell by 5.0 points [3.1, 6.9] (p < 0.001)."."""
    p = f" ({p_text(line.difference)})" if is_decided(line) else ""
    return capitalised(f"{start}{change_clause(line.difference, line.scope)}{p}.")


def place_sentence(line: Judged) -> str:
    since = f" since {step_text(line.since)}" if isinstance(line, Trend) and line.since else ""
    return number_sentence(line, f"on {where_text([line.scope])}{since}, ")


def overall_sentence(line: Judged, lines: Sequence[Judged], start: str = "") -> str:
    """Return the numbers of an overall line. It names its task, if that has to stand for several."""
    if line.scope.left_out:
        return number_sentence(line, f"on average{without_tasks(line.scope)}, ")
    if line.scope.is_mean or len({other.scope.task for other in on_tasks(lines)}) == 1:
        return number_sentence(line, start)
    return f"{place_sentence(line)} No other task gives this measure for both."


def task_sentences(lines: Sequence[Judged], categories: Sequence[Judged]) -> Iterator[str]:
    """Yield on which tasks the verdict is better or worse, and on which categories that no decision names."""
    for in_units, measure in MEASURES.items():
        of_measure = in_measure(lines, in_units)
        if len(on_tasks(of_measure)) > 1 and (changes := real_changes(of_measure)):
            yield f"By {measure}, it is {changes}."
    unlike = categories_unlike_their_task(lines, categories)
    for verdict, alike in group_by(unlike, lambda line: line.difference.verdict).items():
        if has_verdict(overall_lines(lines), verdict):
            yield f"It is {verdict} {places_text(alike, lines)}."


def answers_sentence(change: Difference) -> str:
    """Return how many answers differ between two models, or "" if none does."""
    if not (change.fixed or change.broken):
        return ""
    return (
        f"It is right on {counted(change.fixed or 0, 'item')} where the other is wrong, and wrong on "
        f"{change.broken:,} where the other is right."
    )


def leading_lines(summaries: Sequence[Judged]) -> list[Judged]:
    """Return the overall lines whose numbers a reader needs. Two measures that agree need only one."""
    by_verdict = group_by(summaries, lambda line: line.difference.verdict)
    if UNCLEAR in by_verdict:  # the measure that is nearest to a verdict
        by_verdict[UNCLEAR].sort(key=lambda line: line.difference.p_holm)
    return [alike[0] for alike in by_verdict.values()]


class Evidence(NamedTuple):
    """The numbers behind a decision."""

    text: str  # the one or two that decide it
    details: str


def source_of_a_loss(lines: Sequence[Judged]) -> list[Judged]:
    """Return the task of a mean that has lost the most, if the mean is worse although most tasks are not."""
    for mean in overall_lines(lines)[:1]:
        of_measure = on_tasks(in_measure(lines, mean.difference.is_in_units))
        tasks = [line for line in of_measure if line.scope.task not in mean.scope.left_out]
        losses = by_size(line for line in tasks if line.difference.verdict == WORSE)
        if mean.difference.verdict == WORSE and 2 * len(losses) <= len(tasks):
            return losses[:1]
    return []


def loss_outside_the_mean(lines: Sequence[Judged]) -> list[Judged]:
    """Return the task that has lost the most among those that the mean leaves out."""
    left_out = {task for mean in overall_lines(lines) for task in mean.scope.left_out}
    outside = (line for line in on_tasks(lines) if line.scope.task in left_out)
    return by_size(line for line in outside if line.difference.verdict == WORSE)[:1]


def stands_out(category: Judged, task: Judged, of_task: Sequence[Judged]) -> bool:
    """Return whether a category shares its task's verdict, and changes clearly more than is usual there.

    It must exceed the task's change and that of the median category. It is not enough that no other category
    reaches a verdict, because that can be luck.
    """
    change, whole = category.difference, task.difference
    sign = math.copysign(1, whole.difference)
    usual = max(abs(whole.difference), median_low(sign * line.difference.difference for line in of_task))
    return change.verdict == whole.verdict and change.is_clearly_larger_than(usual, len(of_task))


def leading_categories(lines: Sequence[Judged], categories: Sequence[Judged]) -> list[Judged]:
    """Return the categories that stand out in a pair's tasks. The one that moves its task most is first."""
    by_task = group_by(categories, lambda category: category.scope.key.whole_task)
    contributions = [
        (abs(category.difference.difference) * category.difference.n / task.difference.n, category)
        for task in lines
        if isinstance(task, Change) and is_decided(task)
        for category in by_task.get(task.scope.key, ())
        if stands_out(category, task, by_task[task.scope.key])
    ]
    return [category for _, category in sorted(contributions, key=lambda pair: -pair[0])]


def evidence_of(lines: Sequence[Judged], categories: Sequence[Judged] = ()) -> Evidence:
    """Return the numbers of the leading measure, and of whatever goes against it. The rest are details."""
    summaries: list[Judged] = overall_lines(lines)
    hidden = hidden_by_the_whole(lines, categories)
    leading: list[Judged] = leading_lines(summaries)
    is_whole_decided = any(map(is_decided, summaries))
    places = [alike[0] for alike in hidden.values()] + source_of_a_loss(lines)
    places += [] if WORSE in hidden else loss_outside_the_mean(lines)
    in_units = any(line.difference.is_in_units for line in summaries[:1])
    tasks = [line for line in lines if line.difference.is_in_units == in_units or line in places]
    standing_out = leading_categories(tasks, categories)
    start = "overall, " if hidden or standing_out else ""
    of_whole = [overall_sentence(line, lines, start) for line in leading]
    of_places = list(dict.fromkeys(map(place_sentence, places + standing_out[:MOST_CATEGORIES])))
    pairs: list[Judged] = [line for line in summaries if isinstance(line, Change)]
    if not (hidden or is_whole_decided):
        of_whole += (what_would_settle(line.difference, line.scope) for line in pairs if line in leading)
    details = [
        *(overall_sentence(line, lines) for line in summaries if line not in leading),
        *(answers_sentence(line.difference) for line in pairs),
        *task_sentences(lines, categories),
    ]
    if others := standing_out[MOST_CATEGORIES:]:
        details.append(f"The change also stands out {places_text(others, lines)}.")
    text = of_whole + of_places if is_whole_decided else of_places + of_whole
    return Evidence(sentences_text(*text), sentences_text(*details))
