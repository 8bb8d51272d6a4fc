"""From a user's file to its text."""

import codecs
from contextlib import suppress
from pathlib import Path

from senselens.errors import UserError

LIKELY = (
    "cp1252 (Western Europe and the Americas), cp1250 (Central Europe), cp1254 (Turkish), cp1251 (Cyrillic), "
    "gbk, big5 (Chinese), cp932 (Japanese), cp949 (Korean) or mac_roman"
)


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a file's text, with universal newlines.

    A byte-order mark decides the encoding. Without one, it is `encoding` or else UTF-8.
    """
    import webencodings  # here, because steps that run a model import this module and read no such file

    named = codecs.lookup(encoding or "utf-8")
    with suppress(UnicodeError):
        text, _ = webencodings.decode(path.read_bytes(), webencodings.Encoding(named.name, named), "strict")
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise UserError(
        f'{path} is not text in {encoding or "UTF-8"}. In Excel, save it as "CSV UTF-8". Or, for a file of '
        f"questions, name its encoding in the task's `encoding` (--encoding). It is likely to be {LIKELY}."
    )
