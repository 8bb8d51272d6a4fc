"""What a run's held-out training items say about it."""

from typing import Any

FEWEST_TO_JUDGE = 30
TOO_FEW, AT_CHANCE, ADDED_NOTHING = "too few to judge", "at chance", "training added nothing"


def held_out_verdict(record: dict[str, Any]) -> str:
    """It is empty for a run that learnt. Release 1 recorded `at_chance` for any number of items."""
    if record["validation_items"] < FEWEST_TO_JUDGE:
        return TOO_FEW + ", and step 0 was kept" * (record.get("best_step") == 0)
    if record.get("best_step") == 0:
        return ADDED_NOTHING
    return AT_CHANCE if record["at_chance"] else ""
