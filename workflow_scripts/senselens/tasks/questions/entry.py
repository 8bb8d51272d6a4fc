"""The config entry for a user's own questions."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from senselens.files.text import LIKELY
from senselens.items import SLOT
from senselens.tasks.spec import TaskSpec

Labels = Literal["from0", "from1", "letter", "text"]
Match = Literal["normalised", "exact", "pattern"]
Part = Literal["question", "sentence", "context", "choices", "answer", "category", "group"]
Name = Annotated[str, Field(min_length=1)]
Source = Name | Annotated[list[Name] | list[dict[str, Any]], Field(min_length=1)]


class OwnTask(BaseModel):
    """An entry of `tasks` with `eval`. Its keys say where the questions lie, and how to read them."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str
    eval: Source  # a file, several, a pattern, a split of `dataset`, or the rows themselves
    train: Source | None = None
    dataset: Name | None = None  # on the Hugging Face hub
    config: str | None = None  # of `dataset`
    revision: Name | None = None  # of `dataset`: a commit, a tag or a branch
    sheet: str | None = None  # of `eval`
    train_sheet: str | None = None
    answers: Name | None = None  # a file with one answer on each line
    train_answers: Name | None = None
    encoding: str | None = None
    header: list[Name] | None = None  # for a file that has none
    columns: dict[Part, str | list[str] | None] = {}  # where names do not say; None if no column has the part
    template: str | None = None
    labels: Labels | None = None
    format: Literal["cloze", "letters", "open"] = "cloze"
    match: Match = "normalised"  # how a written answer is compared with the accepted ones
    space: bool | None = None  # before a choice; None goes by the script
    yes_no: tuple[Name, Name] | None = None

    @field_validator("template")
    @classmethod
    def _has_slots(cls, template: str | None) -> str | None:
        if template is not None and (not SLOT.search(template) or set("{}") & set(SLOT.sub("", template))):
            raise ValueError(
                f"The template {template!r} needs a slot such as {{question}}, and no other braces."
            )
        return template

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"There is no encoding '{encoding}'. Try {LIKELY}.") from None
        return encoding

    @model_validator(mode="after")
    def _settings_fit_together(self) -> "OwnTask":
        if (self.config is not None or self.revision) and self.dataset is None:
            raise ValueError("`config` and `revision` are for a hub data set. Set `dataset`, or remove them.")
        if self.dataset is not None and (self.sheet is not None or self.train_sheet is not None):
            raise ValueError("A hub data set has no sheets. Remove `sheet` and `train_sheet`.")
        if (self.train_sheet or self.train_answers) and self.train is None:
            raise ValueError("`train_sheet` and `train_answers` need `train`, the training questions.")
        if (self.train, self.train_sheet) == (self.eval, self.sheet):
            raise ValueError("`train` is the same as `eval`. Remove it, and a seeded half is used instead.")
        if "match" in self.model_fields_set and self.format != "open":
            raise ValueError(
                "`match` is for answers that the model writes. Set `format: open`, or remove it."
            )
        for part, column in self.columns.items():
            if isinstance(column, list) and (part != "choices" or len(column) < 2):
                raise ValueError(f"`columns.{part}` takes one name; only `choices` takes two or more.")
        return self

    def spec(self, seed: int = 0) -> TaskSpec:
        settings = self.model_dump(mode="json", exclude={"name", "format", "shots"}, exclude_defaults=True)
        settings |= {"seed": seed}
        if self.format == "open":
            settings |= {"format": "open"}
            return TaskSpec(self.name, "questions", settings, bool(self.train), kind="written")
        return TaskSpec(self.name, "questions", settings, bool(self.train), lettered=self.format == "letters")
