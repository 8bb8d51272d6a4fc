"""What names a model before its weights are at hand."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from senselens.errors import UserError
from senselens.files import user_path

Precision = Literal["float32", "bfloat16"]  # what a model is loaded in
PrecisionSetting = Literal["auto", Precision]  # what a user asks for. precision.py decides what `auto` is.
ONLY_RESULTS = "a folder of results has no weights"
WITHOUT_NETWORK = {"server": "a served model does not show its weights", "results": ONLY_RESULTS}


@dataclass(frozen=True)
class ModelSpec:
    """A model as the config names it: where it is, and how it is to be asked."""

    name: str
    place: Literal["hub", "folder", "file", "built-in", "server", "memory", "deleted", "results"]
    source: str  # the hub id, the folder, the GGUF file, or the model's name on the server
    revision: str | None = None
    url: str | None = None
    key_variable: str | None = None  # the environment variable that holds the server's key
    heads_off: tuple[tuple[int, int], ...] = ()
    trust_remote_code: bool = False
    allow_pickle: bool = False
    note: str = ""
    base: str | None = None  # of an adapter, in place of the one that it names
    tokenizer: str | None = None  # a catalogue name, a hub id or a folder, in place of the model's own
    chat: bool = False
    system: str | None = None  # the system turn of the chat
    chat_options: str = ""  # as JSON: the arguments for the chat template, such as {"enable_thinking": false}
    series: str | None = None  # the training run that it is a checkpoint of
    history: str | None = None  # the folder with this checkpoint's scores. It ends in `weights_hash`.
    precision: PrecisionSetting | None = None  # in place of the study's
    own_tasks: tuple[str, ...] | None = None  # if it has a blend, the tasks that it is for
    loader: str | None = None  # the user's function that reads the checkpoint, as in "model.py:load"

    def is_own(self, task: str) -> bool:
        """Return whether the model's blend, if it has one, was fine-tuned for this task."""
        return self.own_tasks is None or task in self.own_tasks

    @property
    def why_no_network(self) -> str | None:
        """Why no stage can look inside the model or train it. It is None if they can."""
        if self.loader:
            return "a model from a `loader` gives only its logits"
        return WITHOUT_NETWORK.get(self.place)


def loader_parts(loader: str) -> tuple[Path, str]:
    """Return the file and the function's name in a text such as "model.py:load"."""
    file, _, function = loader.rpartition(":")
    if not (file.endswith(".py") and function.isidentifier()):
        raise UserError(f"`loader` is '{loader}'. Name a file and a function in it, as in model.py:load.")
    if not user_path(file).is_file():
        raise UserError(f"There is no file {file}. Correct `loader`.")
    return user_path(file), function
