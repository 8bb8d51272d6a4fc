"""Sums up the lines that one pair or one run has on several tasks, in accuracy and in bits per byte."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from senselens.grouping import group_by
from senselens.report.wording import in_words, listed, what_would_settle, with_these_shots
from senselens.verdicts.changes import Change
from senselens.verdicts.headlines import Headline
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE
from senselens.verdicts.trends import Trend

Line = TypeVar("Line", Headline, Change, Trend)
Judged = TypeVar("Judged", Change, Trend)
BY_URGENCY = [WORSE, BETTER, SAME, UNCLEAR]  # the order in which a reader needs to hear of them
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


def in_measure(lines: Iterable[Judged], in_bits: bool) -> list[Judged]:
    return [line for line in lines if line.difference.is_in_bits == in_bits]


def overall(lines: Sequence[Line]) -> Line | None:
    """Return the line that sums up these lines of one measure: the mean, or the task if there is only one."""
    if len(tasks := on_tasks(lines)) == 1:
        return tasks[0]
    return next((line for line in lines if line.scope.is_mean), None)


def overall_lines(lines: Sequence[Judged]) -> list[Judged]:
    """Return the overall line of each measure. The one with the more urgent verdict comes first."""
    of_measures = [line for in_bits in MEASURES if (line := overall(in_measure(lines, in_bits)))]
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


def change_sentences(lines: Sequence[Judged]) -> Iterator[str]:
    """Yield what the lines say overall, and then by task.

    A loss on a task that the mean hides comes first.
    """
    main = overall_lines(lines)
    by_task = [
        f"By {measure}, it is {changes}."
        for in_bits, measure in MEASURES.items()
        if len(on_tasks(in_measure(lines, in_bits))) > 1
        and (changes := real_changes(in_measure(lines, in_bits)))
    ]
    is_loss_hidden = has_verdict(lines, WORSE) and not has_verdict(main, WORSE)
    yield from by_task if is_loss_hidden else ()
    nearest_to_a_verdict = None
    if main and main[0].difference.verdict in (SAME, UNCLEAR):
        nearest_to_a_verdict = min(main, key=lambda x: (x.difference.verdict != UNCLEAR, x.difference.p_holm))
    for line in main:
        change = line.difference
        yield in_words(change, line.scope)
        if not line.scope.is_mean and len({x.scope.task for x in on_tasks(lines)}) > 1:
            yield f"That is on {line.scope.task} alone, because no other task gives this measure for both."
        if line is nearest_to_a_verdict:
            yield what_would_settle(change)
        if isinstance(line, Change) and (change.fixed or change.broken):
            yield f"Answers fixed: {change.fixed}, broken: {change.broken}."
    yield from () if is_loss_hidden else by_task
