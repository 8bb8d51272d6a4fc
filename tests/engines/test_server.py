"""Served models, against the test server."""

import logging
import traceback
from dataclasses import replace

import numpy as np
import pytest

import senselens
from loopback import KEY
from senselens.engines.server import CONCURRENCY
from senselens.errors import UserError
from senselens.files import read_csv, read_provenance
from senselens.items import Item, write_items
from senselens.models import served
from senselens.models.fetch import fetch, fetch_model
from senselens.scoring.opening import open_scorer
from senselens.stages.accuracy.scores import score_items
from tiny_models import CHAT_TEMPLATE, question, with_shots

ITEMS = [
    *(question(f"Is {row} a number?", "yes", "not at all", "é 猫", row=row) for row in range(12)),
    question("Say it:\n", "so", "no", row=12),
    Item(13, "{sentence}", {"sentence": "Ann lent Bo a pen, as _ had two."}, ("Ann", "Bo"), 0, "blank"),
]
SHOTS = [question("Is ice hot?", "yes", "no", gold=1)]


def scores(scorer, items=ITEMS, shots=()):
    return np.concatenate([result.scores for result in scorer.score(with_shots(items, shots))])


@pytest.mark.parametrize("server", ["gpt_neo", "llama"], indirect=True)
@pytest.mark.parametrize("shots", [[], SHOTS])
def test_served_scores_equal_local_ones(server, shots):
    expected = scores(open_scorer(server.resolved), ITEMS[-4:], shots)
    assert scores(open_scorer(server.fetched()), ITEMS[-4:], shots) == pytest.approx(expected, abs=2e-4)
    path, _, body = server.requests[0]
    assert path == "/v1/completions" and body.pop("prompt")
    assert body == {"model": "tiny", "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}


def test_rate_limits_errors_and_a_dropped_connection_are_retried(server):
    scorer, server.faults = open_scorer(server.fetched()), [429, 500, "drop", 429, 503]
    assert scores(scorer) == pytest.approx(scores(open_scorer(server.resolved)), abs=2e-4)
    assert len(server.requests) == 12 * 4 + 3 + 4 + 5 + 2 * len(served.PROBES)  # contexts, choices, faults
    assert server.most_waiting <= CONCURRENCY


def test_a_request_that_hangs_is_sent_again(server, monkeypatch):
    monkeypatch.setattr(served, "TIMEOUT_SECONDS", 0.5)
    server.faults, expected = ["hang"], scores(open_scorer(server.resolved), ITEMS[:1])
    assert scores(open_scorer(server.fetched()), ITEMS[:1]) == pytest.approx(expected, abs=2e-4)


def test_a_server_that_keeps_failing_is_given_up(server):
    scorer, server.faults = open_scorer(server.fetched()), [500] * 100
    with pytest.raises(UserError, match=r"Row 0: .* failed: HTTP 500"):
        scores(scorer, ITEMS[:1])
    assert len(server.requests) == 1 + served.RETRIES


def each(change):
    """Changes every choice's log-probabilities."""
    return lambda reply: {
        **reply,
        "choices": [{**c, "logprobs": change(c["logprobs"])} for c in reply["choices"]],
    }


def valued(value):
    return each(lambda scores: {**scores, "token_logprobs": [value] * len(scores["tokens"])})


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (each(lambda _: None), "exactly the prompt's"),
        (each(lambda _: {"tokens": [" a"], "token_logprobs": [-1.0]}), "exactly the prompt's"),
        (each(lambda _: {"content": [{"token": " a", "logprob": -1.0}]}), "exactly the prompt's"),
        (each(lambda scores: {key: [*values, values[-1]] for key, values in scores.items()}), "exactly the"),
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
        scores(open_scorer(server.fetched()), ITEMS[:1])


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (question("", "a", "b"), "has no text before its choices"),
        (
            Item(0, "{sentence}", {"sentence": "hel_"}, ("lo", "p"), 0, "ending"),
            "tokens spans the end of the question",
        ),
    ],
)
def test_items_that_a_server_cannot_score_exactly_are_refused(server, item, message):
    with pytest.raises(UserError, match=message):
        scores(open_scorer(server.fetched()), [item])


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
        fetch(replace(server.spec, **changes))


def test_the_key_reaches_the_server_and_no_file_or_log(server, tmp_path, monkeypatch, caplog, capfd):
    monkeypatch.setenv("FAR_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    out, resolved, items = (tmp_path / name for name in ("k0.csv", "model.json", "items.jsonl"))
    fetch_model(resolved, replace(server.spec, key_variable="FAR_KEY"))
    write_items(items, ITEMS[:2])
    server.faults = [429]
    score_items(out, resolved, items, "float32", choices_alone=True)
    server.faults = [401] * 2  # whose message repeats the key
    with pytest.raises(UserError, match="401") as refusal:
        score_items(out, resolved, items, "float32", choices_alone=True)
    assert {header for _, header, _ in server.requests} == {f"Bearer {KEY}"}
    written = [path.read_text() for path in tmp_path.iterdir()]
    assert KEY not in "".join(
        [*written, caplog.text, *capfd.readouterr(), *traceback.format_exception(refusal.value)]
    )
    assert read_provenance(out)["model"]["path"] == "served" and "score_alone" not in read_csv(out)


@pytest.mark.parametrize("key_variable", ["FAR_KEY", None])
def test_a_server_sees_only_the_entrys_own_key(server, monkeypatch, tmp_path, key_variable):
    for name in (
        "API_KEY",
        "ADMIN_KEY",
        "ORG_ID",
        "PROJECT_ID",
        "WEBHOOK_SECRET",
        "API_VERSION",
        "API_TYPE",
        "LOG",
    ):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer secret\nX-Gateway: secret")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.spec.url}/secret")
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("FAR_KEY", KEY)
    scores(senselens.load_model("tiny", url=server.spec.url, key_variable=key_variable).scorer, ITEMS[:1])
    assert {x.pop("Authorization", None) for x in server.headers} == {key_variable and f"Bearer {KEY}"}
    plain = {
        "Host",
        "User-Agent",
        "Accept",
        "Accept-Encoding",
        "Connection",
        "Content-Type",
        "Content-Length",
    }
    assert set().union(*server.headers) == plain and "secret" not in str([server.headers, server.requests])


def test_a_redirect_is_not_followed(server):
    server.faults = [307]
    with pytest.raises(UserError, match="HTTP 307"):
        server.fetched()
    assert len(server.requests) == 1


def test_the_name_must_be_in_the_servers_list_if_it_has_one(server):
    with pytest.raises(UserError, match=r"does not serve 'tinny'.*Did you mean 'tiny'"):
        senselens.load_model("tinny", url=server.spec.url)
    assert not server.requests
    server.names = []
    assert len(scores(senselens.load_model("tinny", url=server.spec.url).scorer, ITEMS[:1])) == 3


def test_a_server_whose_scores_are_all_over_the_place_is_refused(server):
    server.noise = 0.5
    with pytest.raises(UserError, match="very different scores"):
        server.fetched()


def test_the_python_interface_scores_a_server_as_it_is_at_each_call(server, monkeypatch, tmp_path):
    monkeypatch.setenv("SENSELENS_CACHE", str(tmp_path))
    model, task = (
        senselens.load_model("tiny", url=server.spec.url),
        senselens.load_task("starter-blank", limit=1),
    )
    before = senselens.score(model, task)["score"]
    server.network.transformer.ln_f.weight.data *= 1.1
    assert ((senselens.score(model, task)["score"] - before).abs() > 1e-3).all()


@pytest.mark.parametrize("server", ["llama"], indirect=True)
def test_a_served_chat_model_gets_one_start_token(server, tmp_path):
    server.tokenizer.chat_template = CHAT_TEMPLATE
    server.tokenizer.save_pretrained(tmp_path)
    far, near = (
        senselens.load_model(name, chat=True, tokenizer=tmp_path, **more)
        for name, more in (("tiny", {"url": server.spec.url}), (server.resolved.folder, {}))
    )
    assert scores(far.scorer, ITEMS[:2]) == pytest.approx(scores(near.scorer, ITEMS[:2]), abs=2e-4)
