"""The table that papers print: a row for each model, and a column for each task, suite and the average."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from senselens.grouping import group_by
from senselens.report.cautions import CAUTION, caution_sentences, marks
from senselens.report.cells import Number, estimate_cell, plain
from senselens.report.table import Table
from senselens.report.wording import listed, sentences_text
from senselens.results.subjects import Label, Subject
from senselens.statistics.metrics import BITS
from senselens.statistics.outcomes import AVERAGE
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

from .shown import scores_title, seeds_text

RIGHT_ANSWERS = "Right answers"
METRICS = {
    "acc": "By acc, which is the default, the model's answer is its most probable choice.",
    "acc_norm": "By acc_norm, the model's answer is the most probable choice per character.",
    "acc_pmi": "By acc_pmi, the model's answer is the choice that the question raises most.",
}
WHICH_IS_BETTER = {
    "higher": "higher is better",
    "lower": "lower is better",
    "unknown": "it is not known which way is better",
}


class Column(NamedTuple):
    title: str
    metric: str | None  # a task's usual one. A cell by another metric says so. A mean has none.
    has_intervals: bool  # they fit only where the table has few columns


def metric_title(metric: str) -> str:
    return "bits per byte" if metric == BITS else metric


def task_column(task: str, headlines: Sequence[Headline], has_intervals: bool) -> Column:
    """Return a task's column. Its title names any other metric than acc, and the task's own shots."""
    metric = Counter(sorted(headline.metric for headline in headlines)).most_common(1)[0][0]
    scopes = [headline.scope for headline in headlines]
    task_shots = dict.fromkeys(scope.shots for scope in scopes if scope.shots != scope.study_shots)
    # If the models differ in their shots, each figure's caution says so.
    if len({scope.shots for scope in scopes if not scope.study_shots}) > 1:
        task_shots = {}
    details = [
        *([] if metric in ("acc", "value") else [metric_title(metric)]),
        *(f"{shots}-shot" for shots in task_shots),
    ]
    return Column(f"{task} ({', '.join(details)})" if details else task, metric, has_intervals)


def mean_column(title: str, headlines: Sequence[Headline]) -> Column:
    is_loss = any(headline.is_in_units for headline in headlines)
    return Column(f"{title} ({metric_title(BITS)})" if is_loss else title, None, True)


def columns_of(verdicts: Verdicts) -> dict[str, Column]:
    """Return the columns by the name of their task or mean. A suite shows only its mean."""
    means = group_by(
        (headline for headline in verdicts.headlines if headline.scope.is_mean),
        lambda headline: (headline.scope.kind, headline.scope.task),
    )
    outside_suites = (headline for headline, _ in verdicts.by_task if not headline.scope.suite)
    tasks = group_by(outside_suites, lambda headline: headline.scope.task)
    averaged = [task for task, headlines in tasks.items() if not headlines[0].scope.by_itself]
    columns = {
        name: mean_column(name, headlines) for (kind, name), headlines in means.items() if kind == "suite"
    }
    is_only_column = len(columns) + len(tasks) == 1
    for task, headlines in tasks.items():
        columns[task] = task_column(task, headlines, is_only_column or averaged == [task])
    if len(averaged) > 1 and ("average", AVERAGE) in means:
        columns[AVERAGE] = mean_column("Average", means["average", AVERAGE])
    return columns


def has_row(subject: Subject) -> bool:
    """Return whether the table shows this subject.

    A seed group stands for its seeds, and for its own steps.
    """
    return not subject.shown_as_group and not (subject.is_seed_mean and subject.checkpoint)


def row_label(headline: Headline) -> Label:
    label = headline.subject.label(headline.scope.task, headline.scope.study_shots)
    return label.followed_by(f" ({seeds_text(headline)})") if headline.seed_count else label


def reading_of(headlines: Sequence[Headline], notes: str) -> str:
    """Return what a reader needs to read the table at all. `notes` has all the marks that its cells carry."""
    scopes = [headline.scope for headline in headlines]
    has_loss = any(headline.bits for headline in headlines)
    return sentences_text(
        "Accuracy is in percent." if not all(scope.in_units for scope in scopes) else "",
        "Fewer bits per byte are better." if has_loss else "",
        *dict.fromkeys(
            f"For {scope.own_metric}, {WHICH_IS_BETTER[str(scope.direction)]}."
            for scope in scopes
            if scope.own_metric
        ),
        "* marks the held-out half of a task that has no training file." if "*" in notes else "",
        CAUTION if "†" in notes else "",
    )


def definitions_of(headlines: Sequence[Headline], has_bits_column: bool) -> Iterator[str]:
    """Yield what the table's rows and columns mean."""
    metrics = {headline.metric for headline in headlines}
    yield "Brackets hold 95% intervals."
    yield from (definition for metric, definition in METRICS.items() if metric in metrics)
    if tasks := next((headline.mean_of for headline in headlines if headline.mean_of), ()):
        yield f"The average gives equal weight to {listed(tasks, most=len(tasks))}."
    if has_bits_column:
        yield f"“{RIGHT_ANSWERS}” is the model's loss on the right answers to the questions."
    if any(headline.scope.suite == "core" for headline in headlines):
        yield "core is the mean of its tasks' centred accuracies."
    if any(headline.subject.fine_tune for headline in headlines):
        yield "“Model + recipe” is that model, fine-tuned on the task."
    if any(headline.seed_count for headline in headlines):
        yield "The interval of a mean over runs allows for the noise between their seeds."
    if any(headline.rank for headline in headlines):
        yield (
            "The best is found for each number of shots, and a run counts by its last checkpoint. A tie is "
            "decided by a paired test with Holm's correction."
        )


def summary_table(verdicts: Verdicts) -> Iterator[Table]:
    columns = columns_of(verdicts)
    headlines = [
        headline
        for headline in verdicts.headlines
        if has_row(headline.subject) and headline.scope.task in columns
    ]
    on_half = {id(headline) for headline, estimates in verdicts.by_task if estimates.is_on_held_out_half}
    # The fine-tunes of several tasks share a row. A cell goes by its task, or by None for the bits per byte.
    rows: dict[tuple[Label, bool], dict[str | None, Number]] = {}
    for headline in headlines:
        scope, column = headline.scope, columns[headline.scope.task]
        note = "" if column.metric in (None, headline.metric) else f" ({metric_title(headline.metric)})"
        note += ("*" if id(headline) in on_half else "") + marks(headline, with_caution=scope.kind != "suite")
        cell = replace(estimate_cell(headline.estimate, headline.is_in_units, note), rank=headline.rank)
        row = rows.setdefault((row_label(headline), headline.subject.fine_tune is not None), {})
        row[scope.task] = cell if column.has_intervals else replace(cell, low=None, high=None)
        leads_table = column.has_intervals and (scope.kind != "suite" or len(columns) == 1)
        if leads_table and headline.bits and not headline.is_in_units:
            row[None] = plain(headline.bits.value, 3)
    has_bits_column = any(None in row for row in rows.values())
    titles: dict[str | None, str] = {task: column.title for task, column in columns.items()}
    titles |= {None: f"{RIGHT_ANSWERS} ({metric_title(BITS)})"} if has_bits_column else {}
    notes = "".join(cell.note for row in rows.values() for cell in row.values())
    cautions = caution_sentences(
        sorted(headlines, key=lambda headline: not verdicts.is_last(headline.subject))
    )
    if rows:
        yield Table(
            "summary",
            f"{scores_title(verdicts)} by model and task",
            reading_of(headlines, notes),
            ["Model", *titles.values()],
            [[label, *(row.get(task, "") for task in titles)] for (label, _), row in rows.items()],
            column_tasks=list(columns),
            definitions=[*cautions, *definitions_of(headlines, has_bits_column)],
        )
