"""Whether each run still improves, which checkpoint is its best, and which tasks can tell runs apart."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from senselens.report.tables import frame
from senselens.statistics.compare import compare, shared_metric
from senselens.statistics.noise import CHECKPOINTS, ITEMS, SEEDS, mean_over_items
from senselens.statistics.outcomes import Tasks, mean_of
from senselens.statistics.verdicts import Margins, judged

from .board import View
from .protocols import ASKING, asking
from .runs import LAST_PART, Runs, last_few

KEY = ["series", "shots", "task", "metric"]
TEST = ["difference", "low", "high", "p", "p_holm", "n", "noise", "verdict"]


def recent_change(runs: Runs, series: str, view: View, found: dict[float, Tasks]) -> dict[str, Any]:
    """The last few checkpoints against as many from before the last third of the run."""
    end = max(found)
    late = last_few(found, end)[-(len(found) // 2) :]
    before = [at for at in found if at < late[0]]
    earlier = ([at for at in before if at <= LAST_PART * end] or before[:1])[-len(late) :]
    curve = runs.curve(series, view)
    wobble = curve.wobble(late[0], using=[*late, *earlier]) if curve else []
    noises = [x.times(1 / len(late) + 1 / len(earlier)) for x in wobble]
    first, second = (mean_of([found[at] for at in window]) for window in (late, earlier))
    steps = [runs.steps([[runs.series[series][at] for at in window]]) for window in (late, earlier)]
    return compare(first, second, noises)._asdict() | {"steps": steps[0], "earlier_steps": steps[1]}


def best_of(found: dict[float, Tasks]) -> float:
    """Among those that have all of the last one's items. In a tie, the later one."""
    last = found[max(found)]
    whole = [
        at for at, tasks in found.items() if [len(x.values) for x in tasks] == [len(x.values) for x in last]
    ]
    sign = 1 if last[0].is_rate else -1
    return max(whole, key=lambda at: (sign * mean_over_items(found[at]).value, at))


def trends_table(runs: Runs, margins: Margins) -> pd.DataFrame:
    recent, against_best = [], []
    for series, names in runs.series.items():
        for view in runs.board.views():
            if len(found := runs.comparable(series, view)) < 3:
                continue
            family = runs.board.family(runs.way_of.get(series, series), view)
            line = {"series": series, "family": family} | asking(runs.board, names[max(found)], view)
            last, best, families = names[max(found)], names[best_of(found)], 2 * runs.board.families
            recent.append(
                line | recent_change(runs, series, view, found) | {"best": best, "families": families}
            )
            # The best was picked from all checkpoints, so its test counts as one for each of them.
            test = runs.compare(last, best, view) if last != best else None
            against_best.append(line | (test or {}) | {"families": families * len(found)})
    columns = [*KEY, "steps", "earlier_steps", *TEST, "best", *ASKING]
    table = judged(recent, columns, ["family"], margins).drop(columns="family")
    return table.assign(last_against_best=judged(against_best, [], ["family"], margins)["verdict"])


def signal_lines(runs: Runs) -> Iterator[dict[str, Any]]:
    ways = [name for name, way in runs.ways.items() if not way.base]
    others = [x for x in runs.series if not (x in runs.way_of or x in runs.singles or runs.is_earlier_run(x))]
    for view in runs.board.views():
        by_way = [runs.seeds(name, view) for name in ways]
        by_way += [[found] for x in others if (found := runs.models_of(x, view))]
        chosen = runs.at_like_steps([run for own in by_way for run in own])
        if len(chosen) < 2:
            continue
        outcomes = [runs.over_seeds([run], view)[0] for run in chosen]
        finals = list(map(mean_over_items, outcomes))
        values = np.split([x.value for x in finals], np.cumsum(list(map(len, by_way)))[:-1])
        members = filter(None, (runs.board.members.get(run[-1]) for run in chosen))
        wobbles = [
            x for m in members if (curve := runs.curve(m.series, view)) for x in curve.wobble(m.position)
        ]
        means, spreads = [x.mean() for x in values if len(x)], [x.var(ddof=1) for x in values if len(x) > 1]
        if spreads and len(means) > 1:
            signal, kind, variances = np.std(means, ddof=1), SEEDS, spreads
        else:
            signal, kind = np.std([x.value for x in finals], ddof=1), CHECKPOINTS if wobbles else ITEMS
            variances = [x.variance for x in wobbles or finals]
        size = np.sqrt(np.mean(variances))
        yield asking(runs.board, chosen[0][-1], view) | {
            "metric": shared_metric(outcomes[0]),
            "runs": len(chosen),
            "signal": signal,
            "noise": kind,
            "noise_sd": size,
            "ratio": signal / size if size else np.nan,
        }


def signal_table(runs: Runs) -> pd.DataFrame:
    """A task's signal is the spread of the final values. Its noise is that of seeds, or else the wobble."""
    return frame(
        signal_lines(runs),
        ["task", "shots", "metric", "runs", "signal", "noise", "noise_sd", "ratio", *ASKING],
    )
