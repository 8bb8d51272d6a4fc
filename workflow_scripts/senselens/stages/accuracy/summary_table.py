"""The table that papers print: a row for each model, and a column for each task, suite and the average."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from senselens.grouping import group_by
from senselens.report.cells import Number, estimate_cell, plain
from senselens.report.exports import Table
from senselens.report.wording import counted, listed
from senselens.results.subjects import Label, Subject
from senselens.statistics.metrics import BITS
from senselens.statistics.outcomes import AVERAGE
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

from .shown import CAUTION, marks

WHICH_IS_BETTER = {
    "higher": "higher is better",
    "lower": "lower is better",
    "unknown": "it is not known which way is better",
}


class Column(NamedTuple):
    title: str
    metric: str | None  # a task's usual one. A cell by another metric says so. A mean has none.
    has_intervals: bool  # they fit only where the table has few columns


def task_column(task: str, headlines: Sequence[Headline], has_intervals: bool) -> Column:
    metric = Counter(sorted(headline.metric for headline in headlines)).most_common(1)[0][0]
    own_shots = dict.fromkeys(x.scope.shots for x in headlines if x.scope.shots != x.scope.study_shots)
    # If the models differ in their shots, each figure's caution says so.
    if len({x.scope.shots for x in headlines if not x.scope.study_shots}) > 1:
        own_shots = {}
    details = [*([] if metric == "acc" else [metric]), *(f"{shots}-shot" for shots in own_shots)]
    return Column(f"{task} ({', '.join(details)})" if details else task, metric, has_intervals)


def mean_column(title: str, headlines: Sequence[Headline]) -> Column:
    return Column(f"{title} ({BITS})" if any(x.is_in_units for x in headlines) else title, None, True)


def columns_of(verdicts: Verdicts) -> dict[str, Column]:
    """Return the columns by the name of their task or mean. A suite shows only its mean."""
    means = group_by(
        (x for x in verdicts.headlines if x.scope.is_mean), lambda x: (x.scope.kind, x.scope.task)
    )
    tasks = group_by((x for x, _ in verdicts.by_task if not x.scope.suite), lambda x: x.scope.task)
    averaged = [task for task, headlines in tasks.items() if not headlines[0].scope.by_itself]
    columns = {
        name: mean_column(name, headlines) for (kind, name), headlines in means.items() if kind == "suite"
    }
    is_only_column = len(columns) + len(tasks) == 1
    columns |= {task: task_column(task, x, is_only_column or averaged == [task]) for task, x in tasks.items()}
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
    return label.followed_by(f" ({counted(headline.seed_count, 'run')})") if headline.seed_count else label


def reading_of(verdicts: Verdicts, columns: dict[str, Column], notes: str, has_bits_column: bool) -> str:
    """Return how to read the table. `notes` has all the marks that its cells carry."""
    headlines = verdicts.headlines
    has_average = AVERAGE in columns and columns[AVERAGE].metric is None
    outside = sorted({headline.scope.task for headline in headlines if headline.scope.by_itself})
    has_losses = any(headline.metric == BITS for headline in headlines)
    own_scales = {x.scope.own_metric: str(x.scope.direction) for x in headlines if x.scope.own_metric}
    applies = {
        "“Model + recipe” is that model, fine-tuned on the task.": any(
            x.subject.fine_tune for x in headlines
        ),
        "The average counts each task equally.": has_average,
        f"It leaves out {listed(outside)}.": has_average and outside,
        "core is the mean of its tasks' centred accuracies.": any(x.scope.suite == "core" for x in headlines),
        f"A column of {BITS} has no percentages.": has_losses,
        "Fewer bits per byte are better.": has_bits_column or has_losses,
        **{
            f"{metric} has a scale of its own, and {WHICH_IS_BETTER[x]}.": True
            for metric, x in own_scales.items()
        },
        "A mean over runs has their spread in its interval.": any(x.seed_count for x in headlines),
        "A * marks the held-out half of a task that has no training file.": "*" in notes,
        CAUTION: "†" in notes,
    }
    return (
        "Percentages, with 95% intervals in brackets. A task is scored by acc, the most probable choice, "
        "unless it names another metric: acc_norm is the most probable per character."
    ) + "".join(f" {sentence}" for sentence in applies if applies[sentence])


def summary_table(verdicts: Verdicts) -> Iterator[Table]:
    columns = columns_of(verdicts)
    on_half = {id(headline) for headline, estimates in verdicts.by_task if estimates.is_on_held_out_half}
    # The fine-tunes of several tasks share a row. A cell goes by its task, or by None for the bits per byte.
    rows: dict[tuple[Label, bool], dict[str | None, Number]] = {}
    for headline in (x for x in verdicts.headlines if has_row(x.subject) and x.scope.task in columns):
        scope, column = headline.scope, columns[headline.scope.task]
        note = "" if column.metric in (None, headline.metric) else f" ({headline.metric})"
        note += ("*" if id(headline) in on_half else "") + marks(headline, with_caution=scope.kind != "suite")
        cell = estimate_cell(headline.estimate, headline.is_in_units, note)
        cell = replace(cell, rank=headline.rank)
        row = rows.setdefault((row_label(headline), headline.subject.fine_tune is not None), {})
        row[scope.task] = cell if column.has_intervals else replace(cell, low=None, high=None)
        leads_table = column.has_intervals and (scope.kind != "suite" or len(columns) == 1)
        if leads_table and headline.bits and not headline.is_in_units:
            row[None] = plain(headline.bits.value, 3)
    has_bits_column = any(None in row for row in rows.values())
    titles: dict[str | None, str] = {task: column.title for task, column in columns.items()}
    titles |= {None: "Bits per byte"} if has_bits_column else {}
    notes = "".join(cell.note for row in rows.values() for cell in row.values())
    if rows:
        yield Table(
            "summary",
            "Accuracy by model and task",
            reading_of(verdicts, columns, notes, has_bits_column),
            ["Model", *titles.values()],
            [[label, *(row.get(task, "") for task in titles)] for (label, _), row in rows.items()],
            column_tasks=list(columns),
        )
