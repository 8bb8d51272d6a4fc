"""What each exported table says about how its figures were measured."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from senselens.grouping import group_by
from senselens.report.results import Results
from senselens.report.section import Section
from senselens.report.table import Measured, Table
from senselens.report.wording import counted, listed, sentences_text
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

SHOT_DRAWS = {"per-item": " drawn for each item", "fixed": " (one set)"}


def protocol_text(name: str) -> str:
    return f"{name} protocol" if name else "no published protocol"


def how_measured(headline: Headline) -> Measured:
    """Return a figure's method, such as "lm-eval protocol, 5 shots drawn for each item, acc, 500 items"."""
    scope, shots = headline.scope, "each task's own shots"
    if scope.shots is not None:
        shots = counted(scope.shots, "shot") + SHOT_DRAWS.get(scope.shot_draw or "", "")
    parts = [
        protocol_text(headline.published_protocol),
        *([] if headline.has_unknown_prompts else [shots]),
        *(f"with a {part}" for part in headline.prompt_parts),
        "each task's own metric" if headline.metric == "headline" else headline.metric,
        counted(headline.estimate.n, "item"),
    ]
    return Measured(scope.task, scope.shots, ", ".join(parts), headline.departures, scope.study_shots)


def model_names(named: Sequence[Headline], on_task: Sequence[Headline]) -> str:
    """Return the names of all these models. A run stands for its checkpoints, if all of them are meant."""
    names: list[str] = []
    for entry, of_entry in group_by(named, lambda headline: headline.subject.entry).items():
        is_whole = len(of_entry) == sum(headline.subject.entry == entry for headline in on_task)
        subjects = (
            [of_entry[0].subject.whole_run] if is_whole else [headline.subject for headline in of_entry]
        )
        names.append(listed(subject.label(on_task[0].scope.task) for subject in subjects))
    return listed(names, most=len(names))


def of_headlines(headlines: Iterable[Headline]) -> Iterator[Measured]:
    """Yield how each task was measured. Where that differs between models, each method names its models."""
    without_averages = (headline for headline in headlines if headline.scope.kind != "average")
    by_task = group_by(without_averages, lambda headline: (headline.scope.task, headline.scope.study_shots))
    for on_task in by_task.values():
        by_method = group_by(on_task, how_measured)
        for measured, alike in by_method.items():
            models = f"for {model_names(alike, on_task)}, " if len(by_method) > 1 else ""
            yield measured._replace(method=models + measured.method)


def tasks_outside_average_warning(results: Results, verdicts: Verdicts) -> str:
    """Return sentences on the tasks that the average lacks, or "" if it has them all."""
    scored = {headline.scope.task for headline in verdicts.headlines}
    planned = dict.fromkeys(task for tasks in results.manifest.planned.values() for task in tasks)
    missing = ", ".join(task for task in planned if task not in scored)
    left_out = ", ".join(
        dict.fromkeys(task for headline in verdicts.headlines for task in headline.scope.left_out)
    )
    return sentences_text(
        f"No model has a figure on {missing}, so no average includes that." if missing else "",
        f"The average leaves out {left_out}." if left_out else "",
    )


def in_other_stage(results: Results, section: Section, table: Table) -> Iterator[Measured]:
    """Yield how another stage measured each task. Its table gives the number of items and any shots."""
    shots = "" if "Shots" in table.header else "0 shots, "
    for task, items in results.evaluated.items():
        protocol, metric = items.record["protocol"]["name"], results.manifest.tasks[task].answer_metric
        method = f"{protocol_text(protocol)}, {shots}{metric}, from {counted(items.record['items'], 'item')}"
        in_chat = dict.fromkeys(
            results.label(task, result.model)
            for result in section.measured
            if result.task == task and result.record.get("model", {}).get("chat")
        )
        method += f", with a chat template for {listed(in_chat, most=len(in_chat))}" if in_chat else ""
        yield Measured(task, None, method, "; ".join(items.record["departures"]))


def with_measured_rows(table: Table, measured: Iterable[Measured]) -> Table:
    """Return a table that names its tasks in a column, with those of `measured` that some row needs."""
    table = replace(table, measured=list(measured))
    return replace(
        table, measured=list(dict.fromkeys(chain.from_iterable(map(table.measured_in, table.rows))))
    )


def accuracy_tables_with_methods(results: Results, tables: Sequence[Table]) -> Iterator[Table]:
    """Yield the tables with `measured`. One that names no task is about them all."""
    verdicts = results.verdicts("accuracy", Verdicts)
    measured, warning = (
        list(of_headlines(verdicts.headlines)),
        tasks_outside_average_warning(results, verdicts),
    )
    in_suites = {task for task, role in results.manifest.tasks.items() if role.suite}
    outside_suites = {one.task for one in measured} - in_suites  # A suite stands for its tasks.
    for table in tables:
        if "Task" in table.header and not table.column_tasks:
            yield replace(with_measured_rows(table, measured), warning=warning)
        else:
            tasks = table.column_tasks or outside_suites
            yield replace(table, measured=[one for one in measured if one.task in tasks], warning=warning)


def described_section(results: Results, stage: str, section: Section) -> Section:
    """Return the section with tables that say how they were measured."""

    def with_methods(tables: Sequence[Table]) -> list[Table]:
        if stage == "accuracy":
            return list(accuracy_tables_with_methods(results, tables))
        return [
            with_measured_rows(table, in_other_stage(results, section, table))
            if "Task" in table.header
            else table
            for table in tables
        ]

    appendices = [appendix._replace(tables=with_methods(appendix.tables)) for appendix in section.appendices]
    return replace(section, tables=with_methods(section.tables), appendices=appendices)
