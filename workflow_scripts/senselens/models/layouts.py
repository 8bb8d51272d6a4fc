"""What trainers leave on disk: which folders are checkpoints, and whether each can be scored."""

import glob
import re
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from senselens.errors import UserError
from senselens.files import matching_paths, user_path
from senselens.models import folders, loader_layouts
from senselens.models.folders import TrainingStep

# Where trainers put the model inside a checkpoint's folder.
INNER_FOLDERS = ("", "huggingface", "actor/huggingface", "actor/model/huggingface", "hf", "hf_model")
PICKLES_INDEX = "pytorch_model.bin.index.json"  # which is written after the shards
PATIENCE_SECONDS = 600  # without a write, after which an incomplete checkpoint counts as cut short
UNFINISHED = "it is still being written, or was cut short"
CUT_SHORT = f"nothing has been written to it for over {PATIENCE_SECONDS // 60} minutes, so it was cut short"
# A file that marks a format which transformers cannot read, the format's name, and its conversion command.
OTHER_FORMATS = {
    "actor/model_world_size_*": (
        "verl's FSDP",
        "python -m verl.model_merger merge --backend fsdp --local_dir {0}/actor --target_dir {0}/hf",
    ),
    "model_world_size_*": (
        "verl's FSDP",
        "python -m verl.model_merger merge --backend fsdp --local_dir {0} --target_dir {0}/hf",
    ),
    "actor/**/dist_ckpt": (
        "verl's Megatron",
        "python -m verl.model_merger merge --backend megatron --local_dir {0}/actor --target_dir {0}/hf",
    ),
    "lit_model.pth*": (
        "litgpt's",
        "litgpt convert_from_litgpt {0} {0}-hf, then load it and use save_pretrained",
    ),
    "model_and_optim": ("OLMo-core's", "its script convert_checkpoint_to_hf.py -i {0} -o {0}-hf"),
    "**/*model_states.pt": ("DeepSpeed's", "python {0}/zero_to_fp32.py {0} {0} --safe_serialization"),
    "pytorch_model_fsdp.bin": (
        "FSDP's pickled",
        "cp {0}/pytorch_model_fsdp.bin {0}/pytorch_model.bin, and set `allow_pickle: true`",
    ),
    "**/*.distcp": ("FSDP's sharded", "accelerate merge-weights {0}/pytorch_model_fsdp_0 {0}"),
}


class CheckpointFolder(NamedTuple):
    """A checkpoint that is on disk now."""

    step: TrainingStep
    path: Path  # the checkpoint's own folder
    folder: Path  # where the model lies in it
    unready_because: str | None
    beside: tuple[Path, ...] = ()  # the same step in other formats, such as step100 beside step100-hf
    is_in_other_format: bool = False  # than transformers can read

    @property
    def is_incomplete(self) -> bool:
        """Whether it lacks files or parts of them."""
        return bool(self.unready_because) and not self.is_in_other_format

    def file_stamps(self) -> dict[Path, tuple[float, int]]:
        """Return each file's time of writing and its size. A folder without files gives its own."""
        # A final model may lie in the training folder itself, beside the other checkpoints and the logs.
        has_own_folder = self.step.unit != "final" or not any(candidates(str(self.path)))
        stamps = {}
        with suppress(FileNotFoundError):  # the trainer is deleting it
            files = [
                path
                for top in (self.path, *self.beside)
                for path in (top.rglob("*") if has_own_folder else folders.model_files(top))
                if path.is_file()
            ]
            for path in files or [self.path]:
                status = path.stat()
                stamps[path] = (status.st_mtime, status.st_size)
        return stamps

    def write_times(self) -> list[float]:
        """Return when its files were written. If it is just being deleted, that counts as a write."""
        return [written_at for written_at, _ in self.file_stamps().values()] or [time.time()]

    def quiet_seconds(self) -> float:
        """Return for how long nothing has been written to it."""
        return max(0, time.time() - max(self.write_times()))


def candidates(text: str) -> Iterator[tuple[TrainingStep, Path]]:
    """Yield the folders that are named like a checkpoint, in this folder or matched by this pattern."""
    where = user_path(text)
    for path in sorted(where.iterdir()) if where.is_dir() else matching_paths(where):
        if not path.name.startswith((".", "tmp")) and path.is_dir() and (step := folders.step_in(path.name)):
            yield step, path


def is_whole_pickle(path: Path) -> bool:
    """Return whether a pickle was written to its end.

    torch writes a zip file, whose index comes last. Its old format has no such mark.
    """
    with path.open("rb") as stream:
        return stream.read(1) == b"\x80" or zipfile.is_zipfile(stream)


def has_whole_pickles(folder: Path) -> bool:
    files = folders.matching(folder, folders.PICKLES)
    lacks_index = any("-of-" in path.name for path in files) and not (folder / PICKLES_INDEX).exists()
    return bool(files) and not lacks_index and all(map(is_whole_pickle, files))


def has_whole_weights(folder: Path) -> bool:
    """Return whether the folder has a config and every file of its weights, none of them cut short."""
    try:
        is_adapter = folders.is_adapter(folder) and not folders.whole_weights(folder)
        names = ["adapter_model.safetensors"] if is_adapter else folders.indexed_weights(folder)
        return folders.is_model(folder) and all(folders.stored_shapes(folder / name) for name in names)
    except (FileNotFoundError, UserError):
        return folders.is_model(folder) and has_whole_pickles(folder)


def examine(step: TrainingStep, path: Path) -> CheckpointFolder:
    """Return the checkpoint in this folder, with the reason if it cannot be scored."""
    if folder := next(filter(has_whole_weights, (path / inner for inner in INNER_FOLDERS)), None):
        return CheckpointFolder(step, path, folder, None)
    is_begun = any(folders.whole_weights(path / inner) for inner in INNER_FOLDERS)
    for pattern, (name, command) in OTHER_FORMATS.items():
        if not is_begun and any(path.glob(pattern)):
            reason = (
                f"it is in {name} format. Convert it with: {command.format(path)}. The result needs the "
                "model's config.json and tokenizer beside it"
            )
            return CheckpointFolder(step, path, path, reason, is_in_other_format=True)
    if is_begun or folders.is_model(path) or not any(path.iterdir()):
        return CheckpointFolder(step, path, path, UNFINISHED)
    return CheckpointFolder(step, path, path, f"{UNFINISHED}, or is not in transformers' format")


def readable_version(versions: list[CheckpointFolder]) -> CheckpointFolder:
    """Return, of the folders of one step, the one that transformers can read."""
    ready = [saved for saved in versions if not saved.unready_because]
    converted = [saved for saved in ready if re.search(r"[-_.]hf$", saved.path.name)]
    chosen, *others = converted or ready or versions[:1]
    if others:
        raise UserError(
            f"{chosen.path} and {others[0].path} are at the same point of training. Choose with a pattern, "
            "such as out/step*."
        )
    return chosen._replace(beside=tuple(saved.path for saved in versions if saved is not chosen))


def saved_checkpoints(text: str) -> list[CheckpointFolder]:
    """Return the checkpoints of a folder or a pattern. A model in the folder itself is the final one."""
    by_step: dict[TrainingStep, list[CheckpointFolder]] = {}
    for step, path in candidates(text):
        try:
            by_step.setdefault(step, []).append(examine(step, path))
        except FileNotFoundError:  # the trainer is deleting it
            continue
    checkpoints = [readable_version(versions) for _, versions in sorted(by_step.items()) if versions]
    top = user_path(text)
    if top.is_dir() and folders.matching(top, ["*.safetensors", *folders.PICKLES]):
        checkpoints.append(
            CheckpointFolder(TrainingStep("final"), top, top, None if has_whole_weights(top) else UNFINISHED)
        )
    # Trainer writes its state last, after the weights and the tokenizer.
    stepwise = [saved for saved in checkpoints if saved.step.unit == "step"]
    has_state = {saved: (saved.path / folders.TRAINER_STATE).exists() for saved in stepwise}
    if any(has_state.values()) and not has_state[last := stepwise[-1]]:
        checkpoints[checkpoints.index(last)] = last._replace(
            unready_because=last.unready_because or UNFINISHED
        )
    return list(map(marked_if_cut_short, checkpoints))


def checkpoints_for_loader(text: str) -> list[CheckpointFolder]:
    """Return the checkpoints, in any format, of a folder or a pattern. A single file is a final one."""
    steps = loader_layouts.steps_and_paths(text)
    if not steps and folders.weight_files(top := user_path(text)):
        steps = [(TrainingStep("final"), top)]
    earlier_paths = [None, *(path for _, path in steps)]
    return [
        marked_if_cut_short(
            CheckpointFolder(
                step, path, path, None if loader_layouts.is_finished(path, earlier) else UNFINISHED
            )
        )
        for (step, path), earlier in zip(steps, earlier_paths, strict=False)
    ]


def marked_if_cut_short(checkpoint: CheckpointFolder) -> CheckpointFolder:
    """Return the checkpoint, with another reason if it is incomplete and no longer being written."""
    if checkpoint.is_incomplete and checkpoint.quiet_seconds() >= PATIENCE_SECONDS:
        reason = str(checkpoint.unready_because).replace(UNFINISHED, CUT_SHORT)
        return checkpoint._replace(unready_because=reason)
    return checkpoint


def newest_checkpoint(checkpoints: Sequence[CheckpointFolder]) -> CheckpointFolder | None:
    """Return the newest of a folder's checkpoints, whether or not it can be scored.

    That is the furthest in training. Only the times can tell between a step and an epoch, or show that an
    incomplete checkpoint belongs to a new run in the same folder.
    """
    in_order = sorted(checkpoints, key=lambda checkpoint: (checkpoint.step.stage, checkpoint.step.number))
    furthest = {checkpoint.step.unit: checkpoint for checkpoint in in_order}
    if not furthest:
        return None
    if "final" in furthest:
        newest = furthest["final"]
    else:
        newest = max(furthest.values(), key=lambda checkpoint: max(checkpoint.write_times()))
    incomplete = [checkpoint for checkpoint in in_order if checkpoint.is_incomplete]
    if incomplete and not newest.unready_because:
        latest = max(incomplete, key=lambda checkpoint: min(checkpoint.write_times()))
        last_write = max(
            max(checkpoint.write_times()) for checkpoint in in_order if not checkpoint.unready_because
        )
        if min(latest.write_times()) > last_write + PATIENCE_SECONDS:
            return latest
    return newest


class Location(NamedTuple):
    """Where the checkpoints of a run lie. out/step* has the root out and the pattern step*."""

    root: Path  # absolute, and with no link in it
    pattern: str = ""  # empty for all checkpoints in the root

    @property
    def path(self) -> Path:
        return self.root / self.pattern

    def holds(self, checkpoint: Path) -> bool:
        """Return whether a checkpoint's path lies in the root or matches the pattern."""
        if not self.pattern:
            return checkpoint.parent == self.root
        return fnmatch(str(checkpoint), f"{glob.escape(str(self.root))}/{self.pattern}")

    def may_overlap(self, other: "Location") -> bool:
        """Return whether one checkpoint could belong to both locations."""
        return self.root == other.root or any(
            "/" in outer.pattern and inner.root.is_relative_to(outer.root)
            for outer, inner in ((self, other), (other, self))
        )


@dataclass(frozen=True)
class ListedFolder:
    """A folder or a pattern that an entry of the config names. Its weights are hashed only when needed."""

    name: str  # the entry's
    path: str
    moved_from: str | None = None
    has_loader: bool = False  # if so, its checkpoints are files or folders in any format

    @cached_property
    def root(self) -> Path:
        """The folder itself, or the part of the pattern before its first wildcard, as the user wrote it."""
        path = user_path(self.path)
        return next(
            folder for folder in (path, *path.parents) if not glob.has_magic(str(folder)) or folder.is_dir()
        )

    @cached_property
    def location(self) -> Location:
        return Location(self.root.resolve(), "/".join(user_path(self.path).relative_to(self.root).parts))

    @cached_property
    def checkpoints(self) -> list[CheckpointFolder]:
        return (checkpoints_for_loader if self.has_loader else saved_checkpoints)(self.path)

    @property
    def has_steps(self) -> bool:
        """Whether something in it is named like a checkpoint."""
        return any((loader_layouts.steps_and_paths if self.has_loader else candidates)(self.path))

    @cached_property
    def weights_hashes(self) -> dict[CheckpointFolder, str]:
        """The hash of the weights of each checkpoint that can be scored."""
        hashes = {}
        for checkpoint in self.checkpoints:
            if not checkpoint.unready_because:
                with suppress(FileNotFoundError):  # the trainer is deleting it
                    hashes[checkpoint] = folders.weights_hash(checkpoint.folder)
        return hashes

    @cached_property
    def checkpoint_names(self) -> set[str]:
        return {
            path.name for checkpoint in self.checkpoints for path in (checkpoint.path, *checkpoint.beside)
        }

    def holding(self, weights: str) -> list[CheckpointFolder]:
        """Return the checkpoints whose weights have this hash."""
        return [
            checkpoint for checkpoint, its_weights in self.weights_hashes.items() if its_weights == weights
        ]
