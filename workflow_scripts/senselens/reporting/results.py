"""Everything that the report is made from, read once."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from senselens.errors import UserError
from senselens.files import read_json, read_provenance, sha256
from senselens.items import Item, read_items
from senselens.models.card import TRAINING_FILE
from senselens.reporting.runs import accuracy_runs
from senselens.reporting.wording import series_name


class Origin(NamedTuple):
    """One model's result on one task, and how it was made."""

    path: Path
    stage: str
    task: str
    model: str
    shots: int
    record: dict[str, Any]


def origin(path: Path) -> Origin:
    """From `…/{folder}/{task}/{model}.*`, or, as the settings then have shots, `…/{model}/k{shots}.*`."""
    record = read_provenance(path)
    if "shots" in record.get("settings", {}):
        stage = "scoring" if path.suffix == ".csv" else "probing"
        return Origin(path, stage, path.parts[-3], path.parts[-2], int(path.stem[1:]), record)
    stage = {"probes": "probing"}.get(path.parts[-3], path.parts[-3])
    return Origin(path, stage, path.parts[-2], path.stem, 0, record)


@dataclass
class Results:
    tables: dict[str, pd.DataFrame]  # by their files' stems; only the chosen stages have any
    items: list[Path]
    scores: list[Origin]
    checkpoints: list[Path]
    pairs: list[Path]
    answers: list[Origin]
    others: list[Origin]
    rows: dict[str, dict[int, Item]] = field(default_factory=dict)

    @property
    def origins(self) -> list[Origin]:
        return [*self.scores, *self.answers, *self.others]

    @cached_property
    def runs(self) -> pd.DataFrame:
        return accuracy_runs(self.tables["accuracy"])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Without those of a model and its base, where the fine-tuning table gives their verdict."""
        compared, trained = self.tables["comparisons"], self.tables.get("finetune", pd.DataFrame())
        tuned = {frozenset((line.model, line.base)) for line in trained.itertuples()}
        others = [frozenset((line.model_a, line.model_b)) not in tuned for line in compared.itertuples()]
        return compared.loc[others]

    @cached_property
    def trainings(self) -> dict[str, dict[str, Any]]:
        return {path.name: read_json(path / TRAINING_FILE) for path in self.checkpoints}

    @cached_property
    def evaluated(self) -> dict[str, Path]:
        return {path.parent.name: path for path in self.items if path.stem == "eval"}

    def item(self, task: str, row: int) -> Item:
        if task not in self.rows:
            self.rows[task] = {item.row: item for item in read_items(self.evaluated[task])}
        return self.rows[task][row]

    def on_other_items(self) -> Iterator[Origin]:
        hashes = {task: sha256(path) for task, path in self.evaluated.items()}
        for found in self.origins:
            if found.record.get("items_sha256") in (None, hashes[found.task]):
                continue
            if Path(found.record["items"]).stem != "heldout":
                raise UserError(
                    f"{found.path} was made from other items than {self.evaluated[found.task]} now holds. "
                    "Delete it and run again."
                )
            yield found

    @cached_property
    def held_out(self) -> set[tuple[str, str, str, int]]:
        """The stage, task, model and shots of each result that is measured on half of its task's items."""
        return {(found.stage, found.task, found.model, found.shots) for found in self.on_other_items()}

    def is_held_out(self, line: Any, stage: str = "scoring") -> bool:
        return (stage, line.task, line.model, getattr(line, "shots", 0)) in self.held_out

    def run_name(self, line: Any) -> str:
        name = series_name(line.task, line.model)
        details = [f"{line.shots}-shot"] if getattr(line, "shots", 0) else []
        details += ["held-out half"] if self.is_held_out(line) else []
        return f"{name} ({', '.join(details)})" if details else name
