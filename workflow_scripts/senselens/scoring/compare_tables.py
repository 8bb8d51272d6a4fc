"""The verdict on two tables of scores, or on two lists of them, made as the workflow makes it."""

import json
from collections.abc import Mapping, Sequence

import pandas as pd

from senselens.errors import UserError, warn
from senselens.files import digest
from senselens.items import Item
from senselens.results.evaluation import Asking, Evaluation
from senselens.results.manifest import Manifest, Margins, TaskRole
from senselens.results.subjects import SeedGroup, Subject
from senselens.scoring.evaluation import evaluation_of
from senselens.scoring.graders import checked, grade
from senselens.verdicts.changes import judge_changes
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.tables import changes_table

Tables = Mapping[Subject, pd.DataFrame]
# Columns that depend on the question alone, and so show whether two tables have the same questions.
ABOUT_THE_QUESTION = ("question", "gold", "option_chars", "accepted", "words")


def subjects_of(name: str, tables: Sequence[pd.DataFrame]) -> dict[Subject, pd.DataFrame]:
    """Return each table under its subject. Several tables are the seeds of one group."""
    if len(tables) == 1:
        return {Subject(name): checked(tables[0])}
    return {
        Subject(f"{name}[{at}]", seed_group=SeedGroup(name)): checked(table)
        for at, table in enumerate(tables)
    }


def question_hashes(items: Sequence[Item]) -> str:
    """Return a hash of each row's question, without its template and its shots, for a table's `attrs`.

    It is one text, because pandas copies `attrs` with every operation.
    """
    return json.dumps(
        {item.row: digest([*sorted(map(str, item.fields.values())), *item.options]) for item in items}
    )


def with_questions(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its `question_hashes` as a column. One that was read from a file has none."""
    hashes = json.loads(table.attrs.get("questions", "{}"))
    return table.assign(question=table["row"].astype(str).map(hashes)) if hashes else table


def refuse_other_questions(tables: Tables) -> None:
    """Refuse tables whose rows hold different questions, because pairing those would give a wrong verdict."""
    (first, ours), *others = ((subject, with_questions(table)) for subject, table in tables.items())
    for other, theirs in others:
        pairs = ours.merge(theirs, on=["row", "choice"], suffixes=("", "_other"))
        for column in (column for column in ABOUT_THE_QUESTION if column in ours and column in theirs):
            differs = (pairs[column] != pairs[f"{column}_other"]) & pairs[column].notna()
            if differs.any():
                raise UserError(
                    f"Row {pairs.loc[differs, 'row'].iloc[0]} is another question in {first.name} than in "
                    f"{other.name}. Score both models on the same task, with the same `seed`."
                )


def headline_metric(tables: Tables) -> str:
    """Return the metric that the tables' column `headline` names."""
    named = {
        metric for table in tables.values() if "headline" in table for metric in table["headline"].unique()
    }
    if len(named) > 1:
        raise UserError(
            f"The headline metrics differ ({', '.join(sorted(named))}). Choose one with `metric`."
        )
    if not named and any(table["choice"].nunique() > 1 for table in tables.values()):
        warn("These scores do not name their headline metric, so acc is used. Set `metric` for another.")
    return named.pop() if named else "acc"


def graded_evaluations(tables: Tables, task: str, metric: str | None) -> list[Evaluation]:
    wanted = metric or headline_metric(tables)
    evaluations = [
        evaluation_of(subject, task, grade(table, wanted), Asking()) for subject, table in tables.items()
    ]
    for evaluation in evaluations:
        name = evaluation.subject.name
        if not evaluation.measures:
            raise UserError(f"The items of {name} have no answers, so there is nothing to compare.")
        if metric and evaluation.metric != metric:
            mend = "Score with choices_alone=True" if metric == "acc_pmi" else "Leave `metric` out"
            raise UserError(f"The table {name} gives no {metric}. {mend}.")
    return evaluations


def shared_shots(tables: Tables) -> int | None:
    """Return the number of shots that all tables have, or None with a warning if they differ."""
    shots = {subject.name: int(table["shots"].max()) for subject, table in tables.items() if "shots" in table}
    if len(set(shots.values())) > 1:
        counts = ", ".join(f"{count} in {name}" for name, count in shots.items())
        warn(f"The numbers of shots differ ({counts}), which may explain any difference in the scores.")
        return None
    return next(iter(shots.values()), 0)


def warn_of_unshared_items(evaluations: Sequence[Evaluation]) -> None:
    rows = [set(evaluation.answers.index) for evaluation in evaluations]
    shared, every = set.intersection(*rows), set.union(*rows)
    if shared and shared != every:
        warn(f"Only {len(shared):,} of the {len(every):,} items are in every table. The rest is left out.")


def compare_tables(
    scores: Sequence[pd.DataFrame], reference: Sequence[pd.DataFrame], metric: str | None, margins: Margins
) -> pd.DataFrame:
    """Return the lines of changes.csv that a study of these two sides on this one task would have."""
    tables = subjects_of("reference", reference) | subjects_of("scores", scores)
    refuse_other_questions(tables)
    task = scores[0].attrs.get("task", "")
    evaluations = graded_evaluations(tables, task, metric)
    planned = {subject.name: {task: [0]} for subject in tables}
    manifest = Manifest(
        {subject.name: subject for subject in tables}, {task: TaskRole()}, planned, margins=margins
    )
    changes, gaps = judge_changes(Comparer(evaluations, manifest))
    if not changes:
        raise UserError(f"These scores cannot be compared, because {gaps[0].reason}.")
    for gap in gaps:
        warn(f"One measure is not compared, because {gap.reason}.")
    warn_of_unshared_items(evaluations)
    lines = changes_table(change for change in changes if not change.scope.is_mean)
    shots = shared_shots(tables)
    return lines.assign(shots=shots, study_shots=shots).astype({"shots": "Int64", "study_shots": "Int64"})
