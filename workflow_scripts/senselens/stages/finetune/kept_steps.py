"""The scores of the steps that `keep_every` saved, in one file."""

from pathlib import Path
from typing import Literal

import pandas as pd

from senselens.errors import NotApplicable
from senselens.files import write_csv, write_provenance
from senselens.files.roles import Input, Output
from senselens.items import read_items
from senselens.models.layouts import saved_checkpoints
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.lm_eval_marks import with_marks
from senselens.scoring.opening import open_scorer
from senselens.scoring.scores_file import scores_table
from senselens.scoring.scoring_protocol import SCORING_PROTOCOL

from .checkpoint import STEPS_FOLDER, resolve_checkpoint


def score_steps(
    out: Output,
    model: Input,
    items: Input,
    precision: Precision,
    choices_alone: Literal["none", "last", "all"],
) -> None:
    """Score the steps that `keep_every` saved. The tables read them as a series."""
    steps_folder = Path(read_resolved(model).source, STEPS_FOLDER)
    measured, tables = read_items(items), []
    for (_, step, _), folder, *_ in (steps := saved_checkpoints(str(steps_folder))):
        resolved = resolve_checkpoint(folder)
        refuse_trained(resolved, measured)
        scorer = open_scorer(resolved, precision)
        with_alone = choices_alone == "all" or (choices_alone == "last" and step == steps[-1].step.number)
        table = with_marks(scores_table(scorer, measured, with_alone, f"step {step}"), measured)
        tables.append(table.assign(step=step))
        provenance = scorer.provenance
        del scorer  # The next step needs its memory.
    if not tables:
        raise NotApplicable(f"{steps_folder} holds no steps")
    write_provenance(out, model=provenance, items=str(items), scoring_protocol=SCORING_PROTOCOL)
    write_csv(out, pd.concat(tables))
