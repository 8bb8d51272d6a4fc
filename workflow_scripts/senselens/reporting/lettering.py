"""Users' text in the letters that the figures' font has."""

import textwrap
from functools import cache

from matplotlib.font_manager import findfont, get_font

from senselens.reporting.attention_files import code_point

CHARACTERS_PER_INCH = 10


@cache
def glyphs() -> frozenset[int]:
    return frozenset(get_font(findfont("DejaVu Sans")).get_charmap())


def drawable(text: str) -> str:
    """A character that the font lacks becomes its code point, since an empty box would say nothing."""
    return "".join(char if ord(char) in glyphs() else code_point(char) for char in text)


def heading(text: str, inches: float) -> str:
    return textwrap.fill(drawable(text), int(inches * CHARACTERS_PER_INCH))
