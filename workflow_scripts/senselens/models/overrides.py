"""Changes to a network that last for one `with` block, so that scoring leaves it as it was."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

Override = tuple[object, str, Any]  # an object, the name of one of its attributes, and the value to give it


@contextmanager
def overridden(overrides: Iterable[Override]) -> Iterator[None]:
    """Set these attributes for the block, and undo that afterwards."""
    with ExitStack() as undo:
        for owner, name, value in overrides:
            attributes = vars(owner)
            if name in attributes:
                undo.callback(attributes.__setitem__, name, attributes[name])
            else:
                undo.callback(attributes.pop, name, None)
            attributes[name] = value
        yield


def with_attention(network: Any, implementation: str) -> Iterator[Override]:
    """Yield the changes that give a network another attention function, such as "eager".

    Each module reads the name of its attention function from its own config.
    """
    configs = (getattr(module, "config", None) for module in network.modules())
    distinct = {id(config): config for config in configs if hasattr(config, "_attn_implementation")}
    for config in distinct.values():
        yield config, "_attn_implementation_internal", implementation
