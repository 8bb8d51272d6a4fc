"""The scores of the steps that `keep_every` saved, in one file."""

from pathlib import Path

import pandas as pd

from senselens.errors import NotApplicable
from senselens.files import write_csv, write_provenance
from senselens.items import read_items
from senselens.models.series import checkpoints
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.scored import scores_table
from senselens.scoring.scores_file import open_scorer

from .checkpoint import STEPS_FOLDER, resolve_checkpoint


def score(out: Path, checkpoint: Path, items: Path, precision: Precision) -> None:
    measured, tables = read_items(items), []
    for step, folder, _ in checkpoints(str(checkpoint / STEPS_FOLDER)):
        resolved = resolve_checkpoint(folder)
        refuse_trained(resolved, measured)
        table = scores_table(open_scorer(resolved, precision), measured, label=f"step {step}")
        tables.append(table.assign(step=step))
    if not tables:
        raise NotApplicable(f"{checkpoint / STEPS_FOLDER} holds no steps")
    write_provenance(out, items=str(items))
    write_csv(out, pd.concat(tables))
