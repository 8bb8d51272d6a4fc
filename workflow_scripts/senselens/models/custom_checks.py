"""Tries a custom model on a few short rows, and refuses one whose log-likelihoods would be wrong."""

import numpy as np
import torch
from torch import Tensor

from senselens.errors import UserError
from senselens.models.custom import SHORTEST_ROW, CustomModel, load_line

LENGTH = 12  # tokens in a row of the probe
LOWEST_IDS = 256  # The probe takes its tokens from these, because the highest may be padding.
ONE_ROW_AT_A_TIME = load_line("lambda ids: torch.cat([net(row[None]) for row in ids])")


def probe_rows(vocabulary: int, window: int) -> Tensor:
    """Return three rows of random tokens, which are the same each time."""
    shape = 3, min(LENGTH, window)
    return torch.from_numpy(np.random.default_rng(0).integers(min(vocabulary, LOWEST_IDS), size=shape))


def allowed_error(model: CustomModel) -> float:
    """Return how far rounding may move the logits, as a share of their spread. A GPU may round to TF32."""
    if model.precision != "float32":
        return 0.1
    return 1e-4 if model.device.type == "cpu" else 0.01


def differ(model: CustomModel, first: Tensor, second: Tensor) -> bool:
    """Return whether two sets of log-probabilities differ by more than rounding. NaN is reported later."""
    is_possible = first.isfinite() & second.isfinite()  # a model may rule out its padded tokens
    if is_possible.sum() < 2:
        return False
    first, second = first[is_possible], second[is_possible]
    error = (first - second).square().mean().sqrt()
    return bool(error > 1e-5 + allowed_error(model) * first.std())


def check_custom_model(model: CustomModel) -> None:
    """Refuse a model that is random, sees later tokens or other rows, or gives no logits.

    New weights can hide such a fault, so a model that is being trained is checked before each use.
    """
    rows = probe_rows(model.vocabulary, model.window)
    half = max(SHORTEST_ROW, rows.shape[1] // 2)
    with_other_ending = torch.cat([rows[:1, :half], rows[1:2, half:]], 1)

    def log_probs(ids: Tensor) -> Tensor:
        return model.logits(ids)[0].float().log_softmax(-1).cpu()

    logits = model.first_logits.float()
    if (logits >= 0).all() and (logits.sum(-1) - 1).abs().max() < 0.01:
        raise UserError(
            "The model gives probabilities, and scoring needs logits. Take their logarithm:\n"
            f"    {load_line('lambda ids: net(ids).log()')}"
        )
    with model.running():
        alone = log_probs(rows[:1])
        if differ(model, alone, log_probs(rows[:1])):
            raise UserError(
                "The model gives other logits each time for the same tokens, even in evaluation mode. Switch "
                "its dropout or noise off when it is not training:\n"
                "    x = torch.nn.functional.dropout(x, p, training=self.training)"
            )
        if any(
            differ(model, alone[:half], log_probs(ids)[:half]) for ids in (with_other_ending, rows[:1, :half])
        ):
            raise UserError(
                "The model is not causal: its logits depend on later tokens, so its log-likelihoods would "
                "mean nothing. Mask its attention:\n"
                "    y = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)"
            )
        try:
            in_batch = log_probs(rows)
        except UserError as error:
            raise UserError(f"{error}\nTo give it one row at a time:\n    {ONE_ROW_AT_A_TIME}") from None
        if differ(model, alone, in_batch):
            raise UserError(
                "The model's logits for a text change with the other texts in its batch, as they do where "
                f"experts have a limited capacity. Give it one row at a time:\n    {ONE_ROW_AT_A_TIME}"
            )
