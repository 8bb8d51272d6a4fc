"""Turns the scorer's tables and files into evaluations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from senselens.files import provenance_if_any, read_csv, read_provenance
from senselens.files.paths import SCORES, STEP_SCORES, fits_pattern, wildcards_of
from senselens.grouping import group_by
from senselens.items import Item, read_items
from senselens.results.evaluation import Asking, Evaluation, rows_by_category
from senselens.results.manifest import Manifest
from senselens.results.stored import ABSENT, UNKNOWN
from senselens.results.subjects import Checkpoint, Run, Subject
from senselens.scoring.cautions import cautions, unfinished_answers
from senselens.scoring.graders import Graded, grade
from senselens.scoring.scoring_protocol import SCORING_PROTOCOL, protocols_of

Record = Mapping[str, Any]  # the provenance of a file


class ScoresFile(NamedTuple):
    path: Path
    subject: Subject
    task: str
    shots: int
    record: Record


class ItemsFile(NamedTuple):
    items: list[Item]
    categories: dict[str, pd.Index]
    record: Record


class GradedScores(NamedTuple):
    """An evaluation with the scores that it was graded from, which only the audit needs again."""

    evaluation: Evaluation
    scores: pd.DataFrame
    graded: Graded


def evaluation_of(subject: Subject, task: str, graded: Graded, asking: Asking) -> Evaluation:
    """Return the evaluation of one graded table, with all that the table itself tells."""
    return Evaluation(
        subject,
        task,
        graded.metric,
        graded.measures,
        asking,
        is_text=graded.kind == "text",
        totals=graded.totals,
        answers=graded.answers,
        raw_scores=graded.scores,
        unfinished={name: int(applies.sum()) for name, applies in unfinished_answers(graded.answers).items()},
    )


def departures(file: ScoresFile, scores: pd.DataFrame, graded: Graded, about_items: Record) -> Iterator[str]:
    """Yield why a figure cannot be set beside a published one: for its items, and then for its model."""
    yield from about_items["departures"]
    if not (published := about_items["protocol"])["name"]:
        return
    model = file.record["model"]
    if len(graded.answers) < about_items["items"]:
        subject = "deleted checkpoint" if file.record.get("is_deleted") else "model"
        yield f"the {subject} was not scored on all items"
    if (scores["shots"] < file.shots).any() and graded.kind != "text":
        yield "some items got fewer shots"
    if published["metric"] not in (None, graded.metric):
        yield f"it goes by {graded.metric}, and {published['name']} by {published['metric']}"
    if published["metric"] and model.get("chat"):
        yield f"{published['name']} uses no chat template"
    if model.get("score", "log-likelihood") != "log-likelihood":
        yield "the scores come from a fine-tuned head, and are not log-likelihoods"


def history_cautions(evaluation: Evaluation) -> Iterator[str]:
    """Yield a caution for scores that lack some items, or that an earlier scoring protocol made."""
    scored, wanted = len(evaluation.answers), len(evaluation.items)
    if scored < wanted:
        deleted = "is deleted, and " if evaluation.is_deleted else ""
        yield f"{deleted}was scored on only {scored} of the {wanted} items"
    if (protocol := evaluation.asking.scoring_protocol) != str(SCORING_PROTOCOL):
        yield f"was scored by scoring protocol {protocol}, which may give other scores than today's"


def read_items_file(path: Path) -> ItemsFile:
    items = read_items(path)
    return ItemsFile(items, rows_by_category(items), provenance_if_any(path))


def graded_scores(
    file: ScoresFile, scores: pd.DataFrame, metric: str, protocol: str, items_file: ItemsFile
) -> GradedScores:
    """Grade one table, and return its evaluation with how it was asked and with its cautions."""
    items, categories, about_items = items_file
    graded, model, has_window = grade(scores, metric), file.record["model"], "window" in scores
    asking = Asking(
        file.shots,
        about_items.get("shot_draw"),
        protocol,
        precision=model.get("dtype"),
        published_protocol=about_items["protocol"]["name"],
        departures=tuple(departures(file, scores, graded, about_items)),
        window=int(scores["window"].iloc[0]) if has_window else None,
        exceeds_window=has_window and bool(scores["exceeds_window"].any()),
        is_on_held_out_half=about_items["settings"].get("part") == "heldout",
        is_masked=model.get("score") == "pseudo-log-likelihood",
        scored_share=about_items.get("scored_share"),
        conditions={
            name: UNKNOWN if model.get(key) else ABSENT
            for name, key in (("chat template", "chat"), ("system prompt", "system"))
        },
    )
    evaluation = replace(
        evaluation_of(file.subject, file.task, graded, asking),
        items=items,
        categories=categories,
        parameters=model.get("parameters"),
        is_deleted=file.record.get("is_deleted", False),
    )
    of_answers = cautions(graded, items, scores, file.shots) if graded.measures else []
    return GradedScores(
        replace(evaluation, cautions=(*history_cautions(evaluation), *of_answers)), scores, graded
    )


def describe_file(path: Path, manifest: Manifest) -> ScoresFile:
    """Return whose scores a file holds, on which task and with how many shots."""
    names = wildcards_of(STEP_SCORES if fits_pattern(STEP_SCORES, path) else SCORES, path)
    subject = manifest.subjects[names["model"]]
    return ScoresFile(path, subject, names["task"], int(names.get("shots", 0)), read_provenance(path))


def tables_in(file: ScoresFile) -> Iterator[tuple[ScoresFile, pd.DataFrame]]:
    """Yield the file's table. A file with a fine-tune's saved steps gives one for each step."""
    table = read_csv(file.path)
    if not fits_pattern(STEP_SCORES, file.path):
        yield file, table
        return
    for step, scores in table.groupby("step"):
        subject = file.subject.at(Checkpoint(Run(file.subject.name), str(step), step, step))
        yield file._replace(subject=subject), scores.dropna(axis=1, how="all").assign(gold=scores["gold"])


def scoring_protocols(files: Sequence[ScoresFile]) -> dict[Path, str]:
    """Return each file's scoring protocol.

    The other checkpoints of its run can show that two protocols agree.
    """
    by_run = group_by(files, lambda file: (file.subject.entry, file.task, file.shots))
    return {
        file.path: protocol
        for of_run in by_run.values()
        for file, protocol in zip(of_run, protocols_of([file.record for file in of_run]), strict=True)
    }


def read_scores(
    paths: Sequence[Path], manifest: Manifest, by_answers: bool = False
) -> Iterator[GradedScores]:
    """Grade each scores file by its task's headline metric or, with `by_answers`, by its answer metric."""
    files = [describe_file(path, manifest) for path in paths]
    protocols, items_in = scoring_protocols(files), cache(read_items_file)
    for file in files:
        role, items = manifest.tasks[file.task], Path(file.record["items"])
        metric = role.answer_metric if by_answers else role.headline_metric
        for part, scores in tables_in(file):
            yield graded_scores(part, scores, metric, protocols[file.path], items_in(items))


def read_evaluations(paths: Sequence[Path], manifest: Manifest, by_answers: bool = False) -> list[Evaluation]:
    """Return the evaluations of these scores files, `in_order`."""
    return in_order([scores.evaluation for scores in read_scores(paths, manifest, by_answers)], manifest)


def in_order(evaluations: Sequence[Evaluation], manifest: Manifest) -> list[Evaluation]:
    """Return the evaluations by task, then by entry, then in the order of training."""
    tasks = {task: place for place, task in enumerate(manifest.tasks)}
    subjects = [manifest.subjects[name] for name in manifest.planned]
    subjects += [evaluation.subject for evaluation in evaluations]
    entry_names = dict.fromkeys(subject.entry for subject in subjects)
    entries = {entry: place for place, entry in enumerate(entry_names)}

    def place_of(evaluation: Evaluation) -> tuple:
        return tasks[evaluation.task], entries[evaluation.subject.entry], evaluation.subject.position

    return sorted(evaluations, key=place_of)
