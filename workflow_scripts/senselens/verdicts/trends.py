"""Whether each run still improves. This is a question about the run, so its wobble counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

from senselens.grouping import group_by
from senselens.results.subjects import Subject
from senselens.statistics.compare import Comparison, compare
from senselens.statistics.outcomes import mean_of
from senselens.verdicts.breaks import Break
from senselens.verdicts.changes import KnownVerdicts
from senselens.verdicts.comparing import LAST_FEW, LAST_PART, Comparer, last_few
from senselens.verdicts.index import MetricKey, Scope
from senselens.verdicts.judging import Difference, PairedTest, judge
from senselens.verdicts.lineup import StepRange

FEWEST_FOR_A_TREND = 3  # checkpoints


@dataclass(frozen=True)
class Trend:
    """A run's last few checkpoints less as many earlier ones, on one figure."""

    last: Subject  # the run's last checkpoint
    scope: Scope
    steps: StepRange | None
    earlier_steps: StepRange | None
    difference: Difference
    since: Subject | None = None  # where the run last broke or recovered, if the trend had to begin there


def late_and_earlier(checkpoints: Sequence[Subject]) -> tuple[list[Subject], list[Subject]]:
    """Return the last few checkpoints, and as many from before the last third of the run."""
    end = checkpoints[-1].position
    late_positions = last_few((checkpoint.position for checkpoint in checkpoints), end)[
        -(len(checkpoints) // 2) :
    ]
    before = [checkpoint for checkpoint in checkpoints if checkpoint.position < late_positions[0]]
    earlier = [checkpoint for checkpoint in before if checkpoint.position <= LAST_PART * end] or before[:1]
    return list(checkpoints[len(before) :]), earlier[-len(late_positions) :]


def breaks_on(comparer: Comparer, breaks: Sequence[Break], last: Subject, key: MetricKey) -> list[Break]:
    """Return those of a run's breaks that move this figure.

    A break on a task counts for its categories and its means too, even if their own test missed it.
    """
    tasks = {evaluation.task for evaluation in comparer.index.evaluations_for(last, key)}

    def counts(scope: Scope) -> bool:
        is_on_its_task = scope.kind == "task" and scope.task in tasks
        is_measured_alike = (scope.study_shots, scope.in_units) == (key.study_shots, key.in_units)
        return scope.key == key or (is_on_its_task and is_measured_alike)

    return [run_break for run_break in breaks if counts(run_break.scope)]


def jumps_of(breaks: Iterable[Break]) -> list[Subject]:
    """Return the checkpoints at which the run got worse or recovered, in order."""
    ends = (end for run_break in breaks for end in (run_break.first_bad, run_break.recovered_at))
    return sorted(filter(None, ends), key=lambda checkpoint: checkpoint.position)


def is_in_spike(checkpoint: Subject, breaks: Iterable[Break]) -> bool:
    ends = (
        (run_break.first_bad, run_break.recovered_at)
        for run_break in breaks
        if run_break.is_spike and run_break.recovered_at
    )
    return any(start.position <= checkpoint.position < end.position for start, end in ends)


def sides_of_trend(
    checkpoints: Sequence[Subject], breaks: Sequence[Break]
) -> tuple[list[Subject], list[Subject], Subject | None] | None:
    """Return the late and the earlier checkpoints, and the break or recovery at which they had to begin.

    Spikes are left out. With too few checkpoints there is no trend.
    """
    checkpoints = [checkpoint for checkpoint in checkpoints if not is_in_spike(checkpoint, breaks)]
    if len(checkpoints) < FEWEST_FOR_A_TREND:
        return None
    late, earlier = late_and_earlier(checkpoints)
    jumps = jumps_of(run_break for run_break in breaks if not run_break.is_spike)
    if not jumps or jumps[-1].position <= earlier[0].position:
        return late, earlier, None
    since = [checkpoint for checkpoint in checkpoints if checkpoint.position >= jumps[-1].position]
    count = min(LAST_FEW, len(since) // 2)
    return (since[-count:], since[:count], jumps[-1]) if len(since) >= FEWEST_FOR_A_TREND else None


def recent_change(
    comparer: Comparer, late: list[Subject], earlier: list[Subject], jumps: list[Subject], key: MetricKey
) -> Comparison:
    curve, used = (
        comparer.curves.curve(late[0].run, key),
        [checkpoint.position for checkpoint in (*late, *earlier)],
    )
    wobble = (
        curve.wobble(late[0].position, using=used, jumps=[jump.position for jump in jumps]) if curve else []
    )
    late_mean, earlier_mean = (
        mean_of([comparer.index.outcomes(checkpoint, key) for checkpoint in side]) for side in (late, earlier)
    )
    return compare(
        late_mean, earlier_mean, [noise.times(1 / len(late) + 1 / len(earlier)) for noise in wobble]
    )


def judge_trends(comparer: Comparer, known: KnownVerdicts, breaks: Sequence[Break]) -> list[Trend]:
    """Return the trend of each run on each figure, since its last break.

    A figure with fewer than three checkpoints since then has none. A pair of checkpoints that is `known`
    keeps the verdict that it has.
    """
    index, lineup = comparer.index, comparer.lineup
    breaks_by_run = group_by(breaks, lambda run_break: run_break.first_bad.run)
    lines, tests = [], []
    for run, key in product(lineup.runs, index.keys_with_categories()):
        checkpoints = comparer.curves.comparable_checkpoints(run, key)
        on_figure = (
            breaks_on(comparer, breaks_by_run.get(run, ()), checkpoints[-1], key) if checkpoints else []
        )
        if not (sides := sides_of_trend(checkpoints, on_figure)):
            continue
        (late, earlier, since), jumps = sides, jumps_of(on_figure)
        lines.append((key, late, earlier, since))
        # The changes between a run's checkpoints take the other half of the 5%.
        family_count = 2 * index.family_count * index.families_like(key)
        family = late[-1].run_or_group_name, key.corrected_with
        tests.append(PairedTest(recent_change(comparer, late, earlier, jumps, key), family, family_count))
    trends = []
    for (key, late, earlier, since), difference in zip(
        lines, judge(tests, comparer.manifest.margins), strict=True
    ):
        is_one_pair = len(late) == len(earlier) == 1  # as in a run of three checkpoints
        difference = (is_one_pair and known.get(late[0], earlier[0], key)) or difference
        steps = lineup.step_range(late), lineup.step_range(earlier)
        trends.append(Trend(late[-1], index.scope(late[-1], key), *steps, difference, since))
    return trends
