"""The step that finds which verdicts change when flagged items are left out."""

from dataclasses import replace

import pandas as pd

from senselens.files import read_csv, write_csv
from senselens.files.roles import Input, Output
from senselens.models.training_run import Member
from senselens.scoring.evaluation import Evaluation
from senselens.statistics.verdicts import Margins
from senselens.study.ways import Way

from .baselines import baselines_table
from .changes import changes_table
from .plan import TaskRole
from .tables import in_order, runs_of

KEY = ["model", "reference", "shots", "task", "metric"]


def without(evaluation: Evaluation, rows: list[int]) -> Evaluation:
    graded = evaluation.graded
    kept = graded.answers.index.difference(rows)
    narrowed = {name: outcomes.on(kept) for name, outcomes in graded.measures.items()}
    measures = {name: outcomes for name, outcomes in narrowed.items() if len(outcomes.values)}
    return replace(evaluation, graded=replace(graded, measures=measures))


def changed_verdicts(
    out: Output,
    flags: list[Input],
    scores: list[Input],
    roles: dict[str, TaskRole],
    members: dict[str, Member],
    reference: str,
    ways: dict[str, Way],
    margins: Margins,
) -> None:
    """For each flag, the verdicts of changes.csv and baselines.csv that differ without its items."""

    def verdicts(evaluations: list[Evaluation]) -> pd.DataFrame:
        runs = runs_of(evaluations, roles, ways)
        baselines = baselines_table(runs.board).rename(columns={"baseline": "reference"})
        tables = changes_table(runs, reference, margins), baselines
        return pd.concat(table[[*KEY, "difference", "verdict"]] for table in tables)

    found = in_order(scores, roles, members)
    flagged = (
        pd.concat(read_csv(path).assign(task=path.stem) for path in flags)
        if flags
        else pd.DataFrame(columns=["flag"])
    )
    every, parts = verdicts(found), []
    for flag, own in flagged.groupby("flag", sort=False):
        rows = own.groupby("task")["row"].agg(list)
        kept = verdicts([without(x, rows.get(x.task, [])) for x in found])
        both = every.merge(kept, on=KEY, suffixes=("", "_without")).assign(flag=flag)
        parts.append(both[both["verdict"] != both["verdict_without"]])
    columns = ["flag", *KEY, "difference", "verdict", "difference_without", "verdict_without"]
    write_csv(out, pd.concat(parts or [pd.DataFrame()]).reindex(columns=columns))
