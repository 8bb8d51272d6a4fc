"""What test_ranks.py runs on each of two processes. It writes what it finds to rank{n}.json."""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import torch
import torch.distributed as dist
import transformers
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import senselens
from own_gpt import GPT, QUESTIONS, Bytes, all_logits, train_step
from tiny_models import make_tokenizer

# The first rank gets the long questions, and so has more passes to make.
UNEVEN = [row | {"question": "x" * 70 * (1 - at % 2) + row["question"]} for at, row in enumerate(QUESTIONS)]
CAN_SHARD = hasattr(torch.cpu.Stream, "record_event")  # The FSDP of torch 2.6 does not run on a CPU.
OPEN = [{"question": "Who?", "answer": "Ann"}]  # The second rank gets none of these.


def tasks():
    return [
        senselens.load_task(UNEVEN),
        senselens.load_task(OPEN, name="open", format="open"),
        {"text": "val.txt"},
    ]


def new_gpt(seed=0):
    return GPT(seed, window=128)


def sharded(net, blocks):
    if not CAN_SHARD:
        return net
    mesh = init_device_mesh("cpu", (2,))
    for module in (*blocks, net):
        fully_shard(module, mesh=mesh)
    return net


def evaluated_training(wrap, into=None):
    """Return the figures before training, the rows that this rank read for them, and the losses."""
    net = wrap(inner := new_gpt())
    optimizer, figures, rows = torch.optim.AdamW(net.parameters(), 0.01), None, []
    if into:
        model = senselens.load_model(lambda ids: rows.append(len(ids)) or net(ids, ids)[0], tokenizer=Bytes())
        is_given_folder = "fsdp" in into or not dist.get_rank()  # as nanoGPT gives it only to the first
        evaluate = senselens.Evaluator(tasks(), into=into if is_given_folder else None)
        rows.clear()
        figures = evaluate(model, step=0)
    first_rows, losses = list(rows), []
    for step in (1, 2, 3):
        if into and step == 2:  # after a backward pass, and before the update
            net(*[torch.ones(1, 4, dtype=torch.long)] * 2)[1].backward()
            evaluate(model, step=step)
            optimizer.step()
        elif step == 2:
            net(*[torch.ones(1, 4, dtype=torch.long)] * 2)[1].backward()
            optimizer.step()
        losses.append(train_step(net, optimizer))
    return figures, first_rows, [*losses, inner.tokens_seen.item()]


def split_over_ranks(net):
    """As in tensor parallelism, each rank computes a part of the logits."""

    def function(ids):
        dist.all_reduce(logits := net(ids, ids)[0] / 2)
        return logits

    return function


def message_of(function):
    try:
        senselens.Evaluator(tasks()[0])(senselens.load_model(function, tokenizer=Bytes()))
    except senselens.UserError as error:
        return str(error)
    return None


def with_trainer(folder):
    """Return the figures of the callback on a sharded model of transformers."""
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    callback = senselens.EvaluationCallback(tasks()[0], make_tokenizer("llama"))
    arguments = transformers.TrainingArguments("out", use_cpu=True, report_to=[], disable_tqdm=True)
    rows = [{"input_ids": [5, 6, 7], "labels": [5, 6, 7]}] * 2
    trainer = transformers.Trainer(network, arguments, eval_dataset=rows, callbacks=[callback])
    sharded(network, network.model.layers)
    return trainer.evaluate()


def main(weights):
    dist.init_process_group("gloo")
    rank, results = dist.get_rank(), {}
    for name, wrap in (
        ("ddp", torch.nn.parallel.DistributedDataParallel),
        ("fsdp", lambda x: sharded(x, x.blocks)),
    ):
        results[name] = evaluated_training(wrap, f"evals/{name}")
        results[f"{name} alone"] = evaluated_training(wrap)[2]
    results["split"] = senselens.Evaluator(tasks())(
        senselens.load_model(split_over_ranks(new_gpt()), tokenizer=Bytes())
    )
    # The ranks differ in their free memory, and a head of zeros cannot show that they compute together.
    net = new_gpt()
    torch.nn.init.zeros_(net.head.weight), torch.nn.init.zeros_(net.head.bias)
    with patch("senselens.models.devices.MOST_CPU_TOKENS", 200 + 300 * rank):
        results["zeros"] = senselens.Evaluator(tasks()[2])(
            senselens.load_model(split_over_ranks(net), tokenizer=Bytes())
        )
    results["two models"] = message_of(all_logits(new_gpt(rank)))
    net = new_gpt()
    results["one fails"] = message_of(lambda ids: 1 / 0 if ids.shape[1] > 90 else net(ids, ids)[0])
    results["trainer"] = with_trainer(weights)
    Path(f"rank{rank}.json").write_text(json.dumps(results))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
