"""The audit's config section, result paths and jobs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from senselens.errors import UserError
from senselens.files import digest, user_path
from senselens.files.paths import SCORES
from senselens.study.config import Many, StageSettings
from senselens.study.stage import Stage
from senselens.study.study import Study
from senselens.tasks.splits import source_files
from senselens.tasks.text_files.listing import Listing, list_files

LEAKS = "results/audit/corpus/{file}.csv"  # what one file of the corpus holds
SCANNED = "results/audit/corpus/scanned.json"  # how much of the corpus was read
COPIES = "results/audit/copies/{task}.csv"
IN_CORPUS, DUPLICATE, IN_TRAINING = "in-corpus", "duplicate", "in-training-split"
NO_QUESTION, SUSPECT = "no-question-needed", "suspect-answer"
FLAGS = (IN_CORPUS, DUPLICATE, IN_TRAINING, NO_QUESTION, SUSPECT)


class Settings(StageSettings):
    corpus: Many[str] = []


@cache
def listing_of(corpus: tuple[str, ...]) -> Listing:
    return list_files(map(user_path, corpus), enters_matched_folders=True)


def files_in(text: str) -> list[Path]:
    """Return a file, the files of text in a folder, or those that a pattern matches."""
    return listing_of((text,)).files


@cache
def files_by_key(corpus: tuple[str, ...]) -> dict[str, Path]:
    return {digest([str(path)]): path for path in listing_of(corpus).files}


def left_out_of_corpus(study: Study) -> list[str]:
    """Return sentences that name the files which are not scanned, such as a README."""
    return list(listing_of(tuple(study.sections["audit"].corpus)).warnings())


def corpus_files(study: Study) -> dict[str, Path]:
    """Return the files of the training text, by the name of each one's result."""
    return files_by_key(tuple(study.sections["audit"].corpus))


def scan_minutes(study: Study, file: str) -> int:
    """Return a scan's time limit. It assumes a slow rate, which allows for a compressed file."""
    return 15 + corpus_files(study)[file].stat().st_size // 100_000_000


def training_files(study: Study, task: str) -> list[Path]:
    """Return the files of a task's training split.

    If they are missing, the step says that it could not check them.
    """
    with suppress(UserError):
        return source_files(study.task(task), "train")
    return []


def audited_tasks(study: Study) -> list[str]:
    return list(dict.fromkeys(case.task for case in study.cases("audit")))


def compared_with(study: Study) -> dict[str, str]:
    """Return, for each audited model, the model to compare it with, or "" if there is none.

    That is its base, its run's first checkpoint, the reference, or else the first other model. Of a run,
    only the last checkpoint is audited.
    """
    series: dict[str, list[str]] = {}
    for _, model in study.cases("audit"):
        series.setdefault(study.subject(model).entry_name, []).append(model)
    first_of_last = {models[-1]: models[0] for models in series.values()}
    reference = study.series.get(named := study.config.accuracy.reference or "", named)
    known, others = {*study.models, *study.tunings}, {}
    for last, first in first_of_last.items():
        base = study.tunings[last].base if last in study.tunings else first
        candidates = (base, reference, *first_of_last)
        others[last] = next((name for name in candidates if name != last and name in known), "")
    return others


def scores_files(study: Study, task: str | None = None) -> list[str]:
    """Return the scores files of the audited models and of those that they are compared with.

    Each has the fewest shots of its case.
    """
    pairs = compared_with(study)
    return [
        SCORES.format(**case._asdict(), shots=min(study.shots(case)))
        for case in study.cases("audit")
        if task in (None, case.task) and case.model in {*pairs, *pairs.values()}
    ]


def errors(study: Study) -> Iterator[str]:
    for text in study.sections["audit"].corpus if "audit" in study.config.stages else ():
        try:
            if not files_in(text):
                left_out = listing_of((text,)).warnings()
                yield " ".join([f"audit.corpus: {text} matches no file.", *left_out, "Correct it."])
        except UserError as error:
            yield f"audit.corpus: {error}"


AUDIT = Stage("audit", Settings, takes_deleted=True, needs_choices=False, errors=errors)
