"""A network in memory is scored as it is at each call, and is left as it was."""

import pytest
import torch
import transformers

import senselens
from saved_models import TASK, TOKENIZER, copy_of, expected, network_in, scores
from senselens.errors import UserError
from tiny_models import kept_model, with_lora


@pytest.fixture
def base(tmp_path):
    return copy_of(tmp_path)


@pytest.mark.parametrize("wrap", ["plain", "peft", "compiled", "compiled in place"])
def test_a_network_in_training_is_scored_and_left_as_it_was(wrap):
    network = transformers.AutoModelForCausalLM.from_pretrained(
        kept_model("llama").folder, attention_dropout=0.5
    )
    network = with_lora(network, lora_dropout=0.5) if wrap == "peft" else network
    wanted = expected(network)
    network.train().gradient_checkpointing_enable()
    network(input_ids=torch.arange(9)[None]).logits.sum().backward()
    network.get_input_embeddings().eval()
    if wrap == "compiled in place":
        network.model.compile()
    network = torch.compile(network) if wrap == "compiled" else network

    def state():
        tensors = [
            tensor.clone()
            for weight in network.parameters()
            for tensor in (weight, weight.grad)
            if tensor is not None
        ]
        return [(type(module), dict(vars(module))) for module in network.modules()], [
            *tensors,
            torch.get_rng_state(),
        ]

    modules, tensors = state()
    assert scores(network, tokenizer=TOKENIZER) == wanted
    assert state()[0] == modules and all(map(torch.equal, state()[1], tensors))


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (lambda folder: network_in(folder), {}, "needs its tokenizer"),
        (lambda folder: network_in(folder).model, {"tokenizer": TOKENIZER}, "with its language-model head"),
        (lambda _: 7, {}, "cannot be scored"),
        (str, {"chatt": True}, "Did you mean 'chat'"),
        (str, {"system": "Hi"}, "Add `chat: true`"),
        (str, {"base": "gpt2"}, "is not an adapter"),
    ],
)
def test_bad_arguments(base, model, settings, message):
    with pytest.raises(UserError, match=message):
        senselens.load_model(model(base), **settings)


def test_a_network_in_memory_is_checked_again_at_each_call(base):
    network = network_in(base)
    model = senselens.load_model(network, tokenizer=TOKENIZER)
    network.lm_head.register_forward_hook(lambda module, inputs, logits: 2 * logits)
    assert list(senselens.score(model, TASK)["score"]) == expected(network)
