"""Every head's scores, and how fine-tuning changed them."""

from pathlib import Path

from senselens.files import read_csv
from senselens.report.tables import frame, write_tables

from .archive import HEAD_SCORES

COLUMNS = ["model", "layer", "head", *HEAD_SCORES, "base", *(f"{score}_change" for score in HEAD_SCORES)]


def build(heads: Path, scores: list[Path], bases: dict[str, str]) -> None:
    found = {path.stem: read_csv(path).set_index(["layer", "head"]) for path in scores}
    lines = []
    for model, table in found.items():
        if bases.get(model) in found:
            table = table.join((table - found[bases[model]]).add_suffix("_change"))
        lines += table.reset_index().assign(model=model, base=bases.get(model)).to_dict("records")
    write_tables({heads: frame(lines, COLUMNS)})
