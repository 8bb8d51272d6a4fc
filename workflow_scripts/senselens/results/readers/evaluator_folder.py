"""The folder in which an `Evaluator` stores its scores, and which of its calls form a training run.

    evals/new-s0/
        evaluator.json                      marks the folder
        items/{hash}.jsonl                  each task's items, as they were asked
        calls/000002-step500-3fa1/          the second call, and the start of its Evaluator's random name
            call.json                       its record
            {task}.csv                      its scores, as in results/scores/

A call's folder appears by one rename, and is never changed or deleted.
"""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter

from senselens.errors import UserError
from senselens.files import FORMAT_VERSION, read_json
from senselens.results.stored import StoredModel, StoredResults, StoredRun, StoredScores

MARK, ITEMS, CALLS, RECORD = "evaluator.json", "items", "calls", "call.json"
# The share of equal signs below which two models did not start from the same weights. Chance gives a half.
# Training turns the signs too, so the share is lower where one step is many times the other.
UNRELATED, UNRELATED_IF_FAR, FAR = 0.58, 0.52, 4


@dataclass(frozen=True)
class WeightsSample:
    """A few thousand of a model's weights, by which a later call can tell whether it has the same model."""

    values_hash: str
    shapes_hash: str = ""  # empty if the weights cannot be seen
    signs: tuple[str, ...] = ()  # for some of the matrices, their first signs, as in "0110"

    def is_unrelated_to(self, other: "WeightsSample", is_far: bool) -> bool:
        """Return whether the two cannot come from one training run.

        `is_far` says that many steps lie between them.
        """
        if not (self.shapes_hash and other.shapes_hash):
            return False
        if self.shapes_hash != other.shapes_hash:
            return True
        # A matrix may be shorter on one side, if the weights were sharded over more processes.
        pairs = (list(zip(a, b, strict=False)) for a, b in zip(self.signs, other.signs, strict=True))
        shares = [sum(a == b for a, b in signs) / len(signs) for signs in pairs if signs]
        return bool(shares) and statistics.median(shares) < (UNRELATED_IF_FAR if is_far else UNRELATED)


@dataclass(frozen=True)
class Call:
    """One call of an Evaluator. It is stored as call.json, with relative paths."""

    step: int
    evaluator: str  # a random name, which each Evaluator object has for itself
    weights: WeightsSample
    scores: tuple[StoredScores, ...]
    tokens: int | None = None
    planned_steps: int | None = None


CALL_FORMAT = TypeAdapter(Call)


def is_evaluator_folder(path: Path) -> bool:
    return (path / MARK).is_file()


def call_folders(folder: Path) -> list[Path]:
    """Return the folders of the finished calls, from the first on. An unfinished one is hidden."""
    return sorted(path for path in (folder / CALLS).glob("[0-9]*") if path.is_dir())


def read_call(path: Path) -> Call:
    """Return the call that is recorded in a folder, with the full paths of its files."""
    try:
        record = read_json(path / RECORD)
        if record["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer senselens. Upgrade senselens to read it.")
        call = CALL_FORMAT.validate_python(record)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise UserError(
            f"{path / RECORD} is missing or damaged. Copy that folder again, or move it away."
        ) from None

    def located(name: str, start: Path) -> str:
        return str(start / name) if name else ""

    scores = (
        replace(
            on_task, path=located(on_task.path, path), items_path=located(on_task.items_path, path.parents[1])
        )
        for on_task in call.scores
    )
    return replace(call, scores=tuple(scores))


@dataclass(eq=False)
class RunCalls:
    """The calls that count in one training run."""

    by_step: dict[int, list[Call]] = field(default_factory=dict)  # those of one step saw the same weights
    replaced_steps: list[int] = field(default_factory=list)  # that were trained again, or abandoned
    parted_because: str = ""

    def has_weights_of(self, call: Call) -> bool:
        """Return whether an earlier call at the same step saw the same weights."""
        return any(
            earlier.weights.values_hash == call.weights.values_hash
            for earlier in self.by_step.get(call.step, ())
        )

    def objection_to(self, call: Call) -> str:
        """Return why a call belongs to another run, or "" if it goes on with this one."""
        if self.has_weights_of(call):
            return ""
        trained_before = [step for step in self.by_step if 0 < step < call.step]
        if not trained_before:
            is_restart = max(self.by_step) >= call.step
            return f"training started again, and step {call.step} has other weights" if is_restart else ""
        last = self.by_step[max(trained_before)][-1]
        is_far = call.step > FAR * last.step
        if last.evaluator != call.evaluator and last.weights.is_unrelated_to(call.weights, is_far):
            return f"the weights of step {call.step} are unrelated to those of step {last.step}"
        return ""

    def add(self, call: Call, keeps_later_steps: bool = False) -> None:
        """Add a call. If it has new weights, the steps from its own on are of a branch that was abandoned."""
        if not self.has_weights_of(call):
            replaced = [
                step
                for step in self.by_step
                if step == call.step or (step > call.step and not keeps_later_steps)
            ]
            self.replaced_steps += replaced
            for step in replaced:
                del self.by_step[step]
        self.by_step.setdefault(call.step, []).append(call)


def split_into_runs(calls: Iterable[Call], is_one_run: bool = False) -> list[RunCalls]:
    """Return the training runs of a folder, from the oldest to the one that was last written to."""
    runs: list[RunCalls] = []
    run_of: dict[str, RunCalls] = {}  # by Evaluator, so that two which write at the same time stay apart
    for call in calls:
        run = run_of.get(call.evaluator) or (runs[-1] if runs else RunCalls())
        if run.by_step and not is_one_run and (reason := run.objection_to(call)):
            run.parted_because = reason
            # Two runs with one seed share their untrained model.
            start = [
                earlier
                for earlier in run.by_step.get(0, ())
                if earlier.evaluator == call.evaluator and call.step
            ]
            run = RunCalls({0: start} if start else {})
        run.add(call, keeps_later_steps=is_one_run)
        runs = [*(other for other in runs if other is not run), run]
        run_of[call.evaluator] = run
    return runs


def stored_model(calls: Sequence[Call]) -> StoredModel:
    """Return the checkpoint of these calls. Where two have one task, the later counts if it has scores."""
    missing_first = sorted(
        (scores for call in calls for scores in call.scores), key=lambda scores: not scores.missing_because
    )
    in_order = dict.fromkeys((scores.task, scores.shots) for call in calls for scores in call.scores)
    latest = {(scores.task, scores.shots): scores for scores in missing_first}
    tokens = next((call.tokens for call in reversed(calls) if call.tokens is not None), None)
    return StoredModel(tuple(latest[key] for key in in_order), str(calls[0].step), calls[0].step, tokens)


def steps_in_words(steps: Iterable[int]) -> str:
    """Return, for example, "step 5" or "steps 5 to 20"."""
    first, *others = sorted(set(steps))
    return f"steps {first} to {others[-1]}" if others else f"step {first}"


def read_evaluator_folder(folder: Path, is_one_run: bool = False) -> StoredResults:
    """Return the runs of a folder. With `is_one_run` there is one, with the latest scores of every step."""
    calls, runs, notices = call_folders(folder), list[StoredRun](), []
    calls_by_run = split_into_runs(map(read_call, calls), is_one_run)
    for number, run in reversed(list(enumerate(calls_by_run, start=1))):
        by_step = [run.by_step[step] for step in sorted(run.by_step)]
        reason = (run.parted_because or "another program wrote to it at the same time") if runs else ""
        ending = f"-old{number}" if runs else ""  # The newest run comes first, and keeps the entry's name.
        planned_steps = by_step[-1][-1].planned_steps
        runs.append(StoredRun(list(map(stored_model, by_step)), ending, "step", planned_steps, reason))
        if run.replaced_steps:
            notices.append(
                f"In {folder}, training went back to an earlier step. The old scores of "
                f"{steps_in_words(run.replaced_steps)} are left out of the curve, and stay in "
                f"{folder / CALLS}."
            )
    return StoredResults(runs, [call / RECORD for call in calls], notices)
