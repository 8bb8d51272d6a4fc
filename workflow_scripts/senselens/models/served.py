"""A model behind an OpenAI-compatible completions endpoint, and how to tell that it is still the same."""

import math
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from senselens.errors import UserError, suggest
from senselens.items import GenerationSettings
from senselens.models.spec import ModelSpec

RETRIES, BACKOFF_SECONDS, TIMEOUT_SECONDS = 6, 0.25, 300
PASSING_FAULTS = (408, 409, 429, 500, 502, 503, 504)
NO_LIST = (401, 403, 404, 405, 501)  # from a server that has no list of models, or none for this key
# How vLLM, SGLang and llama.cpp say that a request does not fit the model's window.
TOO_LONG = re.compile(r"(?is)HTTP 4\d\d: .*(context (length|size|window)|model length|too long)")
IMPOSSIBLE = -9999.0  # what servers write for minus infinity, which JSON cannot hold
# Model-written. The odd ones are there because training changes the scores of unlikely text most.
PROBES = (
    "Question: Why is ice slippery?\nAnswer: It is wet.",
    "Which is larger?\nA. a barn\nB. a pea\nAnswer: A",
    "Lena hid the key, so Omar could not find it.",
    "total = sum(n * 17 for n in range(403))  # 58",
    "Der Zug fährt spät. Le thé est prêt. 今天下雨。",
    "Gravel sings beneath eleven purple invoices",
)
# Mean differences in a token's log-probability.
ROUNDING = 0.01  # up to this, two fingerprints always match
MOST_NOISE = 0.2  # above this, a server's own differences are no longer rounding


class TooLong(UserError):
    """The server has refused a request because it does not fit the model's window."""


class Echo(NamedTuple):
    """What a server returns about the tokens of a prompt."""

    tokens: list[str]
    log_probs: list[float]  # the first token has none
    likeliest: list[dict[str, float] | None]  # the token that the model would have written in each place


def distance(first: tuple[float, ...], second: tuple[float, ...]) -> float:
    """Return the mean absolute difference of the log-probabilities, or infinity if their numbers differ."""
    return (
        fmean(abs(a - b) for a, b in zip(first, second, strict=True))
        if len(first) == len(second)
        else math.inf
    )


@dataclass(frozen=True)
class Fingerprint:
    """What a server gives for fixed texts. It stands in for a hash of the weights."""

    root: str  # where the server says that it read the weights, if it does
    log_probs: tuple[float, ...]
    noise: float  # how far it is from itself: on a GPU, the rounding depends on what else is in the batch

    def matches(self, other: "Fingerprint") -> bool:
        """Return whether two fingerprints differ by no more than rounding."""
        allowed = max(ROUNDING, 2 * self.noise, 2 * other.noise)
        return self.root == other.root and distance(self.log_probs, other.log_probs) <= allowed


def key_of(spec: ModelSpec) -> str:
    """Return the server's API key from the environment, or "" if the model's entry names none."""
    key = os.environ.get(spec.key_variable, "").strip() if spec.key_variable else ""
    if spec.key_variable and not key:
        raise UserError(f"{spec.name} takes its key from ${spec.key_variable}, which is not set. Set it.")
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"${spec.key_variable} holds characters that no key has. Set it to the key alone.")
    return key


def first_cause(error: BaseException) -> str:
    """Return the innermost error, such as "Connection refused", without the HTTP libraries' wrappers."""
    return first_cause(error.__context__) if error.__context__ else str(error)


def prompt_part(reply: Any) -> Echo | None:
    """Return the reply without the token that was generated, or None if it does not cover the prompt."""
    try:
        scores, usage = reply["choices"][0]["logprobs"], reply["usage"]
        count, generated = usage["prompt_tokens"], usage.get("completion_tokens") or 0
        if not len(scores["tokens"]) == len(scores["token_logprobs"]) == count + generated:
            return None
    except (LookupError, TypeError):
        return None
    likeliest = scores.get("top_logprobs") or [None] * count
    return Echo(scores["tokens"][:count], scores["token_logprobs"][:count], likeliest[:count])


class Client:
    """A connection to one served model.

    It uses plain HTTP, because OpenAI's client sends headers and ids that it finds in the environment.
    """

    def __init__(self, spec: ModelSpec, waits_for_start: bool = True) -> None:
        import requests
        from urllib3 import Retry

        if not spec.url:
            raise UserError(f"{spec.name} is a served model without an address. Give its `url`.")
        self.spec, self.url, self.key = spec, spec.url.rstrip("/"), key_of(spec)
        retry = Retry(
            RETRIES,
            connect=None if waits_for_start else 0,
            allowed_methods=None,
            status_forcelist=PASSING_FAULTS,
            backoff_factor=BACKOFF_SECONDS,
            raise_on_status=False,
        )
        self.session = requests.Session()
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        self.session.auth = self.sign  # without one, requests would send a password from ~/.netrc

    def sign(self, request: Any) -> Any:
        if self.key:
            request.headers["Authorization"] = f"Bearer {self.key}"
        return request

    def call(self, path: str, body: Any = None, empty_for: tuple[int, ...] = ()) -> Any:
        """Send a request and return the reply's JSON, or {} for a status in `empty_for`.

        A redirect is not followed, so the questions go only to the entry's `url`.
        """
        try:
            reply = self.session.request(
                "POST" if body else "GET",
                f"{self.url}/{path}",
                json=body,
                timeout=TIMEOUT_SECONDS,
                allow_redirects=False,
            )
            if reply.status_code == 200:
                return reply.json()
            if reply.status_code in empty_for:
                return {}
            cause = f"HTTP {reply.status_code}: {reply.text}"
        except (OSError, ValueError) as error:  # ValueError: a reply that is not the JSON it claims
            cause = first_cause(error)
        raise (TooLong if TOO_LONG.match(cause) else UserError)(
            f"{self.url} failed: {(cause.replace(self.key, '[key]') if self.key else cause)[:300]}\n"
            "Check that the server runs, its url and key, that it allows `echo` with `logprobs`, and that "
            "the model's window is long enough."
        )

    def listed(self) -> dict[str, Any]:
        """Return the model's entry in the server's list. Some servers, such as SGLang, answer to any name."""
        listing = self.call("models", empty_for=NO_LIST)
        try:
            entries = {entry["id"]: entry for entry in listing["data"]}
        except (LookupError, TypeError):
            return {}
        if self.spec.source not in entries:
            hint = suggest(self.spec.source, entries)
            raise UserError(f"{self.url} does not serve '{self.spec.source}'. Correct `id`. {hint}")
        return entries[self.spec.source]

    def echo(self, text: str | list[int]) -> Echo:
        """Return the log-probability of each token of a text.

        Some servers refuse to write no token, so one is asked for and then dropped.
        """
        settings = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        echo = prompt_part(self.call("completions", {"model": self.spec.source, "prompt": text, **settings}))
        if not echo:
            raise UserError(
                f"{self.url} does not return the log-probabilities of exactly the prompt's tokens. Use "
                "a server whose completions support `echo` with `logprobs`, such as vLLM or SGLang."
            )
        return echo

    def write(self, prompt: str, writing: GenerationSettings) -> tuple[str, bool]:
        """Return the greedy continuation, and whether it hit the limit.

        Some servers take only four stop strings.
        """
        stops = [stop for stop in writing.stops if stop not in writing.lead_in]
        # vLLM would apply the repetition penalty that the model's own settings have.
        settings = {"max_tokens": writing.limit, "stop": stops[:4], "temperature": 0, "repetition_penalty": 1}
        if writing.turn_ends:
            settings["stop_token_ids"] = writing.turn_ends
        reply = self.call("completions", {"model": self.spec.source, "prompt": prompt, **settings})
        try:
            choice = reply["choices"][0]
            return choice["text"].encode(errors="replace").decode(), choice["finish_reason"] == "length"
        except (LookupError, TypeError, AttributeError):
            raise UserError(
                f"{self.url} returned no text with a `finish_reason`. Check the server."
            ) from None

    def checked(self, log_probs: list[float]) -> list[float]:
        """Return the log-probabilities, and refuse any that is missing or not finite."""
        if not all(isinstance(value, int | float) and IMPOSSIBLE < value < math.inf for value in log_probs):
            raise UserError(
                f"{self.url} gave a log-probability that is missing or not a number. Check that the server "
                "returns them for the prompt, and its precision."
            )
        return log_probs

    def fingerprint(self) -> Fingerprint:
        """Return the server's fingerprint, and refuse a server whose scores are not repeatable.

        The probes are sent one by one, and then all at once, which a server takes as one batch.
        """
        root = str(self.listed().get("root") or "")
        with ThreadPoolExecutor(len(PROBES)) as pool:
            alone, together = (
                tuple(
                    log_prob
                    for echo in each(self.echo, PROBES)
                    for log_prob in self.checked(echo.log_probs[1:])
                )
                for each in (map, pool.map)
            )
        if (noise := distance(alone, together)) > MOST_NOISE:
            raise UserError(
                f"{self.url} gives very different scores for the same text from one request to the next. "
                "Check that it is not loading new weights, and that all its replicas have the same model."
            )
        return Fingerprint(root, alone, noise)
