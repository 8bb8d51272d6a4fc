"""The errors and warnings that users are meant to see."""

import difflib
import errno
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

Key = TypeVar("Key")
STORAGE_MENDS = {
    errno.ENOSPC: "Free some space, and run the same command again. Finished results are kept.",
    errno.EDQUOT: "Free some space, and run the same command again. Finished results are kept.",
    errno.EROFS: "Run senselens in a folder that you can write to.",
}
WARNINGS: list[str] = []  # of this process. A job records them beside its result.
NOT_TO_REPEAT: ContextVar[set[str] | None] = ContextVar("warnings that are not repeated", default=None)


class UserError(Exception):
    """Bad input. The message names the file, row or key, and the mend; it is shown without a traceback."""


class NotApplicable(UserError):
    """An analysis does not apply to a model or a task. A workflow skips the job, and says why."""


class NotANumber(UserError):
    """A model gave a score that is NaN or infinite."""


def warn(text: str) -> None:
    """Print a warning, and add it to `WARNINGS`."""
    if (shown := NOT_TO_REPEAT.get()) is not None:
        if text in shown:
            return
        shown.add(text)
    WARNINGS.append(text)
    print(f"Warning: {text}", file=sys.stderr)


@contextmanager
def each_warning_once(shown: set[str]) -> Iterator[None]:
    """Print no warning in this block that is in `shown` already, and add each new one to `shown`."""
    before = NOT_TO_REPEAT.set(shown)
    try:
        yield
    finally:
        NOT_TO_REPEAT.reset(before)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or all of them if none is near."""
    names = sorted(set(known))
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def whole_number(name: str, value: Any, least: int | None = 0) -> int:
    """Return a user's argument as an int, and refuse one that is no whole number or is below `least`.

    A training loop may have a count as a float or a tensor, so 5.0 is taken. True and "5" are not.
    """
    with suppress(TypeError, ValueError, RuntimeError, OverflowError):
        if not isinstance(value, bool) and int(value) == value and (least is None or value >= least):
            return int(value)
    bound = "" if least is None else f", at least {least}"
    raise UserError(f"`{name}` is {value!r}. Make it a whole number{bound}.")


def same_faults(messages: Mapping[Key, str]) -> dict[str, list[Key]]:
    """Group the keys whose messages differ only in the checkpoint that they name.

    Each group stands under its first message.
    """
    first_messages: dict[str, str] = {}
    groups: dict[str, list[Key]] = {}
    for key, message in messages.items():
        first_message = first_messages.setdefault(without_steps(message), message)
        groups.setdefault(first_message, []).append(key)
    return groups


def without_steps(message: str) -> str:
    """Return a text without the numbers of steps. For example, "run@500" gives "run@"."""
    return re.sub(r"(?i)((?:@|step|checkpoint|ckpt|iter|epoch|/)[-_=]?)(\d+|final)", r"\1", message)


def shortened(text: str, most: int = 1200) -> str:
    """Return a long text without its middle, for a message or a page."""
    if len(text) <= most + 50:
        return text
    return f"{text[: most // 2]} [… {len(text) - most:,} characters not shown …] {text[-most // 2 :]}"


def cause_of(error: BaseException) -> str:
    """Return the first paragraph of a library's message on one line.

    A paragraph that ends with a colon only introduces the next, so that one is added.
    """
    paragraphs = [" ".join(part.split()) for part in str(error).strip().split("\n\n")]
    count = 2 if paragraphs[0].endswith(":") else 1
    return " ".join(paragraphs[:count]) or type(error).__name__


def users_traceback(error: BaseException) -> str:
    """Return the traceback of an error in the user's code, without the frames of senselens."""
    summary, package = traceback.TracebackException.from_exception(error), str(Path(__file__).parent)
    summary.stack[:] = [
        frame for frame in summary.stack if not frame.filename.startswith((package, "<frozen "))
    ]
    return "".join(summary.format()).rstrip()


def file_message(number: int, path: object) -> str:
    """Return the message for an `errno` on a path, with its mend."""
    mend = STORAGE_MENDS.get(number, "Check the path and its permissions.")
    return f"{path}: {os.strerror(number)}. {mend}"


@contextmanager
def without_traceback() -> Iterator[None]:
    """End the program with the message alone, for bad input and for a file that cannot be used."""
    try:
        yield
    except UserError as error:
        sys.exit(f"senselens: {error}")
    except OSError as error:
        if error.errno is None or (error.filename is None and error.errno not in STORAGE_MENDS):
            raise
        sys.exit(f"senselens: {file_message(error.errno, error.filename or Path.cwd())}")
