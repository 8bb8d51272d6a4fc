"""The pruning stage's config section, result paths and jobs."""

from typing import Annotated

from pydantic import Field

from senselens.study.config import Count, Some, StageSettings
from senselens.study.resources import ANALYSIS_BYTES, Work
from senselens.study.stage import Stage
from senselens.study.study import Study, needs_weights

from .names import Order

CURVES = "results/pruning/{task}/{model}.csv"
OUTCOMES = "results/pruning/{task}/{model}/outcomes.csv"
HEAD_ORDERS = "results/pruning/{task}/{model}/orders.csv"


class Settings(StageSettings):
    orders: Some[Order] = [
        "random",
        "position-entropy",
        "size-entropy",
        "least-important",
        "most-important",
        "induction",
    ]
    fractions: Some[Annotated[float, Field(ge=0, le=1)]] = [tenths / 10 for tenths in range(10)]
    random_seeds: Count = 20
    items: Count = 100
    order_items: Count = 64


def pruning_work(study: Study, task: str, model: str) -> Work:
    settings: Settings = study.sections["pruning"]
    points = len(settings.fractions) * (len(settings.orders) + settings.random_seeds)
    return study.work(model, task, points * study.item_count(task, settings.items), ANALYSIS_BYTES)


PRUNING = Stage("pruning", Settings, unsupported_reason=needs_weights)
