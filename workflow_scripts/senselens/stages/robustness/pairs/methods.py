"""The ways to change an item. A new one is a module beside this with a function `change`, and a line here."""

from types import ModuleType
from typing import NamedTuple

from . import addition, replace, subtraction, swap, twins


class Method(NamedTuple):
    module: ModuleType  # context.py says what it must have
    tools: tuple[str, ...] = ("judge", "proposer")  # the models that it asks


METHODS = {
    "addition": Method(addition),
    "subtraction": Method(subtraction),
    "swap": Method(swap),
    "replace": Method(replace),
    "twins": Method(twins, tools=()),
}
