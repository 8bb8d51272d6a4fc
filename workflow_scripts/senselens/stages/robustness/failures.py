"""Pairs that a model got wrong after the edit, with the edited words marked."""

import re
from difflib import SequenceMatcher
from string import ascii_uppercase

import pandas as pd
from markupsafe import Markup

from senselens.errors import shortened
from senselens.files import read_csv
from senselens.files.paths import PAIR_ANSWERS
from senselens.report.results import Results
from senselens.report.section import render_html
from senselens.report.wording import counted
from senselens.tasks.pairs import ANSWERS

from .pairs.words import shared_ends

UNCHANGED_CHARACTERS = 300
WORDS = re.compile(r"\s*\w+|\s*\S|\s+")
Marked = list[tuple[str, bool]]  # pieces of a text, and whether the edit touched each


def marked(before: str, after: str) -> tuple[Marked, Marked]:
    """Both texts, cut into the words that they share and those that they do not."""
    old, new = WORDS.findall(before), WORDS.findall(after)
    start, end = shared_ends(old, new)  # these come off first, because matching takes quadratic time
    first, second = old[start : len(old) - end], new[start : len(new) - end]
    middle = [
        (first[a:b], second[c:d]) for _, a, b, c, d in SequenceMatcher(None, first, second).get_opcodes()
    ]
    sides: tuple[Marked, Marked] = ([], [])
    for was, now in [(old[:start], new[:start]), *middle, (old[len(old) - end :], new[len(new) - end :])]:
        for side, text in zip(sides, map("".join, (was, now)), strict=True):
            if text:
                side.append((shortened(text, UNCHANGED_CHARACTERS), False) if was == now else (text, True))
    return sides


def failed(answers: pd.DataFrame) -> pd.Series:
    """Right before and wrong after; or, without answers, another choice where it should have stayed."""
    before, after = answers["prediction_before"], answers["prediction_after"]
    lost = (
        (before == answers["gold_before"]) & answers["gold_after"].notna() & (after != answers["gold_after"])
    )
    return lost | (answers["gold_before"].isna() & (answers["answer"] == "same") & (before != after))


def failures_html(results: Results) -> Markup | None:
    """For each model and method, the failure in which the right choice lost the most probability."""
    groups = []
    for result in results.find(PAIR_ANSWERS):
        answers = read_csv(result.path)
        lost = answers[failed(answers)]
        lost = lost.assign(change=lost["probability_after"] - lost["probability_before"])
        worst = lost.sort_values("change", kind="stable").drop_duplicates(["method", "answer"]).sort_index()
        examples = [(results.pair(result.task, x), x) for x in worst.itertuples()]
        if examples:
            title = f"{result.task}: {results.label(result.task, result.model)}"
            tally = f"{counted(len(lost), 'failure')} in {counted(len(answers), 'pair')}"
            groups.append((title, tally, examples))
    if not groups:
        return None
    return render_html(__file__, groups=groups, marked=marked, happens=ANSWERS, letters=ascii_uppercase)
