"""Step: probe scores by layer, their control, and the noise test, from attention files alone."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from senselens.files import read_provenance, sha256, write_csv, write_provenance
from senselens.probing.probe import Probe, gain, macro_f1
from senselens.stats import rate

RESAMPLES = 1000
SUBSETS = 500
SUBSET_SHARE = 0.125
Arrays = Mapping[str, NDArray]


def control(probe: Probe, lengths: NDArray) -> dict[str, float]:
    """What position and length alone give away, against the same probe with its labels shuffled."""
    features = np.stack([np.indices(lengths.shape)[1], lengths], -1).astype(float)
    shuffled, asked = probe.labels.copy(), probe.labels >= 0
    shuffled[asked] = np.random.default_rng(probe.seed).permutation(probe.labels[asked])
    everything = np.ones((1, len(lengths)))
    f1, chance = (
        macro_f1(p.confusions(features), everything) for p in (probe, replace(probe, labels=shuffled))
    )
    return {"f1_{}_control": f1[0], "s_{}_control": gain(f1, chance)[0]}


def probe_scores(arrays: Arrays, neighbours: int, folds: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One line per layer, for the layers up to it; and one per random subset of items, for all layers."""
    heights, layers = arrays["heights"], arrays["features"].shape[-1]
    size = max(1, round(SUBSET_SHARE * len(heights)))
    subsets = np.random.default_rng(seed).permuted(
        np.tile(np.arange(len(heights)) < size, (SUBSETS, 1)), axis=1
    )
    lost = arrays["correct"] - arrays["correct_noisy"]
    noisy = subsets @ np.isfinite(lost).astype(float)
    by_subset = {
        "n": size,
        "accuracy": subsets @ arrays["correct"] / size,
        "accuracy_lost": subsets @ np.nan_to_num(lost) / np.where(noisy, noisy, np.nan),
    }
    lines: list[dict[str, float]] = [{"layer": layer} for layer in range(layers)]
    for name, labels in (("p1", (heights >= 0).astype(int)), ("p2", heights)):
        probe = Probe(labels, arrays["groups"], neighbours, folds, seed)
        weights = np.vstack([np.ones(len(heights)), probe.resamples(RESAMPLES)])
        leak = control(probe, arrays["lengths"])
        for layer, line in enumerate(tqdm(lines, desc=f"probe {name}", unit="layer")):
            found = [
                probe.confusions(arrays[key][..., : layer + 1]) for key in ("features", "features_random")
            ]
            f1, untrained = (macro_f1(confusions, weights) for confusions in found)
            scores = gain(f1, untrained)
            low, high = pd.Series(scores[1:]).quantile([0.025, 0.975])
            values = {
                "s_{}": scores[0],
                "s_{}_low": low,
                "s_{}_high": high,
                "f1_{}": f1[0],
                "f1_{}_random": untrained[0],
            }
            line |= {key.format(name): value for key, value in (values | leak).items()}
        by_subset[f"s_{name}"] = gain(*(macro_f1(confusions, subsets) for confusions in found))
    accuracy = rate(arrays["correct"])
    by_layer = pd.DataFrame(lines).assign(
        n=accuracy.n,
        accuracy=accuracy.value,
        accuracy_low=accuracy.low,
        accuracy_high=accuracy.high,
        n_noisy=np.isfinite(lost).sum(),
        accuracy_lost=pd.Series(lost).mean(),
    )
    return by_layer, pd.DataFrame(by_subset)


def run_probes(
    out: Path, subsets: Path, features: list[Path], neighbours: int, folds: int, seed: int
) -> None:
    """`features` has one file for each number of shots."""
    tables = []
    for path in features:
        with np.load(path, allow_pickle=False) as archive:
            found = probe_scores(dict(archive), neighbours, folds, seed)
        tables.append([table.assign(shots=read_provenance(path)["settings"]["shots"]) for table in found])
    for path, parts in zip((out, subsets), zip(*tables, strict=True), strict=True):
        write_provenance(
            path,
            model=read_provenance(features[0])["model"],
            settings={"neighbours": neighbours, "folds": folds, "seed": seed},
            features_sha256={str(source): sha256(source) for source in features},
        )
        write_csv(path, pd.concat(parts))
