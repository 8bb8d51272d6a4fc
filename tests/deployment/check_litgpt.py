"""senselens beside litgpt, on litgpt's own model and tokenizer: `make test-litgpt`.

It installs both into a new environment, where litgpt allows only the oldest transformers, and then removes
Snakemake and datasets, which a trainer's environment may lack. It downloads pythia-70m and gpt2.
"""

import os
import subprocess
import sys
import venv
from importlib.metadata import distribution

import pytest

from small_study import ROOT

SCRIPT = """
import json, math, pathlib, shutil
import huggingface_hub, pytest, senselens, torch
from litgpt import GPT, Config, Tokenizer
from litgpt.scripts.convert_hf_checkpoint import convert_hf_checkpoint
from own_gpt import log_probs, plain_greedy, plain_nats, plain_score
from senselens.scoring.prompts import render

folder = pathlib.Path("pythia-70m")
shutil.copytree(huggingface_hub.snapshot_download("EleutherAI/pythia-70m", ignore_patterns="*.bin"), folder)
convert_hf_checkpoint(folder, model_name="pythia-70m", dtype="float32")
net, tokenizer = GPT(Config.from_name("pythia-70m")), Tokenizer(folder)
net.load_state_dict(torch.load(folder / "lit_model.pth"))
net.max_seq_length = 512
# In float32, rounding moves this model's scores by up to 0.01, and differently on each processor. So it
# computes in float64. Its logits are very large, and subtracting their mean changes no probability.
net.double()
net.lm_head.weight.data -= net.lm_head.weight.data.mean(0)
model = senselens.load_model(net, tokenizer=tokenizer)
encode = lambda text: tokenizer.encode(text).tolist()
load = lambda name, **more: senselens.load_task(name, data_dir=DATA, limit=12, **more)
net.eval()

for task in map(load, ("piqa", "winogrande", "olmes-piqa", "olmes-piqa-letters", "lambada")):
    expected = [plain_score(net, encode, *x[:2]) for item in task.items for x in render(item)]
    scores = senselens.score(model, task)
    assert scores["score"].tolist() == pytest.approx(expected, abs=1e-4), task.spec.name
assert 0 < scores["greedy"].sum() < 12

task = load("core-copa")
texts = ([0, *encode(x.context + x.continuation)] for item in task.items for x in render(item))
scores = senselens.score(model, task)
expected = [log_probs(net, x)[0][-n:].sum().item() for x, n in zip(texts, scores["counted_tokens"])]
assert scores["counted_score"].tolist() == pytest.approx(expected, abs=1e-4)

task = load("nq-open")
for item, written in zip(task.items, senselens.score(model, task)["written"]):
    text = tokenizer.decode(torch.tensor(plain_greedy(net, encode(render(item)[0].context), 40, 0)))
    assert json.loads(written).startswith(min((text.partition(x)[0] for x in item.writing.stops), key=len))

text = " ".join(item.prompt for item in load("hellaswag").items) * 3
pathlib.Path("val.txt").write_text(text)
figures = senselens.Evaluator({"name": "val", "text": "val.txt"}, into="evals")(model, step=0)
bits = plain_nats(net, [0, *encode(text)], 512) / math.log(2) / len(text.encode())
assert figures["eval_val_bits_per_byte"] == pytest.approx(bits, rel=1e-4)
with pytest.raises(senselens.UserError, match="needs transformers 5.6"):
    senselens.load_model(folder)
"""


def make_environment(folder):
    """Only torch is borrowed from the running environment, because it is so large."""
    venv.create(folder)
    (packages,) = folder.glob("lib/*/site-packages")
    torch = distribution("torch")
    for name in {file.parts[0] for file in torch.files} - {".."}:
        (packages / name).symlink_to(torch.locate_file(name))
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", ROOT, "litgpt==0.5.13", "pytest"], check=True)
    subprocess.run([*pip, "check"], check=True)
    subprocess.run([*pip, "uninstall", "--quiet", "--yes", "snakemake", "datasets"], check=True)
    return folder / "bin/python"


def test_litgpts_model_matches_plain_forward_passes_on_every_kind_of_item(shared, tmp_path):
    from olmes_requests import data_with_shots

    data, python = data_with_shots(shared, tmp_path / "data"), make_environment(tmp_path / "env")
    for missing in (x for x in (shared / "data").iterdir() if not (data / x.name).exists()):
        (data / missing.name).symlink_to(missing)
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    subprocess.run(
        [python, "-c", f"DATA = {str(data)!r}\n{SCRIPT}"], cwd=tmp_path, env=environment, check=True
    )


def test_gpt2_as_a_bare_function_gives_the_figures_of_the_transformers_path(shared):
    import transformers

    import senselens

    network = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    bare = senselens.load_model(lambda ids: network(ids).logits, tokenizer=tokenizer.backend_tokenizer)
    tasks = [
        "piqa",
        "winogrande",
        "lambada",
        "core-copa",
        "core-winograd",
        "nq-open",
        {"name": "wikitext", "limit": 1},
    ]
    evaluate = senselens.Evaluator(tasks, data_dir=shared / "data", limit=20)
    assert evaluate(bare) == pytest.approx(evaluate(senselens.load_model("gpt2")), rel=1e-4)
