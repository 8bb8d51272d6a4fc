"""The accuracy stage's section of the report, from the study's typed verdicts."""

import json
from collections.abc import Container, Iterator, Sequence
from typing import Any

from senselens.files.paths import SCORES, path_regex
from senselens.report.cautions import caution_sentences
from senselens.report.chart import chart_html
from senselens.report.findings.changes import on_changes, on_signals
from senselens.report.findings.gate import gate_sentences
from senselens.report.findings.missing_figures import on_missing_figures
from senselens.report.findings.not_compared import gap_sentences, gaps_table
from senselens.report.findings.order import in_order
from senselens.report.findings.ranking import on_rankings
from senselens.report.findings.runs import on_runs
from senselens.report.findings.standing import on_standing
from senselens.report.results import Results
from senselens.report.section import Finding, Note, Section
from senselens.report.table import Table
from senselens.report.wording import counted, listed
from senselens.results.subjects import Subject
from senselens.verdicts import tables as public_tables
from senselens.verdicts.index import FEWEST_IN_A_CATEGORY
from senselens.verdicts.study import Verdicts

from . import estimate_tables
from .opening import names_to_open_with, opening_tables
from .published import published_appendix
from .questions import questions_appendix
from .shown import LAST_SHOWN, hidden_checkpoints, last_on_each_task, scores_title
from .summary_table import summary_table
from .verdict_tables import verdict_tables

MOST_REMARKS = 3  # of one kind, in the terminal


def tables(verdicts: Verdicts, hidden: Container[Subject]) -> Iterator[Table]:
    lasts = last_on_each_task(verdicts)
    accuracies = [
        (headline, estimates)
        for headline, estimates in verdicts.by_task
        if not headline.is_in_units and headline.subject not in hidden
    ]
    yield from summary_table(verdicts)
    yield from gaps_table(verdicts.not_compared)
    yield from estimate_tables.text_table(lasts, verdicts)
    yield from estimate_tables.written_table(lasts)
    yield from estimate_tables.lm_eval_metrics_table(lasts)
    yield from estimate_tables.suites_table(verdicts)
    yield from verdict_tables(verdicts, hidden)
    yield from estimate_tables.against_chance_table(accuracies)
    yield from estimate_tables.baselines_table(accuracies)
    yield from estimate_tables.categories_table(lasts, verdicts)


def notes(verdicts: Verdicts, hidden: Container[Subject]) -> Iterator[Note]:
    if any(headline.subject in hidden for headline, _ in verdicts.by_task):
        yield Note(
            "accuracy",
            "",
            f"Of a long run, the detailed tables and the questions show the first and the last {LAST_SHOWN} "
            "checkpoints, and those where it got worse. The files in tables/ have all.",
        )
    for task, names in verdicts.small_categories.items():
        reason = f"These categories get no verdicts, because they have under {FEWEST_IN_A_CATEGORY} items"
        yield Note("accuracy", task, f"{reason}: {', '.join(names)}.")
    for name in dict.fromkeys(
        headline.subject.name for headline in verdicts.headlines if headline.is_deleted
    ):
        yield Note("accuracy", "", "The checkpoint has been deleted, so its earlier scores are shown.", name)


def on_suite_departures(verdicts: Verdicts) -> list[str]:
    """Return a sentence on each suite whose mean is not the published one."""
    departures = {
        headline.scope.task: headline.departures
        for headline in reversed(verdicts.headlines)
        if headline.scope.kind == "suite" and headline.departures and verdicts.is_last(headline.subject)
    }
    return [f"The figure for {suite} is {departure}." for suite, departure in reversed(departures.items())]


def on_skipped_scores(results: Results) -> list[str]:
    """Return a sentence for each reason why a model has no figure on a task."""
    cases: dict[str, list[str]] = {}
    for path, reason in results.skipped.items():
        if wildcards := path_regex(SCORES).fullmatch(path.as_posix()):
            cases.setdefault(reason, []).append(f"{wildcards['model']} on {wildcards['task']}")
    sentences = [
        f"No figure for {listed(dict.fromkeys(names), 3)}: {reason}." for reason, names in cases.items()
    ]
    if hidden := len(sentences[MOST_REMARKS:]):
        return [*sentences[:MOST_REMARKS], f"The report names {counted(hidden, 'more reason')}."]
    return sentences


def remarks(verdicts: Verdicts, why_skipped: Sequence[str]) -> Iterator[str]:
    """Yield the lines that the terminal shows after the findings."""
    yield from caution_sentences((headline for headline, _ in last_on_each_task(verdicts)), MOST_REMARKS)
    yield from on_suite_departures(verdicts)
    yield from why_skipped
    if verdicts.unanswered:
        yield "Questions without answers have no accuracy. tables/predictions.csv has what each model chose."


def for_programs(verdicts: Verdicts, why_skipped: Sequence[str]) -> dict[str, Any]:
    """Return the stage's part of summary.json. `why_skipped` says why some models have no scores."""
    frames = {
        "summary": public_tables.summary_table(verdicts.headlines),
        "changes": public_tables.changes_table(verdicts.changes),
        "trends": public_tables.trends_table(verdicts.trends, verdicts.best_checkpoints),
        "breaks": public_tables.breaks_table(verdicts.breaks),
        "signal": public_tables.signal_table(verdicts.signals),
        "suites": public_tables.suites_table(verdicts.suite_parts),
    }
    lines = {
        name: json.loads(frame.to_json(orient="records", double_precision=15))
        for name, frame in frames.items()
    }
    gaps = public_tables.not_compared_lines(verdicts.not_compared)
    gate = gate_sentences(verdicts)
    gate["not_judged"] += why_skipped if verdicts.coverage.gaps else []
    return lines | {"not_compared": gaps} | gate


def on_comparisons(verdicts: Verdicts) -> list[Finding]:
    """Return the findings on rankings, runs and pairs, in the order in which a reader needs them."""
    findings = [*on_missing_figures(verdicts), *on_rankings(verdicts), *on_runs(verdicts)]
    return in_order([*findings, *on_changes(verdicts), *on_signals(verdicts.signals)])


def build_section(results: Results) -> Section:
    verdicts = results.verdicts("accuracy", Verdicts)
    hidden, opening = hidden_checkpoints(verdicts), list(opening_tables(verdicts))
    comparisons, why_skipped = on_comparisons(verdicts), on_skipped_scores(results)
    return Section(
        scores_title(verdicts),
        [*comparisons, *on_standing(verdicts)],
        [*tables(verdicts, hidden), *opening],
        results.find(SCORES),
        notes(verdicts, hidden),
        appendices=[*questions_appendix(results, verdicts, hidden), *published_appendix(results, verdicts)],
        remark="\n".join(remarks(verdicts, why_skipped)),
        not_compared=gap_sentences(verdicts.not_compared),
        urgent=len(comparisons),
        has_answer=bool(comparisons),
        opening=names_to_open_with(opening, verdicts),
        chart=chart_html(verdicts),
        for_programs=for_programs(verdicts, why_skipped),
    )
