"""The report's tables on held-out text, and on written answers."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.report.cells import Cell, Number, plain, whole, with_interval
from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import RATES, name_cells, report_table
from senselens.statistics.outcomes import BITS

from .headline import latest, marks


def loss_cells(line: Any, domain: str) -> dict[str, Cell]:
    return name_cells(line) | {
        "Domain": domain,
        "n": whole(line.n),
        "Bits per byte": Number(line.value, line.low, line.high, digits=3, scale=1, note=marks(line)),
        "Token perplexity": plain(line.perplexity),
        "Word perplexity": plain(line.word_perplexity),
        "Byte perplexity": plain(line.byte_perplexity, 3),
    }


def text_rows(results: Results, lines: pd.DataFrame) -> Iterator[dict[str, Cell]]:
    categories = results.tables["categories"]
    for x in lines.dropna(subset="word_perplexity").itertuples():
        yield loss_cells(x, "all") | {"Caution": "" if pd.isna(x.caution) else x.caution}
        is_own = (categories["task"] == x.task) & (categories["model"] == x.model)
        for own in categories[is_own & (categories["shots"] == x.shots)].itertuples():
            yield loss_cells(own, own.category) | {"Caution": ""}


def text_and_written_tables(results: Results, evaluated: pd.DataFrame) -> Iterator[Table]:
    lines = latest(evaluated)
    yield from report_table(
        "text",
        "Loss on held-out text",
        "Lower is better. Compare models with different tokenizers by bits per byte only, because token "
        "perplexity depends on the tokenizer. The 95% intervals go by document, and n counts a long document "
        "by its blocks. Of a series, only the last checkpoint is shown.",
        text_rows(results, lines),
    )
    written = lines[lines["hit_limit"].notna() & (lines["metric"] != BITS)]
    yield from report_table(
        "written",
        "Written answers",
        f"{RATES} Bits per byte are those of the right answer. GSM8K looks for the number after ####, and "
        "its flexible match takes the last number. Of a series, only the last checkpoint is shown.",
        (
            name_cells(x)
            | {"n": whole(x.n), "Metric": x.metric}
            | {"Score": Number(x.value, x.low, x.high, note=marks(x))}
            | (
                {"Flexible match": Number(x.flexible_match)}
                if written["flexible_match"].notna().any()
                else {}
            )
            | {"Bits per byte": with_interval(x, BITS, digits=3, scale=1)}
            | {"Hit the length limit": whole(x.hit_limit), "No answer found": whole(x.no_answer)}
            for x in written.itertuples()
        ),
    )
