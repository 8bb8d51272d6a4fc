"""The ways to change an item. A new one is a module beside this with a function `change`, and a line here."""

from types import ModuleType
from typing import NamedTuple

from . import addition, distractor, option_order, prompt_format, replace, subtraction, swap, twins, typo


class Method(NamedTuple):
    module: ModuleType  # context.py says what it must have
    tools: tuple[str, ...] = ("judge", "proposer")  # the models that it asks, which know only English


METHODS = {
    "addition": Method(addition),
    "subtraction": Method(subtraction),
    "swap": Method(swap),
    "replace": Method(replace),
    "twins": Method(twins, tools=()),
    "typo": Method(typo, tools=()),
    "distractor": Method(distractor, tools=()),
    "option-order": Method(option_order, tools=()),
    "prompt-format": Method(prompt_format, tools=()),
}
