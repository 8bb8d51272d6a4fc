"""Real models against lm-eval at five shots, and against CORE's known counts: `make test-published`.

It needs the benchmarks in ../shared, and downloads two models.
"""

import pytest

import senselens
from lm_eval_parity import NAMES, gap, their_scores, write_hub_copy
from senselens.models.catalogue import find_model
from senselens.models.fetch import fetch

MODEL, LIMIT = "HuggingFaceTB/SmolLM2-135M", 5


def test_a_real_model_gets_lm_evals_scores_at_five_shots(shared, tmp_path, monkeypatch):
    write_hub_copy(shared, tmp_path)
    monkeypatch.chdir(tmp_path)
    theirs, model = their_scores(fetch(find_model(MODEL)).folder, LIMIT, 5), senselens.load_model(MODEL)
    gaps = {name: gap(model, theirs[5, name], name, limit=LIMIT, shots=5) for name in NAMES}
    print(gaps)
    assert max(gaps.values()) < 5e-3


@pytest.mark.parametrize(
    ("name", "right"), [("copa", 63), ("winograd", 162), ("bigbench_repeat_copy_logic", 1)]
)
def test_gpt2_gets_the_reference_counts_of_core(shared, name, right):
    task = senselens.load_task(f"core-{name}", data_dir=shared / "data")
    table = senselens.summarise(senselens.score(senselens.load_model("gpt2"), task)).set_index("metric")
    line = table.loc["acc_per_token" if "acc_per_token" in table.index else "acc"]
    assert round(line["value"] * line["n"]) == right and not task.departures
