"""The report's list of questions, with every model's answers, for its script to search and filter."""

import json
import shlex
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import pandas as pd

from senselens.errors import shortened
from senselens.files import read_csv
from senselens.files.paths import FINE_TUNED_MODEL, FLAGGED, MODEL, PAIR_ANSWERS, SCORES
from senselens.items import Item, read_items, sample_items
from senselens.report.cells import half_up
from senselens.report.results import Results
from senselens.report.section import Appendix, packed, render_html
from senselens.results.subjects import Subject
from senselens.study.config import Metric
from senselens.verdicts.study import Verdicts

from .answers import KEY

MOST_ITEMS = 20_000  # over all tasks
OTHER_TEXT = -1  # the answer of a model that would not write the right answer
TaskRow = tuple[str, int]


@dataclass
class ListedModel:
    """One model's answers, as questions.js reads them. An index is a question's place in the list."""

    name: str  # its label
    step: int | None  # if it is a checkpoint
    chosen: list[int | None]  # by index, with None where it was not asked
    confidence: list[int | None]  # by index, in percent
    written: dict[int, str] = field(default_factory=dict)
    outcomes: dict[int, str] = field(default_factory=dict)  # where "right" or "wrong" does not say all
    reworded: dict[int, list[dict[str, str]]] = field(default_factory=dict)
    explain_commands: dict[str, str] = field(default_factory=dict)  # by task
    reference: str = ""  # the model against which its answers count as fixed or broken

    def add_answer(self, index: int, line: Any) -> None:
        """Take a line of predictions.csv as the answer to the question at this index."""
        self.chosen[index] = OTHER_TEXT if pd.isna(line.prediction) else int(line.prediction)
        if pd.notna(line.confidence):
            self.confidence[index] = whole_percent(line.confidence)
        if pd.notna(line.written):
            self.written[index] = shortened(line.written)
        if pd.notna(line.right_samples):
            self.outcomes[index] = f"is right in {whole_percent(line.right_samples)}% of its samples"
        elif pd.notna(line.value) and (pd.isna(line.correct) or line.value not in (0, 1)):
            self.outcomes[index] = f"scores {line.value:.4g} ({line.metric})"


def whole_percent(share: float) -> int:
    return round(half_up(100 * share))


def shares(sizes: Mapping[str, int], room: int) -> dict[str, int]:
    """Return how many items each task keeps, so that all fit into `room`.

    The largest tasks are cut first, all to about the same size. With room for 50, the sizes 10, 100 and 200
    become 10, 20 and 20.
    """
    counts: dict[str, int] = {}
    for task in sorted(sizes, key=sizes.__getitem__):
        equal_share = (room - sum(counts.values())) // (len(sizes) - len(counts))
        counts[task] = min(sizes[task], equal_share)
    return counts


def rewordings(results: Results) -> Iterator[tuple[str, TaskRow, dict[str, str]]]:
    """Yield each edit that keeps the meaning but changed a choice: the model's label, the item, the texts."""
    for answers in results.find(PAIR_ANSWERS):
        pairs = read_csv(answers.path)
        pairs = pairs[(pairs["answer"] == "same") & (pairs["method"] != "option-order")]  # which rewords none
        for line in pairs[pairs["prediction_before"] != pairs["prediction_after"]].itertuples():
            pair = results.pair(answers.task, line)
            if pair.changed.listing:  # a user's sheet can reorder the options too
                continue
            texts = {
                "prompt": shortened(pair.changed.prompt),
                "before": shortened(pair.original.options[int(line.prediction_before)]),
                "after": shortened(pair.changed.options[int(line.prediction_after)]),
                "edit": shortened(f"{line.method}: {pair.edit}"),
            }
            yield results.label(answers.task, answers.model), (answers.task, line.row), texts


def audit_flags(results: Results) -> dict[TaskRow, dict[str, dict[str, Any]]]:
    """Return each item's flags, with their evidence and their rank in the audit's file."""
    flags: dict[TaskRow, dict[str, dict[str, Any]]] = {}
    for audit in results.find(FLAGGED):
        for rank, line in enumerate(read_csv(audit.path).itertuples()):
            flags.setdefault((audit.task, line.row), {})[line.flag] = {
                "rank": rank,
                "evidence": line.evidence,
            }
    return flags


def explanation_pages(results: Results) -> dict[TaskRow, dict[str, str]]:
    """Return the addresses of the pages that explain each item, by the model's label."""
    pages: dict[TaskRow, dict[str, str]] = {}
    for folder, row, address in results.explanations:
        pages.setdefault((folder.task, row), {})[results.label(folder.task, folder.model)] = address
    return pages


def explain_commands(results: Results, verdicts: Verdicts) -> Iterator[tuple[str, str, str]]:
    """Yield a model's label, a task, and the command that explains its answers there, up to `--row`.

    The command names the study's files of the model and of the items. So it needs no config, which may have
    been given on the command line, and it asks with the same template and shots. Imported results and deleted
    checkpoints get no command, because they have no weights to run.
    """
    model_files = {file.model: file.path for file in (*results.find(MODEL), *results.find(FINE_TUNED_MODEL))}
    deleted = {headline.subject.name for headline in verdicts.headlines if headline.is_deleted}
    for scores in results.find(SCORES):
        if scores.model not in model_files or scores.model in deleted:
            continue
        words = ["--model", str(model_files[scores.model]), "--task", scores.record["items"]]
        if (metric := results.manifest.tasks[scores.task].answer_metric) in get_args(Metric):
            words += ["--metric", metric]
        words += ["--precision", precision] if (precision := scores.record["model"].get("dtype")) else []
        label = results.label(scores.task, scores.model, scores.shots)
        yield label, scores.task, f"senselens explain {shlex.join(words)}"


def sample_keeping(items: list[Item], count: int, important_rows: Container[int]) -> list[Item]:
    """Return a sample of `count` items, in which those of the important rows are the last to be cut."""
    important = sample_items([item for item in items if item.row in important_rows], count, seed=0)
    others = [item for item in items if item.row not in important_rows]
    sample = [*important, *sample_items(others, count - len(important), seed=0)]
    return sorted(sample, key=lambda item: item.row)


def options_of(item: Item) -> Sequence[str]:
    """Return the options to list. All accepted answers of an open question are one option."""
    return [" | ".join(item.accepted)] if item.accepted else item.options


def references(verdicts: Verdicts) -> Iterator[tuple[str, str]]:
    """Yield pairs of labels: a model, and one against which its answers count as fixed or broken."""
    for estimates in verdicts.task_estimates:
        if fine_tune := estimates.subject.fine_tune:
            yield estimates.subject.label(estimates.task), fine_tune.base
    for change in verdicts.changes:
        if (shots := change.scope.shots) is not None:
            yield (
                change.subject.label(change.scope.task, shots),
                change.reference.label(change.scope.task, change.second.shots or 0),
            )


def listed_models(
    results: Results, verdicts: Verdicts, hidden: Container[Subject], questions: Sequence[TaskRow]
) -> list[ListedModel]:
    """Return each model's answers to these questions.

    The last checkpoint comes first, and a model before its reference, so that "fixed" means a gain.
    """
    indices = {question: index for index, question in enumerate(questions)}
    subjects = results.manifest.subjects | {
        estimates.subject.name: estimates.subject for estimates in verdicts.task_estimates
    }
    models: dict[str, ListedModel] = {}
    for (task, name, shots), lines in results.table("predictions").groupby(KEY, sort=False):
        # The steps of a fine-tune are not among the subjects if their items have no answers.
        if (subject := subjects.get(name, Subject(name))) in hidden:
            continue
        if (label := subject.label(task, shots)) not in models:
            step = int(subject.position) if subject.checkpoint else None
            models[label] = ListedModel(label, step, [None] * len(questions), [None] * len(questions))
        for line in lines.itertuples():
            if (task, line.row) in indices:
                models[label].add_answer(indices[task, line.row], line)
    for model, question, texts in rewordings(results):
        if model in models and question in indices:
            models[model].reworded.setdefault(indices[question], []).append(texts)
    for model, task, command in explain_commands(results, verdicts):
        if model in models:
            models[model].explain_commands[task] = command
    for model, reference in references(verdicts):
        if model in models and reference in models and not models[model].reference:
            models[model].reference = reference
    return sorted(
        models.values(), key=lambda model: (model.step is None, -(model.step or 0), not model.reference)
    )


def questions_appendix(
    results: Results, verdicts: Verdicts, hidden: Container[Subject]
) -> Iterator[Appendix]:
    """Yield the list of questions, unless no task has any. `hidden` are the checkpoints to leave out."""
    predictions = results.table("predictions")
    items_by_task = {task: read_items(results.evaluated[task].path) for task in predictions["task"].unique()}
    sizes = {task: len(items) for task, items in items_by_task.items()}
    counts, flags, pages = shares(sizes, MOST_ITEMS), audit_flags(results), explanation_pages(results)
    # On a metric's own scale, such as a judge's 1 to 10, no answer is simply right.
    on_own_scale = {headline.scope.task for headline in verdicts.headlines if headline.scope.own_metric}
    questions: dict[TaskRow, dict[str, Any]] = {}
    for task, items in items_by_task.items():
        important_rows = {row for name, row in [*flags, *pages] if name == task}
        for item in sample_keeping(items, counts[task], important_rows):
            questions[task, item.row] = {
                "task": task,
                "row": item.row,
                "category": item.category,
                "gold": None if task in on_own_scale else item.gold,
                "prompt": shortened(item.prompt),
                "options": list(map(shortened, options_of(item))),
                "has_choices": item.has_choices,
                "flags": flags.get((task, item.row), {}),
                "pages": pages.get((task, item.row), {}),
            }
    if not questions:
        return
    models = listed_models(results, verdicts, hidden, list(questions))
    data = {"items": list(questions.values()), "models": list(map(vars, models))}
    html = render_html(
        __file__,
        packed=packed(json.dumps(data).encode()),
        sampled_tasks=[(task, counts[task], size) for task, size in sizes.items() if counts[task] < size],
        has_samples=predictions["right_samples"].notna().any(),
    )
    yield Appendix("questions", "Questions", html)
