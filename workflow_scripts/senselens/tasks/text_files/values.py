"""Tells text from what only looks like it, and gets the text out of a chat."""

import json
import re
from itertools import pairwise
from typing import Any

TOKEN_IDS = "it holds token ids, and not text. Turn them back into text with the tokenizer's `decode`"
FEWEST_IDS = 8  # fewer numbers than these cannot be told from a line of arithmetic
# Whole numbers and nothing else, except that a line may start with a name and a tab.
NUMBERS = re.compile(
    r"(?:[\s,\[\]]++|(?:0|-?[1-9]\d{0,6})(?=[\s,\]]|\Z)|(?m:^)[^\s\d]\S*+\t(?![^\n\t]*+\t))++", re.ASCII
)
CONTROL_CHARACTER = re.compile("[\0-\x07\x0e-\x1a\x1c-\x1f]")
JSON_OPENING = re.compile(r'\s*(\[\s*[{"]|\{\s*")')
CHAT_COLUMNS = ("messages", "conversations", "conversation")
SPEAKER_KEYS, SPEECH_KEYS = ("role", "from"), ("content", "value", "text")
BETWEEN_TURNS = "\n\n"
SAMPLE = 1 << 16  # the characters at the start of a text by which it is judged


def is_binary(text: str) -> bool:
    """Return whether decoded bytes have far more control characters than any text has."""
    sample = text[:SAMPLE]
    return 20 * len(CONTROL_CHARACTER.findall(sample)) > len(sample)


def token_ids(value: Any) -> list[int]:
    """Return the token ids that a value consists of, such as [464, 3290, 11] or "464 3290 11", or none.

    In a string, ids go up and down at most steps. Numbers that do not, such as the primes or a table of
    products, are mathematics. So are single digits, as in a sudoku.
    """
    if isinstance(value, list):
        if value and isinstance(value[0], list):
            return token_ids(value[0])
        return value if value and all(type(number) is int for number in value) else []
    if not isinstance(value, str) or not NUMBERS.fullmatch(value, 0, SAMPLE):
        return []
    numbers = [int(number) for number in re.findall(r"(?<![^\s,\[])\d{1,7}\b", value[:SAMPLE])]
    rises = [second > first for first, second in pairwise(numbers) if second != first]
    turns = sum(first != second for first, second in pairwise(rises))
    return numbers if len(numbers) >= FEWEST_IDS and max(numbers) > 9 and 5 * turns > 2 * len(rises) else []


def text_in_bytes(content: bytes) -> str | None:
    """Return the text of a binary cell, or None if it holds something else, such as an image."""
    try:
        text = content.decode()
    except UnicodeError:
        return None
    return None if is_binary(text) else text


def parse_json(text: str) -> Any:
    """Return the value that a text spells in JSON, or None if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def nested_json(text: str) -> Any:
    """Return the list or the object that a string spells, or None for any other string."""
    return parse_json(text) if JSON_OPENING.match(text) else None


def is_chat(value: Any) -> bool:
    """Return whether a value is a list of turns, each with a speaker and what was said."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(turn, dict) and not turn.keys().isdisjoint(SPEAKER_KEYS) for turn in value)
        and any(not turn.keys().isdisjoint(SPEECH_KEYS) for turn in value)
    )


def chat_text(turns: list[dict[str, Any]]) -> str:
    """Return what was said, with an empty line between turns. A turn may be a list of parts."""
    speeches = []
    for turn in turns:
        speech = next((turn[key] for key in SPEECH_KEYS if turn.get(key)), "")
        parts = speech if isinstance(speech, list) else [speech]
        texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("a turn of its chat is not text")
        speeches += texts
    return BETWEEN_TURNS.join(filter(None, speeches))
