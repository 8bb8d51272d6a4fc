"""The one rule that turns the `precision` setting into float32 or bfloat16. Nothing here imports torch."""

from collections.abc import Callable
from pathlib import Path

from senselens.models.folders import stores_bfloat16
from senselens.models.gpus import has_bfloat16_gpu
from senselens.models.resolved import ResolvedModel
from senselens.models.spec import Precision, PrecisionSetting

BYTES_PER_WEIGHT: dict[Precision, int] = {"float32": 4, "bfloat16": 2}


def decide_precision(
    setting: PrecisionSetting,
    *,
    used_before: Precision | None = None,
    computes_bfloat16: Callable[[], bool],
    is_stored_in_bfloat16: Callable[[], bool],
) -> Precision:
    """Return the precision that a model is scored in.

    A precision that was asked for by name comes first. Next comes the one that the model's training run has
    used before, because its deleted checkpoints cannot be scored again. Otherwise it is bfloat16 if the
    hardware computes in that and the weights are stored so, and float32 if not.

    The last two are functions, and are called in that order and only if they matter. To learn how weights are
    stored can take a request to the hub, and a run on a CPU never needs that.
    """
    if setting != "auto":
        return setting
    if used_before:
        return used_before
    return "bfloat16" if computes_bfloat16() and is_stored_in_bfloat16() else "float32"


def precision_here(model: ResolvedModel, setting: PrecisionSetting) -> Precision:
    """Return the precision for a model that this process loads itself, outside the workflow."""
    whole = model.adapted or model
    has_config = whole.place in ("hub", "folder")  # unlike a GGUF file, a built-in model or a server
    return decide_precision(
        setting,
        computes_bfloat16=has_bfloat16_gpu if has_config else lambda: False,
        is_stored_in_bfloat16=lambda: stores_bfloat16(Path(str(whole.folder))),
    )


def training_precision(is_lora: bool, is_mixed: bool, is_on_cuda: bool, is_adapter: bool) -> Precision:
    """Return the precision that a base model is trained in. Its checkpoint is always stored in float32.

    Weights that are trained need float32. LoRA's base is frozen, so with mixed precision it can be bfloat16,
    unless it is itself an adapter, which must first be merged.
    """
    return "bfloat16" if is_lora and is_mixed and is_on_cuda and not is_adapter else "float32"


def precision_in_memory(precision: Precision, is_on_gpu: bool) -> Precision:
    """Return the precision that the weights are read in, which decides how much memory a job needs.

    On a CPU they are always read in float32. For bfloat16, the linear layers are rounded afterwards.
    """
    return precision if is_on_gpu else "float32"
