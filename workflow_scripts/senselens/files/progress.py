"""A progress bar that `senselens run` can follow from another process."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

FILE_VARIABLE = "SENSELENS_PROGRESS_FILE"


class Progress(tqdm):
    """A tqdm bar. In a job of the workflow, it also writes the share that is done to a file, as `0.25`."""

    def display(self, *arguments: Any, **options: Any) -> None:
        super().display(*arguments, **options)
        if self.total and FILE_VARIABLE in os.environ:
            with suppress(OSError):  # a full disk is reported when the result is written
                Path(os.environ[FILE_VARIABLE]).write_text(str(self.n / self.total), encoding="utf-8")
