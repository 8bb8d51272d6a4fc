"""The cases whose scores each scoring protocol pins, in tests/scoring/pinned/.

`python tests/reference_scores.py` pins the cases that today's protocol lacks. It never changes a pinned one.
"""

import json
import os
import subprocess
import tempfile
import threading
import zlib
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import transformers
import yaml
from safetensors.torch import save_file
from tokenizers import normalizers

import senselens
from loopback import Server
from senselens.files import read_csv, read_provenance, write_jsonl
from senselens.items import Item, write_items
from senselens.models.catalogue import from_folder
from senselens.models.fetch import fetch_model
from senselens.stages.accuracy.scores import score_items
from senselens.tasks.documents import document_item, in_blocks
from tiny_models import (
    CHAT_TEMPLATE,
    MASKED,
    make_tokenizer,
    open_question,
    question,
    save_tiny,
    scratch,
    with_lora,
    with_shots,
)

PINNED = Path(__file__).resolve().parent / "scoring/pinned"
WINDOW = 96  # tokens
CHOICES = [
    question("Is the ice cold?", "yes", "not at all", "é", row=3, group="twins"),
    question("Say hello to ", "Ann", "the ring", gold=1, row=1, group="twins"),
    question("猫は", "寝る", "飛ぶ", row=7, space="", description="Go on.\n"),
]
SHOTS = [question("Is 2 odd?", "yes", "no", gold=1), question("Is 3 odd?", "yes", "no", row=1)]
BLANKS = [
    Item(row, "{sentence}", {"sentence": "Then _ went in."}, ("Ann", "the hen"), 0, kind)
    for row, kind in enumerate(["blank", "ending"])
]
LONG = [
    question("the cat sat " * 20, "on", "under"),
    *with_shots([question("the cat sat " * 15, "on", "under", row=1)], SHOTS),
]
LAST_WORDS = [
    question("She went to the", "ring", kind="greedy"),
    question("He said no", "V", row=1, kind="greedy"),
]
WRITTEN = [open_question("Two and two?", limit=6), open_question("Say it:", "hello", 1, ("e", "\n"), 9)]
EXACT = [replace(item, matching="number", accepted=("4",), options=("4",)) for item in WRITTEN]
TEXTS = ["The hen is in the ring.\n" * 12, "猫 é", "It ends with </s> here."]


class Case(NamedTuple):
    items: Any  # or a function that makes them
    family: str = "gpt2"
    form: str = "plain"  # of the model, as `model_spec` names them
    entry: dict = {}  # noqa: RUF012 (further keys of the model's entry)
    settings: dict = {}  # noqa: RUF012 (of the step)


def documents(texts=TEXTS, **settings):
    return in_blocks([document_item(row, text) for row, text in enumerate(texts)], **settings)


def lm_eval_items():
    import datasets

    write_jsonl(Path("rows.jsonl"), [{"q": "Two and two?", "a": "4"}, {"q": "Say it:", "a": "hello"}])
    task = {
        "task": "pinned",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "rows.jsonl"}},
        "test_split": "test",
        "output_type": "generate_until",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": 4},
        "doc_to_text": "{{q}}",
        "doc_to_target": "{{a}}",
        "metric_list": [{"metric": "exact_match"}],
    }
    Path("pinned.yaml").write_text(yaml.safe_dump(task))
    with patch.multiple(datasets.config, HF_DATASETS_CACHE=Path("cache"), HF_UPDATE_DOWNLOAD_COUNTS=False):
        return senselens.load_task(lm_eval="pinned.yaml").items


CHAT = {"chat": True, "system": "Be brief."}
CASES = {
    "choices": Case(CHOICES),
    "choices after a BOS token": Case(CHOICES, "llama"),
    "choices in padded rows": Case(CHOICES, "bloom"),
    "choices with shots": Case(with_shots(CHOICES, SHOTS), "gpt_neo", settings={"shots": 2}),
    "letters": Case([replace(item, lettered=True) for item in CHOICES]),
    "blanks": Case(BLANKS),
    "CORE": Case([replace(item, suite="core") for item in with_shots(CHOICES[:2], SHOTS)]),
    "OLMES": Case([replace(item, suite="olmes-mmlu", category=f"{item.gold}") for item in CHOICES]),
    "the right answer alone": Case(CHOICES, settings={"bits_only": True}),
    "last word": Case(LAST_WORDS),
    "written answers": Case(with_shots(EXACT, SHOTS), "llama"),
    "open answers": Case(WRITTEN),
    "answers that lm-eval marks": Case(lm_eval_items),
    "text in windows": Case(lambda: documents(window=None)),
    "text with repeated BOS": Case(lambda: documents(window=40, repeat_bos=True), "llama"),
    "choices in a chat": Case(with_shots(CHOICES[:2], SHOTS[:1]), "llama", entry=CHAT),
    "written answers in a chat": Case(EXACT, "llama", entry=CHAT),
    "a long question": Case(LONG, "llama", settings={"shots": 2}),
    "a long choice": Case([question("So", "the cat sat " * 20, "no")]),
    "a long open question": Case([open_question("the cat sat " * 20, limit=4)]),
    "a tokenizer that loses text": Case(CHOICES[:2], form="lossy"),
    "a masked model": Case(CHOICES + BLANKS[:1], "roberta"),
    "heads that are off": Case(CHOICES, entry={"heads_off": ((0, 1), (1, 2))}),
    "a LoRA adapter": Case(CHOICES, "llama", "adapter"),
    "a fine-tuned head": Case(CHOICES, form="head"),
    "a blend": Case(CHOICES, form="blend"),
    "served choices": Case(CHOICES[:2], form="served"),
    "served written answers": Case(EXACT, form="served"),
}


def seeded(name, *shape):
    """Return weights that depend on their name alone. NumPy promises that RandomState never changes."""
    draw = np.random.RandomState(zlib.crc32(name.encode()))
    is_gain = len(shape) == 1 and name.endswith("weight")
    return torch.tensor(draw.normal(float(is_gain), 0.2, shape), dtype=torch.float32)


def with_seeded_weights(network):
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            weight.data = seeded(name, *weight.shape)
    return network


def load_network(folder, family):
    kind = transformers.AutoModelForMaskedLM if family in MASKED else transformers.AutoModelForCausalLM
    return kind.from_pretrained(folder)


@cache
def model_folder(family, form):
    folder = Path(tempfile.mkdtemp(dir=scratch().name))
    if form == "adapter":
        base = load_network(model_folder(family, "plain"), family)
        with_seeded_weights(with_lora(base)).save_pretrained(folder)
        return folder
    save_tiny(folder, family, max_position_embeddings=WINDOW)
    with_seeded_weights(load_network(folder, family)).save_pretrained(folder)
    tokenizer = make_tokenizer(family)
    tokenizer.chat_template = CHAT_TEMPLATE.replace("<s>", "")  # so it matters who adds a BOS token
    if form == "lossy":
        tokenizer.backend_tokenizer.normalizer = normalizers.Replace("ring", "rin")
    tokenizer.save_pretrained(folder)
    if form == "head":
        save_file({"weight": seeded("head", 1, 32)}, folder / "choice_head.safetensors")
    if form == "blend":
        save_file({"mix": seeded("mix", 3), "head": seeded("head", 32)}, folder / "choice_blend.safetensors")
    return folder


@contextmanager
def model_spec(case):
    if case.form != "served":
        yield replace(from_folder(str(model_folder(case.family, case.form))), **case.entry)
        return
    with Server(case.family) as server, patch.dict(os.environ, no_proxy="127.0.0.1"):
        server.network = load_network(model_folder(case.family, "plain"), case.family)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.spec
        finally:
            server.shutdown()


@cache
def score_case(name):
    """Return the lines of a case's scores file, its provenance and its items."""
    case, out, model, path = CASES[name], Path("scores.csv"), Path("model.json"), Path("task/eval.jsonl")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), model_spec(case) as spec:
        items = case.items() if callable(case.items) else case.items
        write_items(path, items)
        fetch_model(model, spec)
        with patch.dict(os.environ, SENSELENS_CACHE=""):
            score_items(out, model, path, "float32", choices_alone=True, **case.settings)
        table, record = read_csv(out), read_provenance(out)
    if "marks" in table:  # `marking` has a hash of lm-eval's version
        table["marks"] = [json.dumps(json.loads(cell) | {"marking": None}) for cell in table["marks"]]
    if "lost" in table:  # whose wording may change
        table["lost"] = table["lost"].notna()
    return table.round(5).to_csv(index=False).split("\n")[:-1], record, items


def pinned_file(protocol):
    return PINNED / f"protocol-{protocol}.json"


def read_pinned(protocol):
    return json.loads(pinned_file(protocol).read_text()) if pinned_file(protocol).exists() else {}


def difference(lines, pinned_lines, allow_new_columns=False):
    """Return how two scores files differ, beyond the rounding of another processor, or "" if they do not."""
    table, pinned = (
        pd.read_csv(StringIO("\n".join(x)), keep_default_na=False) for x in (lines, pinned_lines)
    )
    try:
        compared = table.filter(pinned.columns) if allow_new_columns else table
        pd.testing.assert_frame_equal(compared, pinned, rtol=1e-5, atol=1e-3)
    except AssertionError as error:
        return str(error)
    return ""


def pin_new_cases(protocol):
    """Pin the cases that a protocol lacks. A pin that git has comes back, even if its file was deleted."""
    path = pinned_file(protocol)
    committed = subprocess.run(["git", "show", f"HEAD:./{path.name}"], cwd=PINNED, capture_output=True)
    pinned = read_pinned(protocol) | json.loads(committed.stdout or "{}")
    pinned |= {name: score_case(name)[0] for name in CASES if name not in pinned}
    path.write_text(json.dumps(pinned, indent=1) + "\n")


if __name__ == "__main__":
    from senselens.scoring.scoring_protocol import SCORING_PROTOCOL

    pin_new_cases(SCORING_PROTOCOL)
