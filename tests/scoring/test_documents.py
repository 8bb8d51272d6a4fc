"""The loss on held-out text, against plain forward passes over windows."""

import gzip
import math
import random
import tracemalloc
from dataclasses import replace

import pandas as pd
import pytest
import torch

import senselens
from senselens.errors import WARNINGS, NotApplicable, UserError
from senselens.files import write_jsonl
from senselens.files.progress import Progress
from senselens.items import read_items, write_items
from senselens.models.fetch import fetch
from senselens.scoring import windows
from senselens.scoring.opening import open_scorer
from senselens.scoring.scores_file import scores_table
from senselens.tasks import documents, held_out
from tiny_models import kept_model

WORDS = ["the", "hello", "in", "an", "of", "is", "to", "猫", "é", "12", "=", "\n", "ring"]


def text_of(words, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words)) + "."


@torch.no_grad()
def plain_nats(model, text, window):
    tokenizer, network = model.scorer.engine.model.tokenizer, model.scorer.engine.model.network
    tokens, nats = [tokenizer.bos_token_id, *tokenizer(text, add_special_tokens=False).input_ids], 0
    for done in range(1, len(tokens), window):
        end = min(done + window, len(tokens))
        logits = network(torch.tensor([tokens[max(0, end - 1 - window) : end - 1]])).logits[0, done - end :]
        nats += torch.nn.functional.cross_entropy(logits, torch.tensor(tokens[done:end]), reduction="sum")
    return float(nats), len(tokens) - 1


def load_texts(folder, texts, **settings):
    write_jsonl(folder / "val.jsonl", ({"text": text} for text in texts))
    return senselens.load_task(text=folder / "val.jsonl", **settings)


@pytest.mark.parametrize(("family", "window"), [("gpt_neo", None), ("llama", 100), ("bloom", 64)])
def test_figures_are_ratios_of_sums_whatever_the_pieces_and_blocks(tmp_path, monkeypatch, family, window):
    monkeypatch.setattr(windows, "PIECE", 701)
    model, texts = senselens.load_model(kept_model(family).folder), [text_of(1000), text_of(40), "a"]
    task = load_texts(tmp_path, texts, window=window)
    assert len(task.items) > 5  # the first document is cut into blocks
    figures = senselens.summarise(senselens.score(model, task)).set_index("metric")["value"]
    nats, tokens = map(sum, zip(*(plain_nats(model, text, window or 512) for text in texts), strict=True))
    assert figures["bits_per_byte"] == pytest.approx(nats / math.log(2) / len("".join(texts).encode()), 1e-5)
    assert figures["perplexity"] == pytest.approx(math.exp(nats / tokens), 1e-4)


def test_the_interval_goes_by_document_and_one_long_document_has_blocks(tmp_path):
    model = senselens.load_model(kept_model("gpt2").folder)
    for texts, count in ([text_of(30 + n, n) for n in range(12)], 12), ([text_of(1500)], 9):
        bits = senselens.summarise(senselens.score(model, load_texts(tmp_path, texts))).iloc[0]
        assert (
            bits["n"] == pytest.approx(count, abs=count < 12) and bits["low"] < bits["value"] < bits["high"]
        )


def test_each_file_or_category_is_a_domain_and_limit_counts_documents(tmp_path):
    (tmp_path / "book.txt").write_bytes(text_of(1000).replace("\n", "\r\n").encode())
    (tmp_path / "code.jsonl.gz").write_bytes(gzip.compress(b'{"text": "x = 1"}\n'))
    pd.DataFrame({"text": ["a b", "c d"], "category": ["news", None]}).to_parquet(tmp_path / "web.parquet")
    items = senselens.load_task(text=tmp_path / "*").items
    assert list(dict.fromkeys(item.category for item in items)) == ["book", "code", "news", "web"]
    book = senselens.load_task(text=tmp_path / "*", limit=1).items
    write_items(tmp_path / "items", book)
    blocks = [item.document.read() for item in read_items(tmp_path / "items")]
    assert len(blocks) > 1 and "".join(blocks) == text_of(1000)


def test_progress_moves_within_one_document(tmp_path, monkeypatch):
    shares = []
    monkeypatch.setattr(windows, "PIECE", 200)
    monkeypatch.setattr("senselens.scoring.documents.GROUP", 100)
    monkeypatch.setattr(Progress, "update", lambda bar, n: shares.append((bar.n + n) / bar.total))
    item = documents.document_item(0, text_of(400))
    scores_table(
        open_scorer(kept_model("gpt2")), documents.in_blocks([item], 50, keeps_whole=True), label="t"
    )
    assert len(set(shares)) > 5 and shares == sorted(shares) and shares[-1] == 1


def test_memory_does_not_grow_with_the_text(tmp_path):
    write_items(tmp_path / "items", load_texts(tmp_path, ["word " * 20_000] * 30).items)
    tracemalloc.start()
    loaded = read_items(tmp_path / "items"), senselens.load_task(text=tmp_path / "val.jsonl")
    bytes_in_use = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(loaded[0]) == 30 and bytes_in_use < 300_000  # of twice 3 MB


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b" \n", "a.txt has no documents"),
        ("a.txt", b"\x89PNG\0", "not text in UTF-8"),
        ("a.txt", b"a" * 101, "the limit for one document"),
        ("a.csv", b"text\na", "it is a sheet"),
        ("a.parquet", b"a", "a.parquet cannot be read"),
        ("a.jsonl", b"", "has no documents"),
        ("a.jsonl", b'{"text": [1, 2]}', "line 1: it holds token ids"),
        ("a.jsonl", b'{"text": "' + b"a" * 101 + b'"}', "line 1: it is larger than"),
        ("a.jsonl", b'{"body": "a"}', "no column 'text'. Its columns are: body"),
        ("a.jsonl", b'{"text": "a"}\n{"te', "line 2 is not one JSON object"),
    ],
)
def test_bad_text_is_refused(tmp_path, monkeypatch, name, content, message):
    for module in (documents, held_out):
        monkeypatch.setattr(module, "MAX_BYTES", 100)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        senselens.load_task(text=tmp_path / name)


def test_a_masked_model_and_too_long_a_window_are_refused(tmp_path):
    with pytest.raises(NotApplicable, match="is a masked model"):
        scores_table(open_scorer(kept_model("bert")), load_texts(tmp_path, ["a"]).items)
    with pytest.raises(UserError, match="reads only 512 tokens"):
        scores_table(open_scorer(kept_model("gpt2")), load_texts(tmp_path, ["a"], window=513).items)


@pytest.mark.parametrize("server", ["llama"], indirect=True)
def test_a_server_gives_the_same_loss_with_its_tokenizer(tmp_path, server):
    items = load_texts(tmp_path, [text_of(60)], window=50).items
    scorer = open_scorer(fetch(replace(server.spec, tokenizer=server.resolved.folder)))
    expected = scores_table(open_scorer(server.resolved), items)
    pd.testing.assert_frame_equal(scores_table(scorer, items), expected, rtol=1e-5)
    with pytest.raises(NotApplicable, match="needs a `tokenizer`"):
        scores_table(open_scorer(server.fetched()), items)
    scorer.encoder.tokenizer.add_tokens(["geese"])
    server.network.resize_token_embeddings(len(scorer.encoder.tokenizer), mean_resizing=False)
    with pytest.raises(NotApplicable, match="does not have the tokenizer"):
        scores_table(scorer, items)


def test_every_window_can_start_with_bos(tmp_path):
    model, digits = senselens.load_model(kept_model("llama").folder), "0123456789" * 3
    senselens.score(model, load_texts(tmp_path, [digits], window=10))
    assert "`repeat_bos: true`" in WARNINGS[-1]
    scores = senselens.score(model, load_texts(tmp_path, [digits], window=10, repeat_bos=True))
    assert scores["score"].sum() == pytest.approx(-3 * plain_nats(model, digits[:10], 10)[0], 1e-5)
