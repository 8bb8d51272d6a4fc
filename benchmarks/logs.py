"""`senselens compare` on lm-eval's logs of all of HellaSwag, against lm-eval's own time to score one item.

Run it in a folder that holds a copy of the data set under its hub name, or where the hub can be reached.
Logs that are already in FOLDER are used again.
"""

import argparse
import json
import shutil
from pathlib import Path

import transformers

from timing import LM_EVAL, SENSELENS, Cost, run

MANY, LONG_PROMPT = 10, "An earlier example, as in a prompt with many shots. " * 100


def save_tiny_model(folder: Path, seed: int) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2").train_new_from_iterator(
        [Path(__file__).read_text()], 500, show_progress=False
    )
    transformers.set_seed(seed)
    sizes = {"vocab_size": len(tokenizer), "n_layer": 1, "n_embd": 8, "n_head": 1}
    config = transformers.GPT2Config.from_dict(sizes | {"bos_token_id": 0, "eos_token_id": 0})
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def lm_eval(model: Path, *options: str) -> Cost:
    arguments = [f"--model_args=pretrained={model}", "--tasks=hellaswag", "--device=cpu", "--batch_size=64"]
    return run(Path(), LM_EVAL, *arguments, *options)


def copy_with_long_prompts(logs: Path, copy: Path) -> None:
    shutil.copytree(logs, copy, dirs_exist_ok=True)
    (samples,) = logs.rglob("samples_*")
    with samples.open() as lines, (copy / samples.relative_to(logs)).open("w") as out:
        for line in map(json.loads, lines):
            for request in line["arguments"].values():
                request["arg_0"] = LONG_PROMPT + request["arg_0"]
            print(json.dumps(line), file=out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    for seed, name in enumerate(("old", "new")):
        if not (folder / name).exists():
            save_tiny_model(folder / f"model-{name}", seed)
            lm_eval(folder / f"model-{name}", "--log_samples", f"--output_path={folder / name}")
        copy_with_long_prompts(folder / name, folder / f"long-{name}")
    for number in range(2 * MANY):  # Each copy differs a little, so that none is known from another.
        copy = folder / f"many-{('old', 'new')[number % 2]}/step-{100 * (number // 2 + 1)}"
        shutil.copytree(folder / ("old", "new")[number % 2], copy, dirs_exist_ok=True)
        with next(copy.rglob("samples_*")).open("a") as samples:
            samples.write("\n" * number)

    def megabytes(*names: str) -> float:
        return sum(path.stat().st_size for name in names for path in (folder / name).rglob("*")) / 1e6

    print(f"{'':<28}{'MB of logs':>11}{'seconds':>9}{'GB of memory':>14}")
    cost = lm_eval(folder / "model-old", "--limit=1")
    print(f"{'lm-eval on one item':<28}{'':>11}{cost.seconds:9.1f}{cost.peak_gigabytes:14.2f}")
    for title, start in (("two logs", ""), (f"{2 * MANY} logs", "many-"), ("two with long prompts", "long-")):
        names = f"{start}old", f"{start}new"
        shutil.rmtree(folder / "study", ignore_errors=True)
        cost = run(folder / "study", SENSELENS, "compare", *(folder / name for name in names))
        print(f"{title:<28}{megabytes(*names):11.0f}{cost.seconds:9.1f}{cost.peak_gigabytes:14.2f}")


if __name__ == "__main__":
    main()
