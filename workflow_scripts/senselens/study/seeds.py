"""An entry with `runs` is one way of training. Each of its runs is a seed, and is a model or a series."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from senselens.errors import UserError
from senselens.files import matching_paths, user_path
from senselens.files.sheets.tables import SUFFIXES
from senselens.models.folders import TrainingStep, step_in
from senselens.results.readers.plain_table import may_be_table
from senselens.study.config import ModelEntry


def parts_of(path: Path) -> tuple[str, ...]:
    """Return a path's parts. A file of results is named without its suffix."""
    is_results = path.is_file() and path.suffix.lower() in (".eval", *SUFFIXES)
    return (path.with_suffix("") if is_results else path).parts


def labelled(pattern: str, takes_any_file: bool) -> Iterator[tuple[str, str]]:
    """Each run that a pattern finds, with its label. For example, runs/s*/final gives s0 and s1."""
    parts = user_path(pattern).parts
    starred = [at - len(parts) for at, part in enumerate(parts) if glob.has_magic(part)]
    for path in matching_paths(user_path(pattern)):
        if path.is_dir() or path.suffix in (".gguf", ".eval") or takes_any_file or may_be_table(path):
            yield "-".join(parts_of(path)[at] for at in starred), str(path)


def named_runs(given: list[str], takes_any_file: bool) -> list[tuple[str, str]]:
    found = [
        run
        for text in given
        for run in (
            labelled(text, takes_any_file)
            if glob.has_magic(text) and not user_path(text).exists()
            else [(Path(text).name, text)]
        )
    ]
    if len({user_path(text).resolve() for _, text in found}) < len(found):
        raise UserError("`runs` names one run twice. List each seed once.")
    if len({label for label, _ in found}) < len(found):  # as in [a/final, b/final]
        return [("-".join(Path(text).parts[-3:]).strip("/.-"), text) for _, text in found]
    return found


def refuse_checkpoints(runs: list[Path]) -> None:
    """Folders side by side with different steps are one run. With the same step, they may be seeds."""
    first: dict[Path, TrainingStep] = {}
    for path in runs:
        step = None if path.name.isdecimal() else step_in(path.name)
        if step and first.setdefault(path.parent, step) != step:
            raise UserError(
                f"The checkpoints in {path.parent} are one run, and not seeds. List each seed's folder."
            )


def runs_of(entry: ModelEntry) -> list[ModelEntry]:
    """An entry for each run. With `name: base`, the folder runs/base-s0 is named base.s0."""
    if entry.runs is None:
        return [entry]
    if not entry.name or entry.id or entry.path or entry.url:
        raise UserError("An entry with `runs` needs a `name`, and takes no `id`, `path` or `url`.")
    found, entries = named_runs(entry.runs, takes_any_file=bool(entry.loader)), []
    refuse_checkpoints([Path(text) for _, text in found])
    for label, text in found:
        short = re.sub(rf"^{re.escape(entry.name)}(?![A-Za-z])", "", label).lstrip("-_.") or label
        is_here = user_path(text).is_absolute() or Path(*Path(text).parts[:1]).exists()
        own = {"name": f"{entry.name}.{short}", "runs": None, "path" if is_here else "id": text}
        entries.append(entry.model_copy(update=own))
    return entries
