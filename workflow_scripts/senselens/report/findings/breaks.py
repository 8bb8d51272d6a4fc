"""The sentences on where a run broke, and on its spikes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from senselens.grouping import group_by
from senselens.report.section import questions_address
from senselens.report.wording import listed, movement, sentences_text, size_text, step_text, where_text
from senselens.results.subjects import Subject
from senselens.statistics.breaks import LASTING_CHECKPOINTS
from senselens.statistics.noise import FEWEST_CHECKPOINTS, ITEMS
from senselens.verdicts.breaks import Break
from senselens.verdicts.index import Scope
from senselens.verdicts.study import Verdicts

TOO_SHORT = f"It takes {FEWEST_CHECKPOINTS} checkpoints to tell whether that is unusual for this run."


class Point(NamedTuple):
    """One thing that is said of a run. The most important one becomes the title of the run's finding."""

    decision: str  # words that follow the run's name, such as "still improves"
    evidence: str = ""  # the numbers behind it
    details: str = ""
    is_minor: bool = False  # whether even its decision belongs among the details
    says_too_short: bool = False  # whether its evidence ends with TOO_SHORT


def size_of(run_break: Break) -> float:
    """Return how much worse it became or has become, in points of accuracy or hundredths of a bit."""
    remaining = 0 if run_break.recovered_at else abs(run_break.remaining)
    return 100 * max(abs(run_break.difference.value), remaining)


def own_size(run_break: Break, breaks: Sequence[Break]) -> float:
    """Return the size of an open break, without what the later ones on its curve have added."""
    later = (
        size_of(other)
        for other in breaks
        if other.scope == run_break.scope and not (other.recovered_at or run_break.recovered_at)
        if other.first_bad.position > run_break.first_bad.position
    )
    return max(100 * abs(run_break.difference.value), size_of(run_break) - max(later, default=0))


def place_of(run_break: Break) -> tuple[str, str | None]:
    return run_break.scope.task, run_break.scope.category


def most_telling(breaks: Sequence[Break]) -> Break:
    """Return the largest break in accuracy, or if there is none, the largest in other units."""
    return min(breaks, key=lambda run_break: (run_break.is_in_units, -size_of(run_break)))


def most_precise(breaks: Sequence[Break], verdicts: Verdicts) -> list[Break]:
    """Return those of a run's breaks that say best where it broke, with the largest first.

    That is a task's categories, unless the task broke on most of them. A mean counts only if nothing else
    broke. Accuracy stands for bits per byte.
    """
    named: list[Break] = []
    on_tasks = (run_break for run_break in breaks if not run_break.scope.is_mean)
    for task, on_task in group_by(on_tasks, lambda run_break: run_break.scope.task).items():
        by_category = group_by(on_task, lambda run_break: run_break.scope.category)
        whole = by_category.pop(None, [])
        is_widespread = 2 * len(by_category) > len(verdicts.judged_categories.get(task, ()))
        places = [whole] if whole and (is_widespread or not by_category) else by_category.values()
        named += map(most_telling, places)
    return sorted(named or [most_telling(breaks)], key=size_of, reverse=True)


def events_in(breaks: Sequence[Break], verdicts: Verdicts) -> list[list[Break]]:
    """Return one run's breaks in groups that began at one checkpoint. The largest group is first.

    A mean or a task is left out where it only repeats what broke in it, even if it is dated a little apart.
    """
    by_start, events = group_by(breaks, lambda run_break: run_break.first_bad), []
    numbers = {start: verdicts.checkpoints[start.run].index(start) for start in by_start if start.run}
    for start, at_start in by_start.items():
        nearby = [
            other for other in breaks if abs(numbers[other.first_bad] - numbers[start]) < LASTING_CHECKPOINTS
        ]
        places = set(map(place_of, most_precise(nearby, verdicts)))
        if telling := [run_break for run_break in at_start if place_of(run_break) in places]:
            events.append(most_precise(telling, verdicts))
    return sorted(events, key=lambda event: own_size(event[0], breaks), reverse=True)


def when_and_where(event: Sequence[Break]) -> str:
    """Return, for example, "at step 300 on piqa and boolq"."""
    return f"at {step_text(event[0].first_bad)} on {where_text(run_break.scope for run_break in event)}"


def with_size(event: Sequence[Break]) -> str:
    """Return, for example, "at step 300 on piqa and boolq (by up to 5.6 points)"."""
    size = size_text(event[0].difference.value, event[0].metric, event[0].is_in_units)
    return f"{when_and_where(event)} (by {'up to ' if event[1:] else ''}{size})"


def what_happened(event: Sequence[Break], verdicts: Verdicts) -> str:
    """Return, for example, "broke at step 300 on piqa", or "got worse gradually on piqa, from step 300"."""
    largest, places = event[0], where_text(run_break.scope for run_break in event)
    start, sudden = step_text(largest.first_bad), largest.jump_at or largest.first_bad
    if largest.is_gradual:
        return f"got worse gradually on {places}, from {start}"
    verb = "got worse" if verdicts.is_last(sudden) or largest.noise == ITEMS else "broke"
    slide = f", after a slide that began at {start}" if largest.jump_at else ""
    return f"{verb} at {step_text(sudden)} on {places}{slide}"


def open_event_point(event: Sequence[Break], verdicts: Verdicts) -> Point:
    """Return what happened at a checkpoint from which the run has not recovered."""
    largest, is_newest = event[0], verdicts.is_last(event[0].first_bad)
    last = verdicts.checkpoints[largest.first_bad.run][-1] if largest.first_bad.run else largest.first_bad
    goes_on = verdicts.newest(last) == last  # Otherwise its newest checkpoints have no figure.
    others = "domains" if largest.scope.is_text else "categories"
    spread = f", and probably on most other {others} too" if largest.is_widespread else ""
    place = f"On {where_text([largest.scope])}" if event[1:] or spread else "There"
    if largest.is_gradual or largest.jump_at:
        place = f"On {where_text([largest.scope])} at {step_text(largest.first_bad)}"
    now = ""
    if not is_newest and largest.remaining * largest.difference.value > 0:
        remaining = size_text(largest.remaining, largest.metric, largest.is_in_units)
        start = "It is now" if goes_on else f"At {step_text(last)}, it is"
        now = f"{start} {remaining} worse there than at {step_text(largest.last_good)}."
    too_early = "It is too early to tell a spike from a lasting break." if is_newest and goes_on else ""
    has_grown = abs(largest.remaining) > abs(largest.difference.value)
    return Point(
        f"{what_happened(event, verdicts)}{spread}{'' if is_newest else ', and has not recovered'}",
        sentences_text(
            f"{place}, {movement(largest.difference, largest.metric, largest.is_in_units)}.",
            now if has_grown else "",
            TOO_SHORT if largest.noise == ITEMS else too_early,
        ),
        "" if has_grown else now,
        says_too_short=largest.noise == ITEMS,
    )


def open_break_points(breaks: Sequence[Break], verdicts: Verdicts) -> Iterator[Point]:
    """Yield the largest of the breaks from which a run has not recovered, and then name the others."""
    if events := events_in(breaks, verdicts):
        yield open_event_point(events[0], verdicts)
    if others := listed(map(with_size, events[1:]), 3):
        yield Point(f"also got worse {others}")


def recovered_points(breaks: Sequence[Break], verdicts: Verdicts) -> Iterator[Point]:
    """Yield a point on the breaks that a run has recovered from, and one on its spikes."""
    for is_spike, alike in sorted(group_by(breaks, lambda run_break: run_break.is_spike).items()):
        events, noun = events_in(alike, verdicts), "spike" if is_spike else "break"
        drops = listed(map(with_size, events), 3)
        if not (is_spike or events[1:]) and (end := events[0][0].recovered_at):
            yield Point(f"broke {drops}, but had recovered by {step_text(end)}")
        else:
            yield Point(f"has recovered from {noun + 's' if events[1:] else 'a ' + noun} {drops}")


def broken_answers_link(
    subject: Subject, reference: Subject, scope: Scope, reference_shots: int | None = None
) -> tuple[str, str]:
    """Return the text and the address of a link to the questions that only the reference gets right."""
    model = subject.label(scope.task, scope.shots or 0)
    other = reference.label(scope.task, (scope.shots or 0) if reference_shots is None else reference_shots)
    address = questions_address(task=scope.task, model=model, other=other, show="broken")
    return f"See the broken answers on {scope.task}.", address


def link_to_break(breaks: Sequence[Break]) -> Iterator[tuple[str, str]]:
    """Yield a link to the questions on which the run lost the most."""
    on_questions = (
        run_break for run_break in breaks if not (run_break.is_in_units or run_break.scope.is_mean)
    )
    if worst := max(on_questions, key=size_of, default=None):
        yield broken_answers_link(worst.first_bad, worst.last_good, worst.scope)
