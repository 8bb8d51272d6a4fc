"""The probing stage's steps. Each imports what it needs, so that planning waits for none of it."""

from senselens.models.spec import Precision
from senselens.step import Input, Output


def save_features(
    out: Output,
    model: Input,
    items: Input,
    count: int,
    seed: int,
    precision: Precision,
    training: Input | None = None,
    shots: int = 0,
) -> None:
    """Save all that the probes need from a model, so that the probes themselves run none."""
    from . import features

    features.save_features(out, model, items, count, seed, training, shots, precision)


def run_probes(
    out: Output, subsets: Output, features: list[Input], neighbours: int, folds: int, seed: int
) -> None:
    """Fit the probes and run the noise test. --features has one file for each number of shots."""
    from . import scores

    scores.run_probes(out, subsets, features, neighbours, folds, seed)


def probing_tables(
    probes: list[Input], subsets: list[Input], probing: Output, probing_layers: Output, noise: Output
) -> None:
    """Gather the probe scores, and correlate them with accuracy."""
    from .tables import build

    build(probing, probing_layers, noise, probes, subsets)


def probing_figures(
    probing: Input,
    probing_layers: Input,
    noise: Input,
    features: list[Input],
    subsets: list[Input],
    out: Output,
) -> None:
    """Draw the probe scores, where attention goes, and the noise test."""
    from .figures import draw

    draw(out, probing, probing_layers, noise, features, subsets)
