"""Reads a JSON array element by element, so that memory depends on one element and not on the file.

It uses Python's own decoder. That takes the NaN and the half characters which published data have, so an
array gives the same rows as JSON Lines do.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

CHUNK = 1 << 16  # characters
LONGEST_TOKEN = 32  # a fault or a number this near to the end of the buffer may only be cut off
SEPARATORS = re.compile(r"[\s,]*")
DECODER = json.JSONDecoder()


def json_values(stream: TextIO, longest: int) -> Iterator[Any]:
    """Yield the elements of an array, or objects that follow each other. Raise ValueError at a fault."""
    buffer, at, count, in_array, has_ended = "", 0, 0, False, False
    while True:
        at = SEPARATORS.match(buffer, at).end()  # type: ignore[union-attr]  # it matches an empty text too
        if buffer.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        if has_ended and at == len(buffer) and not in_array:
            return
        try:
            value, end = DECODER.raw_decode(buffer, at)
        except json.JSONDecodeError as error:
            may_go_on = error.pos > len(buffer) - LONGEST_TOKEN or error.msg.startswith("Unterminated")
            if has_ended or not may_go_on:
                raise ValueError(f"its JSON is broken or cut off after {count:,} rows") from None
        else:
            if has_ended or end <= len(buffer) - LONGEST_TOKEN:
                at, count = end, count + 1
                yield value
                continue
        if (pending := len(buffer) - at) > longest:
            raise ValueError(f"one JSON value has over {longest:,} characters. Write it as JSON Lines")
        more = stream.read(max(CHUNK, pending))  # doubling keeps the time linear for a long element
        buffer, at, has_ended = buffer[at:] + more, 0, not more
