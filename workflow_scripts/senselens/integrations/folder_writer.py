"""Writes the folder of an Evaluator. results/readers/evaluator_folder.py describes it, and reads it."""

import math
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from senselens import api
from senselens.errors import UserError, file_message, warn
from senselens.files import (
    FORMAT_VERSION,
    atomic_folder,
    digest,
    sha256,
    user_path,
    write_json,
    write_provenance,
)
from senselens.items import write_items
from senselens.models.custom import CustomModel
from senselens.results.readers import evaluator_folder as layout
from senselens.results.readers.evaluator_folder import Call, WeightsSample
from senselens.results.stored import StoredScores
from senselens.scoring.scorer import Scorer
from senselens.scoring.scores_file import write_scores
from senselens.tasks.catalogue import usual_metric

MOST_MATRICES, SAMPLED_WEIGHTS = 64, 4096


def first_values(weight: torch.Tensor, count: int) -> list[float]:
    """Return the first values of a weight. With FSDP the first rank has them, so no other rank is needed."""
    local = weight.to_local() if hasattr(weight, "to_local") else weight
    return local.detach().flatten()[:count].float().tolist()


def sample_weights(scorer: Scorer) -> WeightsSample:
    """Return a hash and the signs of a few weights, by which a study tells one training run from another."""
    model = getattr(scorer.engine, "model", None)
    weights = [
        weight for module in getattr(model, "modules", ()) for weight in module.parameters(recurse=False)
    ]
    if not any(weight.numel() for weight in weights):  # as in a plain function, or on a server
        logits = first_values(model.first_logits, SAMPLED_WEIGHTS) if isinstance(model, CustomModel) else []
        return WeightsSample(digest([repr(logits or scorer.engine.identity)]))
    matrices = [weight for weight in dict.fromkeys(weights) if weight.dim() > 1]
    chosen = matrices[:: len(matrices) // MOST_MATRICES + 1]
    sampled = (first_values(matrix, SAMPLED_WEIGHTS // len(chosen)) for matrix in chosen)
    # NaN is left out, so that a run which has diverged does not look like a new one.
    finite_values = (filter(math.isfinite, values) for values in sampled)
    return WeightsSample(
        digest(repr(first_values(weight, 4)) for weight in weights),
        digest(repr(tuple(matrix.shape)) for matrix in matrices) if matrices else "",
        tuple("".join("1" if value < 0 else "0" for value in values) for values in finite_values),
    )


class FolderWriter:
    """The writer that adds each call of one Evaluator to its folder. Only the first rank uses it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        # It is absolute, because the program may change its working directory later.
        self.folder, self.name = user_path(os.fspath(folder)).absolute(), uuid.uuid4().hex[:12]
        self.items_paths: dict[str, str] = {}  # by task
        self.last_step: int | None = None

    def create_folder(self, tasks: Sequence[api.Task]) -> None:
        """Make the folder and write the items, so that a wrong path is refused before the training."""
        try:
            write_json(self.folder / layout.MARK, {"format_version": FORMAT_VERSION})
            self.items_paths = {task.spec.name: self.add_items(task) for task in tasks}
        except OSError as error:
            raise UserError(
                f"`into` cannot be written. {file_message(error.errno or 0, self.folder)}"
            ) from None

    def add_items(self, task: api.Task) -> str:
        """Write a task's items under the hash of their content, and return that path."""
        draft = self.folder / layout.ITEMS / f".{self.name}.jsonl"
        write_items(draft, task.items)
        path = draft.with_name(f"{digest([sha256(draft), repr(task.provenance)])}.jsonl")
        write_provenance(path, **task.provenance)
        draft.replace(path)
        return str(path.relative_to(self.folder))

    def add_call(
        self,
        scorer: Scorer,
        tasks: Sequence[api.Task],
        tables: Mapping[str, pd.DataFrame],
        missing: Mapping[str, str],
        step: int,
        tokens: int | None,
        planned_steps: int | None,
    ) -> None:
        """Add one call. `missing` says why some tasks have no table."""
        needed = [self.folder / path for path in (layout.MARK, *self.items_paths.values())]
        if not self.items_paths or not all(path.exists() for path in needed):
            self.create_folder(tasks)
        earlier = layout.call_folders(self.folder)
        number = 1 + max((int(path.name.partition("-")[0]) for path in earlier), default=0)
        name = f"{number:06d}-step{step}-{self.name[:4]}"
        with atomic_folder(self.folder / layout.CALLS / name) as partial:
            scores = {task: StoredScores(task, missing_because=reason) for task, reason in missing.items()}
            for task in tasks:
                stored = self.describe(task, missing.get(task.spec.name, ""))
                if (table := tables.get(task.spec.name)) is not None:
                    path = partial / f"{task.spec.name}.csv"
                    write_scores(path, table, scorer, task.shots, settings={"shots": task.shots})
                    stored = replace(stored, path=path.name, content_hash=sha256(path))
                scores[task.spec.name] = stored
            call = Call(step, self.name, sample_weights(scorer), (*scores.values(),), tokens, planned_steps)
            record = layout.CALL_FORMAT.dump_python(call, exclude_defaults=True)
            write_json(partial / layout.RECORD, record | {"format_version": FORMAT_VERSION})
        if self.last_step is None or step <= self.last_step:  # or else it just goes on with its run
            self.say_what_it_replaces(earlier, call)
        self.last_step = step if step else None  # Two runs with one seed differ only after step 0.

    def describe(self, task: api.Task, missing_because: str) -> StoredScores:
        """Return a task's entry in a call's record, as yet without its scores file."""
        return StoredScores(
            task.spec.name,
            task.shots,
            items_path=self.items_paths[task.spec.name],
            metric=usual_metric(task.spec),
            is_text=bool(task.items[0].document),
            is_lettered=task.spec.lettered,
            questions=digest([repr(task.spec.source)]),
            missing_because=missing_because,
        )

    def say_what_it_replaces(self, earlier_folders: Sequence[Path], call: Call) -> None:
        """Warn if a call starts another run in the folder, or takes the place of earlier steps."""
        try:
            earlier = list(map(layout.read_call, earlier_folders))
        except UserError as error:  # That is no reason to stop a training.
            warn(str(error))
            return
        before, after = layout.split_into_runs(earlier), layout.split_into_runs([*earlier, call])
        if before and len(after) > len(before):
            warn(
                f"{self.folder} holds an earlier training run, because {after[-2].parted_because}. Its "
                "scores are kept, and a study shows it as a run of its own. If they are one run, give its "
                "entry `one_run: true`."
            )
        elif before and (replaced := after[-1].replaced_steps[len(before[-1].replaced_steps) :]):
            warn(
                f"Training went back to step {call.step}, so the old scores of "
                f"{layout.steps_in_words(replaced)} leave the curve. They are kept in "
                f"{self.folder / layout.CALLS}."
            )
