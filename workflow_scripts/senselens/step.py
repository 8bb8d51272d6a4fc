"""A step is a function that reads and writes files. This module makes a command of it.

`def prune_heads(model: Input, out: Output, seed: int)` becomes `prune-heads --model F --out F --seed N`.
"""

import argparse
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from senselens.errors import UserError, suggest

Role = Literal["input", "output", "extra output", "editable output"]
Input = Annotated[Path, "input"]  # a result of another step
Output = Annotated[Path, "output"]
ExtraOutput = Annotated[Path, "extra output"]  # recorded in the provenance of the step's Output
EditableOutput = Annotated[Path, "editable output"]  # users may edit it, and that does not make it stale

Step = Callable[..., None]
AnyStep = TypeVar("AnyStep", bound=Step)
SOURCES: dict[Step, Callable[..., Iterable[Path]]] = {}
CHECKS: dict[Step, Callable[..., object]] = {}


def reads(
    sources: Callable[..., Iterable[Path]], check: Callable[..., object] | None = None
) -> Callable[[AnyStep], AnyStep]:
    """Declare the files outside results/ that a step reads. `sources` gets the step's arguments.

    So does `check`, which runs while a job is planned, so that a dry run finds what is wrong with the files.
    """

    def declare(step: AnyStep) -> AnyStep:
        SOURCES[step] = sources
        CHECKS.update({step: check} if check else {})
        return step

    return declare


def command_name(step: Step) -> str:
    return step.__name__.replace("_", "-")


def role_of(annotation: Any) -> Role | None:
    """The role of a file argument, also inside a list or `Input | None`. A setting has none."""
    if annotation in (Input, Output, ExtraOutput, EditableOutput):
        return annotation.__metadata__[0]
    if annotation == list[Output]:
        return "output"
    return "input" if annotation in (list[Input], Input | None) else None


@dataclass(frozen=True)
class Call:
    step: Step
    arguments: dict[str, Any]

    def files(self, *roles: Role) -> list[Path]:
        parameters = inspect.signature(self.step).parameters
        values = (
            value for name, value in self.arguments.items() if role_of(parameters[name].annotation) in roles
        )
        return [path for value in values for path in (value if isinstance(value, list) else [value]) if path]

    def sources(self) -> list[Path]:
        return list(SOURCES[self.step](**self.arguments)) if self.step in SOURCES else []

    def check(self) -> None:
        if self.step in CHECKS:
            CHECKS[self.step](**self.arguments)

    def run(self) -> None:
        self.step(**self.arguments)


def setting_reader(annotation: Any) -> Callable[[str], Any]:
    """Text and paths are taken as typed. Numbers, lists and mappings are read as JSON."""
    adapter = TypeAdapter(annotation)
    is_text = annotation in (str, Path) or get_origin(annotation) is Literal

    def read(text: str) -> Any:
        try:
            return adapter.validate_python(text) if is_text else adapter.validate_json(text)
        except ValidationError as error:
            raise argparse.ArgumentTypeError(error.errors()[0]["msg"]) from None

    return read


@cache
def parser_for(step: Step) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(command_name(step), description=step.__doc__, allow_abbrev=False)
    for name, parameter in inspect.signature(step).parameters.items():
        kind, required = parameter.annotation, parameter.default is parameter.empty
        options: dict[str, Any] = {"required": required, "default": None if required else parameter.default}
        if role := role_of(kind):
            count = "*" if get_origin(kind) is list else "?" if type(None) in get_args(kind) else None
            options |= {"type": Path, "nargs": count, "metavar": "FILE", "help": role}
        else:
            options |= {"type": setting_reader(kind), "help": "setting"}
        parser.add_argument(f"--{name.replace('_', '-')}", **options)
    return parser


def parse_call(steps: Iterable[Step], words: Sequence[str]) -> Call:
    """`words` are a step's name and its arguments."""
    by_name = {command_name(step): step for step in steps}
    if not words or words[0] not in by_name:
        raise UserError(f"There is no step '{''.join(words[:1])}'. {suggest(''.join(words[:1]), by_name)}")
    step = by_name[words[0]]
    return Call(step, vars(parser_for(step).parse_args(words[1:])))
