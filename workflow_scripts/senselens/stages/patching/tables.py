"""All effects in one table, and in another each model's gap and the check of its top heads."""

from senselens.files import read_csv, read_provenance
from senselens.files.paths import wildcards_of
from senselens.files.roles import Input, Output
from senselens.report.tables import frame, write_tables

from .plan import EFFECTS

EFFECT_COLUMNS = ["layer", "head", "effect", "low", "high", "n", "method", "part", "attribution"]
CHECK_COLUMNS = [
    *("task", "model", "pairs", "left_out", "gap", "gap_low", "gap_high", "top_heads", "k", "checking_pairs"),
    *(f"{name}{end}" for name in ("restored", "random", "difference") for end in ("", "_low", "_high")),
]


def patching_tables(out: list[Output], effects: list[Input]) -> None:
    """Gather every part's effect, and each model's check of its top heads."""
    names = {path: wildcards_of(EFFECTS, path) for path in effects}
    lines = (names[path] | line for path in effects for line in read_csv(path).to_dict("records"))
    summaries = (names[path] | read_provenance(path)["summary"] for path in effects)
    write_tables(
        out,
        patching=frame(lines, ["task", "model", *EFFECT_COLUMNS]).astype({"head": "Int64"}),
        patching_checks=frame(summaries, CHECK_COLUMNS).astype({"k": "Int64", "checking_pairs": "Int64"}),
    )
