"""How good a language model is, whether it improves, and what decided its answers.

The public Python interface is the names in `__all__`. Every other module and name may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from senselens.api import UserError, compare, load_model, load_task, score, summarise
    from senselens.integrations.callback import EvaluationCallback
    from senselens.integrations.evaluator import Evaluator

__all__ = [
    "EvaluationCallback",
    "Evaluator",
    "UserError",
    "compare",
    "load_model",
    "load_task",
    "score",
    "summarise",
]
INTEGRATIONS = {"EvaluationCallback": "integrations.callback", "Evaluator": "integrations.evaluator"}


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that planning a workflow does not wait for pandas."""
    if name not in __all__:
        raise AttributeError(f"module 'senselens' has no attribute '{name}'")
    return getattr(import_module(f"senselens.{INTEGRATIONS.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
