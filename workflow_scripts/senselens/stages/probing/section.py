"""The probing stage's section of the report. Its table has no paired tests, so it compares intervals."""

from collections.abc import Iterator

import pandas as pd

from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import RATES, Finding, Note, Section, name_cells, text_table
from senselens.report.wording import counted, estimate, listed, number, series_name, with_series

from .plan import FEATURES, PROBES

MEANINGS = {"s_p1": "which statements are useful", "s_p2": "their height in the tree"}
# A probe is measured against a few draws of random weights or shuffled labels, too few to show all their
# spread. They alone move an untrained model's score by up to about this much.
PROBE_NOISE = 0.1


def probe_sentence(lines: pd.DataFrame, score: str) -> str:
    defined = lines.dropna(subset=score)
    # What position and length alone can earn is no evidence.
    floor = defined[f"{score}_control"].clip(lower=PROBE_NOISE).fillna(PROBE_NOISE)
    above = int((defined[f"{score}_low"] > floor).sum())
    if defined.empty:
        return f"{score} is undefined."
    if len(lines) == 1:
        value = estimate(next(defined.itertuples()), score, ".2f", 1)
        verb = "shows" if above else "does not clearly show"
        return f"Attention {verb} {MEANINGS[score]}: {score} is {value}."
    return (
        f"Attention shows {MEANINGS[score]} in {above} of {counted(len(defined), 'task')}: "
        f"{score} runs from {defined[score].min():z.2f} to {defined[score].max():z.2f}."
    )


def findings(results: Results) -> Iterator[Finding]:
    table = with_series(results.tables["probing"])
    for (family, model), lines in table.groupby(["family", "series"], sort=False):
        sentences = [probe_sentence(lines, score) for score in MEANINGS]
        for score in MEANINGS:
            if len(leaks := lines[lines[f"{score}_control_low"] > PROBE_NOISE]):
                sentences.append(
                    f"On {listed(leaks['task'])} position and length leak: alone they give {score} "
                    f"up to {leaks[f'{score}_control'].max():.2f}."
                )
        yield Finding(
            f"{model} on {lines['task'].iloc[0] if len(lines) == 1 else family}", " ".join(sentences)
        )


def tables(results: Results) -> Iterator[Table]:
    yield from text_table(
        "probing",
        "Probe scores",
        f"{RATES} s_p1 is how well attention tells useful statements from the rest, and s_p2 their height "
        "in the reasoning tree: 0 is as with random weights, and 1 is perfect. The findings count a score "
        f"whose interval lies above {PROBE_NOISE}, as random weights differ too. The two controls see only "
        "position and length. Lost is the fall in accuracy when a useless statement is negated.",
        (
            name_cells(line)
            | {"n": results.n_cell(FEATURES, line), "Accuracy": estimate(line, "accuracy")}
            | {score: estimate(line, score, ".2f", 1) for score in ("s_p1", "s_p2")}
            | {"Controls": f"{number(line.s_p1_control)}, {number(line.s_p2_control)}"}
            | {"Lost": estimate(line, "accuracy_lost")}
            for line in results.tables["probing"].itertuples()
        ),
        range(2, 9),
    )


def notes(results: Results) -> Iterator[Note]:
    for probes in results.find(PROBES):
        for score, reason in probes.record.get("undefined", {}).items():
            name = series_name(probes.task, probes.model)
            yield Note("probing", probes.task, f"{score} is undefined: {reason}.", name)


def build_section(results: Results) -> Section:
    measured = [*results.find(FEATURES), *results.find(PROBES)]
    return Section("Probing", findings(results), list(tables(results)), measured, notes(results))
