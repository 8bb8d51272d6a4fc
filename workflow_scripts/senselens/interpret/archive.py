"""Attention files: NumPy archives that open without pickles."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import entropy

from senselens.files import FORMAT_VERSION, atomic, write_provenance

HEAD_SCORES = ("previous_token", "first_token", "diagonal", "duplicate_token", "induction")


def write_arrays(out: Path, arrays: Mapping[str, NDArray], **facts: Any) -> None:
    """Write an attention file, with `facts` as its provenance."""
    write_provenance(out, **facts)
    with atomic(out) as partial:
        np.savez_compressed(partial, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def normalised_entropy(attention: NDArray) -> NDArray:
    """Return the entropy over the last axis, from 0 to 1.

    It is 0 for a head that attends to one place, and 1 for one that attends to all alike, or to none.
    """
    return entropy(attention + np.finfo(float).tiny, axis=-1) / np.log(attention.shape[-1])
