"""The step that finds which verdicts change when the flagged items are left out."""

from collections.abc import Sequence

import pandas as pd

from senselens.files import read_csv, write_csv, write_provenance
from senselens.files.roles import Input, Output
from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest
from senselens.scoring.stored import read_study
from senselens.verdicts.baselines import judge_baselines
from senselens.verdicts.changes import judge_changes
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.judging import Difference
from senselens.verdicts.tables import table_of

Key = tuple[str, str, int | None, str, str, int]  # the model, reference, shots, task, metric and study shots
COLUMNS = "flag model reference shots task metric difference verdict difference_without verdict_without"


def differences_in(evaluations: Sequence[Evaluation], manifest: Manifest) -> dict[Key, Difference]:
    """Return the verdicts of changes.csv and baselines.csv on these evaluations."""
    comparer = Comparer(evaluations, manifest)
    differences: dict[Key, Difference] = {}
    for change in judge_changes(comparer)[0]:
        scope, difference = change.scope, change.difference
        pair = change.subject.name, change.reference.name
        differences[*pair, scope.shots, scope.task, difference.metric, scope.study_shots] = difference
    for line in judge_baselines(comparer.index):
        model, shots, task = line.evaluation.subject.name, line.evaluation.shots, line.evaluation.task
        differences[model, line.baseline, shots, task, line.difference.metric, shots] = line.difference
    return differences


def changed_verdicts(
    out: Output,
    flags: list[Input],
    scores: list[Input],
    manifest: Manifest,
    items: list[Input] = [],  # noqa: B006
) -> None:
    """Write, for each flag, the verdicts of changes.csv and baselines.csv that differ without its items.

    The provenance counts all verdicts, and for each flag those that cannot be made without its items.
    """
    flagged_rows: dict[str, dict[str, pd.Series]] = {}  # by flag and task
    for path in flags:
        for flag, lines in read_csv(path).groupby("flag", sort=False):
            flagged_rows.setdefault(flag, {})[path.stem] = lines["row"]
    evaluations = read_study(scores, items, manifest).evaluations
    on_all_items, changed = differences_in(evaluations, manifest), []
    unchecked: dict[str, int] = {}
    for flag, rows in flagged_rows.items():
        unflagged = [evaluation.without_rows(rows.get(evaluation.task, ())) for evaluation in evaluations]
        on_the_rest = differences_in(unflagged, manifest)
        unchecked[flag] = len(on_all_items.keys() - on_the_rest.keys())
        for key, before in on_all_items.items():
            if (after := on_the_rest.get(key)) and after.verdict != before.verdict:
                cells = flag, *key[:5], before.difference, before.verdict, after.difference, after.verdict
                changed.append(dict(zip(COLUMNS.split(), cells, strict=True)))
    write_provenance(out, verdicts=len(on_all_items), unchecked_verdicts=unchecked)
    write_csv(out, table_of(changed, COLUMNS))
