"""Users' text in the letters that the figures' font has."""

import textwrap
from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

CHARACTERS_PER_INCH = 9
LINE_INCHES = 0.22


@cache
def glyphs() -> frozenset[int]:
    return frozenset(get_font(findfont("DejaVu Sans")).get_charmap())


def drawable(text: str) -> str:
    """A character that the font lacks becomes its code point, since an empty box would say nothing."""
    return "".join(char if ord(char) in glyphs() else code_point(char) for char in text)


def titled(title: str, width: float, height: float) -> Figure:
    """An empty figure with `height` inches free below its title, however many lines that takes."""
    lines = textwrap.wrap(drawable(title), int(width * CHARACTERS_PER_INCH))
    figure = Figure((width, height + LINE_INCHES * len(lines) + 0.1))
    figure.suptitle("\n".join(lines), y=1 - 0.1 / figure.get_figheight())
    return figure


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"
