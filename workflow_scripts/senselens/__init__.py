"""How good a language model is, whether it improves, and what decided its answers.

The public Python interface is the names in `__all__`. Every other module and name may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from senselens.api import UserError, compare, load_model, load_task, score, summarise
    from senselens.integrations.callback import EvaluationCallback

__all__ = ["EvaluationCallback", "UserError", "compare", "load_model", "load_task", "score", "summarise"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that planning a workflow does not wait for pandas."""
    if name not in __all__:
        raise AttributeError(f"module 'senselens' has no attribute '{name}'")
    module = "senselens.integrations.callback" if name == "EvaluationCallback" else "senselens.api"
    return getattr(import_module(module), name)


def __dir__() -> list[str]:
    return __all__
