"""Users' text in the figures, in any script that an installed font has."""

import textwrap
from contextlib import suppress
from functools import cache
from unicodedata import east_asian_width

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, findSystemFonts, fontManager, get_font
from matplotlib.text import Text

from senselens.errors import warn

USUAL_FONT = "DejaVu Sans"


@cache
def glyphs(path: str) -> frozenset[int]:
    """Return the code points that a font file can draw. A broken file has none."""
    with suppress(RuntimeError, OSError):
        if (font := get_font(path)).scalable:  # unlike a font of coloured emoji
            return frozenset(font.get_charmap())
    return frozenset()


@cache
def other_fonts() -> list[str]:
    """Return the paths of the installed fonts. Upright fonts without serifs come first."""
    paths = sorted(findSystemFonts())
    return sorted(paths, key=lambda path: ("Sans" not in path, "Bold" in path or "Italic" in path))


@cache
def font_for(character: str) -> str | None:
    """Return the name of a font that has the character. If none has, warn and return None."""
    if ord(character) in glyphs(findfont(USUAL_FONT)) or character == "\n":
        return USUAL_FONT
    for path in other_fonts():
        if ord(character) in glyphs(path):
            return register(path)
    warn_of_missing_font()
    return None


@cache
def register(path: str) -> str:
    """Make a font file known to matplotlib, and return its family's name."""
    fontManager.addfont(path)  # matplotlib's own list misses the fonts that were installed after it
    return get_font(path).family_name


@cache
def warn_of_missing_font() -> None:
    warn("no font has some characters, so the figures show codes such as U+6A21. Install the Noto fonts.")


def drawable(text: str) -> str:
    """Return the text with a code point, such as U+6A21, in place of each character that no font has."""
    return "".join(char if font_for(char) else code_point(char) for char in text)


def set_fonts(figure: Figure) -> bool:
    """Give each text the fonts for its characters, and return whether any needs more than the usual one."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        axis.get_majorticklabels()  # which fills them in
    needs_other_fonts = False
    for text in figure.findobj(Text):
        if others := set(filter(None, map(font_for, text.get_text()))) - {USUAL_FONT}:
            text.set_fontfamily([*text.get_fontfamily(), *sorted(others)])
            needs_other_fonts = True
    return needs_other_fonts


def label(text: str, width: int) -> str:
    """Return the text wrapped to `width` Latin letters. It is never cut: long names may differ anywhere."""
    text = drawable(text)
    has_long_word = any(len(word) > width for word in text.split())
    wide_count = sum(east_asian_width(char) in "WF" for char in text)  # a Chinese character is as wide as two
    characters = max(1, width * len(text) // (len(text) + wide_count or 1))
    return textwrap.fill(text, characters, break_on_hyphens=has_long_word)


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"
