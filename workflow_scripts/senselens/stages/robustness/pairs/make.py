"""Makes one task's pairs by one method."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from senselens.errors import warn
from senselens.files import read_json, write_provenance
from senselens.files.progress import Progress
from senselens.files.roles import Input, Output
from senselens.items import Item, read_items, require_questions
from senselens.tasks.pairs import Pair, write_pairs

from .batches import Backlog, Pending
from .context import EditContext, Tools
from .methods import ENGLISH_METHODS, METHODS
from .words import is_english

Change = Callable[[Item, EditContext], Pair | list[Pair] | str]

AHEAD = 32  # items whose questions to the models are answered together
STATEMENTS = "the item reasons from statements, which an edit would have to keep in step"


def open_tools(folders: Mapping[str, Path]) -> Tools:
    """Return the judge and the proposer.

    Each is loaded when it is first asked, so items with nothing to edit cost no model.
    """

    @cache
    def model(role: str) -> Any:
        from .tools import EntailmentModel, MaskedModel

        return (EntailmentModel if role == "judge" else MaskedModel)(folders[role])

    return Tools(
        lambda claims: model("judge").relate(claims),
        lambda texts: model("proposer").fill(texts),
        lambda words: model("proposer").neighbours(words),
    )


class Collected(NamedTuple):
    """The pairs of one method, and the items that gave none."""

    pairs: list[Pair]
    skipped: Counter[str]  # by reason
    fallbacks: int  # how many of the pairs the method's `fall_back` made


def attempts(
    change: Change, items: Sequence[Item], editing: EditContext, backlogs: Sequence[Backlog], ahead: int
) -> Iterator[tuple[Item, Pair | list[Pair] | str]]:
    """Yield each item with what `change` makes of it.

    When an item must wait for a model, the next items put their questions too.
    """
    rehearsed: set[int] = set()
    place = 0
    while place < len(items):
        try:
            outcome = change(items[place], editing)
        except Pending:
            for later in range(place + 1, min(place + ahead, len(items))):
                if later not in rehearsed:
                    with suppress(Pending):
                        change(items[later], replace(editing, used=editing.used.copy()))
                        rehearsed.add(later)
            for backlog in backlogs:
                backlog.catch_up()
        else:
            yield items[place], outcome
            place += 1


def count_changed_items(pairs: Sequence[Pair]) -> int:
    return len({pair.original.row for pair in pairs})


def collect(method: str, editing: EditContext, count: int) -> Collected:
    """Try the items in a seeded order until `count` give a pair."""
    module = METHODS[method]
    backlogs: list[Backlog] = [Backlog(ask) for ask in editing.tools]
    editing = replace(editing, tools=Tools(*backlogs))
    order = random.Random(editing.seed).sample(editing.items, len(editing.items))
    pairs: list[Pair] = []
    reasons = {item.row: STATEMENTS for item in order if item.statements}
    paired: set[int] = set()  # a twin serves once, so that pairs are independent

    def gather(change: Change) -> int:
        """Add the pairs that `change` makes of the unpaired items, and return how many items have one."""
        rest = [item for item in order if item.row not in paired and not item.statements]
        for item, outcome in attempts(change, rest, editing, backlogs, min(AHEAD, count)):
            if item.row in paired:
                continue
            offered = outcome if isinstance(outcome, list) else [outcome]
            new_pairs = [
                pair
                for pair in offered
                if isinstance(pair, Pair) and pair.changed.choices != pair.original.choices
            ]
            if not new_pairs:
                reasons.setdefault(
                    item.row, outcome if isinstance(outcome, str) else "the edit changed nothing"
                )
                continue
            pairs.extend(new_pairs)
            paired.update((item.row, new_pairs[0].changed.row))
            progress.update()
            if count_changed_items(pairs) == count:
                break
        return count_changed_items(pairs)

    with Progress(total=min(count, len(order)), desc=method, unit="pair", mininterval=1) as progress:
        without_fallback = gather(module.change)
        if without_fallback < count and hasattr(module, "fall_back"):
            gather(module.fall_back)
    skipped = Counter(reason for row, reason in reasons.items() if row not in paired)
    return Collected(
        sorted(pairs, key=lambda pair: pair.original.row),
        skipped,
        count_changed_items(pairs) - without_fallback,
    )


def make_pairs(
    out: Output,
    items: Input,
    method: str,
    count: int,
    seed: int,
    judge: Input | None = None,
    proposer: Input | None = None,
) -> None:
    """Reword up to --count items by one method."""
    models = {role: read_json(path) for role, path in (("judge", judge), ("proposer", proposer)) if path}
    tools = open_tools({role: Path(model["folder"]) for role, model in models.items()})
    require_questions(all_items := read_items(items))
    editing = EditContext(all_items, tools, seed)
    needs = METHODS[method].NEEDS
    if method in ENGLISH_METHODS and not is_english(editing.items):
        pairs, skipped, fallbacks = Collected([], Counter({"not English": len(editing.items)}), 0)
        others = ", ".join(name for name in METHODS if name not in ENGLISH_METHODS)
        needs = f"English, and these items seem to be in another language. For any language, use {others}"
        warn(f"{method} needs {needs}.")
    else:
        pairs, skipped, fallbacks = collect(method, editing, count)
    if set(skipped) == {STATEMENTS}:
        needs = "items of plain text, and these reason from statements"
    write_provenance(
        out,
        settings={"method": method, "count": count, "seed": seed},
        items=len(editing.items),
        tried=count_changed_items(pairs) + skipped.total(),
        changed=count_changed_items(pairs),
        pairs=len(pairs),
        fallbacks=fallbacks,
        skipped=dict(skipped),
        unsuited=None if pairs else f"No item gave a valid pair: {method} needs {needs}.",
        tools={role: f"{model['source']}@{model['revision']}" for role, model in models.items()},
    )
    write_pairs(out, pairs)
