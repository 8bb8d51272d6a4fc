"""What a model's folder holds, judged from its files' names and headers. Nothing here imports torch."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from safetensors import SafetensorError, safe_open

from senselens.errors import UserError
from senselens.files import digest, read_json, sha256
from senselens.models.quantised import quantisation_in

TRAINED_FILE = "trained_items.sha256"
HEAD_FILE = "choice_head.safetensors"
BLEND_FILE = "choice_blend.safetensors"
ANSWERS_THROUGH_HEAD = (
    "answers through a fine-tuned head, so its scores are meaningful only on the task that it was trained "
    "on. To score it as a language model, list a copy of its folder without choice_head.safetensors."
)
BLEND_ELSEWHERE = "was fine-tuned on another task than {}, so there it is scored as a language model."
TRAINING_FILE = "training.json"
TRAINER_STATE = "trainer_state.json"
ADAPTER_CONFIG = "adapter_config.json"
WEIGHTS, WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"
MODEL_SUFFIXES = (".json", ".safetensors", ".txt", ".model", ".py", ".tiktoken")
# Not pytorch_model_fsdp.bin, which Trainer writes beside a model or an adapter in order to resume training.
WHOLE_PICKLES = ("pytorch_model.bin", "pytorch_model[-_][0-9]*.bin")
PICKLES = (*WHOLE_PICKLES, "adapter_model.bin")
# Stored hashes cover FSDP's file too. Histories and fine-tuned checkpoints depend on them, so this must stay.
HASHED_PICKLES = ("pytorch_model*.bin", "adapter_model.bin")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model", "*.tiktoken")
TOKENIZER_FILES = (*VOCABULARIES, "tokeniz*", "merges.txt", "*_tokens*.json", "*.jinja")
TEXT_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".txt", ".csv", ".md", ".py", ".sh")
FOR_RESUMING = re.compile(r"(?i)^(optim|opt_|sched|rng|scaler|data_?loader)")
LOG_NAME = re.compile(r"(?i)tfevents|\.(log|tmp|lock|pyc)$")
UNITS = {"k": 10**3, "m": 10**6, "b": 10**9}


def matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """Return the folder's files that match any of the glob patterns, sorted."""
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def model_files(folder: Path) -> list[Path]:
    """Return the files that decide what a model computes; not a README, say, or an optimiser's state."""
    files = matching(folder, [*(f"*{suffix}" for suffix in MODEL_SUFFIXES), *HASHED_PICKLES])
    return [path for path in files if path.name not in (TRAINING_FILE, TRAINER_STATE)]


def files_revision(files: Iterable[Path]) -> str:
    """Return one hash of the files' names and contents, as "sha256:…"."""
    listing = "".join(f"{path.name} {sha256(path)}\n" for path in files)
    return f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"


def checkpoint_files(checkpoint: Path) -> list[Path]:
    """Return the files of a checkpoint in any format, which may be one file. Logs do not count."""
    if checkpoint.is_file():
        return [checkpoint]
    files = (path for path in checkpoint.rglob("*") if path.is_file() and not LOG_NAME.search(path.name))
    return sorted(
        path for path in files if not any(part[0] == "." for part in path.relative_to(checkpoint).parts[:-1])
    )


def is_side_file(path: Path) -> bool:
    """Return whether a file holds no weights, as settings, an optimizer's state and an empty mark do not."""
    is_mark = not path.suffix and not path.stat().st_size
    return (
        is_mark
        or path.suffix in TEXT_SUFFIXES
        or any(pattern.search(path.name) for pattern in (FOR_RESUMING, LOG_NAME))
    )


def weight_files(checkpoint: Path) -> list[Path]:
    """Return the files that may hold the weights of a checkpoint in any format."""
    return [path for path in checkpoint_files(checkpoint) if path == checkpoint or not is_side_file(path)]


def weights_hash(checkpoint: Path) -> str:
    """Return a hash of the weights alone. Unlike a revision, it ignores a config and a tokenizer."""
    kinds = (["model*.safetensors"], HASHED_PICKLES[:1], ADAPTER_WEIGHTS)
    files = next(filter(None, (matching(checkpoint, kind) for kind in kinds)), None)
    return digest(map(sha256, files or weight_files(checkpoint)))


def folder_revision(folder: Path) -> str:
    return files_revision(model_files(folder))


def is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() or is_adapter(folder)


def is_adapter(folder: Path) -> bool:
    return (folder / ADAPTER_CONFIG).is_file()


def may_be_unmerged(folder: Path) -> bool:
    """Return whether whole weights beside an adapter may lack it.

    torchtune's epoch_N/ always has it merged in.
    """
    is_torchtune = (folder / "adapter_model.pt").exists() or re.fullmatch(r"epoch_\d+", folder.name)
    return is_adapter(folder) and not is_torchtune


def has_tokenizer(folder: Path) -> bool:
    return bool(matching(folder, VOCABULARIES))


def read_settings(path: Path) -> dict[str, Any]:
    """Return the content of a model's JSON file, such as config.json."""
    try:
        return dict(read_json(path))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a JSON object ({error}). Save the model again.") from None


def read_config_file(folder: Path) -> dict[str, Any]:
    return read_settings(folder / "config.json") if (folder / "config.json").exists() else {}


def stores_bfloat16(folder: Path) -> bool:
    """Return whether the config says bfloat16, which is what transformers and lm-eval go by.

    gpt-oss states no type. Its format is MXFP4, which unpacks to bfloat16 exactly.
    """
    config = read_config_file(folder)
    parts = (config, config.get("text_config") or {})
    stated = [part[key] for part in parts for key in ("dtype", "torch_dtype") if part.get(key)]
    return "bfloat16" in stated if stated else quantisation_in(config).get("quant_method") == "mxfp4"


def whole_weights(folder: Path) -> list[Path]:
    """Return the files of a whole model's weights, as opposed to an adapter's."""
    return matching(folder, ["model*.safetensors"]) or matching(folder, WHOLE_PICKLES)


def indexed_weights(folder: Path) -> set[str]:
    """Return the names of the weight files that transformers reads."""
    if (folder / WEIGHTS_INDEX).exists():
        return set(read_settings(folder / WEIGHTS_INDEX).get("weight_map", {}).values())
    return {WEIGHTS}


def refuse_two_sets_of_weights(folder: Path) -> None:
    """Refuse a folder that holds both one file of weights and shards.

    Saving in shards over an unsharded model, or the other way round, leaves the old files there.
    """
    if not ((folder / WEIGHTS).exists() and (folder / WEIGHTS_INDEX).exists()):
        return
    if shards := sorted(name for name in indexed_weights(folder) - {WEIGHTS} if (folder / name).exists()):
        raise UserError(
            f"{folder} holds two sets of weights: {WEIGHTS}, and the shards that {WEIGHTS_INDEX} lists "
            f"({shards[0]} and so on). Delete the older set."
        )


def stored_shapes(path: Path) -> dict[str, list[int]] | None:
    """Return the shape of each tensor in a safetensors file, or None if the file is not whole."""
    try:
        with safe_open(path, "numpy") as tensors:
            return {name: tensors.get_slice(name).get_shape() for name in tensors.keys()}  # noqa: SIM118
    except SafetensorError:
        return None


def stored_numbers(folder: Path) -> Counter[str]:
    """Return how many numbers of each type the weights hold. A pickle is taken to hold two bytes in each."""
    numbers: Counter[str] = Counter()
    for path in whole_weights(folder):
        if path.suffix == ".bin":
            numbers["F16"] += path.stat().st_size // 2
            continue
        with suppress(SafetensorError), safe_open(path, "numpy") as tensors:  # it may not be whole yet
            for tensor in map(tensors.get_slice, tensors.keys()):
                numbers[tensor.get_dtype()] += math.prod(tensor.get_shape())
    return numbers


class TrainingStep(NamedTuple):
    """Where in a training run a checkpoint stands, as far as its name tells."""

    unit: Literal["step", "epoch", "final"]
    number: int = 0
    stage: int = 0  # steps may start again in each stage, as in OLMo 2's stage2-ingredient1-step11931


def step_in(name: str) -> TrainingStep | None:
    """Return the step that a name gives. For example, checkpoint-500 and step_0.5k are both step 500."""
    stage = re.search(r"(?i)stage[-_=]?(\d+)", name)
    units: dict[Any, str] = {"step": "step|checkpoint|ckpt|iter|iteration", "epoch": "epoch"}
    for unit, word in units.items():
        if match := re.search(rf"(?i)(?:{word})s?[-_=]?(?:(\d+(?:\.\d+)?)([kmb])(?![a-z])|(\d+))", name):
            number = int(match[3]) if match[3] else round(float(match[1]) * UNITS[match[2].lower()])
            return TrainingStep(unit, number, int(stage[1]) if stage else 0)
    if re.search(r"(?i)(^|[-_])final($|[-_])", name):
        return TrainingStep("final")
    return TrainingStep("step", int(name)) if name.isdecimal() else None
