"""Opens a model of any kind as a scorer. Each kind's libraries are imported only when it is needed."""

from senselens.models.resolved import ResolvedModel
from senselens.models.spec import Precision
from senselens.scoring.encode import TextEncoder
from senselens.scoring.scorer import Scorer, local_scorer


def open_scorer(resolved: ResolvedModel, precision: Precision = "float32", eager: bool = False) -> Scorer:
    """Load a model of any kind, or connect to its server, and return its scorer."""
    if resolved.loader:
        from senselens.scoring.loader import scorer_from_loader

        return scorer_from_loader(resolved)
    if resolved.place == "server":
        from senselens.engines.server import ServerEngine

        return Scorer(resolved.name, ServerEngine(resolved), TextEncoder(resolved), cached=True)
    from senselens.models.load import load

    return local_scorer(load(resolved, precision, eager=eager), cached=True)
