"""The curves of each run, as TensorBoard events."""

from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from senselens.files import atomic_folder, write_json
from senselens.files.roles import ExtraOutput, Input, Output
from senselens.files.typed import read_typed
from senselens.grouping import group_by
from senselens.statistics.metrics import BITS
from senselens.verdicts.study import Verdicts


def write_events(out: Output, folder: ExtraOutput, verdicts: Input) -> None:
    """Replace --folder by one that has a folder for each run, as TensorBoard expects."""
    points = (headline for headline in read_typed(verdicts, Verdicts).headlines if headline.subject.run)
    by_run = group_by(points, lambda point: (point.subject.entry_name, point.scope.study_shots))
    with atomic_folder(folder) as partial:
        for (run, shots), headlines in by_run.items():
            with SummaryWriter(str(Path(partial, f"{run}, {shots}-shot" if shots else run))) as writer:
                for point in sorted(headlines, key=lambda point: point.subject.position):
                    estimates = {point.metric: point.estimate} | ({BITS: point.bits} if point.bits else {})
                    for metric, estimate in estimates.items():
                        writer.add_scalar(
                            f"{point.scope.task}/{metric}", estimate.value, round(point.subject.position)
                        )
    write_json(out, {"folder": folder})
