"""What fine-tuning gained over the base model, and how much of that is due to training."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest
from senselens.results.subjects import Subject
from senselens.statistics.compare import Comparison, compare
from senselens.statistics.estimate import estimate
from senselens.statistics.intervals import Estimate
from senselens.statistics.noise import over_seeds
from senselens.statistics.outcomes import Outcomes, mean_of, weighted_sum
from senselens.verdicts.fine_tunes import fine_tune_test
from senselens.verdicts.judging import Difference, judge


@dataclass(frozen=True)
class Gain:
    """A fine-tune beside its base, both on the items that the fine-tune was measured on."""

    metric: str  # the base's
    accuracy: Estimate
    base_accuracy: float
    frozen_accuracy: float | None  # of the base with its scores weighed anew, if the recipe does that
    over_base: Difference
    from_training: Difference  # over the better of the base and the frozen model

    @property
    def is_frozen_better(self) -> bool:
        return self.frozen_accuracy is not None and self.frozen_accuracy > self.base_accuracy


def compare_over_seeds(tuned: Sequence[Outcomes], controls: Sequence[Outcomes]) -> Comparison:
    """Return each seed of a fine-tune less its own control, over the seeds and the items together."""
    ours, theirs = ([[outcomes] for outcomes in side] for side in (tuned, controls))
    _, noises = over_seeds([weighted_sum(pair, [1, -1]) for pair in zip(ours, theirs, strict=True)])
    return compare(mean_of(ours), mean_of(theirs), noises)


def mean_on_items_of(tuned: Outcomes, others: Sequence[Outcomes]) -> float:
    """Return the mean outcome of `others` on the items that `tuned` was measured on."""
    return fmean(other.on(tuned.values.index).mean for other in others)


def gain_of(
    subject: Subject,
    seeds: Sequence[Evaluation],
    base: Evaluation,
    frozen: Sequence[Outcomes | None],
    manifest: Manifest,
) -> Gain | None:
    """Return the gain of one fine-tune or of a mean over `seeds`, or None if the items have no answers."""
    if not base.measures:
        return None
    tuned, bases = [seed.outcomes for seed in seeds], [base.outcomes] * len(seeds)
    controls = [outcomes or base.outcomes for outcomes in frozen]
    accuracy_of = partial(mean_on_items_of, tuned[0])
    best_without_training = max(bases, controls, key=accuracy_of)
    tests = [
        fine_tune_test(manifest, subject, compare_over_seeds(tuned, others))
        for others in (bases, best_without_training)
    ]
    over_base, from_training = judge(tests, manifest.margins)
    outcomes, noises = over_seeds([[seed] for seed in tuned])
    frozen_accuracy = accuracy_of(controls) if all(frozen) else None
    accuracy = estimate(*outcomes, noises=noises)
    return Gain(base.metric, accuracy, accuracy_of(bases), frozen_accuracy, over_base, from_training)
