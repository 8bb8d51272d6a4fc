"""Makes one task's pairs by one method."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

from tqdm import tqdm

from senselens.errors import UserError, suggest
from senselens.files import read_json, write_provenance
from senselens.items import read_items
from senselens.pairs.bench import Bench, Judge, Proposer, Verdict
from senselens.pairs.methods import METHODS
from senselens.pairs.pair import Pair, write_pairs


@dataclass(frozen=True, eq=False)
class LazyTools:
    """Judge and proposer, each loaded when first asked: items with nothing to edit cost no model."""

    folders: Mapping[str, Path]

    @cached_property
    def judge(self) -> Judge:
        from senselens.pairs.tools import EntailmentModel

        return EntailmentModel(self.folders["judge"])

    @cached_property
    def proposer(self) -> Proposer:
        from senselens.pairs.tools import MaskedModel

        return MaskedModel(self.folders["proposer"])

    def relate(self, premise: str, hypothesis: str) -> Verdict:
        return self.judge.relate(premise, hypothesis)

    def fill(self, texts: Sequence[str]) -> list[dict[str, float]]:
        return self.proposer.fill(texts)

    def neighbours(self, word: str) -> Mapping[str, float]:
        return self.proposer.neighbours(word)


def collect(method: str, bench: Bench, count: int) -> tuple[list[Pair], Counter[str]]:
    """Try the items in a seeded order until `count` give a pair. Also returns the skips, by reason."""
    change = import_module(f"senselens.pairs.{method}").change
    pairs: list[Pair] = []
    skipped: Counter[str] = Counter()
    paired: set[int] = set()  # a twin serves once, so that pairs are independent
    with tqdm(total=min(count, len(bench.items)), desc=method, unit="pair", mininterval=1) as progress:
        for item in random.Random(bench.seed).sample(bench.items, len(bench.items)):
            if len(pairs) == count:
                break
            if item.row in paired:
                continue
            found = change(item, bench)
            if isinstance(found, str):
                skipped[found] += 1
            elif found.changed.choices == item.choices:
                skipped["the edit changed nothing"] += 1
            else:
                pairs.append(found)
                paired.add(found.changed.row)
                progress.update()
    return sorted(pairs, key=lambda pair: pair.original.row), skipped


def make_pairs(
    out: Path,
    items: Path,
    method: str,
    count: int,
    seed: int,
    judge: Path | None = None,
    proposer: Path | None = None,
) -> None:
    """Step: up to `count` pairs, each from another item."""
    if method not in METHODS:
        raise UserError(f"There is no method '{method}'. {suggest(method, METHODS)}")
    if count < 1:
        raise UserError(f"The count of pairs is {count}. Ask for at least 1.")
    given = {"judge": judge, "proposer": proposer}
    models = {role: read_json(path) for role, path in given.items() if path and role in METHODS[method]}
    if missing := [role for role in METHODS[method] if role not in models]:
        raise UserError(f"The method {method} needs a {' and a '.join(missing)}. Name a model for each.")
    tools = LazyTools({role: Path(model["folder"]) for role, model in models.items()})
    bench = Bench(read_items(items), tools, tools, seed)
    pairs, skipped = collect(method, bench, count)
    needs = import_module(f"senselens.pairs.{method}").NEEDS
    write_provenance(
        out,
        settings={"method": method, "count": count, "seed": seed},
        items=len(bench.items),
        tried=len(pairs) + skipped.total(),
        pairs=len(pairs),
        skipped=dict(skipped),
        unsuited=None if pairs else f"No item gave a valid pair: {method} needs {needs}.",
        tools={role: f"{model['source']}@{model['revision']}" for role, model in models.items()},
    )
    write_pairs(out, pairs)
