"""The config's keys and defaults. config.yaml repeats the defaults with comments; a test keeps both equal."""

from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag

from senselens.models.spec import Precision
from senselens.pairs.methods import JUDGE, METHODS, PROPOSER
from senselens.pruning.names import Order
from senselens.tasks.own_spec import OwnTask

T = TypeVar("T")


def as_list(value: Any) -> Any:
    """One value stands for a list of it, as in `--config shots=5`, and no value for an empty list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def no_switch(value: Any) -> Any:
    if isinstance(value, bool):  # which would count as 0 or 1
        raise ValueError("this takes a number, not true or false.")
    return value


Many = Annotated[list[T], BeforeValidator(as_list)]
Some = Annotated[list[T], Field(min_length=1), BeforeValidator(as_list)]
Count = Annotated[int, Field(ge=1), BeforeValidator(no_switch)]
Index = Annotated[int, Field(ge=0), BeforeValidator(no_switch)]
Seed = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(no_switch)]
Stage = Literal["accuracy", "finetune", "robustness", "attention", "pruning", "probing"]
STAGES: tuple[Stage, ...] = get_args(Stage)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class ModelEntry(Section):
    name: str | None = None
    id: str | None = None
    path: str | None = None
    revision: str | None = None
    url: str | None = None
    key_variable: str | None = None
    shots: Some[Index] | None = None
    heads_off: list[tuple[Index, Index]] = []
    trust_remote_code: bool = False
    allow_pickle: bool = False


class Grid(Section):
    """Reasoning tasks, one for each k or depth and each size."""

    family: Literal["kth", "deduction", "proofwriter", "entailmentbank"]
    k: Some[Count] | None = None
    depth: Some[Index] | None = None
    size: Some[Count]


def task_shape(entry: Any) -> str:
    if isinstance(entry, dict | BaseModel):
        return "<grid>" if "family" in dict(entry) else "<own>"
    return "<name>"


def model_shape(entry: Any) -> str:
    return "<entry>" if isinstance(entry, dict | BaseModel) else "<name>"


Name = Annotated[str, Tag("<name>")]
TaskEntry = Annotated[
    Name | Annotated[Grid, Tag("<grid>")] | Annotated[OwnTask, Tag("<own>")], Discriminator(task_shape)
]


class Finetune(Section):
    model: Some[str]
    task: Some[TaskEntry]
    recipe: Some[str] = ["quick"]
    seeds: Some[Seed] | None = None


class Narrowed(Section):
    models: Many[str] | None = None
    tasks: Many[str] | None = None


class Accuracy(Narrowed):
    choices_alone: bool = True
    shards: Count | None = None


class PairsFile(Section):
    name: str
    task: str
    file: str


class Robustness(Narrowed):
    methods: Many[str] = list(METHODS)
    count: Count = 100
    pairs: Many[PairsFile] = []
    judge: str = JUDGE
    proposer: str = PROPOSER


class Attention(Narrowed):
    rows: Many[Index] | None = None
    texts: Many[str] = []
    items: Count = 64
    layer: Index | None = None
    max_megabytes: float = Field(default=1024, gt=0)


class Pruning(Narrowed):
    orders: Some[Order] = [
        "random",
        "position-entropy",
        "size-entropy",
        "least-important",
        "most-important",
        "induction",
    ]
    fractions: Some[Annotated[float, Field(ge=0, le=1)]] = [tenths / 10 for tenths in range(10)]
    random_seeds: Count = 3
    items: Count = 100
    order_items: Count = 64


class Probing(Narrowed):
    shots: Some[Index] = [0]
    items: Count = 1024
    neighbours: Count = 8
    folds: int = Field(default=5, ge=2)


class Config(Section):
    stages: Many[Stage] = list(STAGES)
    models: Many[Annotated[Name | Annotated[ModelEntry, Tag("<entry>")], Discriminator(model_shape)]] = [
        "EleutherAI/gpt-neo-125m"
    ]
    tasks: Many[TaskEntry] = ["starter-choice", "starter-blank", "starter-yesno"]
    data_dir: str | None = None
    limit: Count | None = None
    sample: Count | None = None
    shots: Some[Index] = [0]
    seed: Seed = 0
    precision: Precision = "float32"
    finetune: Many[Finetune] = [
        Finetune(model=["gpt-neo-125m"], task=["starter-choice"], recipe=["few-items"]),
        Finetune(model=["tiny-neo"], task=["kth-k2-s4"], recipe=["scratch"]),
    ]
    recipes: dict[str, dict[str, Any]] = {}
    accuracy: Accuracy = Accuracy()
    robustness: Robustness = Robustness()
    attention: Attention = Attention()
    pruning: Pruning = Pruning()
    probing: Probing = Probing()
