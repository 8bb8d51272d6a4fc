"""The scores of held-out text: a line for each document, or for each block of a long one."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import pandas as pd

from senselens.engines.engine import Request
from senselens.errors import NotApplicable, warn
from senselens.files.progress import Progress
from senselens.grouping import batches
from senselens.items import Document, Item
from senselens.scoring.encode import Encoder, TextEncoder
from senselens.scoring.lost_text import with_losses
from senselens.scoring.scorer import Scorer
from senselens.scoring.windows import Tokenised, tokenised_documents

GROUP = 1 << 16  # tokens at a time, which keeps memory flat
PROBE = "Lena's 1,407 naïve geese crossed\nthe bridge."  # model-written
ONE_BOS = (
    "As in lm-eval, only the first window of a long document starts with the BOS token. Some models, such as "
    "Gemma, do much worse without it. To start every window with it, give the task `repeat_bos: true`."
)


def refuse_other_tokenizer(scorer: Scorer) -> None:
    """Refuse a server whose tokenizer is not the one that the model's entry names.

    A server is sent tokens, and would score those of the wrong tokenizer without any error.
    """
    client, tokens = scorer.engine.client, scorer.encoder.plain_tokenizer.ids(PROBE)
    if client.echo(tokens).tokens[1:] != client.echo(PROBE).tokens[1 - len(tokens) :]:
        raise NotApplicable("the server does not have the tokenizer that the model's entry names")


def with_tokens(documents: Sequence[Document], encoder: Encoder | TextEncoder) -> Iterator[Tokenised]:
    """Yield the whole text of each document or block. The blocks of a document follow each other."""
    texts = (text.read() for text, _ in groupby(document.text for document in documents))
    wholes = tokenised_documents(texts, encoder.plain_tokenizer, encoder.start_token)
    for (_, blocks), whole in zip(groupby(document.text for document in documents), wholes, strict=True):
        yield from (whole for _ in blocks)


def document_scores(scorer: Scorer, items: Sequence[Item], label: str | None = None) -> pd.DataFrame:
    """Return a line for each item, with the sum of its tokens' log-probabilities."""
    encoder = scorer.encoder
    rows = [item.row for item in items if item.document]
    documents = [item.document for item in items if item.document]
    windows = {
        setting: encoder.text_window(setting) for setting in {document.window for document in documents}
    }
    if isinstance(encoder, TextEncoder):
        refuse_other_tokenizer(scorer)

    scores, tokens, exceeds_window = [0.0] * len(rows), [0] * len(rows), [0] * len(rows)
    losses: dict[int, str] = {}  # for each row that loses text, an example

    def requests() -> Iterator[tuple[int, Request, int]]:
        """Yield each request, with the line that it adds to and the number of characters that are read."""
        read = 0
        wholes = with_tokens(documents, encoder)
        for line, (document, whole) in enumerate(zip(documents, wholes, strict=True)):
            window = windows[document.window]
            exceeds_window[line] = int(whole.has_more_tokens_than(window))
            for stretch in whole.stretches(document.start, document.end, window, document.repeat_bos):
                if not isinstance(encoder, TextEncoder):
                    encoder.require_known(whole.largest_token, rows[line])
                if stretch.lost:
                    losses[rows[line]] = stretch.lost
                    break
                for request in stretch.requests:
                    yield line, request, read + min(stretch.end, document.end) - document.start
            read += document.end - document.start

    total = sum(document.end - document.start for document in documents)
    with Progress(total=total, desc=label, unit="char", unit_scale=True, disable=not label) as progress:
        for group in batches(requests(), lambda entry: len(entry[1].tokens), GROUP):
            replies = scorer.replies([request for _, request, _ in group])
            for (line, request, _), reply in zip(group, replies, strict=True):
                if not math.isfinite(reply.score):
                    raise scorer.not_a_number(rows[line])
                scores[line] += reply.score
                tokens[line] += len(request.tokens) - request.start
            progress.update(group[-1][2] - progress.n)
        progress.update(total - progress.n)
    table = pd.DataFrame(
        {
            "row": rows,
            "choice": 0,
            "score": scores,
            "gold": 1,
            "shots": 0,
            "truncated": 0,
            "scored_bytes": [document.bytes for document in documents],
            "words": [document.words for document in documents],
            "tokens": tokens,
            "window": [windows[document.window] for document in documents],
            "exceeds_window": exceeds_window,
            "kind": "text",
        }
    )
    # The model may have read a long document's start before the loss was found.
    table.loc[table["row"].isin(losses), ["score", "tokens"]] = 0
    table = with_losses(table, losses)
    adds_bos = encoder.opening[:1] == [encoder.tokenizer.bos_token_id]
    if adds_bos and table["exceeds_window"].any() and not documents[0].repeat_bos:
        warn(ONE_BOS)
    return table
