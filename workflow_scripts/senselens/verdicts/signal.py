"""How well each task tells the runs of a study apart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from senselens.statistics.compare import shared_metric
from senselens.statistics.noise import CHECKPOINTS, ITEMS, SEEDS, mean_over_items
from senselens.verdicts.comparing import Comparer, Seed
from senselens.verdicts.index import MetricKey, Scope


@dataclass(frozen=True)
class Signal:
    """The spread of the runs' final values on one figure, beside its noise. It is a line of signal.csv."""

    scope: Scope
    metric: str
    runs: int
    signal: float  # the standard deviation of the final values, or of the seed groups' means
    noise: str  # seeds, or else checkpoints, or else items
    noise_sd: float

    @property
    def ratio(self) -> float:
        return self.signal / self.noise_sd if self.noise_sd else np.nan


def seeds_by_setup(comparer: Comparer, key: MetricKey) -> list[list[Seed]]:
    """Return the seeds of each group, and each other run by itself.

    Fine-tunes and replaced runs do not count.
    """
    lineup = comparer.lineup
    setups = [comparer.seeds_with_figure(group.mean, key) for group in lineup.seeds if not group.fine_tune]
    for run, (first, *_) in lineup.runs.items():
        if not (first.seed_group or first.fine_tune or run.replaced_by):
            checkpoints = comparer.curves.comparable_checkpoints(run, key)
            setups.append([checkpoints] if checkpoints else [])
    return [seeds for seeds in setups if seeds]


def signal_of(comparer: Comparer, key: MetricKey) -> Signal | None:
    setups = seeds_by_setup(comparer, key)
    seeds = comparer.at_like_steps([seed for setup in setups for seed in setup])
    if len(seeds) < 2:
        return None
    outcomes = [comparer.mean_over_seeds([seed], key)[0] for seed in seeds]
    finals = list(map(mean_over_items, outcomes))
    values_by_setup = np.split([final.value for final in finals], np.cumsum(list(map(len, setups)))[:-1])
    seed_variances = [values.var(ddof=1) for values in values_by_setup if len(values) > 1]
    if seed_variances and len(setups) > 1:
        signal = np.std([values.mean() for values in values_by_setup], ddof=1)
        noise, variances = SEEDS, seed_variances
    else:
        curves = (
            (seed[-1].position, comparer.curves.curve(seed[-1].run, key)) for seed in seeds if seed[-1].run
        )
        wobbles = [wobble.variance for at, curve in curves if curve for wobble in curve.wobble(at)]
        signal = np.std([final.value for final in finals], ddof=1)
        noise, variances = (
            (CHECKPOINTS, wobbles) if wobbles else (ITEMS, [final.variance for final in finals])
        )
    scope, metric = comparer.index.scope(seeds[0][-1], key), shared_metric(outcomes[0])
    return Signal(scope, metric, len(seeds), float(signal), noise, float(np.sqrt(np.mean(variances))))


def measure_signals(comparer: Comparer) -> Iterator[Signal]:
    return filter(None, (signal_of(comparer, key) for key in comparer.index.all_keys()))
