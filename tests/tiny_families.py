"""Makes a tiny random model of any family that transformers has, by shrinking the family's default config.

Every window, chunk size and top-k becomes `SPAN` tokens or fewer, so that a short text goes past all of them.
"""

import re
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from transformers.models.auto import modeling_auto

from senselens.models.kernels import NO_KERNEL_SEARCH
from senselens.models.overrides import overridden
from tiny_models import make_tokenizer

CAUSAL = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
MULTIMODAL = modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES
TOKENIZER = make_tokenizer("llama")
VOCABULARY = 384  # a little more than the tokenizer's, as in real models
SPAN, WINDOW, LAYERS = 32, 256, 4
MOST_PARAMETERS = 30_000_000
LAYER_COUNT = "num_hidden_layers|n_layers?|num_layers|layers|(num_)?(de|en)coder_layers|num_blocks|depth"
# The first pattern that matches the whole name of a setting gives its highest value.
SIZES = {
    LAYER_COUNT: LAYERS,
    r".*vocab_size.*|.*_vocab": VOCABULARY,
    r"max_(position_embeddings|seq_len|target_positions)|n_positions|n_ctx|context_length": WINDOW,
    r"original_max_position_embeddings|floor_scale|log_scaling_n_floor|rel_extent": SPAN,
    r".*window(_size|_len)?|.*chunk_(size|length)|index_topk|indexer_budget|local_attention": SPAN,
    r"index_(block_size|kpool|compression|num_local_tokens|num_sink_tokens)": 4,
    r"n_groups?|topk_group|num_expert_group|mamba_n_groups|first_k_dense_replace|num_dense_layers": 1,
    r"num_experts_per_tok(en)?|moe_k|moe_top_?k|top_k_experts|index_topk_blocks|o_groups": 2,
    r".*experts|zero_expert_num": 4,
    r"mamba_(n|num)_heads": 8,
    r".*heads|n_head|num_query_groups": 4,
    r"qk_(rope|nope)_head_dim|rotary_dim": 8,
    r".*head_?(dim|size)|d_head|dim_head|d_kv|kv_channels|mamba_d_head|.*_rank|.*state_size|.*d_state": 16,
    r"mamba_d_ssm|attention_hidden_size": 128,
    r".*(hidden|intermediate|embedding|feed_forward)_(size|dim).*|.*(embed|emb|ffn|proj|expert)_dim": 64,
    r"d_model|n_embd|d_ff|dff|dim_ff|d_inner|lru_width|.*_lowrank": 64,
    r"projection_dim|base_channels|latent_channels|codebook_dim|num_embeddings": 64,
    r"adapter_(in|out)_dim|adapter_input_size": 64,
    r"num_filters": 2,
    r"codebook_size": 16,
    r"chunk_(left|right)_context": 4,
}
# Settings that some default configs leave empty, though the network needs them.
WITHOUT_EXPERT_SIZES = ("deepseek_v2", "deepseek_ocr2_text", "diffusion_gemma_text", "dots1")
EXPERT_SIZES = {
    "n_shared_experts": 1,
    "num_experts": 4,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "top_k_experts": 2,
    "moe_intermediate_size": 64,
}
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
ROPE = {"rope_type": "default", "rope_theta": 1e4}
THREE_AXES = {"rope_parameters": ROPE | {"mrope_section": [3, 3, 2]}}
ZAMBA = {"layers_block_type": [LINEAR, "hybrid"] * 2, "attention_head_dim": 32, "num_key_value_heads": 4}
DRAFTER = {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0, "num_kv_shared_layers": LAYERS}
# What the rules above cannot know, by the `model_type` of a config or of a part of one.
SPECIAL = {
    **{
        f"{name}_text": THREE_AXES
        for name in (
            "cosmos3_edge",
            "ernie4_5_vl_moe",
            "glm4v",
            "glm_ocr",
            "paddleocr_vl",
            "qwen2_vl",
            "qwen2_5_vl",
            "qwen2_5_omni",
        )
    },
    **{name: {"head_dim": 16} for name in ("hunyuan_v1_dense", "hunyuan_v1_moe", "ministral")},
    "chameleon": {"vocabulary_map": {"<image>": VOCABULARY - 1}},
    "cohere_compass_text": {"rope_parameters": {FULL: THREE_AXES["rope_parameters"]}},
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense", "sparse"] * 2, "head_dim": 16},
    "deepseek_v4": {
        "head_dim": 64,
        "compress_rates": {"compressed_sparse_attention": 4, "heavily_compressed_attention": SPAN},
        "index_topk": 8,
    },
    # Its config counts attention and the MLP as two layers.
    "dory": {
        "num_hidden_layers": 8,
        "layer_types": [SLIDING, "mlp", FULL, "mlp"] * 2,
        "n_input_layers": 2,
        "n_recurrent_layers": 4,
        "n_output_layers": 2,
    },
    "apertus1p5": {"image_token_offset": VOCABULARY - 32, "audio_token_offset": VOCABULARY - 16},
    "emu3": {"vocabulary_map": {"<image>": VOCABULARY - 1, "<|extra_200|>": VOCABULARY - 2}},
    "hrm_text": {"num_layers_per_stack": None, "num_hidden_layers": 1},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "bamba": {"attn_layer_indices": [1, 3]},
    "granitemoehybrid": {"layer_types": [LINEAR, FULL] * 2},
    **{
        f"{name}_thinker": {"vision_start_token_id": VOCABULARY - 2}
        for name in ("qwen2_5_omni", "qwen3_omni_moe")
    },
    "falcon_h1": {"mamba_d_head": 16},
    "dots3_note_text": {"head_dim": 16, "per_layer_config": {}},
    "fun_asr_nano": {
        "adaptor_config": {"hidden_size": 64, "intermediate_size": 16, "num_attention_heads": 4}
    },
    "gemma3n_text": {"layer_types": [SLIDING, FULL] * 2, "num_kv_shared_layers": 2},
    "glm4v_moe_text": {"rope_parameters": ROPE | {"mrope_section": [2, 1, 1], "partial_rotary_factor": 0.5}},
    "granite4_vision": {
        "deepstack_layer_map": [[-1, 0]],
        "downsample_rate": "1/2",
        "spatial_target_layers": [1],
    },
    "hunyuan_vl_text": {"head_dim": 16, "rope_parameters": ROPE | {"mrope_section": [2, 2, 2, 2]}},
    "hy_v4_vl_text": {"rope_parameters": ROPE | {"mrope_section": [2, 1, 1]}},
    "kolibri1_1": {"index_layers": None, "kv_source_layers": None, "index_num_heads": 2},
    "lfm2_moe": {"layer_types": ["conv", FULL] * 2},
    "longcat_flash": {"head_dim": 8},
    "mamba2": {"num_heads": 8},
    "mimi": {"upsample_groups": 64},
    "mistral_large4_text": {"kv_source_layers": None},
    "molmo2": {
        "adapter_config": {
            "vision_feature_layer": [1, 2],
            "hidden_size": 64,
            "intermediate_size": 64,
            "text_hidden_size": 64,
        }
    },
    "nemotron": {"num_key_value_heads": 2},
    "qwen3_omni_moe": {"enable_audio_output": False},
    "qwen2_5_omni": {"enable_audio_output": False},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": SPAN,
        "indexer_compress_ratio": 4,
    },
    "reformer": {
        "axial_pos_embds_dim": [32, 32],
        "axial_pos_shape": [16, 16],
        "attn_layers": ["local"] * LAYERS,
    },
    "step3p5": {"sliding_window": SPAN},
    "vibevoice_asr": {"acoustic_tokenizer_chunk_size": 3200},
    "xlm": {"causal": True, "pad_index": 1},
    "xmod": {"default_language": "en_XX"},
    "zamba": ZAMBA,
    "zamba2": ZAMBA | {"n_mamba_heads": 8, "mamba_headdim": 16, "hybrid_layer_ids": [1, 3]},
}
SPECIAL["molmo3"] = SPECIAL["molmo2"]
# These configs have no default that can be built.
STARTS = {
    f"{name}_assistant": {
        "text_config": {"model_type": f"{name}_text", **DRAFTER, "num_hidden_layers": LAYERS}
    }
    for name in ("gemma4", "gemma4_unified")
}


def shrunk_value(name, value):
    if isinstance(value, dict):
        return shrunk(value)
    if isinstance(value, list) and all(type(part) is int for part in value):
        return [shrunk_value(name, part) for part in value]
    if type(value) is not int:
        return value
    if name == "vocab_size":
        return VOCABULARY
    if re.search(r"token_(id|index)$", name):  # the tokenizer never gives the last token
        return {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}.get(name, VOCABULARY - 1)
    return min(value, next((size for pattern, size in SIZES.items() if re.fullmatch(pattern, name)), value))


def with_fewer_layers(settings):
    """Return the settings with each list that has an entry for every layer cut to layers of all kinds."""
    count = next((settings[key] for key in settings if re.fullmatch(LAYER_COUNT, str(key))), None)
    if type(count) is not int or count <= LAYERS:
        return settings
    lists = {key: x for key, x in settings.items() if isinstance(x, list | tuple) and len(x) == count}
    kinds = [repr([values[layer] for values in lists.values()]) for layer in range(count)]
    firsts = [kinds.index(kind) for kind in kinds]
    kept = sorted(list(dict.fromkeys([count - 1, *firsts, *range(count)]))[:LAYERS])
    settings = settings | {key: [values[layer] for layer in kept] for key, values in lists.items()}
    if by_layer := {int(layer): x for layer, x in (settings.get("per_layer_config") or {}).items()}:
        settings["per_layer_config"] = {
            str(new): by_layer[old] for new, old in enumerate(kept) if old in by_layer
        }
    return settings


def shrunk(settings):
    small = {name: shrunk_value(str(name), value) for name, value in with_fewer_layers(settings).items()}
    if small.get("qk_rope_head_dim"):  # latent attention, as in DeepSeek
        small = {name: value for name, value in small.items() if name not in ("head_dim", "qk_head_dim")}
    elif small.get("num_key_value_heads") == 4 and settings["num_key_value_heads"] != settings.get(
        "num_attention_heads"
    ):
        small["num_key_value_heads"] = 2
    if settings.get("model_type") in WITHOUT_EXPERT_SIZES:
        small |= {name: size for name, size in EXPERT_SIZES.items() if small.get(name, 0) is None}
    if "is_decoder" in small:
        small["is_decoder"] = True
    return small | deepcopy(SPECIAL.get(settings.get("model_type"), {}))


def auto_class(family):
    """Return the class that a family's checkpoints are published for."""
    return (
        transformers.AutoModelForMultimodalLM if family in MULTIMODAL else transformers.AutoModelForCausalLM
    )


def tiny_network(family, auto=None, **changes):
    """Return a network whose attention and scores are far from uniform. `changes` are settings."""
    auto, kind = auto or auto_class(family), transformers.CONFIG_MAPPING[family]
    settings = shrunk(kind(**deepcopy(STARTS.get(family, {}))).to_dict()) | changes
    if family.startswith("musicgen"):  # the causal model is its decoder, which writes sound
        kind, settings = transformers.CONFIG_MAPPING[f"{family}_decoder"], settings["decoder"]
        name = CAUSAL[family]
        auto = SimpleNamespace(from_config=getattr(transformers, name)._from_config)
    if family in CAUSAL and settings.get("is_encoder_decoder"):  # its decoder alone is the causal model
        settings["is_encoder_decoder"] = False
    with torch.device("meta"), overridden([NO_KERNEL_SEARCH]):
        parameters = auto.from_config(kind.from_dict(deepcopy(settings))).num_parameters()
    if parameters > MOST_PARAMETERS:
        raise ValueError(f"It still has {parameters:,} parameters.")
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        network = auto.from_config(kind.from_dict(settings), dtype=torch.float32)
        for weight in network.parameters():
            if weight.is_floating_point():
                weight.add_(torch.randn_like(weight), alpha=0.1)
    return network.eval()


def save_family(folder, family, auto=None, **changes) -> Path:
    transformers.logging.disable_progress_bar()
    tiny_network(family, auto, **changes).save_pretrained(folder)
    TOKENIZER.save_pretrained(folder)
    return Path(folder)
