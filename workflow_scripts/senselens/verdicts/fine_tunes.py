"""The test of a fine-tune against its base. Every table that has this pair uses it, so they all agree."""

from senselens.results.manifest import Manifest
from senselens.results.subjects import Subject
from senselens.statistics.compare import Comparison
from senselens.verdicts.judging import PairedTest


def tuned_one_of(first: Subject, second: Subject) -> Subject | None:
    """Return the one of the two that the workflow fine-tuned from the other, if there is one."""
    for tuned, base in ((first, second), (second, first)):
        if tuned.fine_tune and tuned.fine_tune.base == base.name and not tuned.is_kept_step:
            return tuned
    return None


def fine_tune_test(manifest: Manifest, tuned: Subject, comparison: Comparison) -> PairedTest:
    """Return the test of a fine-tune's gain, with p multiplied by the number of fine-tunes on its task.

    A reader picks the best of those. A mean over seeds is corrected for the number of recipes instead.
    """
    task = tuned.fine_tune.task if tuned.fine_tune else None
    rivals = [
        subject
        for subject in manifest.subjects.values()
        if subject.fine_tune and subject.fine_tune.task == task
    ]
    count = len({rival.seed_group or rival for rival in rivals}) if tuned.is_seed_mean else len(rivals)
    return PairedTest(comparison, family=object(), family_count=count)
