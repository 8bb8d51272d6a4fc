"""The names of the study in this folder, for a command that runs outside the workflow."""

from pathlib import Path

from senselens.errors import UserError, warn
from senselens.models.fetch import fetch
from senselens.models.resolved import ResolvedModel, read_resolved
from senselens.models.spec import ONLY_RESULTS
from senselens.stages import STAGES
from senselens.study.build import build_study
from senselens.study.study import Study
from senselens.workflow.read_config import read_config

CONFIG = Path("config.yaml")


def study_here() -> Study | None:
    """Return the study in this folder's config.yaml, or None if there is none.

    The file may be another program's, so a fault in it does not stop the command.
    """
    try:
        return build_study(read_config([CONFIG], {}), STAGES) if CONFIG.is_file() else None
    except UserError as error:
        warn(f"The names in {CONFIG} are not used, because it has an error. {error}")
        return None


def model_in_study(study: Study, name: str) -> ResolvedModel | None:
    """Return the model that the study lists or fine-tunes under this name, or else None.

    A series stands for its last checkpoint.
    """
    if name in study.models or name in study.series:
        if study.base(name).place == "deleted":
            raise UserError(f"The weights of {name} have been deleted. Choose another checkpoint.")
        if study.base(name).place == "results":
            raise UserError(f"{name} cannot answer a question, because {ONLY_RESULTS}. Choose another model.")
        return fetch(study.base(name))
    if Path(name).exists() or not study.tuning(name):
        return None
    if not (path := Path(study.model_file(name))).exists():
        raise UserError(f"{name} has not been trained yet. Train it with: senselens run {path}")
    return read_resolved(path)
