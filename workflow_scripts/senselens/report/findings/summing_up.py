"""Sums up the lines that one pair or one run has on several tasks, in accuracy and in bits per byte."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from senselens.grouping import group_by
from senselens.report.wording import (
    difference_size,
    in_words,
    listed,
    step_text,
    what_would_settle,
    where_text,
    with_these_shots,
)
from senselens.verdicts.best_checkpoints import BestCheckpoint
from senselens.verdicts.changes import Change
from senselens.verdicts.headlines import Headline
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE
from senselens.verdicts.rankings import Ranking
from senselens.verdicts.trends import Trend

Line = TypeVar("Line", Headline, Change, Trend, BestCheckpoint, Ranking)
Judged = TypeVar("Judged", Change, Trend)
BY_URGENCY = [WORSE, BETTER, SAME, UNCLEAR]  # the order in which a reader needs to hear of them
TRENDS = {BETTER: "still improving", WORSE: "getting worse"}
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
            x.scope.task + with_these_shots(x.scope)
            for x in on_tasks(lines)
            if x.difference.verdict == verdict
        ]
        for verdict in (WORSE, BETTER)
    }
    return "; ".join(f"{verdict} on {listed(names)}" for verdict, names in tasks.items() if names)


def against_the_whole(lines: Sequence[Judged], categories: Sequence[Judged]) -> list[Judged]:
    """Return the lines on categories that are better or worse where their task is not, by their size."""
    of_task = {line.scope.key: line.difference.verdict for line in lines}
    exceptions = (
        line
        for line in categories
        if line.difference.verdict in {BETTER, WORSE} - {of_task.get(line.scope.key.whole_task)}
    )
    return sorted(exceptions, key=lambda line: -abs(line.difference.difference))


def category_sentence(exceptions: Sequence[Judged]) -> str:
    """Return, for example, "It is better on the domain math of held-out, by 0.440 bits per byte […]."."""
    parts = []
    for verdict, lines in group_by(exceptions, lambda line: line.difference.verdict).items():
        largest = next((line for line in lines if not line.scope.in_units), lines[0])
        has_several = len({line.scope.category for line in lines}) > 1
        most = f", and most on {largest.scope.category}" if has_several else ""
        size = difference_size(largest.difference)
        state = TRENDS[verdict] if isinstance(largest, Trend) else verdict
        since = f" since {step_text(largest.since)}" if isinstance(largest, Trend) and largest.since else ""
        parts.append(f"{state} on {where_text(line.scope for line in lines)}{most}{since}, by {size}")
    return " ".join(f"It is {part}." for part in parts)


def change_sentences(lines: Sequence[Judged], categories: Sequence[Judged] = ()) -> Iterator[str]:
    """Yield what the lines say overall, by task, and on the categories that go against their task.

    A loss on a task that the mean hides comes first. So does a category's verdict, if the whole has none.
    """
    main, exceptions = overall_lines(lines), against_the_whole(lines, categories)
    is_whole_decided = has_verdict(main, WORSE) or has_verdict(main, BETTER)
    categories_lead = exceptions and isinstance(lines[0], Change) and not is_whole_decided
    by_task = [
        f"By {measure}, it is {changes}."
        for in_units, measure in MEASURES.items()
        if len(on_tasks(in_measure(lines, in_units))) > 1
        and (changes := real_changes(in_measure(lines, in_units)))
    ]
    is_loss_hidden = has_verdict(lines, WORSE) and not has_verdict(main, WORSE)
    yield from by_task if is_loss_hidden else ()
    yield from [category_sentence(exceptions)] if categories_lead else ()
    nearest_to_a_verdict = None
    if main and isinstance(main[0], Change) and not is_whole_decided and not exceptions:
        nearest_to_a_verdict = min(main, key=lambda x: (x.difference.verdict != UNCLEAR, x.difference.p_holm))
    for line in main:
        change = line.difference
        sentence = in_words(change, line.scope)
        yield (
            f"Overall, {sentence[0].lower()}{sentence[1:]}"
            if exceptions and isinstance(line, Change)
            else sentence
        )
        if not line.scope.is_mean and len({x.scope.task for x in on_tasks(lines)}) > 1:
            yield f"That is on {line.scope.task} alone, because no other task gives this measure for both."
        if line is nearest_to_a_verdict:
            yield what_would_settle(change)
        if isinstance(line, Change) and (change.fixed or change.broken):
            yield f"Answers fixed: {change.fixed}, broken: {change.broken}."
    yield from [category_sentence(exceptions)] if exceptions and not categories_lead else ()
    yield from () if is_loss_hidden else by_task
