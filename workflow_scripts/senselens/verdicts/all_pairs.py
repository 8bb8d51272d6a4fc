"""Every two entries against each other."""

from itertools import combinations

from senselens.results.subjects import Subject
from senselens.verdicts.changes import Change, KnownVerdicts, paired_test
from senselens.verdicts.comparing import Compared, Comparer
from senselens.verdicts.gaps import NotCompared, by_reason
from senselens.verdicts.index import MetricKey
from senselens.verdicts.judging import judge


def contenders(comparer: Comparer, key: MetricKey) -> list[Subject]:
    """Return what stands for each entry that has this figure. For a run, that is its last checkpoint."""
    lasts = (
        next((model for model in reversed(models) if comparer.seeds_with_figure(model, key)), None)
        for models in comparer.lineup.entries
    )
    return list(filter(None, lasts))


def is_seed_and_its_mean(first: Subject, second: Subject) -> bool:
    pairs = (first, second), (second, first)
    return any(
        seed.seed_group and seed.seed_group.mean == mean and not seed.is_kept_step for seed, mean in pairs
    )


def ranked_keys(comparer: Comparer) -> list[MetricKey]:
    """Return the headline figures, without an average that would only repeat its one task."""
    return [key for key in comparer.index.headline_keys() if not comparer.index.repeats_a_task(key)]


def judge_all_pairs(comparer: Comparer, known: KnownVerdicts) -> tuple[list[Change], list[NotCompared]]:
    """Return the verdicts on every two entries by each headline figure, and the pairs that get none.

    Holm's correction runs over all pairs on a task, but a pair that is `known` keeps the verdict that it has.
    """
    lines: list[tuple[MetricKey, Compared]] = []
    failures: dict[tuple[Subject, Subject], list[tuple[MetricKey, str]]] = {}
    for key in ranked_keys(comparer):
        for earlier, later in combinations(contenders(comparer, key), 2):
            if is_seed_and_its_mean(earlier, later):
                continue
            if isinstance(result := comparer.compare(earlier, later, key), Compared):
                lines.append((key, result))
            elif key.kind == "task":
                failures.setdefault((later, earlier), []).append((key, result.reason))
    tests = [paired_test(comparer, line, family=key.name) for key, line in lines]
    changes = [
        Change(
            line.first,
            line.second,
            line.scope,
            known.get(line.first.subject, line.second.subject, key) or judged,
            unlike=line.unlike,
        )
        for (key, line), judged in zip(lines, judge(tests, comparer.manifest.margins), strict=True)
    ]
    return changes, [gap for pair, reasons in failures.items() for gap in by_reason(*pair, reasons)]
