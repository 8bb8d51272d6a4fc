"""One look for every figure, and the folder of captioned figures that each stage draws."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import seaborn as sns
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from senselens.files import atomic_folder, write_json
from senselens.report.lettering import USUAL_FONT, set_fonts

CAPTIONS_FILE = "captions.json"
DPI = 130
PALETTE = sns.color_palette("colorblind").as_hex()
MARKERS = "osD^vPX"  # seven beside ten colours, so that seventy series differ
SEQUENTIAL, DIVERGING = "viridis", "vlag"
SETTINGS = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("paper", font_scale=1.1),
    "axes.prop_cycle": cycler(color=PALETTE),
    "figure.constrained_layout.use": True,
    "font.family": USUAL_FONT,
    "image.cmap": SEQUENTIAL,
    "pdf.fonttype": 42,
    "savefig.dpi": DPI,
    "text.parse_math": False,  # users' names and tokens may hold dollar signs
}
Looks = dict[str, dict[str, Any]]  # by the name of a line, its colour and marker


def looks(names: Iterable[str]) -> Looks:
    """Return a colour and a marker for each name, as arguments to matplotlib."""
    styles = zip(dict.fromkeys(names), cycle(PALETTE), cycle(MARKERS))
    return {name: {"color": colour, "marker": marker} for name, colour, marker in styles}


def file_name(name: str) -> str:
    """Return a name that is safe as a file's. If it had to change, a hash keeps it apart from others."""
    plain = re.sub(r"[^A-Za-z0-9.+_-]+", "_", name)[:120]
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def lay_out_once(figure: Figure) -> None:
    """Fix a figure's layout. Otherwise matplotlib would lay it out anew, and draw it twice, for each file."""
    FigureCanvasAgg(figure)
    figure.set_dpi(DPI)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)


@dataclass
class Gallery:
    """A stage's folder of figures, and their captions."""

    folder: Path
    captions: list[dict[str, str | bool]] = field(default_factory=list)

    def add(self, name: str, figure: Figure, title: str, caption: str, in_report: bool = True) -> None:
        """Save a figure as PNG and PDF. The caption says how to read it."""
        stem = file_name(name)
        taken = [str(entry["file"]).casefold() for entry in self.captions]
        while f"{stem}.png".casefold() in taken:  # task a_b with model c, and task a with model b_c
            stem += "+"
        has_other_fonts = set_fonts(figure)
        lay_out_once(figure)
        figure.savefig(self.folder / f"{stem}.png")
        # Many fonts for Chinese and Japanese cannot be embedded as TrueType.
        with matplotlib.rc_context({"pdf.fonttype": 3} if has_other_fonts else {}):
            figure.savefig(self.folder / f"{stem}.pdf", metadata={"CreationDate": None})
        self.captions.append(
            {"file": f"{stem}.png", "title": title, "caption": caption, "in_report": in_report}
        )


@contextmanager
def gallery(out: Path) -> Iterator[Gallery]:
    """Yield a gallery, whose folder `out` appears once all figures are drawn.

    Make the figures inside the block, because the style applies only there.
    """
    with atomic_folder(out) as folder, matplotlib.rc_context(SETTINGS):
        figures = Gallery(folder)
        yield figures
        write_json(folder / CAPTIONS_FILE, figures.captions)
