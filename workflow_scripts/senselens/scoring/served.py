"""The scorer for a model behind an OpenAI-compatible completions endpoint, such as vLLM's."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import openai
from tqdm import tqdm

from senselens.errors import UserError
from senselens.items import Item
from senselens.models.spec import ModelSpec
from senselens.scoring.cache import Entry, key_of, open_cache
from senselens.scoring.prompts import Chat, Prompt, chat_of, render, shots_for
from senselens.scoring.scored import Scored

CONCURRENCY = 8
GROUP = 64  # items whose scores are written to the cache together
SPOT_CHECKS, SPOT_TOLERANCE = 3, 5e-3
RETRIES = 6
TIMEOUT_SECONDS = 120
IMPOSSIBLE = -9999.0  # what servers write for minus infinity, which JSON cannot hold


def prompt_part(reply: Any) -> tuple[list[Any], ...] | None:
    """The prompt's tokens, their log-probabilities and the likeliest tokens; or None for an unfit reply."""
    try:
        found, usage = reply.choices[0].logprobs, reply.usage
        count, written = usage.prompt_tokens, usage.completion_tokens or 0
        if not len(found.tokens) == len(found.token_logprobs) == count + written:
            return None
    except (AttributeError, IndexError, TypeError):
        return None
    return found.tokens[:count], found.token_logprobs[:count], (found.top_logprobs or [None] * count)[:count]


def keys_of(prompts: Sequence[Prompt]) -> list[bytes]:
    return [key_of(prompt.context, prompt.continuation) for prompt in prompts]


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
        self.cache, self.is_checked = open_cache(spec.url, spec.source, spec.revision), False

    @cached_property
    def chat(self) -> Chat | None:
        if not self.spec.chat:
            return None
        from transformers import AutoTokenizer

        folder = getattr(self.spec, "tokenizer_folder", None)
        return chat_of(
            self.spec, AutoTokenizer.from_pretrained(folder, trust_remote_code=self.spec.trust_remote_code)
        )

    @property
    def provenance(self) -> dict[str, Any]:
        facts = {
            key: getattr(self.spec, key) for key in ("name", "source", "revision", "url", "chat", "system")
        }
        return {
            **facts,
            "score": "log-likelihood",
            "path": "served",
            "device": "server",
            "dtype": "the server's",
        }

    def echo(self, text: str, row: int) -> tuple[list[Any], ...]:
        """Some servers refuse to write no token, so one is asked for and then dropped."""
        tokenizer = self.chat and self.chat.tokenizer
        if tokenizer and tokenizer("a").input_ids[0] == tokenizer.bos_token_id:  # the server adds it again
            text = text.removeprefix(tokenizer.bos_token)
        try:
            reply = self.client.completions.create(
                model=self.spec.source, prompt=text, echo=True, logprobs=1, max_tokens=1, temperature=0
            )
        except (openai.APIError, ValueError) as error:  # ValueError: a reply that is not the JSON it claims
            cause = str(error).replace(self.key, "[key]") if self.key else str(error)
            raise UserError(
                f"Row {row}: {self.spec.url} failed: {cause[:300]}\nCheck the url, the model's id and key, "
                "that the server allows `echo` with `logprobs`, and that the item and its shots fit the "
                "model's window."
            ) from None
        if not (found := prompt_part(reply)):
            raise UserError(
                f"{self.spec.url} does not return the log-probabilities of exactly the prompt's tokens. Use "
                "a server whose completions support `echo` with `logprobs`, such as vLLM or SGLang."
            )
        return found

    def continuations(self, prompts: Sequence[Prompt], row: int) -> Iterator[tuple[list[Any], ...]]:
        """`echo` of each continuation. Its context is sent alone too, to find where it starts."""
        if not all(prompt.context for prompt in prompts):
            raise UserError(f"Row {row} has no context, which a served model needs. Add some words.")
        contexts = {text: self.echo(text, row)[0] for text in dict.fromkeys(x.context for x in prompts)}
        for context, continuation, _ in prompts:
            (tokens, values, rivals), cut = self.echo(context + continuation, row), len(contexts[context])
            if tokens[:cut] != contexts[context] or len(tokens) == cut:
                raise UserError(f"Row {row}: a token spans context and choice. Put a space between them.")
            terms = np.array(values[cut:], dtype=float)  # null becomes NaN
            if not (np.isfinite(terms) & (terms > IMPOSSIBLE)).all():
                raise UserError(
                    f"Row {row}: {self.spec.url} gave a log-probability that is missing or not a "
                    "number. Check that the server returns them for the prompt, and its precision."
                )
            yield tokens[cut:], values[cut:], rivals[cut:]

    def ask(self, prompts: Sequence[Prompt], row: int) -> list[Entry]:
        entries: list[Entry] = []
        for _, terms, rivals in self.continuations(prompts, row):
            tops = [max(found.values()) for found in rivals if found]
            is_greedy = bool(np.greater_equal(terms, tops).all()) if len(tops) == len(terms) else None
            entries.append((float(np.sum(terms)), is_greedy))
        return entries

    def check_cache(self, asked: Sequence[tuple[list[Prompt], int]]) -> None:
        """A server can get new weights under its old name. So a few kept scores are asked for again."""
        assert self.cache
        for prompts, row in asked[:SPOT_CHECKS]:
            kept = self.cache.look_up(keys_of(prompts))
            now = dict(zip(keys_of(prompts), self.ask(prompts, row), strict=True))
            if any(abs(entry[0] - now[key][0]) > SPOT_TOLERANCE for key, entry in kept.items()):
                self.cache.clear()
            self.is_checked = True

    def score_group(self, items: Sequence[Item], shots: Sequence[Item]) -> list[Scored]:
        asked = [(render(item, shots_for(item, shots), self.chat), item.row) for item in items]
        wanted = [key for prompts, _ in asked for key in keys_of(prompts)]
        if self.cache and not self.is_checked:
            kept = self.cache.look_up(wanted)
            self.check_cache([x for x in asked if not kept.keys().isdisjoint(keys_of(x[0]))])
        found = self.cache.look_up(wanted) if self.cache else {}
        new: dict[bytes, Entry] = {}
        missing = [x for x in asked if not found.keys() >= set(keys_of(x[0]))]
        try:
            with ThreadPoolExecutor(CONCURRENCY) as pool:  # a failure cancels the items not yet begun
                for (prompts, _), entries in zip(
                    missing, pool.map(lambda x: self.ask(*x), missing), strict=True
                ):
                    new.update(zip(keys_of(prompts), entries, strict=True))
        finally:
            if self.cache:
                self.cache.add(new)
        found |= new
        results = []
        for item, (prompts, _) in zip(items, asked, strict=True):
            scores, greedy = zip(*(found[key] for key in keys_of(prompts)), strict=True)
            results.append(
                Scored(
                    np.array(scores), len(shots_for(item, shots)), False, None if None in greedy else greedy
                )
            )
        return results

    def score(
        self, items: Sequence[Item], shots: Sequence[Item] = (), label: str | None = None
    ) -> list[Scored]:
        results: list[Scored] = []
        with tqdm(total=len(items), desc=label, unit="item", disable=label is None) as progress:
            for first in range(0, len(items), GROUP):
                results += self.score_group(items[first : first + GROUP], shots)
                progress.update(len(results) - first)
        return results
