"""Every two entries against each other, and so which one is the best and which are tied with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from senselens.grouping import group_by
from senselens.results.subjects import Subject
from senselens.verdicts.changes import Change, KnownVerdicts, paired_test
from senselens.verdicts.comparing import Compared, Comparer
from senselens.verdicts.gaps import NotCompared, by_reason
from senselens.verdicts.headlines import Headline, Rank
from senselens.verdicts.index import MetricKey
from senselens.verdicts.judging import BETTER, judge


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
    return [
        x
        for x in comparer.index.headline_keys()
        if x.kind != "average" or len(comparer.index.averaged_tasks) > 1
    ]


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
        )
        for (key, line), judged in zip(lines, judge(tests, comparer.manifest.margins), strict=True)
    ]
    return changes, [gap for pair, reasons in failures.items() for gap in by_reason(*pair, reasons)]


def ranks_among(
    entries: Sequence[Headline], known: KnownVerdicts, key: MetricKey
) -> Iterator[tuple[Headline, Rank]]:
    """Yield the best entries on one figure, and those that the best is not shown to beat.

    If the best could not be compared with some entry, nothing is yielded, or that one would look beaten.
    """

    def merit(entry: Headline) -> float:
        return round(entry.estimate.value, 9) * (-1 if key.in_bits else 1)

    best = max(entries, key=merit)
    rivals = [x for x in entries if x is not best and not is_seed_and_its_mean(x.subject, best.subject)]
    leads = [lead for rival in rivals if (lead := known.get(best.subject, rival.subject, key))]
    if rivals and len(leads) == len(rivals):
        yield from (
            (rival, "tied") for rival, lead in zip(rivals, leads, strict=True) if lead.verdict != BETTER
        )
        yield from ((entry, "best") for entry in entries if merit(entry) == merit(best))


def with_ranks(
    comparer: Comparer, headlines: Sequence[Headline], all_pairs: Sequence[Change]
) -> list[Headline]:
    by_figure, known = (
        group_by(headlines, lambda x: (x.scope.task, x.scope.study_shots)),
        KnownVerdicts(all_pairs),
    )
    ranks: dict[int, Rank] = {}  # by the headline's identity
    for key in ranked_keys(comparer):
        subjects = set(contenders(comparer, key))
        if entries := [x for x in by_figure.get((key.name, key.study_shots), ()) if x.subject in subjects]:
            ranks |= {id(entry): rank for entry, rank in ranks_among(entries, known, key)}
    return [
        replace(headline, rank=ranks[id(headline)]) if id(headline) in ranks else headline
        for headline in headlines
    ]
