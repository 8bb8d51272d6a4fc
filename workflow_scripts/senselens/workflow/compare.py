"""`senselens compare`: a study of results that needs no config.

It has no model to run, so it calls the accuracy stage's steps in this process, and starts no Snakemake.
"""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from senselens.errors import WARNINGS, NotApplicable, UserError
from senselens.files import is_pattern, matching_paths, user_path, write_provenance, write_text
from senselens.files.paths import (
    EXPORTS,
    FIGURES,
    HISTORY,
    ITEMS,
    REPORT,
    SUMMARY,
    SUMMARY_JSON,
    TABLE,
    VERDICTS,
    wildcards_of,
)
from senselens.stages.accuracy.figures import accuracy_figures
from senselens.stages.accuracy.plan import ACCURACY, ANSWERS, TABLE_NAMES
from senselens.stages.accuracy.tables import accuracy_tables
from senselens.study.build import build_study
from senselens.study.config import Config
from senselens.study.config_errors import config_error, describe
from senselens.study.manifest import for_stage, manifest_of
from senselens.study.study import Study
from senselens.tasks.splits import make_items, part_and_shots
from senselens.workflow.path_names import distinct_names
from senselens.workflow.patterns import names_checkpoints, names_seeds
from senselens.workflow.report import write_report

SIGNS_OF_A_STUDY = (".snakemake", "results/scores", HISTORY)


@contextmanager
def working_in(directory: Path | None, paths: Sequence[str]) -> Iterator[list[str]]:
    """Go into the folder that gets results/, and yield the paths as they must be written from there."""
    folder = directory or Path()
    if (folder / "results").exists() and any((folder / sign).exists() for sign in SIGNS_OF_A_STUDY):
        raise UserError(
            f"{folder / 'results'} belongs to a study that `senselens run` made, and its report would be "
            "replaced. Give another folder, as in: --directory comparison"
        )
    paths_from_there = [str(user_path(text).absolute()) if directory else text for text in paths]
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        yield paths_from_there


def split_into_models(text: str) -> list[str]:
    """Return the matches of a pattern that is neither seeds nor checkpoints, or else the text itself."""
    if user_path(text).exists():
        return [text]
    if not (matches := matching_paths(user_path(text))):
        raise UserError(f"There is no file or folder {text}. Correct the path.")
    return [text] if names_checkpoints(text) or names_seeds(text) else list(map(str, matches))


def entries_for(arguments: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield the entries that a config would have for these folders, files and patterns."""
    references, *others = map(split_into_models, arguments)
    if references[1:] and others:
        raise UserError(
            f"The reference {arguments[0]} matches {len(references)} results, whose names do not say that "
            "they are seeds. Give one of them. If they are seeds, name them like old-s0 and old-s1, or list "
            "them under `runs` in a config."
        )
    paths = [*references, *chain(*others)]
    if len({user_path(text).resolve() for text in paths}) < len(paths):
        raise UserError(
            "The same results are given twice. Give the reference once, and then only the others."
        )
    for text, name in zip(paths, distinct_names(paths), strict=True):
        are_seeds = is_pattern(text) and not names_checkpoints(text)
        yield {"name": name, "runs" if are_seeds else "path": text}


def study_of_results(paths: Sequence[str], settings: dict[str, Any]) -> Study:
    """Return the study of these results. `settings` are the keys of the config's section `accuracy`."""
    try:
        config = Config.model_validate(
            {"stages": "accuracy", "models": list(entries_for(paths)), "accuracy": settings}
        )
    except ValidationError as error:
        raise config_error(describe(error, Config)) from None
    return build_study(config, [ACCURACY], takes_only_results=True)


def write_items_files(study: Study) -> Iterator[Path]:
    """Write the study's items files, and yield those that have items."""
    paths = {ITEMS.format(task=task, part="eval") for task in study.tasks}
    paths |= {case.study_items for case in study.stored_cases()}
    for path in map(Path, sorted(paths)):
        task, part_name = wildcards_of(ITEMS, path).values()
        (part, shots), config = part_and_shots(part_name), study.config
        try:
            make_items(path, study.task(task), part, config.limit, study.sample(task), config.seed, shots)
            yield path
        except NotApplicable as reason:
            write_provenance(path, passed_over=str(reason))
            write_text(path, "")


def write_results(study: Study) -> None:
    """Write the tables, the figures and the report of a study whose scores exist already."""
    WARNINGS.clear()
    items, scores = list(write_items_files(study)), list(map(Path, study.judged_scores_files()))
    tables = [Path(TABLE.format(name=name)) for name in TABLE_NAMES]
    verdicts, figures = Path(VERDICTS.format(stage="accuracy")), Path(FIGURES.format(stage="accuracy"))
    manifest = manifest_of(study)
    with_stored = for_stage(manifest, study, "accuracy", reads_stored=True)
    accuracy_tables(tables, Path(ANSWERS), verdicts, scores, with_stored, items)
    accuracy_figures(figures, verdicts)
    for path in (*tables, figures):  # An earlier run may have left its provenance there.
        write_provenance(path)
    page, summary, as_json, exports = map(Path, (REPORT, SUMMARY, SUMMARY_JSON, EXPORTS))
    inputs, notices = [*tables, verdicts, figures, *scores, *items], [*study.notices, *WARNINGS]
    write_report(page, summary, as_json, exports, inputs, ["accuracy"], study.skipped(), manifest, notices)
