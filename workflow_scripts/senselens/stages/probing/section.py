"""The probing stage's section of the report. Its table has no paired tests, so it compares intervals."""

from collections.abc import Iterator

from senselens.report.cells import plain, with_interval
from senselens.report.results import Results
from senselens.report.section import RATES, Finding, Note, Section, report_table
from senselens.report.table import Table

from .plan import FEATURES, PROBES

# A probe is measured against a few draws of random weights or shuffled labels, too few to show all their
# spread. They alone move an untrained model's score by up to about this much.
PROBE_NOISE = 0.1


def findings(results: Results) -> Iterator[Finding]:
    """Yield a finding on the best probe that is clearly above what position and length alone can earn."""
    lines = results.notable(results.table("probing")).sort_values("s_p1")
    if lines.empty:
        return
    floor = lines["s_p1_control"].clip(lower=PROBE_NOISE).fillna(PROBE_NOISE)
    for line in lines[lines["s_p1_low"] > floor].tail(1).itertuples():
        yield Finding(
            f"The attention of {results.subject(FEATURES, line)} shows which statements an answer needs",
            f"On {line.task}, a probe that reads the attention scores "
            f"{with_interval(line, 's_p1', digits=2, scale=1)}. A model with random weights scores 0, and a "
            "perfect score is 1.",
        )


def tables(results: Results) -> Iterator[Table]:
    yield from report_table(
        "probing",
        "Probe scores",
        f"{RATES} s_p1 is how well a probe can tell from the attention which statements an answer needs. "
        "s_p2 is how well it can tell their height in the reasoning tree. A model with random weights scores "
        f"0, and a perfect score is 1. A score up to {PROBE_NOISE} can be luck. Each control is a probe that "
        "sees only a statement's position and length. Lost is the fall in accuracy when a statement that the "
        "answer does not need is negated.",
        (
            results.name_cells(line)
            | {"n": results.n_cell(FEATURES, line), "Accuracy": with_interval(line, "accuracy")}
            | {score: with_interval(line, score, digits=2, scale=1) for score in ("s_p1", "s_p2")}
            | {"Control of s_p1": plain(line.s_p1_control), "Control of s_p2": plain(line.s_p2_control)}
            | {"Lost": with_interval(line, "accuracy_lost")}
            for line in results.table("probing").itertuples()
        ),
    )


def notes(results: Results) -> Iterator[Note]:
    for probes in results.find(PROBES):
        for score, reason in probes.record.get("undefined", {}).items():
            name = results.label(probes.task, probes.model)
            yield Note("probing", probes.task, f"{score} is undefined: {reason}.", name)


def build_section(results: Results) -> Section:
    measured = [*results.find(FEATURES), *results.find(PROBES)]
    return Section("Probing", list(findings(results)), list(tables(results)), measured, notes(results))
