"""Makes a model ready for a recipe: its head, which weights move, and what moves them."""

import re
from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from transformers import Adafactor, PreTrainedModel

from senselens.errors import UserError
from senselens.models.blend import Blend
from senselens.models.heads import OTHER_MODALITIES
from senselens.models.kernels import is_linear
from senselens.models.model import Model
from senselens.study.recipes import Recipe

PARTS = {
    "attention": re.compile(r"\.(self_)?(attn|attention)\."),
    "mlp": re.compile(r"\.(mlp|ffn|feed_forward|block_sparse_moe|fc1|fc2|intermediate|\d+\.output)\."),
    "lora": re.compile(r"\.lora_[AB]\."),
}
MAMBA_FAMILIES = ("mamba", "mamba2", "falcon_mamba", "falcon_h1", "nemotron_h")


def set_head(model: Model, recipe: Recipe) -> None:
    """Give the model the head or the blend that the recipe's objective needs.

    A masked model's scores cost a forward pass for each token, so its `blend` is the head alone. A causal
    model's head reads the last hidden state of BOS, the context, a newline, the choice and EOS, so it needs
    no new token. A masked model's reads the first of `[CLS] context [SEP] choice [SEP]`.
    """
    objective = "head" if recipe.objective == "blend" and model.masked else recipe.objective
    if model.masked and objective != "head":
        raise UserError(f"{model.name} is a masked model. Give its recipe `objective: head`.")
    model.blend = model.blend or Blend(model.width, model.device) if objective == "blend" else None
    if objective != "head":
        model.head = None
    elif model.head is None:  # a bias would cancel in the softmax
        model.head = nn.Linear(model.width, 1, bias=False, device=model.device)
        nn.init.zeros_(model.head.weight)


def without_lora(network: PreTrainedModel) -> list[str]:
    """Return the names of the modules that cannot take a LoRA adapter.

    Some linear layers compute more than a product, such as the router of Llama 4's experts. Mamba's kernels
    read the weight of `out_proj` without calling the layer, so peft refuses it.
    """
    is_mamba, names = network.config.model_type in MAMBA_FAMILIES, []
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear):
            if not is_linear(module) or (is_mamba and name.endswith(".out_proj")):
                names.append(name)
        elif name.rpartition(".")[2].isdecimal():  # peft may take the block `layers.0` for a linear `mlp.0`
            names.append(name)
    return names


def choose_weights(model: Model, recipe: Recipe) -> Callable[[], object]:
    """Freeze what the recipe does not tune. Return what to call afterwards, to get an ordinary network."""
    network = model.network
    if getattr(network, "is_quantized", False):
        raise UserError(
            f"{model.name} is quantised, and cannot be fine-tuned here. Use the unquantised model."
        )
    if network.config.model_type == "reformer":
        raise UserError(
            f"{model.name} is a Reformer, which trains only on texts of one length. Use another model."
        )
    finish: Callable[[], object] = network.eval
    if recipe.tune == "lora":
        from peft import LoraConfig, get_peft_model

        transposed = network.config.model_type == "gpt2"
        adapters = LoraConfig(
            r=recipe.lora_rank,
            lora_alpha=2 * recipe.lora_rank,
            target_modules="all-linear",
            exclude_modules=without_lora(network) or None,
            fan_in_fan_out=transposed,
        )
        finish = get_peft_model(network, adapters).merge_and_unload
    used = set((model.body if model.head is not None else network).parameters())
    embeddings = {module.weight for module in network.modules() if isinstance(module, nn.Embedding)}
    embeddings.add(model.output_layer.weight)
    for name, weight in network.named_parameters():
        if recipe.tune in PARTS:
            is_tuned = bool(PARTS[recipe.tune].search(name))
        else:
            is_tuned = recipe.tune == "all" or weight not in embeddings
        weight.requires_grad_(is_tuned and weight in used and not OTHER_MODALITIES.search(name))
    if not any(weight.requires_grad for weight in network.parameters()):
        raise UserError(f"`tune: {recipe.tune}` matches no weight of {model.name}. Use `tune: layers`.")
    if recipe.gradient_checkpointing:
        network.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    return finish


def rate_factor(recipe: Recipe, steps: int, step: int) -> float:
    """Return a step's share of the learning rate.

    It rises in a line over the warm-up, and then falls in a line to the final rate at the last step.
    """
    warmup = round(recipe.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    progress = min(1, (step - warmup) / max(1, steps - 1 - warmup))
    return 1 - progress * (1 - recipe.final_learning_rate / recipe.learning_rate)


def optimizers(
    model: Model, recipe: Recipe, steps: int
) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LambdaLR]:
    """Return the recipe's optimiser and its schedule of learning rates."""
    groups: list[dict[str, object]] = [
        {"params": [weight for weight in model.network.parameters() if weight.requires_grad]}
    ]
    if head := model.head or model.blend:
        groups.append(
            {"params": list(head.parameters()), "lr": recipe.head_learning_rate or recipe.learning_rate}
        )
    make_optimizer = {
        "adamw": partial(torch.optim.AdamW, fused=True),
        "adafactor": partial(Adafactor, scale_parameter=False, relative_step=False),
    }[recipe.optimizer]
    optimizer = make_optimizer(groups, lr=recipe.learning_rate, weight_decay=recipe.weight_decay)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, partial(rate_factor, recipe, steps))
