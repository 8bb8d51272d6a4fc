"""Makes lm_eval_scores.csv, which holds lm-eval's scores on the starter tasks for two tiny models.

Run it as `PYTHONPATH=tests .venv/bin/python tests/scoring/lm_eval_scores.py`. The prompts below are written
in lm-eval's own task format, and no senselens code takes part in the scoring.
"""

import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file

from senselens.tasks.starter import FOLDER
from tiny_models import save_tiny

STORED = Path(__file__).with_suffix(".csv")
FAMILIES = ("gpt_neo", "llama")  # the second has a tokenizer that adds a BOS token
ROWS = 12
PROMPTS = {
    "choice": {
        "doc_to_text": "Question: {{question}}\nAnswer:",
        "doc_to_choice": "options",
        "doc_to_target": "gold",
    },
    "yesno": {
        "doc_to_text": "{{context}}\nQuestion: {{question}}?\nAnswer:",
        "doc_to_choice": ["no", "yes"],
        "doc_to_target": lambda row: int(row["answer"]),
    },
    "blank": {  # as in lm-eval's WinoGrande
        "doc_to_text": lambda row: row["gold"],
        "doc_to_choice": lambda row: [row["sentence"].split("_")[0] + option for option in row["options"]],
        "doc_to_target": lambda row: row["sentence"].split("_")[1].strip(),
    },
}


def save_fixed_model(folder, family):
    """Its weights come from NumPy's RandomState, whose numbers are the same in every version."""
    path = save_tiny(folder, family) / "model.safetensors"
    weights = {
        name: np.random.RandomState(zlib.crc32(name.encode())).normal(weight.ndim == 1, 0.2, weight.shape)
        for name, weight in load_file(path).items()
    }
    save_file({name: weight.astype("float32") for name, weight in weights.items()}, path, {"format": "pt"})
    return folder


def lm_eval_task(name):
    return {
        "task": f"starter-{name}",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(FOLDER / f"{name}-eval.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "metric_list": [{"metric": "acc"}],
        **PROMPTS[name],
    }


if __name__ == "__main__":
    import lm_eval

    lines = []
    for family in FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            model = {"pretrained": save_fixed_model(folder, family), "dtype": "float32"}
            tasks = [lm_eval_task(name) for name in PROMPTS]
            results = lm_eval.simple_evaluate("hf", model, tasks, limit=ROWS, device="cpu", log_samples=True)
        lines += [
            (family, task, sample["doc_id"], choice, round(score, 5))
            for task, samples in results["samples"].items()
            for sample in samples
            for choice, (score, _) in enumerate(sample["filtered_resps"])
        ]
    pd.DataFrame(lines, columns=["family", "task", "row", "choice", "score"]).to_csv(STORED, index=False)
