"""From the config's entries under `tasks` to the tasks that they name."""

from dataclasses import replace
from pathlib import Path

from senselens.errors import UserError
from senselens.study.config import BuiltIn, Config, Grid
from senselens.study.entries import checked_name
from senselens.tasks.catalogue import FAMILIES, SUITES, at_revision, find_task
from senselens.tasks.held_out import TextTask
from senselens.tasks.lm_eval_tasks import LmEvalTask
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.spec import TaskSpec


def grid_names(grid: Grid) -> list[str]:
    """Return the names of a grid's tasks, such as kth-k2-s8 and kth-k4-s8."""
    wanted, other = ("k", "depth") if grid.family == "kth" else ("depth", "k")
    if getattr(grid, wanted) is None or getattr(grid, other) is not None:
        raise UserError(f"A grid of {grid.family} takes `{wanted}` and `size`.")
    letter = FAMILIES[grid.family]
    return [f"{grid.family}-{letter}{first}-s{size}" for first in getattr(grid, wanted) for size in grid.size]


def task_specs(
    entry: str | Grid | BuiltIn | OwnTask | LmEvalTask | TextTask, config: Config
) -> list[TaskSpec]:
    """Return the tasks that one entry of `tasks` stands for, with the entry's shots and other settings."""
    specs = named_specs(entry.name if isinstance(entry, BuiltIn) else entry, config)
    if isinstance(entry, BuiltIn) and entry.revision:
        if entry.name in SUITES:
            raise UserError(
                f"{entry.name} has several data sets. List its tasks, each with its own `revision`."
            )
        specs = [at_revision(specs[0], entry.revision)]
    shots = tuple(sorted(set(getattr(entry, "shots", None) or ())))
    text_settings = {
        key: getattr(entry, key) for key in ("window", "repeat_bos", "sample") if hasattr(entry, key)
    }
    return [replace(spec, shots=shots or spec.shots, **text_settings) for spec in specs]


def named_specs(entry: str | Grid | OwnTask | LmEvalTask | TextTask, config: Config) -> list[TaskSpec]:
    """Return the tasks that a name, a suite, a grid or a user's own entry stands for."""
    if isinstance(entry, OwnTask | LmEvalTask | TextTask):
        spec = entry.spec(config.seed) if isinstance(entry, OwnTask) else entry.spec()
        checked_name(spec.name)
        return [spec]
    if isinstance(entry, str) and Path(entry).suffix:
        raise UserError(f"A file of questions needs a name. Write it as {{name: mine, eval: {entry}}}.")
    names = grid_names(entry) if isinstance(entry, Grid) else SUITES.get(entry, [entry])
    return [find_task(name, config.data_dir, config.seed) for name in names]
