"""The precision of each model of a study. The planner decides it once, by the rule in models/precision.py."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from senselens.errors import UserError
from senselens.files import digest, read_json, write_json
from senselens.models.precision import decide_precision
from senselens.models.spec import Precision, PrecisionSetting
from senselens.models.stored_precision import is_stored_in_bfloat16
from senselens.study.study import Study
from senselens.workflow.terminal import tell

HANDED_OVER = Path(".snakemake/senselens/precisions")  # from the planner to the jobs on a cluster
MOST_NAMED = 3


class Group(NamedTuple):
    """The models that share one decision. Within a series, a change of precision would look like training."""

    kind: Literal["folder", "revisions", "model"]  # a series in a folder, one on the hub, or a single model
    name: str
    setting: PrecisionSetting  # as the config has it


@dataclass
class Precisions:
    """The precision of each of a study's models, decided when it is first needed."""

    study: Study
    computes_bfloat16: Callable[[], bool]  # whether the jobs get GPUs that do
    is_planner: bool = True
    decided: dict[Group, Precision] = field(default_factory=dict)

    def of(self, model: str) -> Precision:
        """Return the precision that the model is scored in."""
        if (group := self.group_of(model)) not in self.decided:
            handed_over = HANDED_OVER / digest(group)
            is_handed_over = not self.is_planner and handed_over.exists()
            self.decided[group] = read_json(handed_over) if is_handed_over else self.decide(group)
        return self.decided[group]

    def group_of(self, model: str) -> Group:
        """Return the group whose decision holds for a model."""
        spec, setting = self.study.base(model), self.study.precision(model)
        if self.study.tuning(model) or not spec.series:
            return Group("model", model, setting)
        if spec.history:  # an earlier run in the same folder shares the decision
            return Group("folder", self.study.checkpoints[spec.name].run.config_entry, setting)
        return Group("revisions", spec.series, setting)

    def decide(self, group: Group) -> Precision:
        folders = {folder.name: folder for folder in self.study.folders}
        return decide_precision(
            group.setting,
            used_before=folders[group.name].remembered_precision() if group.kind == "folder" else None,
            computes_bfloat16=self.computes_bfloat16,
            is_stored_in_bfloat16=lambda: self.is_stored_in_bfloat16(group),
        )

    def is_stored_in_bfloat16(self, group: Group) -> bool:
        """Return whether all of the group's weights are. A fine-tuned model is stored in float32."""
        study = self.study
        if group.kind != "model":
            specs = [spec for name, spec in study.models.items() if self.group_of(name) == group]
        elif study.tuning(group.name):
            return False
        else:
            specs = [study.base(group.name)]
        with_weights = [spec for spec in specs if spec.place != "deleted"]
        try:
            return bool(with_weights) and all(map(is_stored_in_bfloat16, with_weights))
        except UserError as error:
            tell(f"Warning: {group.name} is planned in float32, as its config could not be read. {error}")
            return False

    def remember(self) -> None:
        """Record what `auto` stands for in each folder of checkpoints, so that it never changes there."""
        with_auto = {
            group.name: model
            for model in self.study.checkpoints
            if (group := self.group_of(model)).kind == "folder" and group.setting == "auto"
        }
        for folder in (folder for folder in self.study.folders if folder.name in with_auto):
            folder.remember_precision(self.of(with_auto[folder.name]))

    def hand_over(self) -> None:
        """Write the decisions down for a cluster's jobs, each of which reads the Snakefile again.

        A job must not decide for itself. It sees other GPUs or none, and may have no network.
        """
        for group, precision in self.decided.items():
            write_json(HANDED_OVER / digest(group), precision)

    def in_words(self, models: Iterable[str]) -> str:
        """Return, for example, "float32", or "bfloat16 (olmo) and float32 (gpt2, my-run)"."""
        names_by_precision: dict[Precision, set[str]] = {}
        for model in models:
            names_by_precision.setdefault(self.of(model), set()).add(self.group_of(model).name)
        if len(names_by_precision) == 1:
            return next(iter(names_by_precision))
        in_order = sorted(names_by_precision.items())
        return " and ".join(f"{precision} ({some_of(names)})" for precision, names in in_order)


def some_of(names: set[str]) -> str:
    """Return the first few names, as in "a, b, c and 2 more"."""
    unnamed = len(names) - MOST_NAMED
    return ", ".join(sorted(names)[:MOST_NAMED]) + (f" and {unnamed} more" if unnamed > 0 else "")
