"""The report's tables on held-out text, on written answers, and on lm-eval's own metrics."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.report.cells import Cell, Number, plain, whole, with_interval
from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import RATES, name_cells, report_table
from senselens.scoring.graders import ACCURACIES
from senselens.statistics.outcomes import BITS

from .headline import METRICS, latest, marks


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


def lm_eval_metrics_table(results: Results) -> Iterator[Table]:
    """Yield the table of those metrics of lm-eval's tasks that no other table shows, such as mcc and BLEU."""
    summary, lines = results.tables["summary"], results.tables["accuracy"]
    lines = lines[~lines["model"].isin(set(summary["model"]) - set(latest(summary)["model"]))]
    is_shown = lines["metric"].isin([*METRICS, *ACCURACIES, BITS, "chance"]) | (
        lines["metric"] == lines["headline"]
    )
    yield from report_table(
        "lm_eval_metrics",
        "More metrics of lm-eval's tasks",
        "Each is computed by the task's own code, and is on the scale that lm-eval prints. Only a mean over "
        "items has a 95% interval. Of a series, only the last checkpoint is shown.",
        (
            name_cells(x)
            | {"n": whole(x.n), "Metric": x.metric}
            | {
                "Value": plain(x.value, 3)
                if pd.isna(x.low)
                else Number(x.value, x.low, x.high, digits=3, scale=1)
            }
            for x in lines[~is_shown].itertuples()
        ),
    )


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
