"""The held-out training items: which step they choose, and whether they show that anything was learnt."""

from typing import Any

import numpy as np
from scipy.stats import binomtest

from senselens.items import Item
from senselens.scoring.graders import Graded, answer_items
from senselens.scoring.scorer import Scorer

History = list[dict[str, float]]  # Trainer's log
FEWEST_TO_JUDGE = 30
TOO_FEW, AT_CHANCE, ADDED_NOTHING = "too few to judge", "at chance", "training added nothing"


def held_out_verdict(record: dict[str, Any]) -> str:
    """Return the doubt that a checkpoint's validation items raise about its training, or "" if it learnt."""
    if record["validation_items"] < FEWEST_TO_JUDGE:
        return TOO_FEW + (", and step 0 was kept" if record["best_step"] == 0 else "")
    if record["best_step"] == 0:
        return ADDED_NOTHING
    return AT_CHANCE if record["at_chance"] else ""


def validate(scorer: Scorer, items: list[Item]) -> dict[str, float]:
    """Score the items as the finished model would be scored, whatever the objective."""
    return as_logged(answer_items(scorer, items, "acc"))


def as_logged(graded: Graded) -> dict[str, float]:
    """Return the validation loss and accuracy under the names that Trainer's log gives them."""
    measures = graded.measures
    loss, accuracy = (float(measures[name].values.mean()) for name in ("cross_entropy", "acc"))
    return {"eval_loss": loss, "eval_accuracy": accuracy}


def summarise_history(history: History, items: list[Item], has_new_head: bool = False) -> dict[str, Any]:
    """Return the best step, its figures and the loss curves, for the checkpoint's record.

    A new head starts from nothing. So it is kept only if it beats guessing, and is as accurate as step 0.
    """
    validations = [entry for entry in history if "eval_loss" in entry]
    best = min(validations, key=lambda entry: entry["eval_loss"])
    choices = np.array([len(item.options) for item in items])
    chance_loss = float(np.log(choices).mean())

    def beats_guessing(entry: dict[str, float]) -> bool:
        right = round(entry["eval_accuracy"] * len(choices))
        return binomtest(right, len(choices), (1 / choices).mean(), "greater").pvalue < 0.025

    if has_new_head and not (
        beats_guessing(best) and best["eval_accuracy"] >= validations[0]["eval_accuracy"]
    ):
        best = validations[0]
    is_flat = best["eval_loss"] > 0.97 * chance_loss and not beats_guessing(best)
    return {
        "best_step": best["step"],
        "best_epoch": int(epoch) if (epoch := round(best["epoch"], 2)) % 1 == 0 else epoch,
        "validation_loss": best["eval_loss"],
        "validation_accuracy": best["eval_accuracy"],
        "chance_loss": chance_loss,
        "at_chance": bool(is_flat and len(choices) >= FEWEST_TO_JUDGE),
        "curve": [
            {"step": entry["step"], "epoch": entry["epoch"], "split": split, "loss": entry[key]}
            for entry in history
            for split, key in (("training", "loss"), ("validation", "eval_loss"))
            if key in entry
        ],
    }
