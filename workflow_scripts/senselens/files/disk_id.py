"""What tells a folder from all others on its disk, and stays when the folder is renamed or moved there."""

import ctypes
import os
import struct
from functools import cache
from pathlib import Path
from typing import Any

# From Linux's statx(2), which Python does not offer.
CURRENT_FOLDER, BIRTH_TIME_FLAG, BIRTH_TIME_OFFSET, STATX_BYTES = -100, 0x800, 80, 256


@cache
def statx_function() -> Any:
    return getattr(ctypes.CDLL(None), "statx", None)


def birth_time(path: Path) -> int:
    """Return when a file or folder was made, in nanoseconds, or 0 if the file system does not say."""
    if not (statx := statx_function()):
        return round(getattr(path.stat(), "st_birthtime", 0) * 1e9)
    answer = ctypes.create_string_buffer(STATX_BYTES)
    has_failed = statx(CURRENT_FOLDER, os.fsencode(path), 0, BIRTH_TIME_FLAG, answer)
    if has_failed or not struct.unpack_from("I", answer)[0] & BIRTH_TIME_FLAG:
        return 0
    seconds, nanoseconds = struct.unpack_from("qI", answer, BIRTH_TIME_OFFSET)
    return seconds * 10**9 + nanoseconds


def disk_id(folder: Path) -> str:
    """Return a folder's inode and time of birth, or "" if it is gone or has no such time.

    The inode alone would not do, because a new folder often gets that of the last one deleted. The device is
    left out, because its number differs between the machines of a cluster.
    """
    try:
        born = birth_time(folder)
        return f"{folder.stat().st_ino}-{born}" if born else ""
    except OSError:
        return ""
