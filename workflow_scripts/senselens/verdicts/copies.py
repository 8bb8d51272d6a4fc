"""Finds checkpoints and seeds that score exactly alike, and so are probably copies of one set of weights."""

from collections.abc import Hashable, Sequence

import numpy as np

from senselens.errors import warn
from senselens.results.evaluation import Evaluation, last_of_each_run
from senselens.results.subjects import Run, SeedGroup, Subject

DIGITS = 4  # of a log-probability, up to which two scores count as equal


def repeated_checkpoints(evaluations: Sequence[Evaluation]) -> dict[Subject, Subject]:
    """Return each checkpoint that has the scores of an earlier one in its run, with that earlier one."""
    copies: dict[Subject, Subject] = {}
    seen: dict[Hashable, list[tuple[Subject, np.ndarray]]] = {}
    for evaluation in evaluations:
        scores = evaluation.raw_scores
        if scores is None or evaluation.subject.fine_tune:  # A fine-tune's last steps hardly move.
            continue
        earlier = seen.setdefault(
            (evaluation.task, evaluation.subject.entry, evaluation.shots, scores.shape), []
        )
        for original, other in earlier:
            # The first score is a quick test, which spares most comparisons of whole arrays.
            if (
                abs(scores[0, 0] - other[0, 0]) <= 10**-DIGITS
                and not (abs(scores - other) > 10**-DIGITS).any()
            ):
                copies[evaluation.subject] = original
                break
        earlier.append((evaluation.subject, scores))
    if copies:
        pairs = "; ".join(f"{copy.name} as {original.name}" for copy, original in copies.items())
        warn(f"These checkpoints score exactly the same, so their weights may be the same: {pairs}.")
    return copies


def repeated_seeds(evaluations: Sequence[Evaluation]) -> set[Run | str]:
    """Return the seeds that end with the scores of an earlier seed.

    They would hide the noise between seeds.
    """
    final_scores: dict[tuple[SeedGroup, Run | str], bytes] = {}
    for evaluation in last_of_each_run(evaluations):
        if (
            evaluation.subject.seed_group
            and evaluation.raw_scores is not None
            and not evaluation.subject.is_kept_step
        ):
            seed = evaluation.subject.seed_group, evaluation.subject.entry
            final_scores[seed] = final_scores.get(seed, b"") + evaluation.raw_scores.round(DIGITS).tobytes()
    names = {evaluation.subject.entry: evaluation.subject.entry_name for evaluation in evaluations}
    originals: dict[tuple[SeedGroup, bytes], Run | str] = {}
    copies = set()
    for (group, entry), scores in final_scores.items():
        if (original := originals.setdefault((group, scores), entry)) != entry:
            warn(f"{names[entry]} scores exactly as {names[original]} does, so the two count as one seed.")
            copies.add(entry)
    return copies
