"""The held-out training items: which step they choose, and whether they show that anything was learnt."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax
from scipy.stats import binomtest

from senselens.items import Item
from senselens.scoring.scored import Scorer

from .verdicts import FEWEST_TO_JUDGE

History = list[dict[str, float]]  # Trainer's log


@dataclass
class Validation:
    items: list[Item]

    def measure(self, scorer: Scorer) -> dict[str, float]:
        """Score the items as the finished model would be scored, whatever the objective."""
        answers = list(zip(scorer.score(self.items), self.items, strict=True))
        losses = np.array([-log_softmax(scored.scores)[item.gold] for scored, item in answers])
        right = np.mean([scored.scores.argmax() == item.gold for scored, item in answers])
        return {"eval_loss": float(losses.mean()), "eval_accuracy": float(right)}

    def outcome(self, history: History) -> dict[str, Any]:
        validations = [entry for entry in history if "eval_loss" in entry]
        best = min(validations, key=lambda entry: entry["eval_loss"])
        choices = np.array([len(item.options) for item in self.items])
        chance_loss = float(np.log(choices).mean())
        right = round(best["eval_accuracy"] * len(choices))
        beats_guessing = binomtest(right, len(choices), (1 / choices).mean(), "greater").pvalue < 0.025
        is_flat = best["eval_loss"] > 0.97 * chance_loss and not beats_guessing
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
