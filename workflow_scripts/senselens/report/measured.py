"""What each exported table says about how its figures were measured."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from senselens.grouping import group_by
from senselens.report.exports import Measured, Table
from senselens.report.results import Results
from senselens.report.section import Section
from senselens.report.wording import counted, listed
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

SHOT_DRAWS = {"per-item": " drawn for each item", "fixed": " (one set)"}


def protocol_text(name: str) -> str:
    return f"{name} protocol" if name else "no published protocol"


def how_measured(headline: Headline) -> Measured:
    """Return it with a text such as "lm-eval protocol, 5 shots drawn for each item, acc, 500 items"."""
    scope, shots = headline.scope, "each task's own shots"
    if scope.shots is not None:
        shots = counted(scope.shots, "shot") + SHOT_DRAWS.get(scope.shot_draw or "", "")
    metric = "each task's own metric" if headline.metric == "headline" else headline.metric
    items = counted(headline.estimate.n, "item")
    method = f"{protocol_text(headline.published_protocol)}, {shots}, {metric}, {items}"
    return Measured(scope.task, scope.shots, method, headline.departures, scope.study_shots)


def of_headlines(headlines: Iterable[Headline]) -> Iterator[Measured]:
    """Yield how each task was measured. Where that differs between models, each method names its models."""
    without_averages = (headline for headline in headlines if headline.scope.kind != "average")
    for on_task in group_by(without_averages, lambda x: (x.scope.task, x.scope.study_shots)).values():
        by_method = group_by(on_task, how_measured)
        for measured, alike in by_method.items():
            models = listed(headline.subject.label(measured.task) for headline in alike)
            yield (
                measured._replace(method=f"for {models}, {measured.method}")
                if len(by_method) > 1
                else measured
            )


def in_other_stage(results: Results, table: Table) -> Iterator[Measured]:
    """Yield how another stage measured each task. Its table gives the number of items and any shots."""
    for task, items in results.evaluated.items():
        shots, metric = (
            "" if "Shots" in table.header else "0 shots, ",
            results.manifest.tasks[task].answer_metric,
        )
        method = f"{protocol_text(items.record['protocol']['name'])}, {shots}{metric}"
        departures = "; ".join(items.record["departures"])
        yield Measured(task, None, f"{method}, from {counted(items.record['items'], 'item')}", departures)


def with_measured_rows(table: Table, measured: Iterable[Measured]) -> Table:
    """Return a table that names its tasks in a column, with those of `measured` that some row needs."""
    table = replace(table, measured=list(measured))
    return replace(table, measured=list({x: None for row in table.rows for x in table.measured_in(row)}))


def described_tables(results: Results, stage: str, tables: Sequence[Table]) -> Iterator[Table]:
    """Yield the tables with `measured`.

    One that names no task in a column or its header is about them all.
    """
    if stage != "accuracy":
        yield from (
            with_measured_rows(x, in_other_stage(results, x)) if "Task" in x.header else x for x in tables
        )
        return
    measured = list(of_headlines(results.verdicts(stage, Verdicts).headlines))
    in_suites = {
        task for task, role in results.manifest.tasks.items() if role.suite
    }  # a suite stands for them
    for table in tables:
        if table.column_tasks:
            yield replace(table, measured=[x for x in measured if x.task in table.column_tasks])
        elif "Task" in table.header:
            yield with_measured_rows(table, measured)
        else:
            yield replace(table, measured=[x for x in measured if x.task not in in_suites])


def described_sections(results: Results, sections: Mapping[str, Section]) -> dict[str, Section]:
    return {
        stage: replace(
            section,
            tables=list(described_tables(results, stage, section.tables)),
            appendices=[
                x._replace(tables=list(described_tables(results, stage, x.tables)))
                for x in section.appendices
            ],
        )
        for stage, section in sections.items()
    }
