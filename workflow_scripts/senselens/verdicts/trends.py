"""Whether each run still improves, and which of its checkpoints is the best."""

from collections.abc import Sequence
from dataclasses import dataclass

from senselens.results.subjects import Subject
from senselens.statistics.compare import Comparison, compare
from senselens.statistics.noise import mean_over_items
from senselens.statistics.outcomes import mean_of
from senselens.verdicts.changes import KnownVerdicts
from senselens.verdicts.comparing import LAST_PART, Compared, Comparer, last_few
from senselens.verdicts.index import MetricKey, Scope
from senselens.verdicts.judging import Difference, PairedTest, Verdict, judge
from senselens.verdicts.lineup import StepRange

FEWEST_FOR_A_TREND = 3  # checkpoints


@dataclass(frozen=True)
class Trend:
    """A run's last few checkpoints less as many earlier ones, on one figure. It is a line of trends.csv."""

    last: Subject  # the run's last checkpoint
    scope: Scope
    steps: StepRange | None
    earlier_steps: StepRange | None
    difference: Difference
    best: Subject
    last_against_best: Verdict | None  # None if the last checkpoint is the best


def late_and_earlier(checkpoints: Sequence[Subject]) -> tuple[list[Subject], list[Subject]]:
    """Return the last few checkpoints, and as many from before the last third of the run."""
    end = checkpoints[-1].position
    late_positions = last_few((x.position for x in checkpoints), end)[-(len(checkpoints) // 2) :]
    before = [x for x in checkpoints if x.position < late_positions[0]]
    earlier = [x for x in before if x.position <= LAST_PART * end] or before[:1]
    return list(checkpoints[len(before) :]), earlier[-len(late_positions) :]


def recent_change(
    comparer: Comparer, late: list[Subject], earlier: list[Subject], key: MetricKey
) -> Comparison:
    curve = comparer.curves.curve(late[0].run, key)
    wobble = curve.wobble(late[0].position, using=[x.position for x in (*late, *earlier)]) if curve else []
    late_mean, earlier_mean = (
        mean_of([comparer.index.outcomes(x, key) for x in side]) for side in (late, earlier)
    )
    return compare(
        late_mean, earlier_mean, [noise.times(1 / len(late) + 1 / len(earlier)) for noise in wobble]
    )


def best_checkpoint(comparer: Comparer, checkpoints: Sequence[Subject], key: MetricKey) -> Subject:
    """Return the best of the checkpoints that have all of the last one's items.

    In a tie, the later one wins.
    """
    outcomes = {x: comparer.index.outcomes(x, key) for x in checkpoints}
    sizes = {x: [len(task.values) for task in tasks] for x, tasks in outcomes.items()}
    sign = 1 if outcomes[checkpoints[-1]][0].is_rate else -1
    return max(
        (x for x in checkpoints if sizes[x] == sizes[checkpoints[-1]]),
        key=lambda x: (sign * mean_over_items(outcomes[x]).value, x.position),
    )


def judge_trends(comparer: Comparer, known: KnownVerdicts) -> list[Trend]:
    """Return the trend of each run on each figure.

    A pair of checkpoints that is `known` keeps the verdict that it has.
    """
    index, lineup, margins = comparer.index, comparer.lineup, comparer.manifest.margins
    family_count = 2 * index.family_count  # the changes between a run's checkpoints take the other half
    lines, recent_tests, best_tests = [], [], {}
    for run, key in ((run, key) for run in lineup.runs for key in index.all_keys()):
        if len(checkpoints := comparer.curves.comparable_checkpoints(run, key)) < FEWEST_FOR_A_TREND:
            continue
        last, best = checkpoints[-1], best_checkpoint(comparer, checkpoints, key)
        late, earlier = late_and_earlier(checkpoints)
        family = last.run_or_group_name, key.corrected_with
        lines.append((key, best, late, earlier))
        recent_tests.append(PairedTest(recent_change(comparer, late, earlier, key), family, family_count))
        if last != best and isinstance(against_best := comparer.compare(last, best, key), Compared):
            # The best was picked from all checkpoints, so its test counts as one for each of them.
            best_tests[last, key] = PairedTest(
                against_best.comparison, family, family_count * len(checkpoints)
            )
    against_bests = dict(zip(best_tests, judge(list(best_tests.values()), margins), strict=True))
    trends = []
    for (key, best, late, earlier), difference in zip(lines, judge(recent_tests, margins), strict=True):
        last = late[-1]
        is_one_pair = len(late) == len(earlier) == 1  # as in a run of three checkpoints
        difference = (is_one_pair and known.get(last, earlier[0], key)) or difference
        last_against_best = known.get(last, best, key) or against_bests.get((last, key))
        verdict = last_against_best.verdict if last_against_best else None
        steps = lineup.step_range(late), lineup.step_range(earlier)
        trends.append(Trend(last, index.scope(last, key), *steps, difference, best, verdict))
    return trends
