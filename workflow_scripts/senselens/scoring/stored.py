"""Turns the results that a study did not score itself into evaluations, on the rows of the study's items."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from senselens.errors import NotApplicable, UserError
from senselens.files import read_csv, read_provenance, sha256, why_skipped
from senselens.files.item_keys import unique_keys
from senselens.files.progress import Progress
from senselens.items import Item
from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest, StoredCase
from senselens.scoring.evaluation import (
    ItemsFile,
    ScoresFile,
    graded_scores,
    in_order,
    read_evaluations,
    read_items_file,
)
from senselens.scoring.logged import WHOLE_TASK, logged_evaluation
from senselens.scoring.logs_together import made_comparable
from senselens.scoring.scores_file import counts_of, with_groups
from senselens.scoring.scoring_protocol import newest_equal_protocol
from senselens.tasks.logged import RowFinder, read_log
from senselens.tasks.stored import stored_items

OTHER_ITEMS = "its stored scores are on other items than the study's, or on items with other shots or wording"


class StudyEvaluations(NamedTuple):
    evaluations: list[Evaluation]
    # For the report, which finds no scores file: each stored case with its `record`, or why it is `skipped`.
    stored_cases: list[dict[str, Any]]


def rows_in_study(stored: Sequence[Item], study_keys: dict[str, int]) -> dict[int, int]:
    """Return the study's row for each row of a stored items file. An item that the study lacks has none."""
    keys = unique_keys(stored)
    return {item.row: study_keys[key] for item, key in zip(stored, keys, strict=True) if key in study_keys}


class StoredReader:
    """The reader of a study's folders of results. It reads each file of items only once."""

    def __init__(self, manifest: Manifest, items_paths: Collection[Path]) -> None:
        self.manifest, self.items_paths = manifest, set(items_paths)
        self.weightings = {
            case.scores.task: case.scores.weighting for case in manifest.stored if case.scores.weighting
        }
        self.row_finder = cache(lambda path: RowFinder(self.items_file(path).items))
        # The report shows what a run's last checkpoint wrote, so the others' answers are dropped.
        with_scores = (case for case in manifest.stored if not case.scores.missing_because)
        self.lasts = {
            (manifest.subjects[case.model].entry, case.scores.task): case.model for case in with_scores
        }
        self.items_file, self.study_keys = cache(self.read_items_file), cache(self.find_study_keys)
        # The study's row for each stored row, by the stored file's name and the study's file.
        self.rows: dict[tuple[str, str], dict[int, int]] = {}

    def read_items_file(self, path: str) -> ItemsFile:
        if Path(path) not in self.items_paths:
            raise NotApplicable(why_skipped(Path(path)) or "the study's items of this task could not be made")
        return read_items_file(Path(path))

    def find_study_keys(self, path: str) -> dict[str, int]:
        items = self.items_file(path).items
        return {key: item.row for key, item in zip(unique_keys(items), items, strict=True)}

    def scores_on_study_rows(self, case: StoredCase) -> pd.DataFrame:
        stored, path = case.scores, Path(case.scores.path)
        if not path.exists() or sha256(path) != stored.content_hash:
            raise UserError(
                f"{path} is missing, or is not as the Evaluator wrote it. Copy {path.parent} again, or move "
                "it away."
            )
        if (files := (Path(stored.items_path).name, case.study_items)) not in self.rows:
            self.rows[files] = rows_in_study(
                stored_items(stored.items_path), self.study_keys(case.study_items)
            )
        rows, scores = self.rows[files], read_csv(path)
        if not rows:
            raise NotApplicable(OTHER_ITEMS)
        scores = scores[scores["row"].isin(rows)].assign(row=lambda table: table["row"].map(rows))
        return with_groups(scores, self.items_file(case.study_items).items)

    def read_logged(self, case: StoredCase) -> tuple[Evaluation, dict[str, Any]]:
        stored, items_file = case.scores, self.items_file(case.study_items)
        task, subject = read_log(stored), self.manifest.subjects[case.model]
        stored = replace(stored, weighting=stored.weighting or self.weightings.get(stored.task, ""))
        rows = self.row_finder(case.study_items).rows_of(task.items)
        by_row = {row: item for row, item in zip(rows, task.items, strict=True) if row is not None}
        if not by_row:
            raise NotApplicable(f"the study has none of its log's items under this name{WHOLE_TASK}")
        directions = {
            name: self.manifest.directions.get(name, logged) for name, logged in task.directions.items()
        }
        task = replace(task, directions=directions)
        metric = self.manifest.tasks[stored.task].headline_metric
        is_last = self.lasts[subject.entry, stored.task] == case.model
        evaluation = logged_evaluation(
            task, dict(sorted(by_row.items())), stored, subject, items_file, metric, is_last
        )
        return evaluation, {
            "model": task.model
            | {"name": case.model, "source": f"{task.model['source']}, from {stored.path}"},
            "counts": {"items": len(by_row), "not_in_study": len(rows) - len(by_row)},
            "items": case.study_items,
            "libraries": {},
        }

    def read(self, case: StoredCase) -> tuple[Evaluation, dict[str, Any]]:
        """Return a case's evaluation, and the provenance that a scores file of it would have."""
        stored = case.scores
        if stored.missing_because:
            raise NotApplicable(stored.missing_because)
        if stored.is_log:
            return self.read_logged(case)
        scores, items_file = self.scores_on_study_rows(case), self.items_file(case.study_items)
        record = read_provenance(Path(stored.path))
        left_out = record["counts"]["items"] - scores["row"].nunique()
        record["counts"] = counts_of(scores, stored.shots) | {"not_in_study": left_out}
        record["model"] |= {"name": case.model, "source": str(Path(stored.path).parent)}
        record["items"] = case.study_items
        file = ScoresFile(
            Path(stored.path), self.manifest.subjects[case.model], stored.task, stored.shots, record
        )
        protocol = str(newest_equal_protocol(record, items_file.items))
        metric = self.manifest.tasks[stored.task].headline_metric
        return graded_scores(file, scores, metric, protocol, items_file).evaluation, record


def read_study(
    scores_paths: Sequence[Path], items_paths: Collection[Path], manifest: Manifest
) -> StudyEvaluations:
    """Return the evaluations of the study's own scores files, and those in its folders of results."""
    reader, cases = StoredReader(manifest, items_paths), list[dict[str, Any]]()
    evaluations = read_evaluations(scores_paths, manifest)
    by_file = sorted(manifest.stored, key=lambda case: case.scores.path)  # so that each table is parsed once
    for case in Progress(by_file, desc="reading results", unit="task", delay=3, leave=False):
        names = {"task": case.scores.task, "model": case.model, "shots": case.scores.shots}
        try:
            evaluation, record = reader.read(case)
        except NotApplicable as reason:
            cases.append(names | {"skipped": str(reason)})
        else:
            evaluations.append(evaluation)
            cases.append(names | {"record": record})
    evaluations = made_comparable(evaluations, manifest)
    places = {name: place for place, name in enumerate(manifest.planned)}
    return StudyEvaluations(
        in_order(evaluations, manifest), sorted(cases, key=lambda case: places[case["model"]])
    )
