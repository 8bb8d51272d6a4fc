"""What a file's answers mean: letters, positions from 0 or from 1, or the choices' texts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from senselens.errors import UserError
from senselens.tasks.questions.entry import Labels

MEANINGS: dict[Labels, str] = {
    "letter": "a choice's letter",
    "from1": "a position counted from 1",
    "from0": "a position counted from 0",
    "text": "a choice's text",
}


@dataclass(frozen=True)
class Answer:
    """One row's answer as the file gives it, with the choices that it must pick from."""

    number: int  # its `Row.number`
    label: str
    options: tuple[str, ...]
    keys: tuple[str, ...] = ()  # the choices' own letters, where the data gives them


def only_match(text: str, candidates: Sequence[str]) -> int | None:
    """Return the place of the one candidate that is `text`. Case counts only where it tells two apart."""
    if candidates.count(text) == 1:
        return candidates.index(text)
    folded = [candidate.casefold() for candidate in candidates]
    return folded.index(text.casefold()) if folded.count(text.casefold()) == 1 else None


def position(answer: Answer, reading: Labels) -> int | None:
    """Return the choice that an answer picks under one reading, if it picks any."""
    if reading == "text":
        return only_match(answer.label, answer.options)
    if reading == "letter":
        letter = re.fullmatch(r"(?i)(?:(?:choice|option)[ _]?)?\(?([a-z])[.)]?", answer.label)
        keys = answer.keys or tuple(ascii_lowercase[: len(answer.options)])
        return only_match(letter[1] if letter else answer.label, keys)
    number = re.fullmatch(r"([0-9]{1,9})(?:[.,]0+)?", answer.label)  # pandas writes 1 as 1.0 beside a gap
    if number is None:
        return None
    place = int(number[1]) - (reading == "from1")
    return place if 0 <= place < len(answer.options) else None


def possible_readings(answers: Sequence[Answer]) -> list[Labels]:
    """Return how a whole file's answers can be read: in one way, or in several that pick other choices."""
    picks = {reading: [position(answer, reading) for answer in answers] for reading in MEANINGS}
    misses = {reading: picked.count(None) for reading, picked in picks.items()}
    best = min(MEANINGS, key=lambda reading: misses[reading])
    if misses[best]:
        return [best]  # the nearest, under which the misfits are reported
    rivals = [reading for reading in MEANINGS if not misses[reading]]
    # One mistyped text must not turn a file of small numbers, or of single letters, into positions.
    if 0 < misses["text"] <= len(answers) / 2:
        rivals.append("text")
    differ = any(
        pick not in (None, best_pick)
        for rival in rivals
        for pick, best_pick in zip(picks[rival], picks[best], strict=True)
    )
    return rivals if differ else [best]


def undecided(source: str, readings: Sequence[Labels]) -> UserError:
    """Return the error for answers that can be read in several ways."""
    ways = [
        f"`labels: {reading}` in the task's config entry, or `--labels {reading}`, for {MEANINGS[reading]}"
        for reading in readings
    ]
    return UserError("\n  ".join([f"{source}: the answers can be read in several ways. Say which:", *ways]))


def misfit(answer: Answer, reading: Labels) -> str:
    """Return the fault of a row whose answer picks none of its choices."""
    return (
        f"its answer {answer.label[:60]!r}, read as {MEANINGS[reading]}, picks none of its "
        f"{len(answer.options)} choices. Mend it, or set `labels` (`--labels`)."
    )
