"""The verdicts on the pairs that a study asks for: neighbouring checkpoints, and each entry's reference."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from senselens.results.subjects import Subject
from senselens.statistics.noise import CHECKPOINTS
from senselens.verdicts.comparing import Compared, Comparer, Side
from senselens.verdicts.fine_tunes import fine_tune_test, tuned_one_of
from senselens.verdicts.gaps import NotCompared, gaps_in, pairs_without_scores
from senselens.verdicts.index import MetricKey, Scope
from senselens.verdicts.judging import Difference, PairedTest, judge
from senselens.verdicts.pairs import Pair, wanted_pairs
from senselens.verdicts.progress import has_come_as_far, is_earlier_in_its_schedule


@dataclass(frozen=True)
class Change:
    """One subject less another on one figure. It is a line of changes.csv or comparisons.csv."""

    first: Side
    second: Side
    scope: Scope
    difference: Difference
    is_gated: bool = False  # whether the gate reads it, which is the column `latest`
    is_behind: bool = False  # whether the gate would read it, but the subject still has to catch up
    unlike: tuple[str, ...] = ()  # how the two were not asked alike on this task

    @property
    def subject(self) -> Subject:
        return self.first.subject

    @property
    def reference(self) -> Subject:
        return self.second.subject

    @property
    def is_current(self) -> bool:
        """Whether it is about where an entry stands now."""
        return self.is_gated or self.is_behind

    @property
    def is_within_run(self) -> bool:
        return self.subject.run is not None and self.subject.run == self.reference.run

    @property
    def differs_in_precision(self) -> bool:
        return len({self.first.precision, self.second.precision} - {""}) > 1


class KnownVerdicts:
    """Looks up a pair's verdict in changes.csv. Other tables repeat that one, so that no pair has two."""

    def __init__(self, changes: Iterable[Change]) -> None:
        self.differences = {
            (change.subject, change.reference, change.scope.key): change.difference for change in changes
        }

    def get(self, subject: Subject, reference: Subject, key: MetricKey) -> Difference | None:
        mirror_image = self.differences.get((reference, subject, key))
        return self.differences.get((subject, reference, key), mirror_image and mirror_image.mirrored())


def paired_test(comparer: Comparer, line: Compared, family: Hashable, family_count: int = 1) -> PairedTest:
    """Return the comparison as a test in this family. A fine-tune against its base has a rule of its own."""
    if not line.scope.category and (tuned := tuned_one_of(line.first.subject, line.second.subject)):
        return fine_tune_test(comparer.manifest, tuned, line.comparison)
    return PairedTest(line.comparison, family, family_count)


def family_count(comparer: Comparer, pair: Pair, pairs_in_family: int) -> int:
    """Return the number by which a pair's p is multiplied, after Holm's correction within its family.

    One pair alone needs none. A run has many pairs, and all its families together may be wrong only one time
    in twenty. With several tasks there are 4 of them: accuracy and bits per byte, each on the tasks and on
    their mean. The pairs within a run then get 8, because its trends take the other half of the 5%.
    """
    if pairs_in_family == 1:
        return 1
    is_within_run = len(pair.family) == 1
    return comparer.index.family_count * (2 if is_within_run else 1)


def is_behind(comparer: Comparer, line: Compared) -> bool:
    """Return whether the subject is still training, and may be worse only because the reference is further.

    A finished reference is always further, because a run gains much when its learning rate falls.
    """
    lineup, subject, reference = comparer.lineup, line.first.subject, line.second.subject
    ours, theirs = line.first.steps, line.second.steps
    if not lineup.is_training(subject) or subject.entry == reference.entry:
        return False
    if not (ours and theirs) or lineup.ends_a_finished_run(theirs.last):
        return True
    return not has_come_as_far(ours.last, theirs.last) or is_earlier_in_its_schedule(ours.last, theirs.last)


def judge_changes(
    comparer: Comparer, category_keys: Sequence[MetricKey] = ()
) -> tuple[list[Change], list[NotCompared]]:
    """Return the verdicts of each checkpoint against the one before, and of each entry against the reference.

    They are on every task and mean, and on these categories. The second list has the pairs that cannot be
    compared.
    """
    lineup, index = comparer.lineup, comparer.index
    pairs, keys = list(wanted_pairs(lineup, comparer.manifest.reference)), [*index.all_keys(), *category_keys]
    family_sizes = Counter(pair.family for pair in pairs)
    lines, tests, not_compared = [], [], list(pairs_without_scores(comparer))
    for pair in pairs:
        results = {key: comparer.compare(pair.subject, pair.reference, key) for key in keys}
        not_compared += gaps_in(comparer, pair.subject, pair.reference, results)
        count = family_count(comparer, pair, family_sizes[pair.family])
        is_end_of_seed = pair.subject.shown_as_group is not None and lineup.is_last(pair.subject)
        for key, line in results.items():
            if isinstance(line, Compared):
                # One seed that breaks at its end counts for the gate too, if that is beyond its wobble.
                is_current = pair.is_current or (is_end_of_seed and line.comparison.noise == CHECKPOINTS)
                must_catch_up = is_current and is_behind(comparer, line)
                lines.append((line, is_current and not must_catch_up, must_catch_up))
                family = pair.family, key.corrected_with
                tests.append(paired_test(comparer, line, family, count * index.families_like(key)))
    changes = [
        Change(line.first, line.second, line.scope, difference, is_gated, must_catch_up, line.unlike)
        for (line, is_gated, must_catch_up), difference in zip(
            lines, judge(tests, comparer.manifest.margins), strict=True
        )
    ]
    return changes, not_compared
