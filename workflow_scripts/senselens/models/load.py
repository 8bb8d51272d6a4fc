"""From a resolved model to a network and tokenizer in memory."""

import os
import struct
import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from transformers import AutoConfig, AutoTokenizer
from transformers.quantizers import AutoHfQuantizer

from senselens.errors import UserError, cause_of, warn
from senselens.models import adapters, gguf, quantised, weights
from senselens.models.blend import Blend
from senselens.models.devices import move, placement, refuse_offloading
from senselens.models.folders import BLEND_FILE, HEAD_FILE, may_be_unmerged, read_settings, stored_numbers
from senselens.models.gpus import DEVICE
from senselens.models.heads import gates_without
from senselens.models.kernels import (
    NO_HUB_KERNELS,
    NO_KERNEL_SEARCH,
    KernelRefused,
    round_linear_layers,
    without_hub_kernels,
)
from senselens.models.model import Model, is_masked
from senselens.models.overrides import overridden
from senselens.models.resolved import ResolvedModel, refuse_changed
from senselens.models.spec import Precision
from senselens.models.stated import apply_stated
from senselens.models.tiny import tiny_config, tiny_tokenizer

LOADING_ERRORS = (
    OSError,
    ValueError,
    RuntimeError,
    TypeError,
    LookupError,
    struct.error,
    SafetensorError,
    StrictDataclassError,
)


def reading_options(model: ResolvedModel) -> dict[str, Any]:
    options = gguf.file_option(model.source) if model.place == "file" else {}
    return options | {"trust_remote_code": model.trust_remote_code}


def read_part(kind: Any, model: ResolvedModel) -> Any:
    """Return the model's config or tokenizer. `kind` is AutoConfig or AutoTokenizer."""
    view = gguf.folder_with_only(model.source) if model.place == "file" else nullcontext(model.folder)
    with view as folder:
        return kind.from_pretrained(folder, **reading_options(model))


def read_config(model: ResolvedModel) -> transformers.PretrainedConfig:
    config = read_part(AutoConfig, model)
    if model.place != "file":
        apply_stated(model.source, config, read_settings(Path(str(model.folder), "config.json")))
    return config


def read_tokenizer(model: ResolvedModel) -> transformers.PreTrainedTokenizerBase:
    if model.tokenizer_folder:
        return AutoTokenizer.from_pretrained(
            model.tokenizer_folder, trust_remote_code=model.trust_remote_code
        )
    if not model.folder:
        return tiny_tokenizer()
    tokenizer = read_part(AutoTokenizer, model)
    if model.place == "file":
        gguf.apply_splitting(model.source, tokenizer)
    return tokenizer


def auto_class(config: transformers.PretrainedConfig) -> Any:
    """Return the class that builds the network.

    Many multimodal models, such as Mistral 3, have no class for text alone, or none that transformers can
    load again once it is saved. They are loaded whole.
    """
    if is_masked(config):
        return transformers.AutoModelForMaskedLM
    is_causal = all(
        type(part) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING for part in (config, config.get_text_config())
    )
    if not is_causal and type(config) in transformers.MODEL_FOR_MULTIMODAL_LM_MAPPING:
        return transformers.AutoModelForMultimodalLM
    return transformers.AutoModelForCausalLM


def config_for(family: Any, config: transformers.PretrainedConfig) -> transformers.PretrainedConfig:
    """Return the config's text part if the auto class `family` builds only that, as it does for Llama 4.

    Otherwise return the whole config. The oldest transformers makes this choice only when it loads weights.
    """
    text_config = config.get_text_config()
    network_class = transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
    builds_text_part = getattr(network_class, "config_class", None) is type(text_config)
    return text_config if family is transformers.AutoModelForCausalLM and builds_text_part else config


def read_weights(
    model: ResolvedModel, family: Any, names: Collection[str], **options: Any
) -> transformers.PreTrainedModel:
    """Return the network with its saved weights, and refuse one that lacks some or ignores some.

    `names` are those of the architecture's weights.
    """
    # Weights of another shape are then in the report, and are refused by name.
    options |= {"output_loading_info": True, "ignore_mismatched_sizes": True}
    options |= NO_HUB_KERNELS | reading_options(model)
    if model.place == "file":
        network, report = gguf.read_network(family, model.source, **options)
    else:
        with adapters.without_adapter(Path(str(model.folder))) as folder:
            only_safe = None if model.allow_pickle else True
            renamed = weights.unwrapping(weights.stored_names(folder), names)
            network, report = family.from_pretrained(
                folder, use_safetensors=only_safe, key_mapping=renamed, **options
            )
        if renamed:  # or save_pretrained would put the wrappers' names back
            vars(network).pop("_weight_conversions", None)
    weights.check_report(model.source, report, gguf.MEND if model.place == "file" else "")
    for tensor in (*network.parameters(), *network.buffers()):
        if type(tensor.data) is torch.Tensor and tensor.is_cpu:  # it may be a view of a file that can change
            tensor.data = tensor.data.clone()
    return network


def decide_unpacking(model: ResolvedModel, config: transformers.PretrainedConfig) -> bool:
    """Return whether the weights will lie unpacked in memory, and tell the config if it must unpack them."""
    stated = (getattr(part, "quantization_config", None) for part in (config, config.get_text_config()))
    if model.place == "file" or not (quantisation := next(filter(None, stated), None)):
        return True
    if (method := quantisation.get("quant_method")) not in quantised.NEED_HUB_KERNELS:
        return method == quantised.UNPACKED_ON_FIRST_USE
    if model.trust_remote_code:  # transformers still unpacks them if this machine cannot run the kernels
        quantiser = AutoHfQuantizer.from_config(dict(quantisation), pre_quantized=True)
        quantiser.validate_environment(device_map={})
        if not quantiser.quantization_config.dequantize:
            return False
    quantisation["dequantize"] = True
    return True


def build(
    model: ResolvedModel,
    place: Callable[..., dict[str, Any]],
    eager: bool,
    seed: int | None,
    dropout: float | None,
) -> transformers.PreTrainedModel:
    """Return the network. `place` gives its `placement` for a number of parameters."""
    if model.folder:
        config = read_config(model)
    else:
        config, seed = tiny_config(tiny_tokenizer()), seed or 0
    weights.refuse_other_kinds(model.source, config)
    weights.refuse_unknown_quantisation(model.source, config)
    if dropout is not None:
        set_dropout(config, dropout)
    family = auto_class(config)
    options = {"trust_remote_code": model.trust_remote_code} | (
        {"attn_implementation": "eager"} if eager else {}
    )
    with torch.device("meta"), overridden([NO_KERNEL_SEARCH]):
        empty = family.from_config(config_for(family, config), **options)
    parameters, packed_bytes = empty.num_parameters(), 0
    if seed is None and not decide_unpacking(model, config):
        parameters, packed_bytes = quantised.packed_size(stored_numbers(Path(str(model.folder))))
    arguments = place(parameters, packed_bytes=packed_bytes)
    if seed is None:
        network = read_weights(model, family, empty.state_dict(), config=config, **arguments, **options)
        refuse_offloading(model.name, getattr(network, "hf_device_map", {}))
    else:
        torch.manual_seed(seed)
        network = family.from_config(config_for(family, config), dtype=arguments["dtype"], **options)
        move(model.name, network, arguments)
    if config.model_type == "mpt":  # its layers have read the rate; a saved config must hold an integer
        network.config.attn_config.attn_pdrop = 0
    return network


def load(
    resolved: ResolvedModel,
    precision: Precision = "float32",
    *,
    eager: bool = False,
    random_seed: int | None = None,
    dropout: float | None = None,
    training_bytes: int = 0,
    may_use_cpu: bool = False,
) -> Model:
    """Load a model's network and tokenizer onto the best device.

    `eager` attention can show its weights. With `random_seed`, the architecture gets random weights.

    A model that will be trained is given `training_bytes`: what each of its parameters will then take.
    With `may_use_cpu`, a model that is too large for the GPUs goes on the CPU.
    """
    if resolved.place == "server":
        raise UserError(
            f"{resolved.name} is a served model, and this needs its weights. Give a hub id or a folder."
        )
    if not weights.has_recent_transformers():
        raise UserError(
            f"Loading {resolved.source} needs transformers 5.6 or later, and this is "
            f"{transformers.__version__}. Upgrade it. If your trainer allows no later one, run this in "
            "another environment."
        )
    refuse_changed(resolved)
    whole = resolved.adapted or resolved
    for folder in filter(None, (resolved.folder, whole.folder)):
        if not Path(folder).is_dir():
            raise UserError(
                f"{folder} is gone. Delete results/models/{resolved.name}.json to fetch it again."
            )
    transformers.logging.disable_progress_bar()
    place = partial(
        placement, whole.name, precision=precision, training_bytes=training_bytes, may_use_cpu=may_use_cpu
    )
    guards = [] if whole.trust_remote_code else [without_hub_kernels(whole.source)]
    try:
        with torch.random.fork_rng([]), overridden(guards):
            network = build(whole, place, eager, random_seed, dropout)
            tokenizer, adapted = read_tokenizer(resolved), resolved.adapted and random_seed is None
            wrapped = adapters.apply_adapter(network, resolved, len(tokenizer)) if adapted else None
        model = Model(resolved, network.eval(), tokenizer, precision)
        if resolved.place != "file" and resolved.folder:
            if may_be_unmerged(Path(resolved.folder)) and not resolved.adapted:
                raise adapters.weights_and_adapter_error(resolved.source)
            model.head = load_head(Path(resolved.folder, HEAD_FILE), model)
            model.blend = (
                load_blend(Path(resolved.folder, BLEND_FILE), model) if resolved.uses_blend else None
            )
    except KernelRefused:
        raise
    except ImportError as error:  # such as the library of a quantised format
        raise UserError(
            f"{resolved.source} needs a package that is not installed: {cause_of(error)}"
        ) from None
    except LOADING_ERRORS as error:
        refuse_changed(resolved)
        raise UserError(f"Could not load {resolved.source} as a language model: {cause_of(error)}") from None
    refuse_changed(resolved)  # while it was read
    if wrapped and training_bytes:
        adapters.merge_adapter(model, wrapped)
    if precision == "bfloat16" and network.device.type == "cpu":
        round_linear_layers(network)
    if resolved.heads_off:
        gates_without(network, resolved.heads_off)  # refuses a head that the network does not have
    if resolved.tokenizer and len(model.tokenizer) < 0.9 * model.config.vocab_size:
        sizes = f"{len(model.tokenizer):,} tokens, and the model has {model.config.vocab_size:,}"
        warn(f"{model.name}: its `tokenizer` has {sizes}. Check that it is the right one.")
    # A cluster's node may have a GPU that this build of torch does not know.
    if os.environ.get(DEVICE) == "gpu" and network.device.type == "cpu" and not may_use_cpu:
        warn(f"{model.name} ran on the CPU, because torch {torch.__version__} cannot use the job's GPU.")
    if model.unused_template and random_seed is None:
        print(f"{model.name}: {model.unused_template}", file=sys.stderr)
    return model


def set_dropout(config: transformers.PretrainedConfig, rate: float) -> None:
    """Set every dropout rate in a config, at any depth."""
    for key, value in list(vars(config).items()):
        if isinstance(value, transformers.PretrainedConfig):  # MPT keeps its one rate in `attn_config`
            set_dropout(value, rate)
        elif ("dropout" in key or key.endswith("pdrop")) and type(value) in (int, float):
            vars(config)[key] = rate


def load_head(path: Path, model: Model) -> nn.Linear | None:
    if not path.exists():
        return None
    head = nn.Linear(model.width, 1, bias=False, device=model.device)
    head.load_state_dict(load_file(path))
    return head


def load_blend(path: Path, model: Model) -> Blend | None:
    if not path.exists():
        return None
    blend = Blend(model.width, model.device)
    blend.load_state_dict(load_file(path))
    return blend
