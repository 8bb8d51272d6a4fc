"""Tiny random models of every family, made on the spot with no download.

Each has 2 layers of 4 heads, a width of 32 and a window of 512 tokens, unless `config` says otherwise.
"""

import string
import tempfile
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from senselens.items import GenerationSettings, Item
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
EXPERTS = {**GROUPED, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LOCAL_AND_GLOBAL = {**GROUPED, "sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
LINEAR_HEADS = {
    f"linear_{name}": 4 for name in ("num_key_heads", "num_value_heads", "key_head_dim", "value_head_dim")
}
# tests/test_local_families.py takes these through every stage, along with those above.
MORE_FAMILIES = {
    "gemma": GROUPED,
    "gemma2": {**LOCAL_AND_GLOBAL, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0},
    "gemma3_text": LOCAL_AND_GLOBAL,
    "gemma3": LOCAL_AND_GLOBAL,  # which also reads images
    "phi": {"intermediate_size": 64},
    "phi3": {**GROUPED, "sliding_window": 7},
    "olmo2": GROUPED,
    "granite": {**GROUPED, "logits_scaling": 2.0},
    "mixtral": {**EXPERTS, "num_local_experts": 4},
    "qwen3_moe": {**EXPERTS, "num_experts": 4},
    "qwen3_next": {
        **EXPERTS,
        **LINEAR_HEADS,
        "num_experts": 4,
        "shared_expert_intermediate_size": 16,
        "layer_types": ["linear_attention", "full_attention"],
    },
    "gpt_oss": {**EXPERTS, **LOCAL_AND_GLOBAL, "num_local_experts": 4},
    "mamba": {"state_size": 4},
    "opt": {"ffn_dim": 64, "word_embed_proj_dim": 16},
    "bloom": {},
}
VISION = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
CHAT_TEMPLATE = (
    "{% for turn in messages %}<s>{{ turn.role }}\n{{ turn.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
# In earlier versions of transformers these do not use the attention interface, so they are padded.
NO_TREE_YET = [
    family
    for family in ("gptj", "falcon")
    if "ALL_ATTENTION_FUNCTIONS" not in dir(import_module(f"transformers.models.{family}.modeling_{family}"))
]
WITH_TREE = ("gpt_neo", "gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3", "gptj", "falcon")
PREFIX_TREE_FAMILIES = tuple(family for family in WITH_TREE if family not in NO_TREE_YET)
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
    settings = {**SHAPE, **ids, **(FAMILIES | MORE_FAMILIES)[family], **config}
    if family == "gpt_neo":  # global and local layers take turns
        layers = settings["num_layers"] = settings.pop("num_hidden_layers")
        settings.setdefault("attention_types", [[[("global", "local")[i % 2] for i in range(layers)], 1]])
    if family == "gemma3":
        vision = {**VISION, "image_size": 28, "patch_size": 14}
        settings = {"text_config": settings, "vision_config": vision, "mm_tokens_per_image": 4}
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


def open_question(prompt, answer="four", row=0, stops=("\n",), limit=12) -> Item:
    more = {"writing": GenerationSettings(stops, limit), "accepted": (answer,), "matching": "open"}
    return question(prompt, answer, row=row, kind="written", **more)


def with_shots(items, examples) -> list[Item]:
    return [replace(item, shots=tuple(example.as_shot() for example in examples)) for item in items]


@torch.no_grad()
def forward_pass_scores(network, tokenizer, pairs):
    """The score of each (context, continuation), from one unpadded forward pass of the network itself."""
    found = []
    for context, continuation in pairs:
        start, tokens = len(tokenizer(context).input_ids), tokenizer(context + continuation).input_ids
        if not start:
            start, tokens = 1, [tokenizer.bos_token_id, *tokens]
        predicted = network(input_ids=torch.tensor([tokens[:-1]])).logits[0].log_softmax(-1)
        found.append(sum(predicted[at - 1, tokens[at]].item() for at in range(start, len(tokens))))
    return found


def pairs_of(items):
    return [choice for item in items for choice in item.choices]


def with_lora(network, **options):
    """The network with a LoRA adapter whose weights are far from zero."""
    import peft

    config = peft.LoraConfig(
        **{"r": 4, "target_modules": ["q_proj", "v_proj"], "task_type": "CAUSAL_LM", **options}
    )
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(1)
        adapted = peft.get_peft_model(network, config)
        for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
            weight.add_(torch.randn_like(weight), alpha=0.2)
    return adapted.eval()


def save_gguf(path, network, tokenizer, add=lambda writer: None):
    """A Llama network in llama.cpp's layout, in float32."""
    import gguf

    config, writer = network.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    writer.add_token_types([3] * len(SPECIAL) + [1] * (len(tokenizer) - len(SPECIAL)))
    writer.add_token_merges([" ".join(pair) for pair in MERGES])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(2)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in network.state_dict().items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp interleaves the rotary halves
            weight = (
                weight.view(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(names.get_name(name, [".weight"]), weight.numpy())
    add(writer)
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()
    return path


def save_in_bfloat16(folder):
    """Save the tiny Llama with its weights in bfloat16, and return the folder."""
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("llama").folder, use_kernels=False)
    for part in (network.bfloat16(), make_tokenizer("llama")):
        part.save_pretrained(folder)
    return folder
