"""Tells whether the matches of a pattern are seeds, checkpoints or separate models, by their names."""

import os
import re
from pathlib import Path

from senselens.errors import UserError
from senselens.files import matching_paths, user_path
from senselens.models.folders import step_in
from senselens.study.seeds import may_be_run

SEED_WILDCARD = re.compile(r"(?i)(^|[-_./])(?P<word>s|seed)[-_=]?[*?[]")
# Such as s0, seed=12 or seed_a.
SEED = re.compile(r"(?i)(?:^|(?<=[-_./]))(?:(?:s|seed)[-_=]?\d+|seed(?!s)[-_=]?[a-z](?![a-z]))")
DATE = re.compile(r"[-_.T:\d]*")
STEP_WORD = re.compile(r"(?i)stage|step|checkpoint|ckpt|iter|epoch")


def runs_matching(pattern: str) -> list[Path]:
    """Return the matches that may be models or results."""
    return list(filter(may_be_run, matching_paths(user_path(pattern))))


def variant_and_seed(path: Path, shared_start: str) -> tuple[str, str] | None:
    """Return, for example, ("runs/new-*-7b", "s0"), or None if the path names no seed.

    A seed within `shared_start`, which all the matches have, is not the one that tells them apart. A date
    after the seed does not make another variant.
    """
    text = str(path.with_suffix("") if path.is_file() else path)
    for seed in SEED.finditer(text):
        if seed.end() >= min(len(shared_start), len(text)):
            rest = text[seed.end() :].partition("/")[0]
            return f"{text[: seed.start()]}*{'' if DATE.fullmatch(rest) else rest}", seed[0]
    return None


def names_seeds(pattern: str) -> bool:
    """Return whether a pattern's matches are the seeds of one variant, as for runs/old-s* or seed_*/final.

    A mean over different models would be a wrong figure, and a verdict on seeds as single models would ignore
    the noise between seeds. So a pattern that may be either is refused. llama-s* plainly gives the separate
    models llama-sft and llama-small.
    """
    if not (wildcard := SEED_WILDCARD.search(pattern)):
        return False
    paths, says_seed = runs_matching(pattern), wildcard["word"].lower() == "seed"
    if len(paths) < 2:
        return says_seed or all(SEED.search(str(path)) for path in paths)
    shared_start = os.path.commonprefix(list(map(str, paths)))  # noqa: RUF071 (by characters)
    seeds = {seed for path in paths if (seed := variant_and_seed(path, shared_start))}
    if len(seeds) == len(paths) and len({variant for variant, _ in seeds}) == 1:
        return True
    if not (seeds or says_seed):
        return False
    shown = ", ".join(map(str, paths[:6])) + (", and more" if paths[6:] else "")
    raise UserError(
        f"The matches of {pattern} are not named like the seeds of one variant: {shown}. Give each variant a "
        "pattern of its own, such as 'old-s[0-9]', or list its seeds under `runs` in a config. If they are "
        "separate models, name each one."
    )


def names_several_runs(pattern: str) -> bool:
    """Return whether the matches' names differ before their steps, as a-step100 and b-step200 do."""
    names = (path.stem if path.is_file() else path.name for path in matching_paths(user_path(pattern)))
    return len({STEP_WORD.split(name)[0] for name in names if step_in(name) and STEP_WORD.search(name)}) > 1


def names_checkpoints(pattern: str) -> bool:
    """Return whether the matches are of one run, and each has a step of its own in its name."""
    names = [path.stem for path in matching_paths(user_path(pattern))]
    steps = {None if name.isdecimal() else step_in(name) for name in names}
    return None not in steps and len(steps) == len(names) and not names_several_runs(pattern)
