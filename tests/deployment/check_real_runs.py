"""What the reports on tiny models lead with, which Trainer trains on real text.

It is a part of `make test-verdicts`. It needs WikiText, GSM8K and BoolQ in `shared`, beside the checkout.
"""

import json
import random
import subprocess

import pytest
import tokenizers
import torch
import transformers
import yaml

from senselens.files import read_csv, read_json
from small_study import SENSELENS

WINDOW, HELD_OUT = 64, 40  # tokens, and documents in each domain


@pytest.fixture(scope="module")
def corpus(shared):
    """The tokenizer, and for each domain its held-out documents and its training tokens."""

    def rows(name):
        return map(json.loads, (shared / "data" / name).read_text().splitlines())

    paragraphs = (shared / "data/wikitext/wiki.test.raw").read_text().splitlines()
    texts = {
        "wiki": [line.strip() for line in paragraphs if len(line) > 300],
        "math": [f"{row['question']}\n{row['answer']}" for row in rows("gsm8k/train.jsonl")][:3000],
        "facts": list(dict.fromkeys(row["passage"] for row in rows("boolq/train.jsonl")))[:2000],
    }
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator((x for domain in texts.values() for x in domain), 512, special_tokens=["<s>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, bos_token="<s>")
    held_out, tokens = {}, {}
    for domain, documents in texts.items():
        random.Random(0).shuffle(documents)
        held_out[domain] = [text[:400] for text in documents[:HELD_OUT]]
        tokens[domain] = [x for ids in tokenizer(documents[HELD_OUT:]).input_ids for x in (0, *ids)]
    return tokenizer, held_out, tokens


def train(folder, corpus, domains_at, seed=0, steps=400, saves=4, batch=16, rate=5e-3):
    """`domains_at` gives the domains to draw from, by the share of the training that is done."""
    tokenizer, _, tokens = corpus
    draw = random.Random(seed)

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            for row in range((steps + 1) * batch):
                text = tokens[draw.choice(domains_at(row / batch / steps))]
                start = draw.randrange(len(text) - WINDOW)
                yield dict.fromkeys(("input_ids", "labels"), torch.tensor(text[start : start + WINDOW]))

    transformers.set_seed(seed)
    shape = {"vocab_size": len(tokenizer), "n_positions": WINDOW, "n_embd": 48, "n_layer": 1, "n_head": 4}
    no_dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0)
    config = transformers.GPT2Config(**shape, **no_dropout, bos_token_id=0, eos_token_id=0)
    arguments = transformers.TrainingArguments(
        folder,
        seed=seed,
        max_steps=steps,
        save_steps=steps // saves,
        save_only_model=True,
        learning_rate=rate,
        per_device_train_batch_size=batch,
        include_num_input_tokens_seen="all",
        report_to=[],
        disable_tqdm=True,
        use_cpu=True,
    )
    model, stack = transformers.GPT2LMHeadModel(config), torch.utils.data.default_collate
    transformers.Trainer(model, arguments, stack, Stream(), processing_class=tokenizer).train()


def run_study(folder, corpus, models):
    """Returns the gate's exit status and the first finding."""
    (folder / "val").mkdir()
    for domain, documents in corpus[1].items():
        (folder / f"val/{domain}.jsonl").write_text(
            "".join(json.dumps({"text": x}) + "\n" for x in documents)
        )
    config = {"models": models, "tasks": [{"name": "held-out", "text": "val/"}]}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    status = subprocess.run([SENSELENS, "run", "--cores=2", "--fail-if-worse"], cwd=folder).returncode
    return status, read_json(folder / "results/summary.json")["findings"][0]


def test_two_mixes_with_three_seeds(tmp_path, corpus):
    mixes = {"prose": ["wiki", "facts"] * 15 + ["math"], "more-math": ["wiki", "facts"] * 3 + ["math"]}
    for place, (name, domains) in enumerate(mixes.items()):
        for seed in range(3):
            train(
                tmp_path / f"runs/{name}-s{seed}", corpus, lambda _, x=domains: x, 3 * place + seed, saves=2
            )
    _, first = run_study(tmp_path, corpus, [{"name": name, "runs": f"runs/{name}-s*"} for name in mixes])
    changes = read_csv(tmp_path / "results/tables/category_changes.csv").query("model == 'more-math'")
    assert changes.set_index("category")["verdict"]["math"] == "better"
    assert first.startswith("more-math") and "domain math" in first.split(". ")[0]


def test_a_run_that_loses_a_domain_half_way(tmp_path, corpus):
    train(tmp_path / "out", corpus, lambda done: ["wiki", "facts", "math"][: 3 - (done >= 0.5)], 0, 1600, 16)
    status, first = run_study(tmp_path, corpus, [{"name": "run", "path": "out"}])
    assert status == 3
    assert first.startswith("run broke at step 900 on the domain math of held-out, and has not")


def test_a_sweep_with_two_batch_sizes(tmp_path, corpus):
    models, domains = [], ["wiki", "facts", "math"]
    for batch in (8, 32):
        for rate in (1e-3, 1e-2, 1e-1):
            name, seeds = f"b{batch}-lr{rate}", 3 if (batch, rate) == (8, 1e-2) else 1
            for seed in range(seeds):
                folder = tmp_path / f"runs/{name}/s{seed}"
                train(folder, corpus, lambda _: domains, seed, 4800 // batch, 2, batch, rate)
            where = {"runs": f"runs/{name}/s*"} if seeds > 1 else {"path": f"runs/{name}/s0"}
            models.append({"name": name, "settings": {"lr": rate, "batch": batch}} | where)
    _, first = run_study(tmp_path, corpus, models)
    summary = read_csv(tmp_path / "results/tables/summary.csv")
    ends = summary[(summary["tokens"] == 4800 * WINDOW) & summary["way"].isna()]
    assert first.startswith(f"{ends.set_index('series')['value'].idxmin()} is the best of 6 on held-out")
    assert (tmp_path / "results/figures/accuracy/setting_lr.png").exists()
