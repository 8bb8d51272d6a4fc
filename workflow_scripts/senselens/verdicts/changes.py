"""The verdicts on pairs of subjects, and the reasons of the pairs that get none."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations

from senselens.results.subjects import Subject
from senselens.statistics.noise import CHECKPOINTS
from senselens.verdicts.comparing import CannotCompare, Compared, Comparer, Side
from senselens.verdicts.fine_tunes import fine_tune_test, tuned_one_of
from senselens.verdicts.index import MetricKey, Scope
from senselens.verdicts.judging import Difference, PairedTest, judge
from senselens.verdicts.lineup import Lineup
from senselens.verdicts.pairs import Pair, wanted_pairs


@dataclass(frozen=True)
class Change:
    """One subject less another on one figure. It is a line of changes.csv or comparisons.csv."""

    first: Side
    second: Side
    scope: Scope
    difference: Difference
    is_latest: bool = False  # whether it is about where an entry stands now, so that the gate reads it

    @property
    def subject(self) -> Subject:
        return self.first.subject

    @property
    def reference(self) -> Subject:
        return self.second.subject

    @property
    def is_within_run(self) -> bool:
        return self.subject.run is not None and self.subject.run == self.reference.run

    @property
    def differs_in_precision(self) -> bool:
        return len({self.first.precision, self.second.precision} - {""}) > 1


@dataclass(frozen=True)
class NotCompared:
    """A pair that should have had a verdict, and has none."""

    subject: Subject
    reference: Subject
    reason: str  # words that follow "because"
    tasks: tuple[str, ...] = ()  # empty if the reason holds for the pair as a whole
    study_shots: int = 0


class KnownVerdicts:
    """Looks up a pair's verdict in changes.csv. Other tables repeat that one, so that no pair has two."""

    def __init__(self, changes: Iterable[Change]) -> None:
        self.differences = {
            (x.subject, x.reference, x.scope.task, x.scope.study_shots, x.difference.is_in_bits): x.difference
            for x in changes
        }

    def get(self, subject: Subject, reference: Subject, key: MetricKey) -> Difference | None:
        figure = key.name, key.study_shots, key.in_bits
        mirror_image = self.differences.get((reference, subject, *figure))
        return self.differences.get((subject, reference, *figure), mirror_image and mirror_image.mirrored())


def is_expected(comparer: Comparer, subject: Subject, key: MetricKey) -> bool:
    """Return whether the study asks for this figure of the subject, so that its absence needs a reason."""
    if subject.fine_tune and key.in_bits:  # a trained head has no bits per byte
        return False
    manifest = comparer.manifest
    return any(
        manifest.study_shots(key.name, shots) == key.study_shots
        for model in chain(*comparer.lineup.seeds_of(subject))
        for shots in manifest.planned.get(model.name, {}).get(key.name, ())
    )


def is_gap(comparer: Comparer, pair: Pair, key: MetricKey) -> bool:
    """Return whether a comparison that failed is one that the reader would look for.

    A mean fails only where one of its tasks does, and that task then gives the reason.
    """
    lacking = [x for x in (pair.subject, pair.reference) if not comparer.seeds_with_figure(x, key)]
    return key.kind == "task" and len(lacking) < 2 and all(is_expected(comparer, x, key) for x in lacking)


def gaps_of(pair: Pair, failures: Iterable[tuple[MetricKey, CannotCompare]]) -> Iterator[NotCompared]:
    """Yield one line for all the tasks on which a pair failed for the same reason."""
    tasks: dict[tuple[str, int], dict[str, None]] = {}
    for key, failure in failures:
        tasks.setdefault((failure.reason, key.study_shots), {})[key.name] = None
    for (reason, study_shots), names in tasks.items():
        yield NotCompared(pair.subject, pair.reference, reason, tuple(names), study_shots)


def compare_pair(
    comparer: Comparer, pair: Pair, keys: Sequence[MetricKey]
) -> tuple[dict[MetricKey, Compared], list[NotCompared]]:
    """Return the pair's comparisons, and the reasons of those that are missing.

    One of the two is not empty.
    """
    results = {key: comparer.compare(pair.subject, pair.reference, key) for key in keys}
    compared = {key: x for key, x in results.items() if isinstance(x, Compared)}
    failures = ((key, x) for key, x in results.items() if isinstance(x, CannotCompare))
    gaps = list(gaps_of(pair, ((key, x) for key, x in failures if is_gap(comparer, pair, key))))
    if not compared and not gaps:
        reason = "they were not scored on the same task with the same number of shots"
        gaps.append(NotCompared(pair.subject, pair.reference, reason))
    return compared, gaps


def pairs_without_scores(comparer: Comparer) -> Iterator[NotCompared]:
    """Yield the pairs that the study plans, and in which a subject has no figure on any task."""
    manifest, scored = comparer.manifest, comparer.lineup.subjects
    planned = [manifest.subjects[name] for name in manifest.planned]
    if manifest.reference and not manifest.reference.is_seed_mean:
        planned.append(manifest.reference)  # which `accuracy.models` may leave out
    lineup = Lineup(planned)
    pairs = [(pair.subject, pair.reference) for pair in wanted_pairs(lineup, manifest.reference)]
    if manifest.reference and manifest.reference not in lineup.subjects:
        pairs += [(models[-1], manifest.reference) for models in lineup.entries]
    for subject, reference in pairs:
        if unscored := next((x for x in (reference, subject) if x not in scored), None):
            yield NotCompared(subject, reference, f"{unscored.label()} has no figure on any task")


def paired_test(comparer: Comparer, line: Compared, family: Hashable, family_count: int = 1) -> PairedTest:
    """Return the comparison as a test in this family. A fine-tune against its base has a rule of its own."""
    if tuned := tuned_one_of(line.first.subject, line.second.subject):
        return fine_tune_test(comparer.manifest, tuned, line.comparison)
    return PairedTest(line.comparison, family, family_count)


def judge_changes(comparer: Comparer) -> tuple[list[Change], list[NotCompared]]:
    """Return the verdicts of each checkpoint against the one before, and of each entry against the reference.

    The second list has the pairs among these that cannot be compared.
    """
    index, lineup = comparer.index, comparer.lineup
    pairs, keys = list(wanted_pairs(lineup, comparer.manifest.reference)), index.all_keys()
    family_sizes = Counter(pair.family for pair in pairs)
    lines, tests, not_compared = [], [], list(pairs_without_scores(comparer))
    for pair in pairs:
        # Many pairs of one run share one error rate. Within a run, its trends take the other half of the 5%.
        family_count = index.family_count * (2 if len(pair.family) == 1 else 1)
        family_count = family_count if family_sizes[pair.family] > 1 else 1
        is_end_of_seed = pair.subject.shown_as_group is not None and lineup.is_last(pair.subject)
        compared, gaps = compare_pair(comparer, pair, keys)
        not_compared += gaps
        for key, line in compared.items():
            # One seed that breaks at its end counts for the gate too, if that is beyond its wobble.
            lines.append((line, pair.is_latest or (is_end_of_seed and line.comparison.noise == CHECKPOINTS)))
            tests.append(paired_test(comparer, line, (pair.family, key.family), family_count))
    differences = judge(tests, comparer.manifest.margins)
    changes = [
        Change(line.first, line.second, line.scope, difference, is_latest)
        for (line, is_latest), difference in zip(lines, differences, strict=True)
    ]
    return changes, not_compared


def is_seed_of(model: Subject, mean: Subject) -> bool:
    return model.seed_group is not None and model.seed_group.mean == mean and not model.is_kept_step


def judge_all_pairs(comparer: Comparer, known: KnownVerdicts) -> tuple[list[Change], list[NotCompared]]:
    """Return the verdicts on every two entries, by each headline figure. A run counts by its last checkpoint.

    Holm's correction runs over all pairs on a task, but a pair that is `known` keeps the verdict that it has.
    The second list has the pairs that both have a figure, and yet cannot be compared.
    """
    index = comparer.index
    lines: list[tuple[MetricKey, Compared]] = []
    failures: dict[Pair, list[tuple[MetricKey, CannotCompare]]] = {}
    for key in index.headline_keys():
        if key.kind == "average" and len(index.averaged_tasks) == 1:  # it would repeat its one task
            continue
        having = (
            next((x for x in reversed(models) if comparer.seeds_with_figure(x, key)), None)
            for models in comparer.lineup.entries
        )
        for earlier, later in combinations(filter(None, having), 2):
            if is_seed_of(earlier, later) or is_seed_of(later, earlier):
                continue
            if isinstance(result := comparer.compare(earlier, later, key), Compared):
                lines.append((key, result))
            elif key.kind == "task":
                failures.setdefault(Pair(later, earlier, is_latest=False), []).append((key, result))
    differences = judge(
        [paired_test(comparer, line, key.name) for key, line in lines], comparer.manifest.margins
    )
    changes = []
    for (key, line), difference in zip(lines, differences, strict=True):
        change = Change(line.first, line.second, line.scope, difference)
        changes.append(
            replace(change, difference=known.get(change.subject, change.reference, key) or difference)
        )
    return changes, [gap for pair, of_pair in failures.items() for gap in gaps_of(pair, of_pair)]
