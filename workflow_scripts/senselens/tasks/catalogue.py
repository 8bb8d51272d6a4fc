"""The names of the built-in tasks. A new task is a module beside this one, and a line here."""

import re

from senselens.errors import UserError, suggest
from senselens.tasks import kth
from senselens.tasks.spec import TaskSpec

BENCHMARKS = {
    "piqa": "piqa",
    "winogrande": "winogrande",
    "hellaswag": "hellaswag",
    "storycloze": "storycloze",
    "boolq": "boolq",
    "openbookqa": "science",
    "openbookqa-fact": "science",
    "arc-easy": "science",
    "arc-challenge": "science",
}
STARTERS = ("starter-choice", "starter-blank", "starter-yesno")


def find_task(name: str, data_dir: str | None = None, seed: int = 0) -> TaskSpec:
    if name in BENCHMARKS:
        return TaskSpec(name, BENCHMARKS[name], {"data_dir": data_dir})
    if name in STARTERS:
        return TaskSpec(name, "starter")
    if match := re.fullmatch(r"kth-k(\d+)-s(\d+)", name):
        k, size = map(int, match.groups())
        if not (2 <= size <= kth.MAX_SIZE and 1 <= k <= size):
            raise UserError(
                f"Task {name} is impossible. Choose s from 2 to {kth.MAX_SIZE}, and k from 1 to s."
            )
        return TaskSpec(name, "kth", {"k": k, "size": size, "seed": seed}, statements="numbers")
    raise UserError(f"There is no task '{name}'. {suggest(name, [*BENCHMARKS, *STARTERS])}")
