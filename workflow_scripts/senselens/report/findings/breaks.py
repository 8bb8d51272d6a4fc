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
    """Return, for example, "at step 300 on piqa and boolq", or "gradually on piqa from step 300"."""
    places, step = where_text(run_break.scope for run_break in event), step_text(event[0].first_bad)
    return f"gradually on {places} from {step}" if event[0].is_gradual else f"at {step} on {places}"


def with_size(event: Sequence[Break]) -> str:
    """Return, for example, "at step 300 on piqa and boolq (by up to 5.6 points)"."""
    largest = event[0]
    if largest.is_gradual:  # Its first step says little, and its whole loss may include a later jump.
        return when_and_where(event)
    size = size_text(largest.difference.value, largest.metric, largest.is_in_units)
    return f"{when_and_where(event)} (by {'up to ' if event[1:] else ''}{size})"


def remaining_sentence(run_break: Break, verdicts: Verdicts, where: str) -> str:
    """Return how much worse the run is at its last checkpoint than before the break, or "" if it is not."""
    first_bad = run_break.first_bad
    if (
        verdicts.is_last(first_bad)
        or not first_bad.run
        or run_break.remaining * run_break.scope.sign_of_gain >= 0
    ):
        return ""
    last = verdicts.checkpoints[first_bad.run][-1]
    start = "It is now" if verdicts.newest(last) == last else f"At {step_text(last)}, it is"
    size = size_text(run_break.remaining, run_break.metric, run_break.is_in_units)
    return f"{start} {size} worse {where} than at {step_text(run_break.last_good)}."


def open_event_point(event: Sequence[Break], verdicts: Verdicts) -> Point:
    """Return what happened at a checkpoint from which the run has not recovered."""
    largest, is_last = event[0], verdicts.is_last(event[0].first_bad)
    is_short, place = largest.noise == ITEMS, where_text([largest.scope])
    verb = "got worse" if is_last or is_short or largest.is_gradual else "broke"
    others = "domains" if largest.scope.is_text else "categories"
    spread = f", and probably on most other {others} too" if largest.is_widespread else ""
    decision = f"{verb} {when_and_where(event)}{spread}{'' if is_last else ', and has not recovered'}"
    if largest.is_gradual:  # Its first step says little.
        evidence, details = remaining_sentence(largest, verdicts, f"on {place}"), ""
    else:
        change = movement(largest.difference, largest.metric, largest.is_in_units)
        evidence = f"{f'On {place}' if event[1:] or spread else 'There'}, {change}."
        details = remaining_sentence(largest, verdicts, "there")
        if abs(largest.remaining) > abs(largest.difference.value):
            evidence, details = sentences_text(evidence, details), ""
    is_newest = is_last and verdicts.newest(largest.first_bad) == largest.first_bad
    too_early = "It is too early to tell a spike from a lasting break." if is_newest else ""
    evidence = sentences_text(evidence, TOO_SHORT if is_short else too_early)
    return Point(decision, evidence, details, says_too_short=is_short)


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
