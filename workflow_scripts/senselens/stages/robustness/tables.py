"""The robustness rates, and how many items each method could change."""

from pathlib import Path
from typing import Any

from senselens.files import read_csv, read_provenance
from senselens.paths import wildcards_of
from senselens.report.tables import frame, write_tables

from .plan import PAIR_ANSWERS, PAIRS
from .rates import rates
from .variants import format_table, order_table

COLUMNS = [
    "task",
    "model",
    "method",
    "n",
    "both_correct",
    "kept_if_correct",
    "same_answer",
    "answer",
    "coverage",
]


def supply(path: Path) -> dict[str, Any]:
    record = read_provenance(path)
    generated = record["tried"] and "source" not in record  # a sheet does not say how many items were tried
    return {
        **wildcards_of(PAIRS, path),
        **{key: record[key] for key in ("items", "tried", "pairs")},
        "coverage": record.get("changed", record["pairs"]) / record["tried"] if generated else None,
        "unsuited": record["unsuited"],
    }


def build(
    robustness: Path,
    pairs: Path,
    option_order: Path,
    prompt_formats: Path,
    answers: list[Path],
    pair_files: list[Path],
) -> None:
    """Pairs whose right answer stays, flips or is unknown get a line each, and are never pooled."""
    made = [supply(path) for path in pair_files]
    coverage = {(line["task"], line["method"]): line["coverage"] for line in made}
    found = {
        (x["task"], x["model"]): read_csv(path) for path in answers if (x := wildcards_of(PAIR_ANSWERS, path))
    }
    lines = [
        {"task": task, "model": model, "method": method, "answer": answer, "coverage": coverage[task, method]}
        | rates(group)
        for (task, model), own in found.items()
        for (method, answer), group in own.groupby(["method", "answer"], sort=False)
    ]
    tables = {
        robustness: frame(lines, COLUMNS),
        pairs: frame(made, ["task", "method", "items", "tried", "pairs", "coverage", "unsuited"]),
        option_order: order_table(found),
        prompt_formats: format_table(found),
    }
    write_tables(tables)
