"""An entry with `runs` is a seed group. Each of its runs is one seed, and is a model or a training run."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from senselens.errors import UserError
from senselens.files import is_pattern, matching_paths, user_path
from senselens.files.sheets.tables import SUFFIXES
from senselens.models.folders import TrainingStep, step_in
from senselens.results.readers.plain_table import may_be_table
from senselens.study.config import ModelEntry


def parts_of(path: Path) -> tuple[str, ...]:
    """Return a path's parts. A file of results is named without its suffix."""
    is_results = path.is_file() and path.suffix.lower() in (".eval", *SUFFIXES)
    return (path.with_suffix("") if is_results else path).parts


def may_be_run(path: Path) -> bool:
    """Return whether a path may hold a model or its results. A job's log beside them does not."""
    return path.is_dir() or path.suffix in (".gguf", ".eval") or may_be_table(path)


def matching_runs(pattern: str, takes_any_file: bool) -> Iterator[tuple[str, str]]:
    """Yield the label and the path of each run that a pattern matches.

    The label is what the wildcards matched. For example, runs/s*/final gives s0 and s1.
    """
    parts = user_path(pattern).parts
    starred = [at - len(parts) for at, part in enumerate(parts) if glob.has_magic(part)]
    for path in matching_paths(user_path(pattern)):
        if takes_any_file or may_be_run(path):
            yield "-".join(parts_of(path)[at] for at in starred), str(path)


def labelled_runs(paths: list[str], takes_any_file: bool) -> list[tuple[str, str]]:
    """Return the label and the path of each run that `runs` names, by its path or by a pattern."""
    runs: list[tuple[str, str]] = []
    for text in paths:
        runs += matching_runs(text, takes_any_file) if is_pattern(text) else [(Path(text).name, text)]
    if len({user_path(text).resolve() for _, text in runs}) < len(runs):
        raise UserError("`runs` names one run twice. List each seed once.")
    if len({label for label, _ in runs}) < len(runs):  # as in [a/final, b/final]
        return [("-".join(Path(text).parts[-3:]).strip("/.-"), text) for _, text in runs]
    return runs


def refuse_checkpoints(runs: list[Path]) -> None:
    """Refuse seeds that are really the checkpoints of one run.

    Folders side by side with different steps are one run. With the same step, they may be seeds.
    """
    first: dict[Path, TrainingStep] = {}
    for path in runs:
        step = None if path.name.isdecimal() else step_in(path.name)
        if step and first.setdefault(path.parent, step) != step:
            raise UserError(
                f"The checkpoints in {path.parent} are one run, and not seeds. List each seed's folder."
            )


def runs_of(entry: ModelEntry) -> list[ModelEntry]:
    """Return an entry for each of an entry's `runs`. With `name: base`, runs/base-s0 is named base.s0."""
    if entry.runs is None:
        return [entry]
    if not entry.name or entry.id or entry.path or entry.url:
        raise UserError("An entry with `runs` needs a `name`, and takes no `id`, `path` or `url`.")
    runs, entries = labelled_runs(entry.runs, takes_any_file=bool(entry.loader)), []
    refuse_checkpoints([Path(text) for _, text in runs])
    for label, text in runs:
        short_label = re.sub(rf"^{re.escape(entry.name)}(?![A-Za-z])", "", label).lstrip("-_.") or label
        is_local = user_path(text).is_absolute() or Path(*Path(text).parts[:1]).exists()
        changed_keys = {
            "name": f"{entry.name}.{short_label}",
            "runs": None,
            "path" if is_local else "id": text,
        }
        entries.append(entry.model_copy(update=changed_keys))
    return entries
