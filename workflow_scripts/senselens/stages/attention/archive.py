"""Attention files: NumPy archives that open without pickles."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import entropy

from senselens.errors import UserError
from senselens.files import FORMAT_VERSION, atomic, write_provenance

REBUILD = "Delete it and run again, to rebuild it."
HEAD_SCORES = ("previous_token", "first_token", "diagonal", "duplicate_token", "induction")


def write_arrays(out: Path, arrays: Mapping[str, NDArray], **facts: Any) -> None:
    write_provenance(out, **facts)
    with atomic(out) as partial:
        np.savez_compressed(partial, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


@contextmanager
def open_arrays(path: Path) -> Iterator[Mapping[str, NDArray]]:
    """The archive's arrays, each read when it is asked for."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            if arrays["format_version"] > FORMAT_VERSION:
                raise UserError(f"{path} was written by a newer senselens. Upgrade senselens to read it.")
            yield arrays
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged or of another kind ({error}). {REBUILD}") from None


def normalised_entropy(attention: NDArray) -> NDArray:
    """Over the last axis: 0 for a head that watches one place, 1 for one that watches all alike, or none."""
    return entropy(attention + np.finfo(float).tiny, axis=-1) / np.log(attention.shape[-1])
