"""From a resolved model to a network and tokenizer in memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer
from transformers.models.auto import modeling_auto

from senselens.errors import UserError
from senselens.models.heads import gated, gates_without
from senselens.models.kernels import NO_HUB_KERNELS, fast_kernels, round_linear_layers
from senselens.models.overrides import overridden
from senselens.models.resolved import HEAD_FILE, ResolvedModel
from senselens.models.spec import Precision
from senselens.models.tiny import tiny_config, tiny_tokenizer

DEFAULT_WINDOW = 2048  # for a config that states none, as in lm-eval
USABLE_MEMORY = 0.9
CLASSIFIERS = ("Classification", "MultipleChoice", "QuestionAnswering")


@dataclass(eq=False)
class Model:
    resolved: ResolvedModel
    network: transformers.PreTrainedModel
    tokenizer: transformers.PreTrainedTokenizerBase
    precision: Precision = "float32"
    head: nn.Linear | None = None  # of a model fine-tuned to give each choice one logit

    @property
    def name(self) -> str:
        return self.resolved.name

    @property
    def masked(self) -> bool:
        return is_masked(self.network.config)

    @property
    def device(self) -> torch.device:
        return self.network.device

    @contextmanager
    def running(self) -> Iterator[None]:
        """Call the network inside this block, where it has the fast kernels and its `heads_off` are off."""
        with overridden(fast_kernels(self.network)), ExitStack() as hooks:
            if self.resolved.heads_off:
                hooks.enter_context(gated(self.network, gates_without(self.network, self.resolved.heads_off)))
            yield

    @cached_property
    def window(self) -> int:
        """The most tokens that the network takes at once."""
        config = self.network.config
        stated = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
        # RoBERTa's positions start after its padding index.
        reserved = getattr(getattr(self.network.base_model, "embeddings", None), "padding_idx", None)
        return (stated or DEFAULT_WINDOW) - (reserved + 1 if self.masked and reserved is not None else 0)

    @property
    def provenance(self) -> dict[str, Any]:
        sizes = {name: weight.numel() for name, weight in self.network.named_parameters()}
        if self.precision == "bfloat16" and self.device.type == "cpu":  # where a tied head has been copied
            tied = getattr(self.network, "all_tied_weights_keys", {})
            sizes = {name: size for name, size in sizes.items() if name not in tied}
        return {
            "name": self.resolved.name,
            "source": self.resolved.source,
            "revision": self.resolved.revision,
            "note": self.resolved.note,
            "heads_off": self.resolved.heads_off,
            "architecture": self.network.config.model_type,
            "parameters": sum(sizes.values()),
            "device": torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu",
            "threads": torch.get_num_threads(),
            "dtype": self.precision,
        }


def is_masked(config: transformers.PretrainedConfig) -> bool:
    known = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return known and not getattr(config, "is_decoder", False)


def placement(name: str, parameters: int, precision: Precision) -> dict[str, Any]:
    """Arguments for from_pretrained: one GPU if the model fits, else all of them; without any, the CPU."""
    gpus = [torch.cuda.get_device_properties(gpu).total_memory for gpu in range(torch.cuda.device_count())]
    dtype = torch.bfloat16 if gpus and precision == "bfloat16" else torch.float32
    needed, there = parameters * dtype.itemsize, sum(gpus) or psutil.virtual_memory().total
    if needed > USABLE_MEMORY * there:
        raise UserError(
            f"{name} needs {needed / 1e9:.0f} GB for its weights, and this job's "
            f"{'GPUs have' if gpus else 'machine has'} {there / 1e9:.0f} GB. "
            "Use more GPUs, `precision: bfloat16` on a GPU, or a served model."
        )
    if not gpus:
        return {"dtype": dtype}
    fits_one = needed < 0.8 * gpus[0]
    return {"dtype": dtype, "device_map": {"": torch.cuda.current_device()} if fits_one else "auto"}


def build(
    resolved: ResolvedModel,
    config: transformers.PretrainedConfig,
    precision: Precision,
    eager: bool,
    seed: int | None,
) -> transformers.PreTrainedModel:
    if getattr(config, "is_encoder_decoder", False):  # BART would load as a masked model, and score wrongly
        raise UserError(f"{resolved.source} is an encoder-decoder model. Give a causal or a masked one.")
    if (saved_as := (config.architectures or [""])[0]).endswith(CLASSIFIERS):
        raise UserError(
            f"{resolved.source} is a {saved_as}, whose classifier would be ignored. "
            "Give a language model, or fine-tune one in this workflow."
        )
    family = AutoModelForMaskedLM if is_masked(config) else AutoModelForCausalLM
    options: dict[str, Any] = {"trust_remote_code": resolved.trust_remote_code}
    if eager:
        options["attn_implementation"] = "eager"
    with torch.device("meta"):
        parameters = family.from_config(config, **options).num_parameters()
    where = placement(resolved.name, parameters, precision)
    if seed is not None:
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            network = family.from_config(config, dtype=where["dtype"], **options)
        return network.to("cuda" if "device_map" in where else "cpu")
    network, report = family.from_pretrained(
        resolved.folder,
        config=config,
        use_safetensors=None if resolved.allow_pickle else True,
        output_loading_info=True,
        **NO_HUB_KERNELS,
        **where,
        **options,
    )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with random numbers
        raise UserError(
            f"{resolved.source} has no weights for {missing[0]} ({len(missing)} missing in all). "
            "Give a whole language model, saved with its language-model head."
        )
    return network


def load(
    resolved: ResolvedModel,
    precision: Precision = "float32",
    *,
    eager: bool = False,
    random_seed: int | None = None,
    dropout: float | None = None,
) -> Model:
    """`eager` attention can show its weights. With `random_seed`, the architecture gets random weights."""
    if resolved.place == "server":
        raise UserError(
            f"{resolved.name} is a served model, and this needs its weights. Give a hub id or a folder."
        )
    if resolved.folder and not Path(resolved.folder).is_dir():
        raise UserError(
            f"{resolved.folder} is gone. Delete results/models/{resolved.name}.json to fetch it again."
        )
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        if resolved.folder:
            tokenizer = AutoTokenizer.from_pretrained(
                resolved.folder, trust_remote_code=resolved.trust_remote_code
            )
            config = AutoConfig.from_pretrained(resolved.folder, trust_remote_code=resolved.trust_remote_code)
        else:
            tokenizer = tiny_tokenizer()
            config, random_seed = tiny_config(tokenizer), random_seed or 0
        if dropout is not None:
            set_dropout(config, dropout)
        network = build(resolved, config, precision, eager, random_seed).eval()
        head = load_head(resolved, network)
        if config.model_type == "mpt":  # its layers have read the rate; a saved config must hold an integer
            network.config.attn_config.attn_pdrop = 0
    except (OSError, ValueError, RuntimeError, SafetensorError, StrictDataclassError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"Could not load {resolved.source} as a language model: {cause}") from None
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what transformers makes of a folder without one
        raise UserError(f"{resolved.source} has no tokenizer. Save one there with tokenizer.save_pretrained.")
    if precision == "bfloat16" and network.device.type == "cpu":
        round_linear_layers(network)
    if resolved.heads_off:
        gates_without(network, resolved.heads_off)  # refuses a head that the network does not have
    return Model(resolved, network, tokenizer, precision, head)


def set_dropout(config: transformers.PretrainedConfig, rate: float) -> None:
    for key, value in list(vars(config).items()):
        if isinstance(value, transformers.PretrainedConfig):  # MPT keeps its one rate in `attn_config`
            set_dropout(value, rate)
        elif ("dropout" in key or key.endswith("pdrop")) and type(value) in (int, float):
            vars(config)[key] = rate


def load_head(resolved: ResolvedModel, network: transformers.PreTrainedModel) -> nn.Linear | None:
    if not resolved.folder or not Path(resolved.folder, HEAD_FILE).exists():
        return None
    head = nn.Linear(network.config.hidden_size, 1, bias=False, device=network.device)
    head.load_state_dict(load_file(Path(resolved.folder, HEAD_FILE)))
    return head
