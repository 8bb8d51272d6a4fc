"""The scores of held-out text: a line for each document, or for each block of a long one."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from senselens.engines.engine import Request
from senselens.errors import NotApplicable, warn
from senselens.files.progress import Progress
from senselens.files.shelf import Shelved
from senselens.items import Item
from senselens.scoring.encode import TextEncoder
from senselens.scoring.lost_text import with_losses
from senselens.scoring.scorer import Scorer
from senselens.scoring.windows import Tokenised

GROUP = 1 << 16  # tokens at a time, which keeps memory flat
PROBE = "Lena's 1,407 naïve geese crossed\nthe bridge."  # model-written
ONE_BOS = (
    "As in lm-eval, only the first window of a long document starts with the BOS token. Some models, such as "
    "Gemma, do much worse without it. To start every window with it, give the task `repeat_bos: true`."
)


def refuse_other_tokenizer(scorer: Scorer) -> None:
    """A server is sent tokens, and would score those of the wrong tokenizer without a word."""
    client, tokens = scorer.engine.client, scorer.encoder.plain_tokenizer.ids(PROBE)
    if client.echo(tokens).tokens[1:] != client.echo(PROBE).tokens[1 - len(tokens) :]:
        raise NotApplicable("the server does not have the tokenizer that the model's entry names")


def document_scores(scorer: Scorer, items: Sequence[Item], label: str | None = None) -> pd.DataFrame:
    encoder, lines = scorer.encoder, list[dict[str, Any]]()
    documents = [(item.row, item.document) for item in items if item.document]
    windows = {x: encoder.text_window(x) for x in {document.window for _, document in documents}}
    if isinstance(encoder, TextEncoder):
        refuse_other_tokenizer(scorer)

    losses: dict[int, str] = {}  # for each row that loses text, an example

    @lru_cache(maxsize=1)  # the blocks of a document follow each other
    def tokenised(text: Shelved) -> Tokenised:
        return Tokenised(text.read(), encoder.plain_tokenizer, encoder.start_token)

    def groups() -> Iterator[list[tuple[dict[str, Any], Request]]]:
        """Requests, each with the line that it adds to."""
        group, size = [], 0
        for row, document in documents:
            whole, window = tokenised(document.text), windows[document.window]
            if not isinstance(encoder, TextEncoder):
                encoder.require_known(int(whole.tokens.max()), row)
            line = {"row": row, "choice": 0, "score": 0.0, "gold": 1, "shots": 0, "truncated": 0}
            line |= {"scored_bytes": document.bytes, "words": document.words, "tokens": 0, "window": window}
            lines.append(line | {"exceeds_window": int(len(whole.tokens) > window + 1), "kind": "text"})
            if example := whole.lost_in(document.start, document.end):
                losses[row] = example
                continue
            for request in whole.windows(document.start, document.end, window, document.repeat_bos):
                group.append((lines[-1], request))
                if (size := size + len(request.tokens)) >= GROUP:
                    yield group
                    group, size = [], 0
        yield group

    with Progress(total=len(items), desc=label, unit="item", disable=not label) as progress:
        for group in groups():
            replies = scorer.replies([request for _, request in group])
            for (line, request), reply in zip(group, replies, strict=True):
                if not np.isfinite(reply.score):
                    raise scorer.not_a_number(line["row"])
                line["score"] += reply.score
                line["tokens"] += len(request.tokens) - request.start
            progress.update(len(lines) - progress.n)
    table = with_losses(pd.DataFrame(lines), losses)
    adds_bos = encoder.opening[:1] == [encoder.tokenizer.bos_token_id]
    if adds_bos and table["exceeds_window"].any() and not documents[0][1].repeat_bos:
        warn(ONE_BOS)
    return table
