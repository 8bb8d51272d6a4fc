"""The config keys that all stages share: the models, the tasks, and how they are scored."""

import re
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag

from senselens.models.spec import PrecisionSetting
from senselens.results.manifest import DEFAULT_MARGIN, Setting
from senselens.tasks.held_out import TextTask
from senselens.tasks.lm_eval_tasks import LmEvalTask
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.spec import ShotDraw

T = TypeVar("T")
CACHE = "results/cache"
Metric = Literal["acc", "acc_norm", "acc_pmi"]
BUILT_IN_HEADLINES = (*get_args(Metric), "bits_per_byte")


def as_list(value: Any) -> Any:
    """Return one value as a list of it, as for `--config shots=5`, and no value as an empty list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):  # which would count as 0 or 1
        raise ValueError("this takes a number, not true or false.")
    return value


def as_folder(value: Any) -> Any:
    """Return the cache's folder. `cache: true` is the usual folder, and `cache: false` is none."""
    return {"true": CACHE, "false": None, "off": None}.get(str(value).lower(), value)


def as_setting(value: Any) -> Any:
    """Return a label as a number if it is one. YAML reads 1e-4 as text, and `--config` every number."""
    if not isinstance(value, Setting):
        raise ValueError("a setting is one number or one text.")
    if isinstance(value, str) and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
        return int(value) if value.isdecimal() else float(value)
    return value


Many = Annotated[list[T], BeforeValidator(as_list)]
Some = Annotated[list[T], Field(min_length=1), BeforeValidator(as_list)]
Count = Annotated[int, Field(ge=1), BeforeValidator(not_a_boolean)]
Index = Annotated[int, Field(ge=0), BeforeValidator(not_a_boolean)]
Seed = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(not_a_boolean)]


class Keys(BaseModel):
    """A section of the config, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class ModelEntry(Keys):
    name: str | None = None
    id: str | None = None
    path: str | None = None
    loader: str | None = None
    revision: str | None = None
    url: str | None = None
    key_variable: str | None = None
    shots: Some[Index] | None = None
    heads_off: list[tuple[Index, Index]] = []
    trust_remote_code: bool = False
    allow_pickle: bool = False
    base: str | None = None
    tokenizer: str | None = None
    chat: bool = False
    system: str | None = None
    chat_options: dict[str, Any] = {}
    one_run: bool = False
    moved_from: str | None = None
    runs: Some[str] | None = None
    precision: PrecisionSetting | None = None
    revisions: Some[str] | None = None
    finished: bool = False
    tokens_per_step: Count | None = None
    settings: dict[str, Annotated[Setting, BeforeValidator(as_setting)]] = {}


class WithShots(BaseModel):
    """The key with which any task's entry can set its own shots."""

    shots: Some[Index] | None = None


class WithWindow(BaseModel):
    window: Count | None = None  # for text: the tokens that every model reads at once
    repeat_bos: bool = False  # for text: whether every window starts with the BOS token


class BuiltIn(Keys, WithShots, WithWindow):
    name: str
    revision: str | None = None  # of its data set on the hub


class OwnEntry(OwnTask, WithShots): ...


class LmEvalEntry(LmEvalTask, WithShots, WithWindow): ...


class TextEntry(TextTask, WithWindow):
    sample: Count | None = None  # of its documents. The study's `sample` leaves them whole.


class Grid(Keys, WithShots):
    """Reasoning tasks, one for each k or depth and each size."""

    family: Literal["kth", "deduction", "proofwriter", "entailmentbank"]
    k: Some[Count] | None = None
    depth: Some[Index] | None = None
    size: Some[Count]


def task_shape(entry: Any) -> str:
    """Return which kind of entry in `tasks` this is, by its keys. The kinds are the tags of `TaskEntry`."""
    if not isinstance(entry, dict | BaseModel):
        return "<name>"
    keys = dict(entry).keys()
    if {"name"} < keys <= BuiltIn.model_fields.keys():
        return "<built-in>"
    shapes = {"family": "<grid>", "lm_eval": "<lm-eval>", "text": "<text>"}
    return next((shape for key, shape in shapes.items() if key in keys), "<own>")


def model_shape(entry: Any) -> str:
    return "<entry>" if isinstance(entry, dict | BaseModel) else "<name>"


Name = Annotated[str, Tag("<name>")]
TaskEntry = Annotated[
    Name
    | Annotated[Grid, Tag("<grid>")]
    | Annotated[BuiltIn, Tag("<built-in>")]
    | Annotated[OwnEntry, Tag("<own>")]
    | Annotated[TextEntry, Tag("<text>")]
    | Annotated[LmEvalEntry, Tag("<lm-eval>")],
    Discriminator(task_shape),
]


class StageSettings(Keys):
    """A stage's section of the config. Any stage can be narrowed to some models and tasks."""

    models: Many[str] | None = None
    tasks: Many[str] | None = None


class AccuracySettings(StageSettings):
    """The section `accuracy`. It stands here because every stage goes by its `metric`."""

    choices_alone: bool = True
    generate: bool = True
    shards: Count | None = None
    metric: str | dict[str, str] | None = None  # one of BUILT_IN_HEADLINES, or a metric of a log
    higher_is_better: dict[str, bool] = {}
    reference: str | None = None
    tensorboard: str | None = None
    margin: Annotated[float, Field(ge=0, lt=0.5)] = DEFAULT_MARGIN
    margin_bits: Annotated[float, Field(ge=0)] = DEFAULT_MARGIN


class FinetuneEntry(Keys):
    model: Some[str]
    task: Some[TaskEntry]
    recipe: Some[str] = ["auto"]
    seeds: Some[Seed] | None = None
    also_on: Many[TaskEntry] = []


class Config(Keys):
    """The keys that all stages share. workflow/read_config.py adds each stage's own keys to these."""

    stages: Many[str] = []
    models: Many[Annotated[Name | Annotated[ModelEntry, Tag("<entry>")], Discriminator(model_shape)]] = [
        "EleutherAI/gpt-neo-125m"
    ]
    tasks: Many[TaskEntry] = ["starter-choice", "starter-blank", "starter-yesno"]
    data_dir: str | None = None
    limit: Count | None = None
    sample: Count | None = None
    shots: Some[Index] = [0]
    shot_draw: ShotDraw = "per-item"
    seed: Seed = 0
    precision: PrecisionSetting = "auto"
    cache: Annotated[str | None, BeforeValidator(as_folder)] = CACHE
    finetune: Many[FinetuneEntry] = []
    recipes: dict[str, dict[str, Any]] = {}
    accuracy: AccuracySettings = AccuracySettings()
