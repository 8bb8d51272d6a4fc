"""Makes a command of a step.

`def prune_heads(model: Input, out: Output, seed: int)` in stages/pruning/curves.py becomes
`stages.pruning.curves.prune_heads --model FILE --out FILE --seed N`.
"""

import argparse
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from senselens.files.roles import EditableOutput, ExtraOutput, Input, Output
from senselens.workflow.arguments import expanded_arguments

ROLES = (Input, Output, ExtraOutput, EditableOutput)


def role_of(annotation: Any) -> Any:
    """Return an argument's role as a file, also inside a list or `Input | None`. A setting has none."""
    return next((part for part in (annotation, *get_args(annotation)) if part in ROLES), None)


@dataclass(frozen=True)
class Call:
    """A step, with the arguments that its command gives it."""

    step: Callable[..., None]
    arguments: dict[str, Any]

    def files(self, *roles: Any) -> list[Path]:
        """Return the files of the arguments that have one of these roles, such as `Input`."""
        paths = []
        for name, parameter in inspect.signature(self.step).parameters.items():
            if role_of(parameter.annotation) in roles:
                value = self.arguments[name]
                paths += value if isinstance(value, list) else [value]
        return [path for path in paths if path]

    def run(self) -> None:
        self.step(**self.arguments)


@cache
def setting_reader(annotation: Any) -> Callable[[str], Any]:
    """Return the function that reads a setting of this type from a command.

    Text and paths are taken as typed. Numbers, lists and mappings are read as JSON.
    """
    adapter = TypeAdapter(annotation)
    is_text = annotation in (str, Path) or get_origin(annotation) is Literal

    def read(text: str) -> Any:
        try:
            return adapter.validate_python(text) if is_text else adapter.validate_json(text)
        except ValidationError as error:
            raise argparse.ArgumentTypeError(error.errors()[0]["msg"]) from None

    return read


def module_of(words: Sequence[str]) -> str:
    """Return the full name of a step's module. `words` are the step's name and its arguments."""
    return f"senselens.{words[0].rpartition('.')[0]}"


def parse_call(words: Sequence[str]) -> Call:
    """Return the call that a step's name and its arguments stand for."""
    step = getattr(import_module(module_of(words)), words[0].rpartition(".")[2])
    parser = argparse.ArgumentParser(words[0], description=step.__doc__, allow_abbrev=False)
    for name, parameter in inspect.signature(step).parameters.items():
        annotation, required = parameter.annotation, parameter.default is parameter.empty
        options: dict[str, Any] = {"required": required, "default": None if required else parameter.default}
        if role := role_of(annotation):
            is_list, is_optional = get_origin(annotation) is list, type(None) in get_args(annotation)
            count = "*" if is_list else "?" if is_optional else None
            options |= {"type": Path, "nargs": count, "metavar": "FILE", "help": role.__metadata__[0]}
        else:
            options |= {"type": setting_reader(annotation), "help": "setting"}
        parser.add_argument(f"--{name.replace('_', '-')}", **options)
    return Call(step, vars(parser.parse_args(expanded_arguments(words[1:]))))
