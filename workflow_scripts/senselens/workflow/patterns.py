"""Tells whether the matches of a pattern are seeds, checkpoints or separate models, by their names."""

import os
import re
from pathlib import Path

from senselens.errors import UserError
from senselens.files import matching_paths, user_path
from senselens.models.folders import step_in
from senselens.study.seeds import may_be_run

SEED_WILDCARD = re.compile(r"(?i)(^|[-_./])(s|seed)[-_=]?[*?[]")
SEED = re.compile(r"(?i)(?:^|(?<=[-_./]))(?:(?:s|seed)[-_=]?\d+|seed[-_=][a-z](?![a-z]))")  # s0 or seed_a
STEP_WORD = re.compile(r"(?i)stage|step|checkpoint|ckpt|iter|epoch")


def runs_matching(pattern: str) -> list[Path]:
    """Return the matches that may be models or results."""
    return list(filter(may_be_run, matching_paths(user_path(pattern))))


def variant_and_seed(path: str, shared_start: str) -> tuple[str, str] | None:
    """Return, for example, ("runs/new-", "s0"), or None if the path names no seed.

    A seed within `shared_start`, which all the matches have, is not the one that tells them apart.
    """
    seeds = (seed for seed in SEED.finditer(path) if seed.end() >= len(shared_start))
    return next(((path[: seed.start()], seed[0]) for seed in seeds), None)


def names_seeds(pattern: str) -> bool:
    """Return whether a pattern's matches are the seeds of one variant, as for runs/old-s* or seed_*/final.

    A mean over different models would be a wrong figure. So each match must name another seed, after the
    same start, and llama-s* does not pool llama-small and llama-sft. Seeds among other matches are refused,
    because a verdict on them as single models would ignore the noise between seeds.
    """
    if not SEED_WILDCARD.search(pattern):
        return False
    paths = list(map(str, runs_matching(pattern)))
    if len(paths) < 2:
        return all(map(SEED.search, paths))
    shared_start = os.path.commonprefix(paths)  # noqa: RUF071 (by characters)
    seeds = {seed for path in paths if (seed := variant_and_seed(path, shared_start))}
    variants = [variant for variant, _ in seeds]
    if len(seeds) == len(paths) and len(set(variants)) == 1:
        return True
    if len(set(variants)) == len(variants):
        return False
    shown = ", ".join(paths[:6]) + (", and more" if paths[6:] else "")
    raise UserError(
        f"{pattern} matches more than the seeds of one variant: {shown}. Give each variant a pattern that "
        "matches only its seeds, such as 'runs/old-s[0-9]*'."
    )


def names_checkpoints(pattern: str) -> bool:
    """Return whether each match has a step of its own in its name, after the same start.

    That holds for run-step100 and run-step200, but not for a-step100 and b-step200.
    """
    names = [path.stem for path in matching_paths(user_path(pattern))]
    steps = {None if name.isdecimal() else step_in(name) for name in names}
    starts = {STEP_WORD.split(name)[0] for name in names if STEP_WORD.search(name)}
    return None not in steps and len(steps) == len(names) and len(starts) <= 1
