"""How far a training run has come, as Trainer's state in a checkpoint tells it."""

from pathlib import Path
from typing import NamedTuple

from senselens.errors import UserError
from senselens.models import folders


class TrainerProgress(NamedTuple):
    tokens: int | None = None  # that the model was trained on so far
    planned_steps: int | None = None


def positive_count(value: object) -> int | None:
    """Return a number of the state as a whole number. Trainer writes 0 for one that it does not count."""
    return int(value) if isinstance(value, int | float) and value > 0 else None


def trainer_progress(checkpoint: Path) -> TrainerProgress:
    """Return what the checkpoint's trainer_state.json says, or nothing if it has none.

    Trainer counts tokens only with `include_num_input_tokens_seen`. TRL's trainers log them as `num_tokens`.
    """
    try:
        state = folders.read_settings(checkpoint / folders.TRAINER_STATE)
    except (OSError, UserError):
        return TrainerProgress()
    at_this_step = (
        entry for entry in state.get("log_history") or () if entry.get("step") == state.get("global_step")
    )
    counts = [state.get("num_input_tokens_seen"), *(entry.get("num_tokens") for entry in at_this_step)]
    return TrainerProgress(
        next(filter(None, map(positive_count, counts)), None), positive_count(state.get("max_steps"))
    )
