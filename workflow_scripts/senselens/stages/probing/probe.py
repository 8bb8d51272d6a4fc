"""The two probes: is a statement useful, and at what height? Both are k-nearest-neighbour classifiers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier


@dataclass(frozen=True)
class Probe:
    """One question about statements, and how it is cross-validated."""

    labels: NDArray  # [item, statement]: a class from 0, or -1 for a statement that is not asked about
    groups: NDArray  # [item]: one group's statements are never on both sides of a fold
    neighbours: int
    folds: int
    seed: int

    @cached_property
    def splits(self) -> list[tuple[NDArray, NDArray]]:
        """For each fold, the statements that are fitted and those that are predicted, among those asked."""
        groups = self.groups[np.nonzero(self.labels >= 0)[0]]
        if len(np.unique(groups)) < self.folds:
            return []
        return list(GroupKFold(self.folds, shuffle=True, random_state=self.seed).split(groups, groups=groups))

    @cached_property
    def unsupported_reason(self) -> str | None:
        """Why this probe has no score, or None if it has one."""
        if len(np.unique(self.labels[self.labels >= 0])) < 2:
            return "all its statements are of one class"
        if not self.splits:
            return f"it has fewer than {self.folds} groups of items, one for each fold"
        if min(len(fitted) for fitted, _ in self.splits) < self.neighbours:
            return f"a fold leaves fewer than {self.neighbours} statements as neighbours"
        return None

    def confusions(self, features: NDArray) -> NDArray | None:
        """Return [item, true class, predicted class] counts, out of fold, or None if the probe cannot be
        fitted.
        """
        if self.unsupported_reason:
            return None
        is_asked = self.labels >= 0
        items, truth = np.nonzero(is_asked)[0], self.labels[is_asked]
        classifier = KNeighborsClassifier(self.neighbours, weights="distance")
        predicted = cross_val_predict(classifier, features[is_asked], truth, cv=self.splits)
        counts = np.zeros((len(self.labels), truth.max() + 1, truth.max() + 1))
        np.add.at(counts, (items, truth, predicted), 1)
        return counts

    def shuffled(self, seed: int) -> "Probe":
        """Return the same probe with its labels dealt out at random."""
        labels, is_asked = self.labels.copy(), self.labels >= 0
        labels[is_asked] = np.random.default_rng(seed).permutation(labels[is_asked])
        return replace(self, labels=labels)

    def resamples(self, count: int) -> NDArray:
        """Return [resample, item]: how often each item is drawn, when whole groups are drawn with
        replacement.
        """
        names, member = np.unique(self.groups, return_inverse=True)
        chances = np.full(len(names), 1 / len(names))
        return np.random.default_rng(self.seed).multinomial(len(names), chances, count)[:, member]


def macro_f1(confusions: NDArray | None, weights: NDArray) -> NDArray:
    """Return the mean F1 over the classes that occur, for each row of item `weights`.

    It is NaN where fewer than two classes occur.
    """
    if confusions is None:
        return np.full(len(weights), np.nan)
    counts = np.tensordot(weights, confusions, 1)
    true, predicted = counts.sum(2), counts.sum(1)
    f1 = 2 * counts.diagonal(axis1=1, axis2=2) / np.maximum(true + predicted, 1)
    classes = (true > 0).sum(1)
    return np.where(classes > 1, f1.sum(1) / np.maximum(classes, 1), np.nan)


def gain(f1: NDArray, baseline: NDArray) -> NDArray:
    """Return the share of the way from the baseline's F1 to 1. It is NaN where the baseline is already 1."""
    return (f1 - baseline) / np.where(baseline < 1, 1 - baseline, np.nan)
