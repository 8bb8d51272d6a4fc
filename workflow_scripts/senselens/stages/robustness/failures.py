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
from senselens.tasks.pairs import Answer

from .pairs.words import shared_ends

# What an edit does, in words that follow "The correct answer".
CORRECT_ANSWER: dict[Answer, str] = {"same": "is the same", "flipped": "changes", "unknown": "is not known"}
UNCHANGED_CHARACTERS = 300
WORDS = re.compile(r"\s*\w+|\s*\S|\s+")
Marked = list[tuple[str, bool]]  # pieces of a text, and whether the edit touched each


def marked(before: str, after: str) -> tuple[Marked, Marked]:
    """Return both texts, cut into the words that they share and those that they do not."""
    old, new = WORDS.findall(before), WORDS.findall(after)
    start, end = shared_ends(old, new)  # these come off first, because matching takes quadratic time
    first, second = old[start : len(old) - end], new[start : len(new) - end]
    middle = [
        (first[old_start:old_end], second[new_start:new_end])
        for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, first, second).get_opcodes()
    ]
    sides: tuple[Marked, Marked] = ([], [])
    for was, now in [(old[:start], new[:start]), *middle, (old[len(old) - end :], new[len(new) - end :])]:
        for side, text in zip(sides, map("".join, (was, now)), strict=True):
            if text:
                side.append((shortened(text, UNCHANGED_CHARACTERS), False) if was == now else (text, True))
    return sides


def failed(answers: pd.DataFrame) -> pd.Series:
    """Return which pairs were right before the edit and wrong after it.

    For items without labels, a pair fails if the model's choice changed although the correct answer is the
    same.
    """
    before, after = answers["prediction_before"], answers["prediction_after"]
    lost = (
        (before == answers["gold_before"]) & answers["gold_after"].notna() & (after != answers["gold_after"])
    )
    return lost | (answers["gold_before"].isna() & (answers["answer"] == "same") & (before != after))


def failures_html(results: Results) -> Markup | None:
    """Return, for each model and method, the failure in which the right choice lost the most probability."""
    groups = []
    for result in results.find(PAIR_ANSWERS):
        answers = read_csv(result.path)
        failures = answers[failed(answers)]
        failures = failures.assign(change=failures["probability_after"] - failures["probability_before"])
        worst = (
            failures.sort_values("change", kind="stable").drop_duplicates(["method", "answer"]).sort_index()
        )
        examples = [(results.pair(result.task, line), line) for line in worst.itertuples()]
        if examples:
            title = f"{result.task}: {results.label(result.task, result.model)}"
            tally = f"{counted(len(failures), 'failure')} in {counted(len(answers), 'pair')}"
            groups.append((title, tally, examples))
    if not groups:
        return None
    return render_html(
        __file__, groups=groups, marked=marked, correct_answer=CORRECT_ANSWER, letters=ascii_uppercase
    )
