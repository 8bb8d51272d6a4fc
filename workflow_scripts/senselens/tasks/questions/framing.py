"""Puts "Question:" and "Answer:" around a question, unless its text is a finished prompt already."""

import re
from collections.abc import Iterable

OPENING, CUE = "Question: ", "\nAnswer:"
OWN_OPENING = re.compile(r"(?i)(question|q) ?[:：]\s*(?=\S)")
ENGLISH_CUE = re.compile(r"(\s*\n|(?<=[.?!])\s+)(?i:answer|a) ?:$|\s+Answer:$")  # not "Pick an answer:"
# Up to three words and a colon, on a line of their own or after the end of a sentence.
ANY_CUE = re.compile(r"(\s*\n|(?<=[.?!])\s+|(?<=[。？！]))[^\W\d_]+( [^\W\d_]+){0,2} ?[:：]$")


def shared_cue(questions: Iterable[str]) -> str:
    """Return the ending that all of a file's questions have, such as "Antwort:", or else "".

    An ending that only some have may be a part of the question.
    """
    cues = {cue[0] if (cue := ANY_CUE.search(text)) else "" for text in questions if text}
    return cues.pop() if len(cues) == 1 else ""


def framed(text: str, file_cue: str) -> tuple[str, str]:
    """Return the template, and the question that fills it.

    The text's own opening and cue go into the template. For example, "Q: Why?" gives the template "Q:
    {question}", followed by a line "Answer:", and the question "Why?".
    """
    cue = file_cue or (english_cue[0] if (english_cue := ENGLISH_CUE.search(text)) else "")
    question = text.removesuffix(cue)
    if opening := OWN_OPENING.match(question):
        return f"{opening[0]}{{question}}{cue or CUE}", question[opening.end() :]
    has_opening = cue or re.search(r"(?i)\n(question|q) ?:", question)  # as after a passage
    return f"{'' if has_opening else OPENING}{{question}}{cue or CUE}", question
