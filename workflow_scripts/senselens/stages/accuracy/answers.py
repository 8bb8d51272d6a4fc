"""Each model's answers in words, as sheets for people to read."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files import atomic_folder, write_csv
from senselens.report.tables import frame
from senselens.scoring.metrics import predictions

from .plan import TaskRole
from .runs import Run, read_runs

COLUMNS = ["row", "category", "question", "chosen", "right", "correct", "confidence"]


def answer_lines(run: Run) -> Iterator[dict[str, Any]]:
    items = {item.row: item for item in run.items}
    for line in predictions(run.scores, run.role.metric).itertuples():
        item = items[line.Index]
        chosen = None if pd.isna(line.prediction) else line.prediction
        yield {
            "row": item.row,
            "category": item.category,
            "question": item.prompt,
            "chosen": "" if chosen is None else item.options[chosen],
            "right": "" if item.gold is None else item.options[item.gold],
            "correct": "" if item.gold is None else int(chosen == item.gold),
            "confidence": round(line.confidence, 4),
        }


def write(out: Path, scores: Sequence[Path], roles: Mapping[str, TaskRole]) -> None:
    with atomic_folder(out) as folder:
        for path in scores:
            (run,), _ = read_runs([path], [], dict(roles))
            sheet = folder / run.key.task / run.key.model / path.name
            write_csv(sheet, frame(answer_lines(run), COLUMNS), "utf-8-sig")  # which Excel needs
