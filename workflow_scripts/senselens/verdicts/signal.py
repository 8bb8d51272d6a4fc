"""How well each task tells the runs of a study apart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from senselens.statistics.compare import shared_metric
from senselens.statistics.noise import ITEMS, SEEDS, Noise, mean_over_items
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
    ratio_low: float  # the ends of the ratio's 95% interval
    ratio_high: float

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
    seeds = comparer.at_like_progress([seed for setup in setups for seed in setup])
    if len(seeds) < 2:
        return None
    outcomes = [comparer.mean_over_seeds([seed], key)[0] for seed in seeds]
    finals = list(map(mean_over_items, outcomes))
    values_by_setup = np.split([final.value for final in finals], np.cumsum(list(map(len, setups)))[:-1])
    of_seeds = [
        Noise(SEEDS, values.var(ddof=1), 0, len(values) - 1) for values in values_by_setup if len(values) > 1
    ]
    if of_seeds and len(setups) > 1:
        spread, noises = [values.mean() for values in values_by_setup], of_seeds
    else:
        curves = (
            (seed[-1].position, comparer.curves.curve(seed[-1].run, key)) for seed in seeds if seed[-1].run
        )
        wobbles = [wobble for at, curve in curves if curve for wobble in curve.wobble(at)]
        spread = [final.value for final in finals]
        noises = wobbles or [Noise(ITEMS, final.variance, 0, final.degrees) for final in finals]
    signal, noise_sd = (
        float(np.std(spread, ddof=1)),
        float(np.sqrt(np.mean([noise.variance for noise in noises]))),
    )
    # Both are standard deviations of few values, so the square of their ratio follows an F distribution.
    quantiles = fdtri(len(spread) - 1, sum(noise.degrees for noise in noises), [0.975, 0.025])
    low, high = signal / noise_sd / np.sqrt(quantiles) if noise_sd else (np.nan, np.nan)
    scope, metric = comparer.index.scope(seeds[0][-1], key), shared_metric(outcomes[0])
    return Signal(scope, metric, len(seeds), signal, noises[0].kind, noise_sd, float(low), float(high))


def measure_signals(comparer: Comparer) -> Iterator[Signal]:
    return filter(None, (signal_of(comparer, key) for key in comparer.index.all_keys()))
