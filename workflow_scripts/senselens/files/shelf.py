"""Long texts wait in a temporary file until they are needed, so that memory does not grow with them."""

import atexit
import os
import tempfile
from functools import cache
from typing import IO, NamedTuple


class Shelved(NamedTuple):
    """The place of a text in the temporary file."""

    file: IO[bytes]
    offset: int
    size: int  # in bytes

    def read(self) -> str:
        return os.pread(self.file.fileno(), self.size, self.offset).decode()


@cache
def shelf_of(process: int) -> IO[bytes]:
    """Return a process's temporary file. A forked process must not write into its parent's."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    atexit.register(file.close)
    return file


def shelve(text: str) -> Shelved:
    """Write a text to the temporary file, and return what reads it again."""
    file = shelf_of(os.getpid())
    shelved = Shelved(file, file.tell(), file.write(text.encode()))
    file.flush()
    return shelved
