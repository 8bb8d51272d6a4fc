"""peft adapters, such as LoRA, on their base models."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from senselens.errors import UserError
from senselens.models.folders import is_adapter, stored_shapes
from senselens.models.model import Model
from senselens.models.resolved import ResolvedModel
from senselens.models.weights import check_report


@contextmanager
def without_adapter(folder: Path) -> Iterator[Path]:
    """A view of the folder without its adapter, which transformers would apply unasked."""
    if not is_adapter(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as view:
        for path in folder.iterdir():
            if not path.name.startswith("adapter_"):
                Path(view, path.name).symlink_to(path.resolve())
        yield Path(view)


def ambiguous(source: str) -> UserError:
    return UserError(
        f"{source} holds both whole weights and an adapter, which may be merged into them already. To score "
        "the whole weights, move adapter_config.json out of the folder. To score the adapter, set `base` to "
        "the model that it was trained on."
    )


def refuse_other_kinds(source: str, config: Any) -> None:
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise UserError(f"{source} adapts a model through tokens of its prompt, which cannot be scored here.")
    if config.task_type not in (None, "CAUSAL_LM"):
        raise UserError(f"{source} is an adapter for {config.task_type}. Give one for a language model.")


def make_room_for_new_tokens(network: Any, folder: Path) -> None:
    """An adapter that was trained with added tokens stores the whole, larger embedding matrix."""
    embeddings, path = network.get_input_embeddings(), folder / "adapter_model.safetensors"
    name = next(name for name, module in network.named_modules() if module is embeddings)
    for stored, shape in ((stored_shapes(path) if path.exists() else None) or {}).items():
        if stored.replace(".base_layer", "").endswith(f"{name}.weight") and shape[0] != len(
            embeddings.weight
        ):
            network.resize_token_embeddings(shape[0], mean_resizing=False)


def apply_adapter(network: Any, model: ResolvedModel) -> Any:
    """The adapter stays beside the weights. Merging would round it away in a 16-bit or quantised base."""
    from peft import PeftConfig, PeftModel

    config = PeftConfig.from_pretrained(model.folder)
    refuse_other_kinds(model.source, config)
    make_room_for_new_tokens(network, Path(str(model.folder)))
    wrapped = PeftModel(network, config)
    check_report(model.source, wrapped.load_adapter(model.folder, "default")._asdict())
    return wrapped


@torch.no_grad()
def merge_adapter(model: Model, wrapped: Any) -> None:
    """Makes an ordinary network of an adapted one, so that it can be trained and saved."""
    tokens = torch.arange(8, device=model.device)[None]
    before = model.network(tokens).logits.float()
    wrapped.merge_and_unload()
    if not torch.allclose(model.network(tokens).logits.float(), before, atol=0.02 * float(before.std())):
        raise UserError(
            f"Merging the adapter {model.resolved.source} into its base changes its predictions, as happens "
            "with tied embeddings. Merge and save it yourself, and fine-tune that folder."
        )
