"""Every head's scores, and how fine-tuning changed them."""

from senselens.files import read_csv
from senselens.files.roles import Input, Output
from senselens.interpret.archive import HEAD_SCORES
from senselens.report.tables import frame, write_tables
from senselens.results.manifest import Manifest

COLUMNS = ["model", "layer", "head", *HEAD_SCORES, "base", *(f"{score}_change" for score in HEAD_SCORES)]


def heads_table(out: list[Output], scores: list[Input], manifest: Manifest) -> None:
    """Gather all models' head scores."""
    bases = manifest.bases
    by_model = {path.stem: read_csv(path).set_index(["layer", "head"]) for path in scores}
    lines = []
    for model, table in by_model.items():
        if bases.get(model) in by_model:
            table = table.join((table - by_model[bases[model]]).add_suffix("_change"))
        lines += table.reset_index().assign(model=model, base=bases.get(model)).to_dict("records")
    write_tables(out, heads=frame(lines, COLUMNS))
