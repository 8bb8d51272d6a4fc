"""What trainers leave on disk: which folders are checkpoints, and whether each can be scored."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from senselens.errors import UserError
from senselens.files import matching_paths, user_path
from senselens.models import folders
from senselens.models.folders import Place

# Where trainers put the model inside a checkpoint's folder.
INNER_FOLDERS = ("", "huggingface", "actor/huggingface", "actor/model/huggingface", "hf", "hf_model")
PICKLES_INDEX = "pytorch_model.bin.index.json"  # which is written after the shards
UNFINISHED = "it is still being written"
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


class Saved(NamedTuple):
    place: Place
    path: Path  # the checkpoint's own folder
    folder: Path  # where the model lies in it
    unready_because: str | None
    beside: tuple[Path, ...] = ()  # the same step in other formats, such as step100 beside step100-hf


def candidates(text: str) -> Iterator[tuple[Place, Path]]:
    """The folders named like a checkpoint that lie in this folder, or that this pattern matches."""
    where = user_path(text)
    for path in sorted(where.iterdir()) if where.is_dir() else matching_paths(where):
        if (
            not path.name.startswith((".", "tmp"))
            and path.is_dir()
            and (place := folders.place_in(path.name))
        ):
            yield place, path


def is_whole_pickle(path: Path) -> bool:
    """torch writes a zip file, whose index comes last. Its old format has no such mark."""
    with path.open("rb") as stream:
        return stream.read(1) == b"\x80" or zipfile.is_zipfile(stream)


def has_whole_pickles(folder: Path) -> bool:
    files = folders.matching(folder, folders.PICKLES)
    lacks_index = any("-of-" in x.name for x in files) and not (folder / PICKLES_INDEX).exists()
    return bool(files) and not lacks_index and all(map(is_whole_pickle, files))


def has_whole_weights(folder: Path) -> bool:
    try:
        is_adapter = folders.is_adapter(folder) and not folders.whole_weights(folder)
        names = ["adapter_model.safetensors"] if is_adapter else folders.indexed_weights(folder)
        return folders.is_model(folder) and all(folders.stored_shapes(folder / name) for name in names)
    except (FileNotFoundError, UserError):
        return folders.is_model(folder) and has_whole_pickles(folder)


def examine(place: Place, path: Path) -> Saved:
    if folder := next(filter(has_whole_weights, (path / inner for inner in INNER_FOLDERS)), None):
        return Saved(place, path, folder, None)
    is_begun = any(folders.whole_weights(path / inner) for inner in INNER_FOLDERS)
    for pattern, (name, command) in OTHER_FORMATS.items():
        if not is_begun and any(path.glob(pattern)):
            reason = (
                f"it is in {name} format. Convert it with: {command.format(path)}. The result needs the "
                "model's config.json and tokenizer beside it"
            )
            return Saved(place, path, path, reason)
    if is_begun or folders.is_model(path) or not any(path.iterdir()):
        return Saved(place, path, path, UNFINISHED)
    return Saved(place, path, path, f"{UNFINISHED}, or is not in transformers' format")


def one_of(versions: list[Saved]) -> Saved:
    """Of the folders of one step, the one that transformers can read."""
    ready = [saved for saved in versions if not saved.unready_because]
    converted = [saved for saved in ready if re.search(r"[-_.]hf$", saved.path.name)]
    chosen, *others = converted or ready or versions[:1]
    if others:
        raise UserError(
            f"{chosen.path} and {others[0].path} are at the same point of training. Choose with a pattern, "
            "such as out/step*."
        )
    return chosen._replace(beside=tuple(saved.path for saved in versions if saved is not chosen))


def saved_checkpoints(text: str) -> list[Saved]:
    """In a folder, the model that lies in the folder itself is the final one."""
    by_place: dict[Place, list[Saved]] = {}
    for place, path in candidates(text):
        try:
            by_place.setdefault(place, []).append(examine(place, path))
        except FileNotFoundError:  # the trainer is deleting it
            continue
    found = [one_of(versions) for _, versions in sorted(by_place.items()) if versions]
    top = user_path(text)
    if top.is_dir() and folders.matching(top, ["*.safetensors", *folders.PICKLES]):
        found.append(Saved(Place("final"), top, top, None if has_whole_weights(top) else UNFINISHED))
    # Trainer writes its state last, after the weights and the tokenizer.
    stepwise = [saved for saved in found if saved.place.unit == "step"]
    has_state = {saved: (saved.path / folders.TRAINER_STATE).exists() for saved in stepwise}
    if any(has_state.values()) and not has_state[last := stepwise[-1]]:
        found[found.index(last)] = last._replace(unready_because=last.unready_because or UNFINISHED)
    return found
