"""The finding on each run: what broke, whether it still improves, and which checkpoint to keep."""

from collections.abc import Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.findings.breaks import (
    TOO_SHORT,
    Point,
    events_in,
    link_to_break,
    open_break_points,
    recovered_points,
    size_of,
)
from senselens.report.findings.order import Order, Ranked
from senselens.report.findings.run_parts import (
    RunPart,
    has_stayed_worse,
    hidden_loss,
    overall_best,
    run_parts,
)
from senselens.report.findings.summing_up import (
    by_measure,
    evidence_of,
    hidden_by_the_whole,
    overall_lines,
    places_text,
)
from senselens.report.results import FEWEST_FOR_A_FINDING
from senselens.report.section import Finding
from senselens.report.wording import (
    CAVEATS,
    counted,
    difference_size,
    listed,
    sentences_text,
    step_text,
    steps_text,
    where_text,
)
from senselens.results.subjects import Subject
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL
from senselens.statistics.noise import CHECKPOINTS, FEWEST_CHECKPOINTS, ITEMS
from senselens.verdicts.best_checkpoints import BestCheckpoint
from senselens.verdicts.breaks import Break
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE
from senselens.verdicts.study import Verdicts
from senselens.verdicts.trends import Trend

TREND_WORDS = {BETTER: "still improves", WORSE: "is getting worse"}
IS_UNUSUAL = {
    True: "That is more than this run's checkpoints usually differ.",
    False: "That is not shown to be unusual for this run.",
    None: TOO_SHORT,
}


def overall_trend_words(overall_trends: Sequence[Trend]) -> str:
    """Return words such as "still improves by accuracy". The first of the trends decides."""
    leading, change = overall_trends[0], overall_trends[0].difference
    if words := TREND_WORDS.get(change.verdict):
        agreeing = [trend for trend in overall_trends if trend.difference.verdict == change.verdict]
        return words + by_measure(agreeing, overall_trends)
    if all(trend.difference.verdict == SAME for trend in overall_trends):
        return "has stopped improving"
    loss = -leading.scope.sign_of_gain * change.difference
    may_be_worse = loss > change.margin and change.p < SIGNIFICANCE_LEVEL
    return "may be getting worse" if may_be_worse else "is not shown to improve any more"


def trend_decision(run: RunPart) -> str:
    """Return words such as "still improves overall, but is getting worse on the domain math of text"."""
    if not (trends := run.long_trends):
        return "has too few checkpoints to tell whether it still improves"
    parts = [
        f"{TREND_WORDS[verdict]} {places_text(lines, trends)}"
        for verdict, lines in hidden_by_the_whole(trends, run.category_trends).items()
    ]
    if not (overall_trends := overall_lines(trends)):  # The run has no average, or a task has just broken.
        return (
            ", but ".join(parts)
            or f"is not shown to improve on {where_text(trend.scope for trend in trends)}"
        )
    words, leading = overall_trend_words(overall_trends), overall_trends[0]
    if not leading.scope.is_mean and run.task_count > 1:
        words += f" on {leading.scope.task}"
    elif parts or (run.open_breaks and not (leading.since or run.is_getting_worse)):
        words += " overall"
    words += f", counting from {step_text(leading.since)}" if leading.since else ""
    words += f", going by its figures up to {step_text(leading.last)}" if leading.last != run.newest else ""
    return ", but ".join([words, *parts])


def trend_point(run: RunPart) -> Point:
    if not run.is_long:
        is_cut = any(run_break.noise != ITEMS for run_break in run.breaks)
        wanted = "a few more checkpoints after a break" if is_cut else f"{FEWEST_CHECKPOINTS} checkpoints"
        return Point(trend_decision(run), f"A trend takes {wanted}.")
    trend = (overall_lines(run.long_trends) or run.long_trends)[0]
    evidence = evidence_of(run.long_trends, run.category_trends)
    assert trend.steps and trend.earlier_steps
    without = ", without any spike" if run.spikes else ""
    steps = f"The trend compares {steps_text(trend.steps)} with {steps_text(trend.earlier_steps)}{without}."
    return Point(trend_decision(run), sentences_text(steps, evidence.text), evidence.details)


def now_text(best: BestCheckpoint, run: RunPart) -> str:
    """Return "now", or words such as "at step 1,400" if the later checkpoints lack this figure."""
    return "now" if best.last == run.newest else f"at {step_text(best.last)}"


def loss_point(best: BestCheckpoint, run: RunPart, decision: str) -> Point:
    """Return by how much the last checkpoint is worse than the best, and whether that is unusual."""
    loss = best.last_against_best
    assert loss
    if loss.is_in_units:
        items = counted(loss.n, "document" if best.scope.is_text else "item")
        details = f"It is worse on {best.worse_items:,} of {items}."
    else:
        details = f"It has lost {counted(loss.broken or 0, 'right answer')}, and gained {loss.fixed:,}."
    last = "Its last checkpoint" if best.last == run.newest else best.last.name
    size = f"{last} is {difference_size(loss)} worse than {best.best.name}."
    evidence = sentences_text(size, IS_UNUSUAL[best.is_unusual])
    return Point(decision, evidence, details, says_too_short=best.is_unusual is None)


def best_point(best: BestCheckpoint, run: RunPart) -> Point:
    """Return which checkpoint is the best, and how the last one stands against it."""
    by = f"by {best.scope.measure}" + (" overall" if run.open_breaks and not best.is_last_worse else "")
    if best.candidates < run.checkpoint_count:
        by += f", among the {best.candidates} checkpoints that can be compared"
    if not best.last_against_best:
        decision = f"is best at its last checkpoint, {by}"
        if best.last != run.newest:
            lacking = (
                "figure for the average over tasks"
                if best.scope.kind == "average"
                else f"figure on {best.scope.task}"
            )
            ends = f"has no later {lacking}"
            decision = f"is best at {step_text(best.last)}, {by}, but {ends}"
        return Point(decision, is_minor=bool(run.open_breaks))
    decision = f"was best at {step_text(best.best)}, {by}"
    if best.is_last_worse:
        return loss_point(best, run, f"{decision}, and is worse {now_text(best, run)}")
    state = "is as good" if best.last_against_best.verdict == SAME else "is not shown to be worse"
    return Point(f"{decision}, but {state} {now_text(best, run)}", is_minor=bool(run.open_breaks))


def points_on(run: RunPart, verdicts: Verdicts) -> list[Point]:
    """Return all that is said of a run. What has got worse and stayed so comes before its trend.

    If the run has got worse gradually, as in overfitting, its best checkpoint comes first.
    """
    before_trend, after_trend = list(open_break_points(run.open_breaks, verdicts)), list[Point]()
    if best := overall_best(run):
        if run.open_breaks:
            leads = best.is_last_worse and events_in(run.open_breaks, verdicts)[0][0].is_gradual
        else:
            leads = not run.is_getting_worse and (has_stayed_worse(run, best) or not run.is_long)
        (before_trend if leads else after_trend).insert(0, best_point(best, run))
    if hidden := hidden_loss(run):
        leads = bool(hidden.is_unusual) or (not before_trend and has_stayed_worse(run, hidden))
        decision = f"is worse on {where_text([hidden.scope])} than it was at {step_text(hidden.best)}"
        (before_trend if leads else after_trend).append(loss_point(hidden, run, decision))
    says_too_short = bool(before_trend) and before_trend[0].says_too_short
    trend = [] if says_too_short and not run.is_long else [trend_point(run)]
    return [
        *before_trend,
        *trend,
        *after_trend,
        *recovered_points(run.past_drops, verdicts),
    ]


def finding_from(name: str, points: Sequence[Point], breaks: Sequence[Break], caveat: str = "") -> Finding:
    """Return a finding that has the first point in full. Of the others, only the decisions are in sight."""
    first, *others = points
    details = [sentence for point in others for sentence in (point.evidence, point.details)]
    details += (f"It {point.decision}." for point in others if point.is_minor)
    return Finding(
        f"{name} {first.decision}",
        sentences_text(first.evidence, *(f"It {point.decision}." for point in others if not point.is_minor)),
        tuple(link_to_break(breaks)),
        sentences_text(first.details, *details),
        caveat,
    )


def deserves_a_finding(run: RunPart) -> bool:
    """Return whether something has happened to the run, or it has enough items to say that nothing has."""
    best = overall_best(run)
    leading = [trend.difference for trend in overall_lines(run.trends)[:1] or run.long_trends]
    has_trend = any(change.verdict != UNCLEAR or change.n >= FEWEST_FOR_A_FINDING for change in leading)
    return bool(run.breaks or has_trend or hidden_loss(run) or (best and best.is_last_worse))


def part_name(run: RunPart) -> str:
    """Return the name of the suite or the single task, or else list the tasks of the average."""
    return run.part or listed(dict.fromkeys(best.scope.task for best in run.bests if not best.scope.is_mean))


def on_run(run: RunPart, verdicts: Verdicts, has_other_parts: bool) -> Ranked:
    if run.open_breaks:
        order = Order.LOSS
    elif run.is_getting_worse or any(best.is_last_worse and best.is_unusual for best in run.bests):
        order = Order.WORSE_TREND
    else:
        order = Order.TREND if run.is_long or run.breaks else Order.SHORT_RUN
    name = str(run.last.whole_run.label(shots=run.study_shots))
    if (run.part or has_other_parts) and not run.open_breaks:  # A break names its tasks itself.
        name = f"On {part_name(run)}, {name}"
    points, caveat = points_on(run, verdicts), CAVEATS[CHECKPOINTS] if run.is_long else ""
    finding = finding_from(name, points, run.open_breaks or run.breaks, caveat)
    return Ranked(order, -max(map(size_of, run.open_breaks), default=0), finding)


def on_broken_seeds(seeds: Sequence[RunPart], verdicts: Verdicts) -> Ranked:
    """Return the finding on the seeds of one group that have not recovered from a break."""
    worst = max(seeds, key=lambda seed: max(map(size_of, seed.open_breaks)))
    points = list(open_break_points(worst.open_breaks, verdicts))
    if others := [seed.last.entry_name for seed in seeds if seed is not worst]:
        points.append(Point(f"shares such a drop with {listed(others)}"))
    group = Subject(worst.last.run_or_group_name).label(shots=worst.study_shots)
    finding = finding_from(f"The seed {worst.last.entry_name} of {group}", points, worst.open_breaks)
    return Ranked(Order.BROKEN_SEEDS, 0, finding)


def on_runs(verdicts: Verdicts) -> Iterator[Ranked]:
    """Yield a finding on each run. A group's seeds get one only for their breaks, and a fine-tune none."""
    runs = [run for run in run_parts(verdicts).values() if not run.last.fine_tune]
    has_several_parts = len({run.part for run in runs}) > 1
    for run in runs:
        if not run.last.seed_group and deserves_a_finding(run):
            yield on_run(run, verdicts, has_several_parts)
    broken_seeds = (run for run in runs if run.last.seed_group and run.open_breaks)
    for seeds in group_by(
        broken_seeds, lambda run: (run.last.seed_group, run.part, run.study_shots)
    ).values():
        yield on_broken_seeds(seeds, verdicts)
