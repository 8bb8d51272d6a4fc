"""The curves of each run, as TensorBoard events."""

from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from senselens.files import atomic_folder, write_json
from senselens.files.roles import ExtraOutput, Input, Output
from senselens.files.typed import read_typed
from senselens.grouping import group_by
from senselens.statistics.metrics import BITS
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts


def add_scalars(writer: SummaryWriter, headline: Headline) -> None:
    """Write a checkpoint's headline metric and its bits per byte, under tags such as piqa/acc."""
    estimates = {headline.metric: headline.estimate} | ({BITS: headline.bits} if headline.bits else {})
    for metric, estimate in estimates.items():
        writer.add_scalar(f"{headline.scope.task}/{metric}", estimate.value, round(headline.subject.position))


def write_events(out: Output, folder: ExtraOutput, verdicts: Input) -> None:
    """Write each run's curves as TensorBoard events, in a folder for each run. --folder is replaced whole."""
    on_runs = (headline for headline in read_typed(verdicts, Verdicts).headlines if headline.subject.run)
    by_run = group_by(on_runs, lambda headline: (headline.subject.entry_name, headline.scope.study_shots))
    with atomic_folder(folder) as new_folder:
        for (run, shots), headlines in by_run.items():
            with SummaryWriter(str(Path(new_folder, f"{run}, {shots}-shot" if shots else run))) as writer:
                for headline in sorted(headlines, key=lambda headline: headline.subject.position):
                    add_scalars(writer, headline)
    write_json(out, {"folder": folder})
