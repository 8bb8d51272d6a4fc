"""What the robustness tables say, in a few plain sentences for each task."""

from collections.abc import Iterator

import pandas as pd

from senselens.report.results import Results
from senselens.report.section import Finding
from senselens.report.wording import counted, estimate, hundredths, listed, percent, with_series
from senselens.scoring.cautions import FEWEST_ITEMS


def span(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(map(percent, (values.min(), values.max()))))


def where_it_stays(lines: pd.DataFrame) -> str:
    """The table has no paired tests, so methods are compared by their intervals."""
    worst = next(lines.nsmallest(1, "kept_if_correct").itertuples())
    if worst.kept_if_correct == 1:
        return f"No right answer is lost under {listed(lines['method'].unique(), 9)}."
    others = lines[(lines["model"] == worst.model) & (lines["method"] != worst.method)]
    is_clear = len(others) and (others["kept_if_correct_low"] > worst.kept_if_correct_high).all()
    kept = (
        f"{estimate(worst, 'kept_if_correct', unit='%')} of {counted(worst.n_correct_before, 'right answer')}"
    )
    comparison = " That is clearly less than under any other method." if is_clear else ""
    return f"The lowest rate is under {worst.method}, where {worst.series} keeps {kept}.{comparison}"


def on_rates(lines: pd.DataFrame) -> Iterator[str]:
    # A model's answers with letters say nothing of its answers as cloze, so the two are judged apart.
    for is_lettered, own in lines.groupby(lines["method"] == "option-order"):
        stuck = own[own["one_answer"] & (own["n"] >= min(FEWEST_ITEMS, own["n"].max()))]
        if len(stuck):
            setting = "With letters, " if is_lettered else ""
            names = listed(stuck["series"].unique())
            yield f"{setting}{names} nearly always gives one answer, which is not robustness."
    lines = lines[~lines["one_answer"] & (lines["n"] >= FEWEST_ITEMS)]
    known = lines[lines["n_correct_before"] >= FEWEST_ITEMS]
    stays, flips = (known[known["answer"] == answer] for answer in ("same", "flipped"))
    if len(stays):
        yield where_it_stays(stays)
    elif len(same := lines[lines["answer"] == "same"]):
        yield f"Where the answer should stay, the choice stays in {span(same['same_answer'])} of pairs."
    if len(flips):
        methods, followed = listed(flips["method"].unique()), span(flips["kept_if_correct"])
        yield f"Where the answer flips ({methods}), {followed} of right answers follow it."
    if len(unknown := lines[lines["answer"] == "unknown"]):
        yield (
            f"Where the new answer is unknown ({listed(unknown['method'].unique())}), "
            f"the choice changes in {span(1 - unknown['same_answer'])} of pairs."
        )


def on_formats(lines: pd.DataFrame) -> Iterator[str]:
    if len(lines) and lines["n"].max() >= FEWEST_ITEMS:
        yield f"The prompt's spelling moves accuracy by up to {hundredths(lines['spread'].max())} points."
        if pd.notna(survives := lines["ranking_survives"].iloc[0]):
            yield f"The ranking of the models {'survives that' if survives else 'changes with it'}."


def findings(results: Results) -> Iterator[Finding]:
    formats = results.tables["prompt_formats"]
    for task, lines in with_series(results.tables["robustness"]).groupby("task", sort=False):
        if text := " ".join([*on_rates(lines), *on_formats(formats[formats["task"] == task])]):
            yield Finding(task, text)
