"""The entries of a study in order on each figure: the best, those that are tied with it, and the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from senselens.results.manifest import Setting
from senselens.results.subjects import Subject
from senselens.statistics.metrics import sign_of_gain
from senselens.verdicts.all_pairs import contenders, is_seed_and_its_mean, ranked_keys
from senselens.verdicts.changes import KnownVerdicts
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.headlines import Headline, Rank, headline_over
from senselens.verdicts.index import MetricKey, Scope
from senselens.verdicts.judging import WORSE, Difference
from senselens.verdicts.progress import has_come_as_far


@dataclass(frozen=True)
class Place:
    """One entry in a ranking."""

    headline: Headline
    rank: Rank
    against_best: Difference | None  # None for the best itself, and if the two cannot be compared
    settings: dict[str, Setting] = field(default_factory=dict)
    is_behind: bool = False  # whether it is still training, and another entry has come further

    @property
    def subject(self) -> Subject:
        return self.headline.subject


@dataclass(frozen=True)
class Ranking:
    scope: Scope
    places: tuple[Place, ...]  # from the best down

    @property
    def not_compared(self) -> list[Place]:
        """The entries that have no verdict against the best."""
        best = self.places[0].subject
        return [
            place
            for place in self.places[1:]
            if not (place.against_best or is_seed_and_its_mean(place.subject, best))
        ]


def final_headlines(comparer: Comparer, entries: Sequence[Subject], key: MetricKey) -> Iterator[Headline]:
    """Yield each entry's figure. Beside a single model or run, a seed counts by its last checkpoint too."""
    are_all_groups = all(entry.is_seed_mean for entry in entries)
    for entry in entries:
        seeds = comparer.at_like_progress(comparer.seeds_with_figure(entry, key))
        yield headline_over(comparer, entry, seeds if are_all_groups else [seed[-1:] for seed in seeds], key)


def is_behind_another(comparer: Comparer, entry: Headline, others: Sequence[Headline]) -> bool:
    ends = [other.steps.last for other in others if other.steps]
    if not (entry.steps and comparer.lineup.is_training(entry.subject)):
        return False
    return not all(has_come_as_far(entry.steps.last, end) for end in ends)


def rank(comparer: Comparer, entries: Sequence[Subject], known: KnownVerdicts, key: MetricKey) -> Ranking:
    """Return the entries in the order of their mean paired difference to all of them.

    That is the order of their figures, unless some pairs were compared on fewer items or at earlier steps.
    """

    def merit(entry: Subject) -> float:
        leads = filter(None, (known.get(entry, other, key) for other in entries))
        return round(
            fmean([0, *(lead.difference * sign_of_gain(lead.metric, lead.direction) for lead in leads)]), 9
        )

    merits = {entry: merit(entry) for entry in entries}
    compared = {entry for entry in entries if any(known.get(entry, other, key) for other in entries)}
    in_order = sorted(entries, key=lambda entry: (entry not in compared, -merits[entry]))
    headlines, places = list(final_headlines(comparer, in_order, key)), []
    for entry, headline in zip(in_order, headlines, strict=True):
        against_best = known.get(entry, in_order[0], key)
        is_best = entry == in_order[0] or (against_best is not None and merits[entry] == merits[in_order[0]])
        places.append(
            Place(
                headline,
                "best" if is_best else "tied" if against_best and against_best.verdict != WORSE else "",
                against_best,
                comparer.manifest.settings.get(entry.entry_name, {}),
                is_behind_another(comparer, headline, headlines),
            )
        )
    return Ranking(headlines[0].scope, tuple(places))


def with_cautions(ranking: Ranking, headlines: Sequence[Headline]) -> Ranking:
    """Return the ranking with the caution that each entry's figure has among the study's headlines."""
    cautions = {
        headline.subject: headline.caution
        for headline in headlines
        if headline.scope.key == ranking.scope.key
    }
    places = (
        replace(place, headline=replace(place.headline, caution=cautions.get(place.subject, "")))
        for place in ranking.places
    )
    return replace(ranking, places=tuple(places))


def is_listed_model(entry: Subject) -> bool:
    """Return whether it is an entry of `models`, and no untrained control or replaced run."""
    return not (entry.fine_tune or entry.is_untrained or (entry.run and entry.run.replaced_by))


def rank_listed_models(comparer: Comparer, known: KnownVerdicts) -> list[Ranking]:
    """Return a ranking for each headline figure that at least two of the listed models have."""
    by_key = {key: list(filter(is_listed_model, contenders(comparer, key))) for key in ranked_keys(comparer)}
    rankings = (rank(comparer, entries, known, key) for key, entries in by_key.items() if len(entries) > 1)
    return [ranking for ranking in rankings if ranking.scope.direction != "unknown"]


def with_ranks(comparer: Comparer, headlines: Sequence[Headline], known: KnownVerdicts) -> list[Headline]:
    """Return the headlines with their ranks among all entries, the fine-tunes too.

    If the best could not be compared with some entry, a figure gets none, or that one would look beaten.
    """
    ranks: Mapping[tuple[Subject, MetricKey], Rank] = {
        (place.subject, key): place.rank
        for key in ranked_keys(comparer)
        if len(entries := contenders(comparer, key)) > 1
        and not (ranking := rank(comparer, entries, known, key)).not_compared
        and any(place.against_best for place in ranking.places)
        for place in ranking.places
    }
    return [
        replace(headline, rank=mark)
        if (mark := ranks.get((headline.subject, headline.scope.key)))
        else headline
        for headline in headlines
    ]
