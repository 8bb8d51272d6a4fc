"""peft adapters, such as LoRA, on their base models."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from senselens.errors import UserError
from senselens.models.folders import is_adapter
from senselens.models.model import Model
from senselens.models.resolved import ResolvedModel
from senselens.models.weights import WRAPPERS, check_report

OUTER_WRAPPERS = re.compile(
    r"^.*?(base_model\.model\.)(module\.)?"
)  # around peft's own wrapper, or inside it


@contextmanager
def without_adapter(folder: Path) -> Iterator[Path]:
    """Yield a view of the folder without its adapter, which transformers would apply unasked."""
    if not is_adapter(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as view:
        for path in folder.iterdir():
            if not path.name.startswith("adapter_"):
                Path(view, path.name).symlink_to(path.resolve())
        yield Path(view)


def weights_and_adapter_error(source: str) -> UserError:
    """Return the error for a folder that holds both whole weights and an adapter."""
    return UserError(
        f"{source} holds both whole weights and an adapter, which may be merged into them already. To score "
        "the whole weights, move adapter_config.json out of the folder. To score the adapter, set `base` to "
        "the model that it was trained on."
    )


def refuse_other_kinds(source: str, config: Any) -> None:
    """Refuse an adapter that works through prompt tokens, or that is not for a causal language model."""
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise UserError(
            f"{source} adapts a model through tokens of its prompt, as prompt tuning does. That cannot be "
            "scored. Give an adapter that changes the weights, such as LoRA."
        )
    if config.task_type not in (None, "CAUSAL_LM"):
        raise UserError(f"{source} is an adapter for {config.task_type}. Give one for a language model.")


def read_adapter(folder: str) -> dict[str, torch.Tensor]:
    """Return the adapter's weights, under the names that peft looks for."""
    from peft import load_peft_weights

    saved = load_peft_weights(folder, device="cpu")
    return {OUTER_WRAPPERS.sub(r"\1", WRAPPERS.sub("", name)): weight for name, weight in saved.items()}


def without_copies(unused: list[str], saved: Mapping[str, torch.Tensor]) -> list[str]:
    """Return the names in `unused`, without those whose weight equals one that was loaded.

    With resized or tied embeddings, peft stores some weights twice, and loads only one of the two.
    """
    used = [weight for name, weight in saved.items() if name not in unused]
    return [name for name in unused if name not in saved or not any(map(saved[name].equal, used))]


@torch.no_grad()
def make_room_for_new_tokens(network: Any, saved: Mapping[str, torch.Tensor], tokenizer_size: int) -> None:
    """Resize the embeddings as the trainer did, if it added tokens."""
    layers = (network.get_input_embeddings(), network.get_output_embeddings())
    names = "|".join(re.escape(name) for name, module in network.named_modules() if module in layers)
    in_embeddings = re.compile(rf"\.(?:{names})\.(.+)")
    parts = {match[1]: weight for name, weight in saved.items() if (match := in_embeddings.search(name))}
    whole_matrices = [name for name in parts if name == "weight" or name.endswith("base_layer.weight")]
    saved_sizes = [len(parts[name]) for name in whole_matrices]
    before = len(layers[0].weight)
    if parts and (size := max(saved_sizes or [tokenizer_size, before])) != before:
        network.resize_token_embeddings(size, mean_resizing=False)
        # peft does not always store the rows that were not trained. transformers starts them at the mean.
        for layer in (network.get_input_embeddings(), network.get_output_embeddings()):
            for weight in layer.parameters():
                weight[before:] = weight[:before].float().mean(0)


def apply_adapter(network: Any, model: ResolvedModel, tokenizer_size: int) -> Any:
    """Return the network with the adapter on it, not merged.

    Merging would round the adapter away in a 16-bit or quantised base.
    """
    from peft import PeftConfig, PeftModel

    config = PeftConfig.from_pretrained(model.folder)
    refuse_other_kinds(model.source, config)
    saved = read_adapter(str(model.folder))
    make_room_for_new_tokens(network, saved, tokenizer_size)
    wrapped = PeftModel(network, config)
    with tempfile.TemporaryDirectory() as folder:  # peft reports missing weights only when it reads a folder
        copies = {name: weight.clone() for name, weight in saved.items()}
        save_file(copies, Path(folder, "adapter_model.safetensors"))
        report = wrapped.load_adapter(folder, "default", torch_device="cpu")._asdict()
    report["unexpected_keys"] = without_copies(report["unexpected_keys"], saved)
    check_report(model.source, report, "Check its `base`, or save it again with save_pretrained.")
    return wrapped


@torch.no_grad()
def merge_adapter(model: Model, wrapped: Any) -> None:
    """Merge an adapter into its base, so that the network can be trained and saved."""
    tokens = torch.arange(8, device=model.device)[None]
    before = model.network(tokens).logits.float()
    wrapped.merge_and_unload()
    if not torch.allclose(model.network(tokens).logits.float(), before, atol=0.02 * float(before.std())):
        raise UserError(
            f"Merging the adapter {model.resolved.source} into its base changes its predictions, as happens "
            "with tied embeddings. Merge and save it yourself, and fine-tune that folder."
        )
