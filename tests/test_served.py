"""Served models, against a small server on loopback that replies in the shape that vLLM does."""

import json
import logging
import threading
import traceback
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from senselens.errors import UserError
from senselens.files import read_csv, read_provenance
from senselens.items import Item, write_items
from senselens.models.fetch import fetch_model
from senselens.models.spec import ModelSpec
from senselens.scoring import served
from senselens.scoring.served import ServedScorer
from senselens.scoring.steps import open_scorer, score_items
from tiny_models import kept_card, question

KEY = "made-up-key-0123456789"
ITEMS = [
    *(question(f"Is {row} a number?", "yes", "not at all", "é 猫", row=row) for row in range(12)),
    question("Say it:\n", "so", "no", row=12),
    Item(13, "{sentence}", {"sentence": "Ann lent Bo a pen, as _ had two."}, ("Ann", "Bo"), 0, "blank"),
]
SHOTS = [question("Is ice hot?", "yes", "no", gold=1)]


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, family):
        super().__init__(("127.0.0.1", 0), Handler)
        self.card = kept_card(family)
        self.network = AutoModelForCausalLM.from_pretrained(self.card.folder)
        self.tokenizer = AutoTokenizer.from_pretrained(self.card.folder)
        self.spec = ModelSpec("far", "server", "tiny", url=f"http://127.0.0.1:{self.server_port}/v1")
        self.lock, self.requests, self.waiting, self.most_waiting = threading.Lock(), [], set(), 0
        self.faults = []  # what befalls the next requests: a status, "drop" or "hang"
        self.alter = lambda reply: reply

    @torch.no_grad()
    def complete(self, prompts):
        choices = []
        for index, prompt in enumerate(prompts):
            tokens = self.tokenizer(prompt).input_ids
            predicted = self.network(torch.tensor([tokens])).logits[0].log_softmax(-1)
            logprobs = {
                "tokens": [self.tokenizer.decode(token) for token in tokens],
                "token_logprobs": [None, *predicted[range(len(tokens) - 1), tokens[1:]].tolist()],
            }
            choices.append({"index": index, "text": prompt, "logprobs": logprobs, "finish_reason": "length"})
        usage = {"prompt_tokens": sum(len(choice["logprobs"]["tokens"]) for choice in choices)}
        return {"object": "text_completion", "choices": choices[::-1], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.waiting.add(self)
        with server.lock:
            server.most_waiting = max(server.most_waiting, len(server.waiting))
            server.requests.append((self.path, self.headers["Authorization"], body))
            status = server.faults.pop(0) if server.faults else 200
            reply = {"error": {"message": f"Refused {self.headers['Authorization']}"}}
            if status == 200:
                reply = server.alter(server.complete(body["prompt"]))
            server.waiting.remove(self)
        if status == "hang":
            self.rfile.read(1)  # until the client gives up
        if status in ("drop", "hang"):
            return
        content = reply.encode() if isinstance(reply, str) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        return


@pytest.fixture
def server(request, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server(getattr(request, "param", "gpt_neo")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def scores(scorer, items=ITEMS, shots=()):
    return np.concatenate([result.scores for result in scorer.score(items, shots)])


@pytest.mark.parametrize("server", ["gpt_neo", "llama"], indirect=True)
@pytest.mark.parametrize("shots", [[], SHOTS])
def test_served_scores_equal_local_ones(server, shots):
    expected = scores(open_scorer(server.card), ITEMS[-4:], shots)
    assert scores(ServedScorer(server.spec), ITEMS[-4:], shots) == pytest.approx(expected, abs=2e-4)
    path, _, body = server.requests[0]
    assert path == "/v1/completions" and body.pop("prompt")
    assert body == {"model": "tiny", "echo": True, "logprobs": 1, "max_tokens": 0, "temperature": 0}


def test_rate_limits_errors_and_a_dropped_connection_are_retried(server):
    server.faults = [429, 500, "drop", 429, 503]
    assert scores(ServedScorer(server.spec)) == pytest.approx(scores(open_scorer(server.card)), abs=2e-4)
    assert len(server.requests) == len(ITEMS) + 5
    assert server.most_waiting <= served.CONCURRENCY


def test_a_request_that_hangs_is_sent_again(server, monkeypatch):
    monkeypatch.setattr(served, "TIMEOUT_SECONDS", 0.5)
    server.faults, expected = ["hang"], scores(open_scorer(server.card), ITEMS[:1])
    assert scores(ServedScorer(server.spec), ITEMS[:1]) == pytest.approx(expected, abs=2e-4)


def test_a_server_that_keeps_failing_is_given_up(server):
    server.faults = [500] * 100
    with pytest.raises(UserError, match=r"Row 0: .* failed: Error code: 500"):
        scores(ServedScorer(server.spec), ITEMS[:1])
    assert len(server.requests) == 1 + served.RETRIES


def each(change):
    """Changes every choice's log-probabilities."""
    return lambda reply: {
        **reply,
        "choices": [{**c, "logprobs": change(c["logprobs"])} for c in reply["choices"]],
    }


def valued(value):
    return each(lambda found: {**found, "token_logprobs": [value] * len(found["tokens"])})


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (each(lambda _: None), "exactly the prompt's"),
        (each(lambda _: {"tokens": [" a"], "token_logprobs": [-1.0]}), "exactly the prompt's"),
        (each(lambda _: {"content": [{"token": " a", "logprob": -1.0}]}), "exactly the prompt's"),
        (each(lambda found: {key: [*values, values[-1]] for key, values in found.items()}), "exactly the"),
        (lambda reply: {"choices": reply["choices"]}, "exactly the prompt's"),
        (lambda _: {}, "exactly the prompt's"),
        (lambda _: "<html>", "failed"),
        (valued(None), "missing or not a number"),
        (valued(-9999.0), "missing or not a number"),
    ],
)
def test_a_server_without_prompt_log_probabilities_is_refused(server, alter, message):
    server.alter = alter
    with pytest.raises(UserError, match=message):
        scores(ServedScorer(server.spec), ITEMS[:1])


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (question("", "a", "b"), "has no context"),
        (Item(0, "{sentence}", {"sentence": "hel_"}, ("lo", "p"), 0, "ending"), "a token spans"),
    ],
)
def test_items_that_a_server_cannot_score_exactly_are_refused(server, item, message):
    with pytest.raises(UserError, match=message):
        scores(ServedScorer(server.spec), [item])


@pytest.mark.parametrize(
    ("changes", "key", "message"),
    [
        ({"url": None}, KEY, "Give its `url`"),
        ({"key_variable": "FAR_KEY"}, "", r"\$FAR_KEY, which is not set"),
        ({"key_variable": "FAR_KEY"}, "two\nlines", "the key alone"),
    ],
)
def test_bad_settings(server, monkeypatch, changes, key, message):
    monkeypatch.setenv("FAR_KEY", key)
    with pytest.raises(UserError, match=message):
        ServedScorer(replace(server.spec, **changes))


def test_the_key_reaches_the_server_and_no_file_or_log(server, tmp_path, monkeypatch, caplog, capfd):
    monkeypatch.setenv("FAR_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "openai")
    out, card, items = (tmp_path / name for name in ("k0.csv", "card.json", "items.jsonl"))
    fetch_model(card, replace(server.spec, key_variable="FAR_KEY"))
    write_items(items, ITEMS[:2])
    server.faults = [429]
    score_items(out, card, items, "float32", choices_alone=True)
    server.faults = [401] * 2  # whose message repeats the key
    with pytest.raises(UserError, match="401") as refusal:
        score_items(out, card, items, "float32", choices_alone=True)
    assert {header for _, header, _ in server.requests} == {f"Bearer {KEY}"}
    written = [path.read_text() for path in tmp_path.iterdir()]
    assert KEY not in "".join(
        [*written, caplog.text, *capfd.readouterr(), *traceback.format_exception(refusal.value)]
    )
    assert read_provenance(out)["model"]["path"] == "served" and "score_alone" not in read_csv(out)


def test_openais_key_goes_only_where_it_is_named(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    scores(ServedScorer(server.spec), ITEMS[:1])
    assert KEY not in server.requests[0][1]
