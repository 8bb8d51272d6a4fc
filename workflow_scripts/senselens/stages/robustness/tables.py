"""The robustness rates, and how many items each method could change."""

from pathlib import Path
from typing import Any

from senselens.files import read_csv, read_provenance
from senselens.files.paths import PAIR_ANSWERS, PAIRS, wildcards_of
from senselens.files.roles import Input, Output
from senselens.report.tables import frame, write_tables

from .rates import rates
from .variants import format_table, order_table

COLUMNS = ["task", "model", "method", "n", "both_correct", "kept_if_correct", "same_answer", "answer"]


def pairs_line(path: Path) -> dict[str, Any]:
    """Return a pairs file's line of pairs.csv, which says how many items the method could edit."""
    record = read_provenance(path)
    is_generated = (
        record["tried"] and "source" not in record
    )  # a sheet does not say how many items were tried
    return {
        **wildcards_of(PAIRS, path),
        **{key: record[key] for key in ("items", "tried", "pairs")},
        "coverage": record["changed"] / record["tried"] if is_generated else None,
        "unsuited": record["unsuited"],
    }


def robustness_tables(out: list[Output], answers: list[Input], pair_files: list[Input]) -> None:
    """Gather the answers into rates. Pairs whose right answer stays, flips or is unknown are never pooled."""
    pairs_lines = [pairs_line(path) for path in pair_files]
    coverage = {(line["task"], line["method"]): line["coverage"] for line in pairs_lines}
    cases = {path: wildcards_of(PAIR_ANSWERS, path) for path in answers}
    answers_by_case = {(case["task"], case["model"]): read_csv(path) for path, case in cases.items()}
    lines = [
        {"task": task, "model": model, "method": method, "answer": answer, "coverage": coverage[task, method]}
        | rates(group)
        | {"metric": group["metric"].iloc[0]}
        for (task, model), case_answers in answers_by_case.items()
        for (method, answer), group in case_answers.groupby(["method", "answer"], sort=False)
    ]
    write_tables(
        out,
        robustness=frame(lines, [*COLUMNS, "coverage", "metric"]),
        pairs=frame(pairs_lines, ["task", "method", "items", "tried", "pairs", "coverage", "unsuited"]),
        option_order=order_table(answers_by_case),
        prompt_formats=format_table(answers_by_case),
    )
