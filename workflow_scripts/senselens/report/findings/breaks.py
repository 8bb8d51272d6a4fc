"""The sentences on where a run broke, and on its spikes."""

from collections.abc import Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.section import questions_address
from senselens.report.wording import listed, movement, size_text, step_text, where_text
from senselens.results.subjects import Subject
from senselens.statistics.breaks import LASTING_CHECKPOINTS
from senselens.statistics.noise import FEWEST_CHECKPOINTS, ITEMS
from senselens.verdicts.breaks import Break
from senselens.verdicts.index import Scope
from senselens.verdicts.study import Verdicts

TOO_SHORT = f"It takes {FEWEST_CHECKPOINTS} checkpoints to tell whether that is unusual for this run."


def size_of(run_break: Break) -> float:
    """Return how much worse it became or has become, in points of accuracy or hundredths of a bit."""
    remaining = 0 if run_break.recovered_at else abs(run_break.remaining)
    return 100 * max(abs(run_break.difference.value), remaining)


def most_precise(breaks: Sequence[Break], verdicts: Verdicts) -> list[Break]:
    """Return those of a run's breaks that say best where it broke, with the largest first.

    That is a task's categories, unless the task broke on most of them. A mean counts only if nothing else
    broke. Accuracy stands for bits per byte.
    """
    named: list[Break] = []
    for task, on_task in group_by((x for x in breaks if not x.scope.is_mean), lambda x: x.scope.task).items():
        by_category = group_by(on_task, lambda run_break: run_break.scope.category)
        whole = by_category.pop(None, [])
        is_widespread = 2 * len(by_category) > len(verdicts.judged_categories.get(task, ()))
        places = [whole] if whole and (is_widespread or not by_category) else by_category.values()
        named += [min(place, key=lambda x: (x.is_in_units, -size_of(x))) for place in places]
    return sorted(named or [min(breaks, key=lambda x: x.is_in_units)], key=size_of, reverse=True)


def events_in(breaks: Sequence[Break], verdicts: Verdicts) -> list[list[Break]]:
    """Return one run's breaks in groups that began at one checkpoint. The largest group is first.

    A mean or a task is left out where it only repeats what broke in it, even if it is dated a little apart.
    """
    by_start, events = group_by(breaks, lambda run_break: run_break.first_bad), []
    places = {x: verdicts.checkpoints[x.run].index(x) for x in by_start if x.run}
    for start, at_start in by_start.items():
        nearby = [x for x in breaks if abs(places[x.first_bad] - places[start]) < LASTING_CHECKPOINTS]
        named = {(x.scope.task, x.scope.category) for x in most_precise(nearby, verdicts)}
        if telling := [x for x in at_start if (x.scope.task, x.scope.category) in named]:
            events.append(most_precise(telling, verdicts))
    return sorted(events, key=lambda event: size_of(event[0]), reverse=True)


def when_and_where(event: Sequence[Break]) -> str:
    """Return, for example, "at step 300 on piqa and boolq"."""
    return f"at {step_text(event[0].first_bad)} on {where_text([x.scope for x in event])}"


def with_size(event: Sequence[Break]) -> str:
    """Return, for example, "at step 300 on piqa and boolq (by up to 5.6 points)"."""
    size = size_text(event[0].difference.value, event[0].metric, event[0].is_in_units)
    return f"{when_and_where(event)} (by {'up to ' if event[1:] else ''}{size})"


def event_sentences(event: Sequence[Break], verdicts: Verdicts, name: str = "It") -> Iterator[str]:
    """Yield what happened at one checkpoint, and whether the run has recovered."""
    largest, is_new = event[0], verdicts.is_last(event[0].first_bad)
    verb = "got worse" if is_new or largest.is_spike or largest.noise == ITEMS else "broke"
    ending = ", and has not recovered"
    if largest.recovered_at:
        ending = f", and had recovered by {step_text(largest.recovered_at)}"
    others = "domains" if largest.scope.is_text else "categories"
    spread = f", and probably on most other {others} too" if largest.is_widespread else ""
    yield f"{name} {verb} {when_and_where(event)}{spread}{'' if is_new else ending}."
    place = f"On {where_text([largest.scope])}" if event[1:] or spread else "There"
    now = ""
    if not (is_new or largest.recovered_at) and largest.remaining * largest.difference.value > 0:
        remaining = size_text(largest.remaining, largest.metric, largest.is_in_units)
        now = f", and the last checkpoint is {remaining} worse than {largest.last_good.name}"
    yield f"{place}, {movement(largest.difference, largest.metric, largest.is_in_units)}{now}."
    if largest.noise == ITEMS:
        yield TOO_SHORT
    elif is_new:
        yield "It is too early to tell a spike from a lasting break."


def break_sentences(breaks: Sequence[Break], verdicts: Verdicts, name: str = "It") -> Iterator[str]:
    """Yield the largest of these breaks in full, and name the others."""
    if events := events_in(breaks, verdicts):
        yield from event_sentences(events[0], verdicts, name)
    if others := listed(map(with_size, events[1:]), 3):
        yield f"It also got worse {others}."


def spike_sentences(spikes: Sequence[Break], verdicts: Verdicts) -> Iterator[str]:
    if events := events_in(spikes, verdicts):
        kind = "spikes" if events[1:] else "a spike"
        yield f"It recovered from {kind} {listed(map(when_and_where, events), 3)}."
        largest, place = events[0][0], "At the largest" if events[1:] else "There"
        yield f"{place}, {movement(largest.difference, largest.metric, largest.is_in_units)}."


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
    on_questions = (x for x in breaks if not (x.is_in_units or x.scope.is_mean))
    if worst := max(on_questions, key=size_of, default=None):
        yield broken_answers_link(worst.first_bad, worst.last_good, worst.scope)
