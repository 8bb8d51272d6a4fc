"""The texts in one row of the corpus, whatever its keys, and whether they make a document."""

import re
from typing import Any, Literal

from senselens.tasks.text_files.values import (
    FEWEST_IDS,
    SPEAKER_KEYS,
    is_chat,
    nested_json,
    text_in_bytes,
    token_ids,
)

from .letters import words

TEXT_KEYS = frozenset(("text", "content", "value", "question", "prompt", "instruction"))
ANSWER_KEY = re.compile(r"(?i).*(answer|target|output|result|solution|response).*|a")
FEWEST_WORDS = 4  # under any other key, a shorter text is a name, a date or an address
TOKENS_PER_WORD = (
    3  # distinct ones, at most, so a title is too short to be the text of the token ids beside it
)


class RowFields:
    """A row's texts in the order of their keys' names, so the order in which they were saved plays no part.

    For example, {"q": "Why?", "chat": [{"role": "user", "content": "Hi"}]} has the texts "Hi" and "Why?".
    """

    def __init__(self, row: Any) -> None:
        self.texts: list[str] = []
        self.has_text_key = False
        self.distinct_ids = 0  # in its longest list of token ids
        for value in row if isinstance(row, list) and not token_ids(row) else [row]:
            self.add(value, "text" if value is row else "")

    def add(self, value: Any, key: str) -> None:
        if isinstance(value, str):
            self.add_string(value, key)
        elif isinstance(value, dict):
            for name in sorted(value):
                if name not in SPEAKER_KEYS or not is_chat([value]):
                    self.add(value[name], name)
        elif isinstance(value, list | tuple):
            self.add_list(list(value), key)
        elif isinstance(value, bytes):
            self.add(text_in_bytes(value), key)
        elif type(value) in (int, float) and ANSWER_KEY.fullmatch(key):
            self.texts.append(str(value).removesuffix(".0"))

    def add_list(self, values: list[Any], key: str) -> None:
        if len(ids := token_ids(values)) >= FEWEST_IDS:
            self.distinct_ids = max(self.distinct_ids, len(set(ids)))
        elif all(isinstance(value, str) for value in values):  # sentences, words or choices
            self.add_string("\n".join(values), key)
        else:
            for value in values:
                self.add(value, key)

    def add_string(self, text: str, key: str) -> None:
        if not text[:1].isalpha():  # most texts start with a letter, and are spared these checks
            if not text.strip():
                return
            if ids := token_ids(text):
                self.distinct_ids = max(self.distinct_ids, len(set(ids)))
                return
            if (nested := nested_json(text)) is not None:
                self.add(nested, key)
                if key not in TEXT_KEYS or is_chat(nested):  # or else it is a document that is JSON
                    return
        self.texts.append(text)
        self.has_text_key = self.has_text_key or key in TEXT_KEYS

    def kind(self) -> Literal["document", "token ids", "empty"]:
        """Return what the row is. An `id` or a `source` beside token ids does not make it a document."""
        if self.has_text_key:
            return "document"
        needed = max(FEWEST_WORDS, self.distinct_ids // TOKENS_PER_WORD)
        if any(len(words(text[: 100 * needed])) >= needed for text in self.texts):
            return "document"
        return "token ids" if self.distinct_ids else "empty"
