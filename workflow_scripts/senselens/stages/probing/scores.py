"""Probe scores by layer, their control, and the noise test, from attention files alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from senselens.errors import NotApplicable
from senselens.files import read_provenance, write_csv, write_provenance
from senselens.files.progress import Progress
from senselens.files.roles import Input, Output
from senselens.statistics.compare import compare
from senselens.statistics.estimate import estimate
from senselens.statistics.intervals import Estimate
from senselens.statistics.outcomes import Outcomes

from .probe import Probe, gain, macro_f1

RESAMPLES = 1000  # of whole groups of items. The predictions stay fixed, and no probe is fitted again.
SHUFFLES = 5
SUBSETS = 500
SUBSET_SHARE = 0.125
Arrays = Mapping[str, NDArray]


def make_probes(arrays: Arrays, neighbours: int, folds: int, seed: int) -> dict[str, Probe]:
    """Return the probe p1, of whether a statement is useful, and p2, of a useful statement's height."""
    labels = {"p1": (arrays["heights"] >= 0).astype(int), "p2": arrays["heights"]}
    return {
        name: Probe(classes, arrays["groups"], neighbours, folds, seed) for name, classes in labels.items()
    }


def bootstrapped(scores: NDArray) -> Estimate:
    """Return a score with its interval.

    `scores` holds the score of all items, and then that of each resample.
    """
    low, high = pd.Series(scores[1:]).quantile([0.025, 0.975])
    return Estimate(scores[0], low, high, len(scores) - 1)


def control(name: str, probe: Probe, lengths: NDArray, weights: NDArray) -> dict[str, float]:
    """Return what position and length alone give away, against the same probe with its labels shuffled."""
    features = np.stack([np.indices(lengths.shape)[1], lengths], -1).astype(float)
    shuffled = [probe.shuffled(probe.seed + draw) for draw in range(SHUFFLES)]
    f1, *chance = (macro_f1(each.confusions(features), weights) for each in (probe, *shuffled))
    score = bootstrapped(gain(f1, np.mean(chance, 0)))
    return {f"f1_{name}_control": f1[0], **score.named(f"s_{name}_control")}


def draw_subsets(arrays: Arrays, seed: int) -> tuple[NDArray, pd.DataFrame]:
    """Return random subsets as [subset, item], and a table of each one's accuracy and of what the noise
    takes.
    """
    count = len(arrays["correct"])
    size = max(1, round(SUBSET_SHARE * count))
    subsets = np.random.default_rng(seed).permuted(np.tile(np.arange(count) < size, (SUBSETS, 1)), axis=1)
    lost = arrays["correct"] - arrays["correct_noisy"]
    noisy = subsets @ np.isfinite(lost).astype(float)
    columns = {
        "n": size,
        "accuracy": subsets @ arrays["correct"] / size,
        "accuracy_lost": subsets @ np.nan_to_num(lost) / np.where(noisy, noisy, np.nan),
    }
    return subsets, pd.DataFrame(columns)


def accuracy_columns(arrays: Arrays) -> dict[str, Any]:
    """Return the model's accuracy, and how much of it the noise takes.

    Questions on one theory are one group.
    """
    metric, groups = str(arrays["metric"]), pd.Series(arrays["groups"])
    plain, noisy = (
        Outcomes(metric, pd.Series(arrays[key]).dropna() == 1, None if groups.is_unique else groups)
        for key in ("correct", "correct_noisy")
    )
    accuracy, lost = estimate(plain), compare(plain, noisy)
    return {
        "n": accuracy.n,
        **accuracy.named("accuracy"),
        "n_noisy": lost.n,
        **Estimate(lost.difference, lost.low, lost.high, lost.n).named("accuracy_lost"),
        "metric": metric,
    }


def probe_scores(arrays: Arrays, probes: Mapping[str, Probe], seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return two tables of probe scores.

    The first has a line for each layer, whose probe sees the layers up to it. The second has a line for each
    random subset of the items, whose probe sees all layers.
    """
    count, _, layers = arrays["features"].shape
    subsets, by_subset = draw_subsets(arrays, seed)
    draws = arrays["features_random"]
    # [sample, draw]: the first row weighs all draws of random weights equally; the others resample them.
    even = np.full(len(draws), 1 / len(draws))
    shares = np.vstack(
        [even, np.random.default_rng(seed).multinomial(len(draws), even, RESAMPLES) / len(draws)]
    )
    lines: list[dict[str, float]] = [{"layer": layer} for layer in range(layers)]
    for name, probe in probes.items():
        weights = np.vstack([np.ones(count), probe.resamples(RESAMPLES)])
        control_cells = control(name, probe, arrays["lengths"], weights)
        for layer, line in enumerate(Progress(lines, desc=f"probe {name}", unit="layer")):
            of_model, *of_untrained = (
                probe.confusions(features[..., : layer + 1]) for features in (arrays["features"], *draws)
            )
            f1 = macro_f1(of_model, weights)
            by_draw = np.stack([macro_f1(confusions, weights) for confusions in of_untrained], 1)
            untrained = (by_draw * shares).sum(1)
            line |= bootstrapped(gain(f1, untrained)).named(f"s_{name}")
            line |= {f"f1_{name}": f1[0], f"f1_{name}_random": untrained[0], **control_cells}
        baseline = np.mean([macro_f1(confusions, subsets) for confusions in of_untrained], 0)
        by_subset[f"s_{name}"] = gain(macro_f1(of_model, subsets), baseline)
    accuracy = accuracy_columns(arrays)
    return pd.DataFrame(lines).assign(**accuracy), by_subset.assign(metric=accuracy["metric"])


def run_probes(
    out: Output, subsets: Output, features: list[Input], neighbours: int, folds: int, seed: int
) -> None:
    """Fit the probes and run the noise test. --features has one file for each number of shots."""
    if not features:
        raise NotApplicable("the model's attention could not be read")
    tables = []
    undefined: dict[str, str] = {}
    for path in features:
        with np.load(path) as archive:
            arrays = dict(archive)
        probes = make_probes(arrays, neighbours, folds, seed)
        shots = read_provenance(path)["settings"]["shots"]
        tables.append([table.assign(shots=shots) for table in probe_scores(arrays, probes, seed)])
        undefined |= {
            f"s_{name}": probe.unsupported_reason
            for name, probe in probes.items()
            if probe.unsupported_reason
        }
    for path, parts in zip((out, subsets), zip(*tables, strict=True), strict=True):
        write_provenance(
            path,
            model=read_provenance(features[0])["model"],
            settings={"neighbours": neighbours, "folds": folds, "seed": seed},
            undefined=undefined,
        )
        write_csv(path, pd.concat(parts))
