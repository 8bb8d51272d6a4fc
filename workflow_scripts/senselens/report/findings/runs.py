"""The finding on each run: what broke, whether it still improves, and which checkpoint to keep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from senselens.grouping import group_by
from senselens.report.findings.breaks import (
    TOO_SHORT,
    break_sentences,
    link_to_break,
    size_of,
    spike_sentences,
)
from senselens.report.findings.order import Order, Ranked
from senselens.report.findings.summing_up import (
    MEASURES,
    against_the_whole,
    change_sentences,
    overall,
    overall_lines,
)
from senselens.report.results import FEWEST_FOR_A_FINDING
from senselens.report.section import Finding
from senselens.report.wording import (
    allowed_for,
    counted,
    difference_size,
    listed,
    step_text,
    steps_text,
    where_text,
)
from senselens.results.subjects import Run, Subject
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL
from senselens.statistics.noise import CHECKPOINTS, FEWEST_CHECKPOINTS, ITEMS
from senselens.verdicts.best_checkpoints import BestCheckpoint
from senselens.verdicts.breaks import Break
from senselens.verdicts.index import Scope
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE
from senselens.verdicts.study import Verdicts
from senselens.verdicts.trends import Trend

IS_UNUSUAL = {
    True: "That is more than this run's checkpoints usually differ.",
    False: "That is not shown to be unusual for this run.",
    None: TOO_SHORT,
}


@dataclass
class RunPart:
    """All verdicts on one run in one part of the study, with one number of shots."""

    last: Subject
    part: str
    study_shots: int
    checkpoint_count: int = 0
    breaks: list[Break] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    category_trends: list[Trend] = field(default_factory=list)
    bests: list[BestCheckpoint] = field(default_factory=list)

    @property
    def open_breaks(self) -> list[Break]:
        return [run_break for run_break in self.breaks if not run_break.recovered_at]

    @property
    def recovered_breaks(self) -> list[Break]:
        return [run_break for run_break in self.breaks if run_break.recovered_at and not run_break.is_spike]

    @property
    def spikes(self) -> list[Break]:
        return [run_break for run_break in self.breaks if run_break.is_spike]

    @property
    def is_long(self) -> bool:
        """Whether it has a trend that allows for the run's wobble."""
        return any(trend.difference.noise != ITEMS for trend in overall_lines(self.trends))

    def title(self, subject: Subject) -> str:
        return subject.label(shots=self.study_shots) + (f" on {self.part}" if self.part else "")


def run_parts(verdicts: Verdicts) -> dict[tuple[Run | None, str, int], RunPart]:
    """Return the verdicts on the runs, by run, part and study shots."""
    parts: dict[tuple[Run | None, str, int], RunPart] = {}

    def part_of(checkpoint: Subject, scope: Scope) -> RunPart:
        checkpoints = verdicts.checkpoints[checkpoint.run] if checkpoint.run else [checkpoint]
        names = scope.part, scope.study_shots
        return parts.setdefault((checkpoint.run, *names), RunPart(checkpoints[-1], *names, len(checkpoints)))

    for best in verdicts.best_checkpoints:
        part_of(best.last, best.scope).bests.append(best)
    for run_break in verdicts.breaks:
        part_of(run_break.first_bad, run_break.scope).breaks.append(run_break)
    for trend in verdicts.trends:
        part_of(trend.last, trend.scope).trends.append(trend)
    for trend in verdicts.category_trends:
        part_of(trend.last, trend.scope).category_trends.append(trend)
    return parts


def trend_in_words(run: RunPart) -> str:
    """Return, for example, "Since step 300, it still improves, by accuracy."."""
    if not run.is_long:
        is_cut = any(x.noise != ITEMS for x in run.breaks) and not overall_lines(run.trends)
        wanted = "a few more" if is_cut else FEWEST_CHECKPOINTS
        return f"It takes {wanted} checkpoints to tell whether it still improves."
    main = overall_lines(run.trends)
    leading, verdicts = main[0], {trend.difference.verdict for trend in main}
    state = {BETTER: "still improves", WORSE: "is getting worse"}.get(leading.difference.verdict)
    if state and len(verdicts) > 1:
        state += f", by {leading.scope.measure}"
    loss = -leading.scope.sign_of_gain * leading.difference.difference
    may_be_worse = loss > leading.difference.margin and leading.difference.p < SIGNIFICANCE_LEVEL
    unclear = "may be getting worse" if may_be_worse else "is not shown to improve any more"
    state = state or ("has stopped improving" if verdicts == {SAME} else unclear)
    has_other_breaks = run.open_breaks and leading.difference.verdict != WORSE
    has_exception = has_other_breaks or against_the_whole(run.trends, run.category_trends)
    start = (
        f"Since {step_text(leading.since)}, it" if leading.since else "Overall, it" if has_exception else "It"
    )
    return f"{start} {state}."


def trend_sentences(run: RunPart) -> Iterator[str]:
    yield trend_in_words(run)
    if run.is_long and (trend := overall_lines(run.trends)[0]).steps and trend.earlier_steps:
        without = ", without any spike" if run.spikes else ""
        yield f"This compares {steps_text(trend.steps)} with {steps_text(trend.earlier_steps)}{without}."
        yield from change_sentences(run.trends, run.category_trends)


def loss_sentences(best: BestCheckpoint, start: str) -> Iterator[str]:
    """Yield by how much the last checkpoint is worse than the best, and whether that is unusual."""
    if not (loss := best.last_against_best):
        return
    yield f"{start} by {difference_size(loss)}."
    if loss.is_in_units:
        items = counted(loss.n, "document" if best.scope.is_text else "item")
        yield f"It is worse on {best.worse_items:,} of {items}."
    else:
        yield f"Answers fixed: {loss.fixed}, broken: {loss.broken}."
    yield IS_UNUSUAL[best.is_unusual]


def overall_best(run: RunPart) -> BestCheckpoint | None:
    """Return the line that says which checkpoint to keep.

    It is one on which the last checkpoint is worse, if there is any. Bits per byte are the finer measure.
    """
    of_whole = [best for best in run.bests if not best.scope.category]
    lines = (overall([x for x in of_whole if x.scope.in_units == in_units]) for in_units in MEASURES)
    return max(filter(None, lines), key=lambda x: (x.is_last_worse, x.scope.in_units), default=None)


def best_sentences(best: BestCheckpoint, run: RunPart) -> Iterator[str]:
    among = (
        f" of the {best.candidates} that can be compared" if best.candidates < run.checkpoint_count else ""
    )
    by = "Overall, by" if run.open_breaks and not best.is_last_worse else "By"
    start = f"{by} {best.scope.measure}, the best checkpoint{among} is"
    if not best.last_against_best:
        yield f"{start} the last."
    elif best.is_last_worse:
        yield from loss_sentences(best, f"{start} {best.best.name}, and the last one is worse")
    else:
        last = "is as good" if best.last_against_best.verdict == SAME else "cannot be told from it"
        yield f"{start} {best.best.name}, and the last one {last}."


def hidden_loss(run: RunPart) -> BestCheckpoint | None:
    """Return the task or category that has lost the most since its best, if no other sentence tells that."""
    told = {(x.scope.task, x.scope.category) for x in run.open_breaks}
    told |= {(x.scope.task, None) for x in run.open_breaks} | {
        (x.scope.task, None) for x in [overall_best(run)] if x
    }
    losses = [
        (bool(x.is_unusual), abs(x.last_against_best.difference), x)
        for x in run.bests
        if x.last_against_best and x.is_last_worse and not x.scope.is_mean
        if (x.scope.task, x.scope.category) not in told
    ]
    return max(losses, key=lambda loss: loss[:2])[-1] if losses else None


def has_stayed_worse(run: RunPart, best: BestCheckpoint) -> bool:
    """Return whether the last checkpoint is worse than the best, and that is no dip on a rising curve."""
    trend = next((x for x in (*run.trends, *run.category_trends) if x.scope == best.scope), None)
    if trend and trend.steps and trend.difference.verdict == BETTER:
        return best.is_last_worse and best.best.position < trend.steps.first.position
    return best.is_last_worse


def on_run(run: RunPart, verdicts: Verdicts) -> Ranked | None:
    """Return the finding on a run. What has got worse and stayed so comes first."""
    best, hidden, main = overall_best(run), hidden_loss(run), overall_lines(run.trends)
    has_trend = main and (
        main[0].difference.verdict != UNCLEAR or main[0].difference.n >= FEWEST_FOR_A_FINDING
    )
    if not (run.breaks or has_trend or hidden or (best and best.is_last_worse)):
        return None
    first, later = list(break_sentences(run.open_breaks, verdicts)), list[str]()
    is_sliding = run.is_long and main[0].difference.verdict == WORSE
    if best:
        leads = not (first or is_sliding) and (has_stayed_worse(run, best) or not run.is_long)
        (first if leads else later).extend(best_sentences(best, run))
    if hidden:
        start = f"On {where_text([hidden.scope])}, the last checkpoint is worse than {hidden.best.name}"
        leads = bool(hidden.is_unusual) or (not first and has_stayed_worse(run, hidden))
        (first if leads else later).extend(loss_sentences(hidden, start))
    sentences = [
        *first,
        *(trend_sentences(run) if run.is_long or TOO_SHORT not in (*first, *later) else ()),
        *later,
        *break_sentences(run.recovered_breaks, verdicts),
        *spike_sentences(run.spikes, verdicts),
        *([allowed_for(CHECKPOINTS)] if run.is_long else []),
    ]
    is_worse = is_sliding or any(x.is_last_worse and x.is_unusual for x in run.bests)
    order = Order.WORSE_TREND if is_worse else Order.TREND if run.is_long or run.breaks else Order.SHORT_RUN
    order = Order.LOSS if run.open_breaks else order
    finding = Finding(
        run.title(run.last.whole_run),
        " ".join(x for at, x in enumerate(sentences) if x and not (x == TOO_SHORT and x in sentences[:at])),
        tuple(link_to_break(run.open_breaks or run.breaks)),
    )
    return Ranked(order, -max(map(size_of, run.open_breaks), default=0), finding)


def on_broken_seeds(seeds: Sequence[RunPart], verdicts: Verdicts) -> Ranked:
    """Return the finding on the seeds of one group that have not recovered from a break."""
    worst = max(seeds, key=lambda seed: max(map(size_of, seed.open_breaks)))
    sentences = list(break_sentences(worst.open_breaks, verdicts, f"The seed {worst.last.entry_name}"))
    if others := [seed.last.entry_name for seed in seeds if seed is not worst]:
        sentences.append(f"Such a drop is in {listed(others)} too.")
    title = worst.title(Subject(worst.last.run_or_group_name))
    finding = Finding(title, " ".join(sentences), tuple(link_to_break(worst.open_breaks)))
    return Ranked(Order.BROKEN_SEEDS, 0, finding)


def on_runs(verdicts: Verdicts) -> Iterator[Ranked]:
    """Yield a finding on each run. A group's seeds get one only for their breaks, and a fine-tune none."""
    runs = [run for run in run_parts(verdicts).values() if not run.last.fine_tune]
    yield from filter(None, (on_run(run, verdicts) for run in runs if not run.last.seed_group))
    broken_seeds = (run for run in runs if run.last.seed_group and run.open_breaks)
    for seeds in group_by(broken_seeds, lambda x: (x.last.seed_group, x.part, x.study_shots)).values():
        yield on_broken_seeds(seeds, verdicts)
