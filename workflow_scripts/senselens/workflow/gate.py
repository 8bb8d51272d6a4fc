"""`senselens run --fail-if-worse`: what the gate says, and with which exit status it ends."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from senselens.errors import UserError
from senselens.files import read_json
from senselens.files.paths import SUMMARY_JSON
from senselens.models.layouts import PATIENCE_SECONDS, CheckpointFolder, newest_checkpoint
from senselens.workflow.run_notes import RunNotes, folders_of

IS_WORSE, NOT_JUDGED = 3, 4  # exit statuses
SIGN_OF_LIFE_SECONDS = 30  # how long after the last write a plain gate still waits for the next one
CONCLUSIONS = {
    0: "The gate passed: nothing that it compared is worse.",
    IS_WORSE: f"The gate failed, because something is worse (exit status {IS_WORSE}).",
    NOT_JUDGED: f"The gate failed, because it could not judge every result (exit status {NOT_JUDGED}).",
}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass
class Judgement:
    """The gate's findings, each as a whole sentence."""

    judged: list[str] = field(default_factory=list)
    worse: list[str] = field(default_factory=list)
    not_judged: list[str] = field(default_factory=list)
    left_for_later: list[str] = field(default_factory=list)  # on checkpoints that came too late for this run

    @property
    def status(self) -> int:
        return IS_WORSE if self.worse else NOT_JUDGED if self.not_judged else 0

    def announce(self) -> int:
        """Print the findings and whether the gate passed, and return the exit status."""
        lines = [
            *(f"Judged: {text}" for text in self.judged),
            *(f"Left for the next run: {text}" for text in self.left_for_later),
            *(f"Not judged: {text}" for text in self.not_judged),
            *(f"Worse: {text}" for text in self.worse),
        ]
        say("\n".join(["", *lines, CONCLUSIONS[self.status]]))
        return self.status


def duration_in_words(seconds: float) -> str:
    """Return, for example, "90 seconds" or "3 hours"."""
    units = {"days": 86400, "hours": 3600, "minutes": 60}
    for unit, length in units.items():
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def why_not_judged(checkpoint: CheckpointFolder) -> str:
    """Return a sentence on a run's newest checkpoint, which cannot be scored and is no longer written to."""
    start = f"{checkpoint.path} is the newest checkpoint of its run"
    if not checkpoint.is_incomplete:
        return f"{start}, and {checkpoint.unready_because}."
    return (
        f"{start}, but it is not complete, and nothing has been written to it for "
        f"{duration_in_words(checkpoint.quiet_seconds())}. See whether the trainer has crashed. To judge the "
        "run without this checkpoint, move it away."
    )


def is_still_written(checkpoint: CheckpointFolder) -> bool:
    """Wait briefly for a write to a checkpoint, and return whether one came."""
    before = checkpoint.file_stamps()
    seconds = math.ceil(SIGN_OF_LIFE_SECONDS - checkpoint.quiet_seconds())
    if seconds > 0:
        say(
            f"{checkpoint.path} is not complete. Waiting up to {seconds} s to see if it is still being saved."
        )
    for _ in range(seconds):
        time.sleep(1)
        if checkpoint.file_stamps() != before:
            return True
    return False


def newest_of_each_run(notes: RunNotes) -> Iterator[CheckpointFolder]:
    """Yield the newest checkpoint of each training folder that the study scores."""
    for listed in folders_of(notes.entries):
        if listed.name not in notes.ignored and (newest := newest_checkpoint(listed.checkpoints)):
            yield newest


def add_newest_checkpoints(judgement: Judgement, notes: RunNotes, is_watching: bool) -> None:
    """Add a sentence for each run whose newest checkpoint is not in the report."""
    planned = {Path(path).resolve() for path in notes.scorable}
    # The stamps are taken first, so that a write to one checkpoint counts while another is waited for.
    unplanned = (newest for newest in newest_of_each_run(notes) if newest.path.resolve() not in planned)
    stamps = {checkpoint: checkpoint.file_stamps() for checkpoint in unplanned}
    for checkpoint, before in stamps.items():
        if not checkpoint.unready_because:
            judgement.left_for_later.append(f"{checkpoint.path} was finished after this run had begun.")
        elif is_watching and checkpoint.quiet_seconds() < PATIENCE_SECONDS:
            judgement.left_for_later.append(
                f"{checkpoint.path} cannot be scored yet. If that stays so, the gate fails "
                f"{duration_in_words(PATIENCE_SECONDS)} after the last write to it."
            )
        elif checkpoint.file_stamps() != before or is_still_written(checkpoint):
            judgement.left_for_later.append(f"{checkpoint.path} is being written at this moment.")
        else:
            judgement.not_judged.append(why_not_judged(checkpoint))


def judge(folder: Path, notes: RunNotes, is_watching: bool = False) -> Judgement:
    """Return the gate's findings on the run of the study in `folder` that has just left these notes."""
    path = folder / SUMMARY_JSON
    summary = read_json(path) if notes.has_current_report and path.exists() else {}
    if summary.get("worse") is None and not notes.failures:
        raise UserError(
            "--fail-if-worse needs the report of the stage `accuracy`. Run it without a target, and without "
            "--dry-run."
        )
    judgement = Judgement(*(summary.get(key) or [] for key in ("judged", "worse", "not_judged")))
    judgement.not_judged += (f"A job failed. {text}" for text in notes.failures)
    with chdir(folder):  # the config's paths start there
        add_newest_checkpoints(judgement, notes, is_watching)
    return judgement
