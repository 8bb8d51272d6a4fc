"""Any module or function from token ids to logits, against plain forward passes."""

import json
import math
import string
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sentencepiece
import tiktoken
import tokenizers
import torch
import transformers
from torch import nn

import senselens
from own_gpt import (
    BOS,
    GPT,
    QUESTIONS,
    VOCABULARY,
    Bytes,
    all_logits,
    log_probs,
    plain_greedy,
    plain_nats,
    plain_score,
)
from senselens.errors import UserError
from senselens.files import write_jsonl
from senselens.scoring.prompts import render
from senselens.tasks.suites import bundle, core
from tiny_models import kept_model, make_tokenizer

TEXT = "The naïve geese crossed the bridge, and then they came back again.\n" * 7
OPEN = [{"question": f"Who is number {n}?" + " Say it." * n, "answer": "Ann"} for n in range(4)]
encode = Bytes().encode


@pytest.fixture(scope="module")
def net():
    return GPT().eval()


def load(function, tokenizer=None, **options):
    return senselens.load_model(function, tokenizer=tokenizer or Bytes(), **options)


def scores_of(model, task=QUESTIONS, **settings):
    return senselens.score(model, senselens.load_task(task, **settings))["score"].tolist()


def expected_scores(net, task, encode=encode):
    prompts = (prompt for item in task.items for prompt in render(item))
    return pytest.approx([plain_score(all_logits(net), encode, *x[:2]) for x in prompts], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (QUESTIONS, {}),
        (QUESTIONS, {"shots": 2}),
        (QUESTIONS, {"format": "letters"}),
        ("starter-blank", {"limit": 9}),
    ],
    ids=["cloze", "shots", "letters", "blank"],
)
def test_choices(net, name, settings):
    task = senselens.load_task(name, **settings)
    assert senselens.score(load(all_logits(net)), task)["score"].tolist() == expected_scores(net, task)


def test_olmes_with_its_scores_without_the_question(shared, tmp_path):
    from olmes_requests import data_with_shots

    net = GPT(window=1500).eval()
    task = senselens.load_task("olmes-openbookqa", data_dir=data_with_shots(shared, tmp_path), limit=3)
    scores = senselens.score(load(all_logits(net)), task)
    assert scores["score"].tolist() == expected_scores(net, task)
    alone = [
        plain_score(all_logits(net), encode, "Answer:", f" {x}") for item in task.items for x in item.options
    ]
    assert scores["score_alone"].tolist() == pytest.approx(alone, abs=1e-3)


def test_core_starts_with_bos_and_counts_the_tokens_that_differ(net, tmp_path):
    rows = [
        {"query": f"It is {n}, so", "choices": ["it rains", "it is late"], "gold": n % 2} for n in range(5)
    ]
    write_jsonl(tmp_path / bundle.FOLDER / core.TASKS["core-copa"].file, rows)
    task = senselens.load_task("core-copa", data_dir=tmp_path)
    scores = senselens.score(load(all_logits(net)), task)
    expected = [
        log_probs(all_logits(net), [BOS, *encode(f"{item.prompt} {option}")])[0][3 - len(option) :]
        .mean()
        .item()
        for item in task.items
        for option in item.options
    ]
    assert (scores["counted_score"] / scores["counted_tokens"]).tolist() == pytest.approx(expected, abs=1e-4)


def test_held_out_text_in_several_windows(net, tmp_path):
    (tmp_path / "val.txt").write_text(TEXT)
    scores = scores_of(load(all_logits(net)), None, text=tmp_path / "val.txt")
    assert -sum(scores) == pytest.approx(plain_nats(all_logits(net), [BOS, *encode(TEXT)], 192), rel=1e-5)


def test_written_answers_are_greedy_and_pass_over_padded_tokens():
    net = GPT(seed=3, window=96).eval()
    task = senselens.load_task(OPEN, format="open")
    written = map(json.loads, senselens.score(load(all_logits(net)), task)["written"])
    has_padded_token = False
    for item, text in zip(task.items, written, strict=True):
        prompt = encode(render(item)[0].context)
        tokens = plain_greedy(all_logits(net), prompt, min(item.writing.limit, 96 - len(prompt)), BOS)
        has_padded_token |= max(tokens) > BOS
        whole = Bytes().decode(token for token in tokens if token < BOS)
        assert text and (text == whole or whole.removeprefix(text).startswith(item.writing.stops))
    assert has_padded_token


def test_a_last_word_is_right_only_if_each_token_is_the_likeliest(tmp_path):
    def repeats_the_last_token(ids):
        return nn.functional.one_hot(ids, VOCABULARY).float() * 9

    rows = [{"context": "so", "continuation": word} for word in ("ok", "oo")]
    write_jsonl(tmp_path / bundle.FOLDER / core.TASKS["core-lambada_openai"].file, rows)
    tokenizer = SimpleNamespace(encode=lambda text: encode(text.replace("so ", "soo")), decode=Bytes().decode)
    task = senselens.load_task("core-lambada_openai", data_dir=tmp_path)
    scores = senselens.score(load(repeats_the_last_token, tokenizer, window=9), task)
    assert dict(zip((x.options[0] for x in task.items), scores["greedy"], strict=True)) == {"ok": 0, "oo": 1}


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_bare_function_gives_the_figures_of_the_transformers_path(family, tmp_path):
    """Llama's tokenizer adds a BOS token."""
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model(family).folder)
    usual = senselens.load_model(network, tokenizer=(tokenizer := make_tokenizer(family)))
    bare = load(lambda ids: network(ids).logits, tokenizer)
    (tmp_path / "val.txt").write_text(TEXT)
    for task in (
        senselens.load_task(QUESTIONS, shots=2),
        senselens.load_task(OPEN[:2], format="open"),
        senselens.load_task(text=tmp_path / "val.txt"),
    ):
        ours, theirs = (senselens.score(x, task, choices_alone=True) for x in (bare, usual))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=False, rtol=1e-4)


class OwnConfig(transformers.PretrainedConfig):
    model_type = "own"


class OwnModel(transformers.PreTrainedModel):
    config_class = OwnConfig

    def __init__(self, net):
        super().__init__(OwnConfig(block_size=192))
        self.net = net

    def forward(self, input_ids):
        return {"logits": self.net(input_ids, input_ids)[0]}


def test_a_users_subclass_of_transformers(net):
    assert scores_of(load(OwnModel(net))) == expected_scores(net, senselens.load_task(QUESTIONS))

    class Sharper(transformers.GPT2LMHeadModel):
        def forward(self, ids):
            return 2 * super().forward(ids).logits

    network, tokenizer = Sharper.from_pretrained(kept_model("gpt2").folder), make_tokenizer("gpt2")
    pairs = (choice for item in senselens.load_task(QUESTIONS).items for choice in item.choices)
    expected = [plain_score(network, tokenizer.encode, *pair) for pair in pairs]
    assert scores_of(load(network, tokenizer)) == pytest.approx(expected, abs=1e-3)


def of_tiktoken(_):
    ranks = {bytes([n]): n for n in range(256)} | {b"er": 256}
    tokenizer = tiktoken.Encoding(
        "small", pat_str=r"\s?\w+|.|\n", mergeable_ranks=ranks, special_tokens={"<|bos|>": 257}
    )
    return tokenizer, tokenizer.encode_ordinary, [], 257


def of_sentencepiece(folder):
    settings = {
        "vocab_size": 300,
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "minloglevel": 2,
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT.splitlines()),
        model_prefix=str(folder / "m"),
        model_type="bpe",
        **settings,
    )
    tokenizer = sentencepiece.SentencePieceProcessor(model_file=str(folder / "m.model"))
    return tokenizer, tokenizer.encode, [], 1


def of_tokenizers(_):
    """It is set up for training: it cuts and pads."""
    tokenizer, plain = (make_tokenizer("llama").backend_tokenizer for _ in range(2))
    tokenizer.enable_truncation(5)
    tokenizer.enable_padding(length=5)
    plain.encode_special_tokens = True
    return tokenizer, lambda text: plain.encode(text, add_special_tokens=False).ids, [0], 0


def of_byte_level_bpe(_):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([TEXT], 300, special_tokens=["<bos>"], show_progress=False)
    return tokenizer, lambda text: tokenizer.encode(text).ids, [], 0


def of_a_trainer(_):
    """As litgpt's, it gives and takes tensors. As torchtitan's, it adds BOS and EOS."""
    tokenizer = SimpleNamespace(
        encode=lambda text: torch.tensor([BOS, *encode(text), 257]),
        decode=lambda tensor: Bytes().decode(tensor.tolist()),
    )
    return tokenizer, encode, [BOS], BOS


def of_characters(_):
    """It has no special token, so a document starts after a line break."""
    alphabet = string.printable + "ï"
    tokenizer = SimpleNamespace(
        encode=lambda text: [alphabet.index(x) for x in text],
        decode=lambda ids: "".join(alphabet[x] for x in ids),
    )
    return tokenizer, tokenizer.encode, [], alphabet.index("\n")


@pytest.mark.parametrize(
    "make", [of_tiktoken, of_sentencepiece, of_tokenizers, of_byte_level_bpe, of_a_trainer, of_characters]
)
def test_each_kind_of_tokenizer(make, tmp_path):
    tokenizer, plain_encode, opening, start = make(tmp_path)
    net = GPT(vocabulary=400).eval()
    model, task = load(all_logits(net), tokenizer), senselens.load_task(QUESTIONS)
    assert scores_of(model) == expected_scores(net, task, lambda text: opening + plain_encode(text))
    (tmp_path / "val.txt").write_text(text := TEXT + "<|endoftext|> and <s> are text here.")
    nats = plain_nats(all_logits(net), [start, *plain_encode(text)], 192)
    assert -sum(scores_of(model, None, text=tmp_path / "val.txt")) == pytest.approx(nats, rel=1e-5)
    assert len(scores_of(model, OPEN[:1], format="open")) == 1


def test_bos_names_the_token_that_starts_a_document(net, tmp_path):
    (tmp_path / "val.txt").write_text("Hello there.")
    scores = scores_of(load(all_logits(net), bos=7), None, text=tmp_path / "val.txt")
    assert -sum(scores) == pytest.approx(plain_nats(all_logits(net), [7, *b"Hello there."], 192), rel=1e-5)


def with_batch_mean(net):
    return lambda ids: (logits := net(ids, ids)[0]) + 0.1 * logits.mean(0)


LOWERCASE = SimpleNamespace(encode=lambda text: encode(text.lower()), decode=Bytes().decode)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda net: net, {}, r"(?s)last position only.*lambda ids: net\(ids, ids\)\[0\]"),
        (lambda _: all_logits(GPT(is_causal=False)), {}, r"(?s)not causal.*is_causal=True"),
        (lambda net: lambda ids: net(ids, ids)[0] * ids.shape[1], {}, "not causal"),
        (with_batch_mean, {}, r"(?s)other texts in its batch.*for row in ids"),
        (lambda net: lambda ids: nn.functional.dropout(net(ids, ids)[0]), {}, "other logits each time"),
        (lambda net: lambda ids: net(ids, ids)[0].softmax(-1), {}, r"(?s)probabilities.*\.log\(\)"),
        (lambda net: lambda ids: net(ids, ids)[0].flatten(0, 1), {}, r"must be \[row, token, vocabulary\]"),
        (lambda net: lambda ids: net(ids, ids)[0].transpose(0, 1), {}, r"\.transpose\(0, 1\)"),
        (lambda net: lambda ids: net(ids, ids)[0].mT, {}, r"\.transpose\(1, 2\)"),
        (lambda net: lambda ids: (torch.ones(*ids.shape, 512), net(ids, ids)[0]), {}, "which are the logits"),
        (all_logits, {"bos": 999}, "`bos` is 999"),
        (lambda net: lambda ids: net(ids, ids)[1].item(), {}, "returns a float"),
        (lambda _: lambda ids: 1 / 0, {}, r"(?s)test_custom.py.*ZeroDivisionError"),
        (lambda _: lambda ids: torch.zeros(*ids.shape, 300), {}, "window=1024"),
        (
            all_logits,
            {"tokenizer": LOWERCASE},
            r"(?s)does not give the text back.*'the old king.*SimpleNamespace",
        ),
        (all_logits, {"tokenizer": encode}, "lacks `encode` or `decode`"),
        (all_logits, {"window": 0}, "`window` is 0"),
        (all_logits, {"chat": True}, "no chat template"),
    ],
)
def test_what_is_refused_on_loading(net, make, options, message):
    with pytest.raises(UserError, match=message):
        load(make(net), **options)


def test_the_mend_for_a_batch_works(net):
    faulty = with_batch_mean(net)
    model = load(lambda ids: torch.cat([faulty(row[None]) for row in ids]))
    pairs = (choice for item in senselens.load_task(QUESTIONS).items for choice in item.choices)
    assert scores_of(model) == pytest.approx([plain_score(faulty, encode, *x) for x in pairs], abs=1e-3)


def test_a_fault_that_only_training_shows_is_found_at_the_next_use():
    """With zeros in its output layer, a model cannot show that it sees later tokens."""
    net = GPT(is_causal=False)
    nn.init.zeros_(net.head.weight)
    model = load(all_logits(net))
    nn.init.normal_(net.head.weight)
    with pytest.raises(UserError, match="not causal"):
        scores_of(model)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_module_whose_forward_is_called_directly_is_put_in_evaluation_mode(is_named):
    class Noisy(GPT):
        def forward(self, ids):
            return super().forward(ids, ids)[0] * (1 + self.training)

    net = Noisy()
    holder = SimpleNamespace(net=net)
    scores = scores_of(
        load((lambda ids: net.forward(ids)) if is_named else lambda ids: holder.net.forward(ids))
    )
    assert net.training and scores == expected_scores(GPT().eval(), senselens.load_task(QUESTIONS))


def test_half_precision_inside_the_function_passes_and_is_recorded(net):
    def in_bfloat16(ids):
        with torch.autocast("cpu", torch.bfloat16):
            return net(ids, ids)[0].float()

    model = load(in_bfloat16)
    assert model.scorer.provenance["dtype"] == "bfloat16"
    assert scores_of(model) == pytest.approx(scores_of(load(all_logits(net))), rel=0.02)


def shapes_read(function, task, **options):
    """Return the shape of each pass, without those that check the model."""
    shapes = []
    scorer = load(lambda ids: shapes.append(ids.shape) or function(ids), **options).scorer
    shapes.clear()
    scorer.score(task.items)
    return shapes


def test_choices_of_one_token_share_a_row(net):
    ((rows, _),) = shapes_read(all_logits(net), senselens.load_task(QUESTIONS, format="letters"))
    assert rows == len(QUESTIONS)


def test_rows_are_sorted_and_a_large_vocabulary_gets_fewer_at_a_time(monkeypatch):
    monkeypatch.setattr("senselens.models.devices.CPU_LOGITS_BYTES", limit := 4 * 4000 * 2000)
    lengths = np.random.default_rng(0).integers(1, 400, 60)
    task = senselens.load_task(
        [{"question": f"{at} " + "x" * n, "A": "a", "B": "b", "answer": "A"} for at, n in enumerate(lengths)]
    )
    shapes = shapes_read(lambda ids: torch.zeros(4000).expand(*ids.shape, -1), task, window=512)
    assert max(map(math.prod, shapes)) * 4 * 4000 <= limit
    assert sum(map(math.prod, shapes)) < 1.25 * sum(len(item.prompt) + 1 for item in task.items)


def test_a_compiled_model_is_not_compiled_for_scoring():
    graphs, net = [], GPT()
    compiled = torch.compile(net, backend=lambda graph, _: graphs.append(graph) or graph, dynamic=False)
    ids = torch.ones(2, 8, dtype=torch.long)
    compiled(ids, ids)
    count = len(graphs)
    scores = scores_of(load(all_logits(compiled)))
    compiled(ids, ids)
    assert len(graphs) == count > 0
    assert scores == expected_scores(net.eval(), senselens.load_task(QUESTIONS))
