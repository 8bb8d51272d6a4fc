"""The config entry for a user's own questions."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from senselens.tasks.spec import TaskSpec

Labels = Literal["from0", "from1", "letter", "text"]
Part = Literal["question", "sentence", "context", "choices", "answer"]


class OwnTask(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str
    eval: str = Field(min_length=1)  # a file, or a split of `dataset`
    train: str | None = Field(default=None, min_length=1)
    dataset: str | None = Field(default=None, min_length=1)  # on the Hugging Face hub
    config: str | None = None  # of `dataset`
    sheet: str | None = None  # of `eval`
    train_sheet: str | None = None
    columns: dict[Part, str | list[str] | None] = {}  # where names do not say; None if no column has the part
    template: str | None = None
    labels: Labels | None = None

    @model_validator(mode="after")
    def _settings_fit_together(self) -> "OwnTask":
        if self.config is not None and self.dataset is None:
            raise ValueError("`config` names a part of a hub data set. Set `dataset` too, or remove it.")
        if self.dataset is not None and (self.sheet is not None or self.train_sheet is not None):
            raise ValueError("A hub data set has no sheets. Remove `sheet` and `train_sheet`.")
        if self.train_sheet is not None and self.train is None:
            raise ValueError("`train_sheet` needs `train`, the workbook that holds it.")
        if (self.train, self.train_sheet) == (self.eval, self.sheet):
            raise ValueError("`train` is the same as `eval`. Remove it, and a seeded half is used instead.")
        for part, column in self.columns.items():
            if isinstance(column, list) and (part != "choices" or len(column) < 2):
                raise ValueError(f"`columns.{part}` takes one name; only `choices` takes two or more.")
        return self

    def spec(self, seed: int = 0) -> TaskSpec:
        settings = self.model_dump(exclude={"name"}, exclude_defaults=True)
        return TaskSpec(self.name, "questions", settings, has_train=self.train is not None)
