"""The finding and the table that put more than two entries in order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from senselens.report.cautions import CAUTION, caution_sentences, overall_cell
from senselens.report.cells import Cell, estimate_cell, whole
from senselens.report.findings.order import Order, Ranked
from senselens.report.findings.summing_up import group_by_part, on_part, overall
from senselens.report.results import FEWEST_FOR_A_FINDING
from senselens.report.section import CORRECTED, Finding, report_table
from senselens.report.table import Table
from senselens.report.wording import (
    BORROWED_SEEDS,
    CAVEATS,
    column_title,
    counting_steps_text,
    difference_cell,
    listed,
    sentences_text,
    size_text,
    unit_of,
    without_tasks,
)
from senselens.statistics.metrics import CENTRED
from senselens.statistics.noise import CHECKPOINTS, ITEMS, SEEDS
from senselens.verdicts.judging import WORSE
from senselens.verdicts.rankings import Place, Ranking
from senselens.verdicts.study import Verdicts

MOST_NAMES = 6


def overall_rankings(verdicts: Verdicts) -> list[Ranking]:
    """Return one ranking for each part of the study and each number of shots."""
    return list(filter(None, map(overall, group_by_part(verdicts.rankings, lambda _: None))))


def name_of(place: Place) -> str:
    """Return an entry's name. That of a run is without its last step."""
    return place.subject.whole_run.label()


def names_with_verb(places: Sequence[Place]) -> str:
    return f"{listed(map(name_of, places), MOST_NAMES)} {'are' if places[1:] else 'is'}"


def caveat_on(ranking: Ranking) -> str:
    """Return what all of the ranking's verdicts hold for."""
    noises = {place.against_best.noise for place in ranking.places if place.against_best}
    narrowest = next((noise for noise in (ITEMS, CHECKPOINTS) if noise in noises), SEEDS)
    has_single_models = not all(place.subject.is_seed_mean for place in ranking.places)
    return BORROWED_SEEDS if narrowest == SEEDS and has_single_models else CAVEATS[narrowest]


def where_ranked(ranking: Ranking) -> str:
    """Return, for example, " on piqa, 5-shot"."""
    shots = f", {ranking.scope.study_shots}-shot" if ranking.scope.study_shots else ""
    where = (
        f"average{without_tasks(ranking.scope)}" if ranking.scope.kind == "average" else ranking.scope.task
    )
    return f"{on_part([ranking]) or ' on ' + where}{shots}"


def decision_on(ranking: Ranking) -> str:
    """Return, for example, "c is the best of 3 on piqa, but b is not shown to be worse"."""
    best, *others = ranking.places
    tied = [place for place in others if place.rank]
    ties = f", but {names_with_verb(tied)} not shown to be worse" if tied else ""
    return f"{name_of(best)} is the best of {len(ranking.places)}{where_ranked(ranking)}{ties}"


def ranking_sentences(ranking: Ranking) -> Iterator[str]:
    best, *others = ranking.places
    metric, in_units, steps = best.headline.metric, ranking.scope.in_units, best.headline.steps
    figure = estimate_cell(best.headline.estimate, in_units).figure
    figure += (
        unit_of(metric, in_units)
        if in_units
        else "% accuracy"
        if metric != CENTRED
        else " as its centred score"
    )
    winner = name_of(best) if any(place.rank for place in others) else "It"  # A tie names others last.
    yield f"{winner} has {figure}{f' ({counting_steps_text(steps)})' if steps else ''}."
    if worse := [place for place in others if place.against_best and not place.rank]:
        sizes = [abs(place.against_best.difference) for place in worse if place.against_best]
        least, most = (size_text(size, metric, in_units) for size in (min(sizes), max(sizes)))
        size_range = most if least == most else f"{least.split()[0]} to {most}"
        yield f"{names_with_verb(worse)} worse, by {size_range}."
    if ranking.not_compared:
        yield f"{names_with_verb(ranking.not_compared)} not compared with it."
    if behind := [place for place in ranking.places if place.is_behind]:
        yield f"{names_with_verb(behind)} not trained as long as the others yet."


def deserves_a_finding(ranking: Ranking) -> bool:
    differences = [place.against_best for place in ranking.places if place.against_best]
    return len(ranking.places) > 2 and any(
        difference.verdict == WORSE or difference.n >= FEWEST_FOR_A_FINDING for difference in differences
    )


def on_rankings(verdicts: Verdicts) -> Iterator[Ranked]:
    """Yield the rankings. One that tells more entries apart goes first."""
    for ranking in filter(deserves_a_finding, overall_rankings(verdicts)):
        text = sentences_text(*ranking_sentences(ranking))
        finding = Finding(decision_on(ranking), text, caveat=caveat_on(ranking))
        yield Ranked(Order.RANKING, sum(bool(place.rank) for place in ranking.places), finding)


def setting_text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def place_row(place: Place, ranking: Ranking) -> dict[str, Cell]:
    headline, against_best, places = place.headline, place.against_best, ranking.places
    row: dict[str, Cell] = {"Model": name_of(place)}
    for name in dict.fromkeys(name for other in places for name in other.settings):
        row[f"Setting {name}"] = setting_text(place.settings.get(name, ""))
    if any(other.headline.seed_count for other in places):
        row["Runs"] = whole(headline.seed_count or 1)
    if any(other.headline.steps for other in places):
        steps = counting_steps_text(headline.steps) if headline.steps else ""
        row["Checkpoints"] = f"{steps}, unfinished" if place.is_behind else steps
    if any(other.headline.steps and other.headline.steps.last.tokens for other in places):
        row["Tokens"] = whole(headline.steps and headline.steps.last.tokens)
    return row | {
        column_title(headline.scope): overall_cell(headline),
        "Against the best": difference_cell(against_best) if against_best else "",
        "Verdict": place.rank or ("worse" if against_best else "not compared"),
    }


def ranking_tables(verdicts: Verdicts) -> Iterator[Table]:
    rankings = [ranking for ranking in overall_rankings(verdicts) if len(ranking.places) > 2]
    for number, ranking in enumerate(rankings, start=1):
        measure = "Fewer bits per byte are better" if ranking.scope.in_units else "Accuracy is in percent"
        if own_metric := ranking.scope.own_metric:
            measure = f"A {ranking.scope.direction} {own_metric} is better"
        reading = (
            f"{measure}, with 95% intervals. Tied means not shown to be worse than the best. {CORRECTED}"
        )
        subjects = {place.subject for place in ranking.places if place.headline.caution}
        cautions = caution_sentences(
            headline for headline, _ in verdicts.by_task if headline.subject in subjects
        )
        (table,) = report_table(
            "ranking" if number == 1 else f"ranking_{number}",
            f"Ranking{where_ranked(ranking)}",
            sentences_text(reading, CAUTION if cautions else ""),
            (place_row(place, ranking) for place in ranking.places),
        )
        yield replace(table, definitions=cautions)
