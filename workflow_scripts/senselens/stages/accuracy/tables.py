"""The step from scores files to verdicts, and to the accuracy stage's tables and sheets."""

from senselens.files import atomic_folder, write_csv, write_provenance
from senselens.files.roles import Input, Output
from senselens.files.typed import write_typed
from senselens.report.tables import write_tables
from senselens.results.evaluation import last_of_each_run
from senselens.results.manifest import Manifest
from senselens.scoring.stored import read_study
from senselens.verdicts import tables
from senselens.verdicts.study import judge_study

from .answers import answer_sheet, predictions_table


def accuracy_tables(
    out: list[Output],
    answers: Output,
    typed: Output,
    scores: list[Input],
    manifest: Manifest,
    items: list[Input] = [],  # noqa: B006
) -> None:
    """Judge the scores, and write the tables and the sheets of answers. The report reads the file --typed.

    The manifest also names the scores in folders of results. Those are matched with the files --items.
    """
    evaluations, stored_cases = read_study(scores, items, manifest)
    write_provenance(typed, stored_cases=stored_cases)
    verdicts, baselines = judge_study(evaluations, manifest)
    write_typed(typed, verdicts)
    write_tables(
        out,
        summary=tables.summary_table(verdicts.headlines),
        changes=tables.changes_table(verdicts.changes),
        trends=tables.trends_table(verdicts.trends, verdicts.best_checkpoints),
        breaks=tables.breaks_table(verdicts.breaks),
        category_changes=tables.changes_table(verdicts.category_changes, by_category=True),
        category_trends=tables.trends_table(
            verdicts.category_trends, verdicts.best_checkpoints, by_category=True
        ),
        signal=tables.signal_table(verdicts.signals),
        suites=tables.suites_table(verdicts.suite_parts),
        categories=tables.categories_table(verdicts.task_estimates, verdicts.category_headlines),
        formats=tables.formats_table(verdicts.formats),
        accuracy=tables.accuracy_table(verdicts.task_estimates),
        comparisons=tables.comparisons_table(verdicts.all_pairs),
        baselines=tables.baselines_table(baselines),
        predictions=predictions_table(evaluations),
    )
    with atomic_folder(answers) as folder:
        for evaluation in last_of_each_run(evaluations):
            path = folder / evaluation.task / evaluation.subject.name / f"k{evaluation.shots}.csv"
            write_csv(path, answer_sheet(evaluation), "utf-8-sig")  # Excel needs its byte order mark
