"""Short names for well-known models, the paper's baselines among them, and their sizes."""

import re
from pathlib import Path
from typing import NamedTuple

from senselens.errors import UserError, suggest
from senselens.files import user_path
from senselens.models.folders import is_model
from senselens.models.spec import ModelSpec

TINY_NEO = "tiny-neo"
CONVERTED = "The makers published no checkpoint on the hub; this is a third party's conversion."
WITHDRAWN = "The makers' repository is reported to be gone from the hub. If you have a copy, give its folder."
PICKLED_REVISIONS = "eleutherai/pythia-"  # the makers' checkpoints from during training are only pickles


class KnownModel(NamedTuple):
    id: str
    billions: float  # of parameters
    pickled: bool = False  # the makers' weights may be pickles, which are read with torch's weights_only
    note: str = ""


CATALOGUE = {
    "gpt-neo-125m": KnownModel("EleutherAI/gpt-neo-125m", 0.125),
    "gpt-neo-1.3b": KnownModel("EleutherAI/gpt-neo-1.3B", 1.3),
    "gpt-neo-2.7b": KnownModel("EleutherAI/gpt-neo-2.7B", 2.7),
    "gpt-j-6b": KnownModel("EleutherAI/gpt-j-6b", 6.1, pickled=True),
    "gpt-neox-20b": KnownModel("EleutherAI/gpt-neox-20b", 20.6),
    "llama-1-7b": KnownModel("huggyllama/llama-7b", 6.7, note=CONVERTED),
    "llama-1-13b": KnownModel("huggyllama/llama-13b", 13, note=CONVERTED),
    "llama-1-33b": KnownModel("huggyllama/llama-30b", 32.5, note=CONVERTED),
    "llama-1-65b": KnownModel("huggyllama/llama-65b", 65.3, note=CONVERTED),
    "llama-2-7b": KnownModel("meta-llama/Llama-2-7b-hf", 6.7),
    "llama-2-13b": KnownModel("meta-llama/Llama-2-13b-hf", 13),
    "llama-2-70b": KnownModel("meta-llama/Llama-2-70b-hf", 69),
    "mpt-7b": KnownModel("mosaicml/mpt-7b", 6.7, pickled=True, note=WITHDRAWN),
    "mpt-30b": KnownModel("mosaicml/mpt-30b", 30, pickled=True, note=WITHDRAWN),
    "falcon-7b": KnownModel("tiiuae/falcon-7b", 7.2, pickled=True),
    "falcon-40b": KnownModel("tiiuae/falcon-40b", 41.8, pickled=True),
    "fairseq-dense-125m": KnownModel("KoboldAI/fairseq-dense-125M", 0.125, note=CONVERTED),
    "fairseq-dense-1.3b": KnownModel("KoboldAI/fairseq-dense-1.3B", 1.3, note=CONVERTED),
    "fairseq-dense-2.7b": KnownModel("KoboldAI/fairseq-dense-2.7B", 2.7, note=CONVERTED),
    "fairseq-dense-13b": KnownModel("KoboldAI/fairseq-dense-13B", 13, note=CONVERTED),
    "bert-base-uncased": KnownModel("google-bert/bert-base-uncased", 0.11),
    "bert-large-uncased": KnownModel("google-bert/bert-large-uncased", 0.34),
    "roberta-base": KnownModel("FacebookAI/roberta-base", 0.125),
    "gpt2": KnownModel("openai-community/gpt2", 0.124),
    "distilgpt2": KnownModel("distilbert/distilgpt2", 0.082),
    "pythia-70m": KnownModel("EleutherAI/pythia-70m", 0.07),
    "smollm2-135m": KnownModel("HuggingFaceTB/SmolLM2-135M", 0.135),
}
UNAVAILABLE = {
    "gpt-neo-350m": "EleutherAI offers no GPT-Neo 350M. If you have a checkpoint, give its folder as `path`.",
    "gpt-3": "GPT-3's weights were never released. Give a served model's `url` instead.",
}
BY_ID = {entry.id.lower(): entry for entry in CATALOGUE.values()}


def from_hub(name: str, hub_id: str) -> ModelSpec:
    """Return the spec of a model on the hub, with what the catalogue knows about it."""
    entry = BY_ID.get(hub_id.lower(), KnownModel(hub_id, 0))
    pickled = entry.pickled or hub_id.lower().startswith(PICKLED_REVISIONS)
    return ModelSpec(name, "hub", entry.id, allow_pickle=pickled, note=entry.note)


def from_folder(text: str) -> ModelSpec:
    """Return the spec of a model's folder, an adapter's folder or a GGUF file."""
    path = user_path(text)
    if path.suffix.lower() == ".gguf" and not path.is_dir():
        if not path.is_file():
            raise UserError(f"There is no file {path}. Correct the path.")
        return ModelSpec(path.stem.lower(), "file", str(path))
    if not is_model(path):
        raise UserError(
            f"There is no config.json or adapter_config.json in {path}. Give a folder that save_pretrained "
            "wrote, a folder of checkpoints, a GGUF file, or a folder of results. For weights in another "
            "format, give a `loader`. For the folders of several seeds, give a pattern under `runs`."
        )
    return ModelSpec(path.absolute().name.lower(), "folder", str(path))


def find_model(text: str) -> ModelSpec:
    """Return the model that a folder, a catalogue name or a hub id stands for."""
    name = text.rstrip("/").rpartition("/")[2].lower()
    if is_model(Path(text)) or text.lower().endswith(".gguf"):
        return from_folder(text)
    if text.lower() == TINY_NEO:
        return ModelSpec(TINY_NEO, "built-in", TINY_NEO)
    if text.lower() in CATALOGUE:
        return from_hub(name, CATALOGUE[name].id)
    if text.lower() in UNAVAILABLE:
        raise UserError(UNAVAILABLE[name])
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text) and not Path(text).exists():
        return from_hub(name, text)
    if "/" in text or Path(text).exists():
        return from_folder(text)
    raise UserError(
        f"There is no model '{text}'. {suggest(text, [*CATALOGUE, TINY_NEO])} "
        "A hub id is written owner/name, and a folder as its path."
    )
