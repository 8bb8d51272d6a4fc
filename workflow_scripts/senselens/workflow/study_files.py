"""Tells whether a command's argument is a file that a study wrote into results/."""

from pathlib import Path

from senselens.files import provenance_if_any
from senselens.files.paths import FINE_TUNED_MODEL, ITEMS, MODEL, fits_pattern


def is_items_file(text: str) -> bool:
    """Return whether it is a study's items file. A user's file at such a path has no provenance."""
    return bool(fits_pattern(ITEMS, Path(text)) and Path(text).is_file() and provenance_if_any(Path(text)))


def is_model_file(text: str) -> bool:
    """Return whether it is a file in which a study has noted a model's weights and settings."""
    return Path(text).is_file() and any(
        fits_pattern(pattern, Path(text)) for pattern in (MODEL, FINE_TUNED_MODEL)
    )
