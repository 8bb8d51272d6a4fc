"""The scorer for a model behind an OpenAI-compatible completions endpoint, such as vLLM's."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import openai
from tqdm import tqdm

from senselens.errors import UserError
from senselens.items import Item
from senselens.models.spec import ModelSpec
from senselens.scoring.prompts import render
from senselens.scoring.scored import Scored

CONCURRENCY = 8
RETRIES = 6
TIMEOUT_SECONDS = 120
IMPOSSIBLE = -9999.0  # what servers write for minus infinity, which JSON cannot hold


def echoes_prompts(reply: Any, count: int) -> bool:
    """The number of tokens shows a server that scored its own instead of, or after, the prompts'."""
    found = [getattr(choice, "logprobs", None) for choice in getattr(reply, "choices", None) or []]
    lengths = [len(getattr(part, "token_logprobs", None) or []) for part in found]
    return (
        len(found) == count
        and all(lengths)
        and lengths == [len(getattr(part, "tokens", None) or []) for part in found]
        and sum(lengths) == getattr(reply.usage, "prompt_tokens", None)
    )


class ServedScorer:
    scores_text = True
    scores_alone = False  # a prompt's first token has no log-probability, and only the server knows its BOS

    def __init__(self, spec: ModelSpec) -> None:
        if not spec.url:  # the client would choose a server of its own
            raise UserError(f"{spec.name} is a served model without an address. Give its `url`.")
        self.spec = spec
        self.key = os.environ.get(spec.key_variable, "").strip() if spec.key_variable else ""
        if spec.key_variable and not self.key:
            raise UserError(f"{spec.name} takes its key from ${spec.key_variable}, which is not set. Set it.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise UserError(
                f"${spec.key_variable} holds characters that no key has. Set it to the key alone."
            )
        # Given no key, the client would send OPENAI_API_KEY to whatever server this is.
        self.client = openai.OpenAI(
            base_url=spec.url, api_key=self.key or "none", max_retries=RETRIES, timeout=TIMEOUT_SECONDS
        )

    @property
    def provenance(self) -> dict[str, Any]:
        facts = {key: getattr(self.spec, key) for key in ("name", "source", "revision", "url")}
        return {
            **facts,
            "score": "log-likelihood",
            "path": "served",
            "device": "server",
            "dtype": "the server's",
        }

    def echo(self, prompts: list[str], row: int) -> list[Any]:
        """Each prompt's own tokens, with their log-probabilities."""
        try:
            reply = self.client.completions.create(
                model=self.spec.source, prompt=prompts, echo=True, logprobs=1, max_tokens=0, temperature=0
            )
        except (openai.APIError, ValueError) as error:  # ValueError: a reply that is not the JSON it claims
            cause = str(error).replace(self.key, "[key]") if self.key else str(error)
            raise UserError(
                f"Row {row}: {self.spec.url} failed: {cause[:300]}\nCheck the url, the model's id and key, "
                "that the server allows `echo` with `logprobs`, and that the item and its shots fit the "
                "model's window."
            ) from None
        if not echoes_prompts(reply, len(prompts)):
            raise UserError(
                f"{self.spec.url} does not return the log-probabilities of exactly the prompt's tokens. Use "
                "a server whose completions support `echo` with `logprobs` and `max_tokens: 0`, such as vLLM."
            )
        return [choice.logprobs for choice in sorted(reply.choices, key=lambda choice: choice.index)]

    def score_item(self, shots: Sequence[Item], item: Item) -> Scored:
        """The context is sent alone too, because its token count says where the continuation starts."""
        pairs = [(each.context, each.context + each.continuation) for each in render(item, shots)]
        if not all(context for context, _ in pairs):
            raise UserError(f"Row {item.row} has no context, which a served model needs. Add some words.")
        prompts = list(dict.fromkeys(text for pair in pairs for text in pair))
        echoed = dict(zip(prompts, self.echo(prompts, item.row), strict=True))
        scores = []
        for context, whole in pairs:
            cut = len(echoed[context].tokens)
            if echoed[whole].tokens[:cut] != echoed[context].tokens or len(echoed[whole].tokens) == cut:
                raise UserError(
                    f"Row {item.row}: a token spans context and choice. Put a space between them."
                )
            terms = np.array(echoed[whole].token_logprobs[cut:], dtype=float)  # null becomes NaN
            if not (np.isfinite(terms) & (terms > IMPOSSIBLE)).all():
                raise UserError(
                    f"Row {item.row}: {self.spec.url} gave a log-probability that is missing or not a "
                    "number. Check that the server returns them for the prompt, and its precision."
                )
            scores.append(terms.sum())
        return Scored(np.array(scores), len(shots))

    def score(
        self, items: Sequence[Item], shots: Sequence[Item] = (), label: str | None = None
    ) -> list[Scored]:
        with ThreadPoolExecutor(CONCURRENCY) as pool:  # a failure cancels the items not yet begun
            results = pool.map(partial(self.score_item, shots), items)
            return list(tqdm(results, total=len(items), desc=label, unit="item", disable=label is None))
