"""Tiny random models of every family, made on the spot with no download.

Each has 2 layers of 4 heads, a width of 32 and a window of 512 tokens, unless `config` says otherwise.
"""

import string
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from senselens.items import Item
from senselens.models.catalogue import from_folder
from senselens.models.fetch import fetch
from senselens.models.resolved import ResolvedModel

SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 512}
GROUPED = {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
FAMILIES = {
    "gpt_neo": {"window_size": 5},
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 64},
    "llama": GROUPED,
    "mistral": {**GROUPED, "sliding_window": 7},
    "qwen2": {**GROUPED, "use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    "qwen3": GROUPED,
    "gptj": {"rotary_dim": 4},
    "mpt": {},
    "falcon": {},
    "xglm": {"ffn_dim": 64},
    "bert": {"intermediate_size": 64},
    "roberta": {"intermediate_size": 64, "type_vocab_size": 1},
}
PREFIX_TREE_FAMILIES = ("gpt_neo", "gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3")
MASKED = ("bert", "roberta")
CAUSAL = tuple(family for family in FAMILIES if family not in MASKED)
ADDS_BOS = ("llama", "mistral", "xglm")

SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
# Ġ is a space. `hel` and `lo` are a token each, and so is `hello`.
PAIRS = "h e,he l,l o,hel lo,i n,e r,e s,o n,a n,e d,o r,a t,in g,Ġt he,Ġt o,Ġo f,Ġi s,Ġa n"
MERGES = [("Ġ", letter) for letter in string.ascii_letters + string.digits] + [
    tuple(pair.split()) for pair in PAIRS.split(",")
]


def make_tokenizer(family):
    """Byte-level, so that it reads any text. It adds the special tokens that its family's own adds."""
    tokens = [*SPECIAL.values(), *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special, marks = dict(SPECIAL), [("<s>", 0), ("</s>", 2)]
    if family in MASKED:
        special |= {"cls_token": "<s>", "sep_token": "</s>"}
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A </s>", pair="<s> $A </s> $B:1 </s>:1", special_tokens=marks
        )
    elif family in ADDS_BOS:
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=marks)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


def save_tiny(folder, family, seed=0, **config) -> Path:
    """Save a model and its tokenizer in `folder`. Its attention and its scores are far from uniform."""
    transformers.logging.disable_progress_bar()
    tokenizer = make_tokenizer(family)
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    settings = {**SHAPE, **ids, **FAMILIES[family], **config}
    if family == "gpt_neo":  # global and local layers take turns
        layers = settings["num_layers"] = settings.pop("num_hidden_layers")
        settings.setdefault("attention_types", [[[("global", "local")[i % 2] for i in range(layers)], 1]])
    if family == "mpt":
        settings["max_seq_len"] = settings.pop("max_position_embeddings")
    kind = transformers.AutoModelForMaskedLM if family in MASKED else transformers.AutoModelForCausalLM
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(seed)
        network = kind.from_config(transformers.AutoConfig.for_model(family, **settings))
        for weight in network.parameters():
            weight.add_(torch.randn_like(weight), alpha=0.2 if weight.dim() > 1 else 0.1)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def resolve_folder(folder, **changes) -> ResolvedModel:
    """A folder as `senselens.models.load.load` takes it. `changes` are its fields, such as `heads_off`."""
    return replace(fetch(from_folder(str(folder))), **changes)


@cache
def scratch():
    return tempfile.TemporaryDirectory(prefix="tiny-models-")


@cache
def kept_model(family, **config) -> ResolvedModel:
    """A model that is saved once for the whole test run. Do not change its folder."""
    return resolve_folder(save_tiny(Path(tempfile.mkdtemp(dir=scratch().name), family), family, **config))


def question(prompt, *options, gold=0, row=0, **more) -> Item:
    return Item(row, "{question}", {"question": prompt}, options, gold, **more)
