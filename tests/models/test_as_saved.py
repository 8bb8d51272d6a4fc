"""A model gives the scores of the network that the trainer saved, however it was saved."""

import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models

import senselens
from senselens.errors import UserError
from senselens.files import read_json, write_json
from senselens.models import folders
from senselens.models.layouts import saved_checkpoints
from senselens.models.load import load, read_tokenizer
from senselens.models.sampling import is_random, without_sampling
from tiny_families import save_family
from tiny_models import (
    forward_pass_scores,
    kept_model,
    make_tokenizer,
    pairs_of,
    resolve_folder,
    save_gguf,
    save_tiny,
    with_lora,
)

TASK = senselens.load_task(
    [{"question": "What goes in the glass?", "choices": ["ice cubes", "the hello of a friend"], "answer": 0}]
)
TOKENIZER = make_tokenizer("llama")
NEW = len(TOKENIZER)


def copy_of(folder, family="llama", **config):
    return shutil.copytree(kept_model(family, **config).folder, folder / "base")


def network_in(folder, **config):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **config)


def scores(model, **settings):
    return list(senselens.score(senselens.load_model(model, **settings), TASK)["score"])


def expected(network, tokenizer=TOKENIZER):
    return pytest.approx(forward_pass_scores(network, tokenizer, pairs_of(TASK.items)), abs=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("options", "tied", "saves_embeddings"),
    [
        ({}, False, True),
        ({"modules_to_save": ["embed_tokens", "lm_head"]}, False, True),
        ({"modules_to_save": ["embed_tokens", "lm_head"]}, True, True),
        ({"modules_to_save": ["lm_head"]}, False, False),
        ({"target_modules": ["q_proj", "embed_tokens"]}, False, True),  # which stores no output layer
        ({"target_modules": ["embed_tokens", "lm_head"]}, False, False),
        ({"trainable_token_indices": [NEW]}, False, True),
        ({"trainable_token_indices": [NEW]}, True, False),
        ({"trainable_token_indices": [NEW]}, True, True),
    ],
)
def test_an_adapter_with_added_tokens(tmp_path, options, tied, saves_embeddings):
    network, tokenizer = (
        network_in(kept_model("llama", tie_word_embeddings=tied).folder),
        make_tokenizer("llama"),
    )
    tokenizer.add_tokens(["cubes"])
    network.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64 if saves_embeddings else None)
    adapted = with_lora(network, **options)
    adapted.save_pretrained(tmp_path, save_embedding_layers=saves_embeddings)
    tokenizer.save_pretrained(tmp_path)
    assert scores(tmp_path) == expected(adapted, tokenizer)


def rename(path, renamed):
    save_file({renamed(name): x for name, x in load_file(path).items()}, path, {"format": "pt"})


WRAPPED = {
    "compiled": lambda name: f"_orig_mod.{name}",
    "DDP": lambda name: f"module.{name}",
    "a trainer's own module": lambda name: f"model.{name}",
    "each layer": lambda name: (
        "module._orig_mod." + name.replace(".self_attn.", "._checkpoint_wrapped_module.self_attn.")
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPED)
def test_weights_and_adapters_under_a_wrappers_names(tmp_path, wrapper):
    base, adapted = copy_of(tmp_path), with_lora(network_in(kept_model("llama").folder))
    saved = expected(network_in(base))
    adapted.save_pretrained(tmp_path / "lora")
    rename(base / "model.safetensors", WRAPPED[wrapper])
    rename(tmp_path / "lora/adapter_model.safetensors", WRAPPED[wrapper])
    assert scores(base) == saved
    assert scores(tmp_path / "lora", base=base) == expected(adapted) != saved
    load(resolve_folder(base)).network.save_pretrained(tmp_path / "again")
    assert "lm_head.weight" in load_file(tmp_path / "again/model.safetensors")


def test_a_pickle_with_a_prefix_loads_and_a_file_of_two_networks_does_not(tmp_path):
    base = copy_of(tmp_path, "gpt2")
    saved, weights = expected(network_in(base), make_tokenizer("gpt2")), load_file(base / "model.safetensors")
    (base / "model.safetensors").unlink()
    torch.save({f"module.{name}": x for name, x in weights.items()}, base / "pytorch_model.bin")
    assert scores(base, allow_pickle=True) == saved
    both = {f"{role}.{name}": x for name, x in weights.items() for role in ("student", "teacher")}
    torch.save(both, base / "pytorch_model.bin")
    with pytest.raises(UserError, match="has no weights for"):
        scores(base, allow_pickle=True)


@pytest.mark.parametrize(
    ("family", "saved"),
    [("qwen3", {"rope_theta": 50.0}), ("phi", {"rope_theta": 1e4, "partial_rotary_factor": 1.0})],
)
def test_a_rope_scaling_keeps_the_other_rope_parameters(tmp_path, family, saved):
    scaling, tokenizer = {"rope_type": "linear", "factor": 2.0}, make_tokenizer(family)
    path = save_tiny(tmp_path, family) / "config.json"
    config = {key: value for key, value in read_json(path).items() if key not in saved}
    write_json(path, config | saved | {"rope_parameters": saved | scaling})
    meant = expected(network_in(tmp_path), tokenizer)
    write_json(path, config | {"rope_parameters": saved | {"rope_type": "default"}, "rope_scaling": scaling})
    assert scores(tmp_path) == meant != expected(network_in(tmp_path), tokenizer)


def test_a_value_that_transformers_would_ignore_is_refused(tmp_path):
    path = copy_of(tmp_path) / "config.json"
    write_json(path, read_json(path) | {"rope_theta": 500000})
    with pytest.raises(UserError, match="has rope_theta 500000, but transformers would use 10000"):
        scores(path.parent)


def test_a_window_under_another_name_is_not_replaced_by_the_default(tmp_path):
    path = save_tiny(tmp_path, "bloom") / "config.json"
    config = {key: value for key, value in read_json(path).items() if key != "max_position_embeddings"}
    write_json(path, config | {"seq_length": 300})
    assert load(resolve_folder(tmp_path)).window == 300


def save_gpt2_gguf(path, network, context):
    import gguf

    config, writer = network.config, gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(context)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(config.n_inner)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_token_list(TOKENIZER.convert_ids_to_tokens(range(len(TOKENIZER))))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
    for name, weight in network.state_dict().items():
        stored = weight.t() if ".c_" in name and weight.dim() == 2 else weight
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), stored.contiguous().numpy())
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()
    return path


def test_a_gpt2_gguf_file_has_its_own_context_and_width(tmp_path):
    folder = kept_model("gpt2", n_inner=48).folder
    network = network_in(folder)
    path = save_gpt2_gguf(tmp_path / "m.gguf", network, context=512)
    assert scores(path, tokenizer=folder) == expected(network, make_tokenizer("gpt2"))
    with pytest.raises(UserError, match="Serve it") as refusal:
        scores(save_gpt2_gguf(path, network, context=100), tokenizer=folder)
    assert "config.json" not in str(refusal.value)


def test_a_gguf_files_way_of_splitting_text_is_used_or_refused(tmp_path):
    network = network_in(kept_model("llama").folder)

    def tokens(way):
        path = save_gguf(
            tmp_path / f"{way}.gguf", network, TOKENIZER, lambda writer: writer.add_tokenizer_pre(way)
        )
        return read_tokenizer(resolve_folder(path)).tokenize(" 7")

    assert (tokens("gpt-2"), tokens("smollm")) == (["Ġ7"], ["Ġ", "7"])
    with pytest.raises(UserError, match=r"splits its text as 'newer'.*`tokenizer`"):
        tokens("newer")


def test_a_tokenizer_that_was_saved_with_dropout_gives_its_plain_tokens(tmp_path):
    base, tokenizer = copy_of(tmp_path), make_tokenizer("llama")
    tokenizer.backend_tokenizer.model.dropout = 0.9
    tokenizer.save_pretrained(base)
    assert scores(base) == expected(network_in(base))
    assert scores(network_in(base), tokenizer=tokenizer) == expected(network_in(base))
    assert is_random(tokenizer)  # the trainer keeps its dropout


@pytest.mark.skipif(not hasattr(models.Unigram, "alpha"), reason="this version of tokenizers cannot sample")
def test_unigram_sampling_is_switched_off():
    pieces = models.Unigram([("?", -9.0), ("t", -2.0), ("h", -2.0), ("th", -3.9)], unk_id=0)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(pieces))
    tokenizer.backend_tokenizer.model.alpha = 0.1
    assert is_random(tokenizer) and without_sampling(tokenizer, "m").tokenize("th" * 20) == ["th"] * 20


def test_other_sampling_is_refused(monkeypatch):
    tokenizer = make_tokenizer("gpt2")
    monkeypatch.setattr(type(tokenizer), "tokenize", lambda *_, **__: torch.rand(4).tolist())
    with pytest.raises(UserError, match="other tokens each time"):
        without_sampling(tokenizer, "m")


@pytest.mark.parametrize("leftover", ["pytorch_model_fsdp.bin", "pytorch_model_fsdp_rank0.bin"])
def test_an_adapter_loads_beside_the_state_that_fsdp_resumes_from(tmp_path, leftover):
    adapted, checkpoint = with_lora(network_in(copy_of(tmp_path))), tmp_path / "run/checkpoint-5"
    adapted.save_pretrained(checkpoint)
    torch.save({name: x for name, x in adapted.state_dict().items() if "lora" in name}, checkpoint / leftover)
    assert scores(checkpoint) == expected(adapted)
    assert [saved.unready_because for saved in saved_checkpoints(str(checkpoint.parent))] == [None]


def test_the_hashes_of_a_checkpoint_with_the_state_of_fsdp_are_those_of_release_3(tmp_path):
    for name in ("config.json", "pytorch_model.bin", "pytorch_model_fsdp.bin"):
        (tmp_path / name).write_text(name)
    hashes = folders.weights_hash(tmp_path), folders.folder_revision(tmp_path)[-16:]
    assert hashes == ("00539240ee795a77", "7849756e51611105")


def test_a_checkpoint_with_nothing_but_the_state_of_fsdp_is_told_how_to_convert_it(tmp_path):
    (tmp_path / "checkpoint-5").mkdir()
    torch.save({}, tmp_path / "checkpoint-5/pytorch_model_fsdp.bin")
    assert "FSDP's pickled format" in saved_checkpoints(str(tmp_path))[0].unready_because


@pytest.mark.parametrize("family", ["mistral3", "llava", "qwen2_vl"])
def test_a_multimodal_model_is_scored_as_its_language_model(tmp_path, family):
    """LLaVA's weights are stored under `language_model.`, which looks like a trainer's wrapper."""
    network = transformers.AutoModelForImageTextToText.from_pretrained(save_family(tmp_path, family))
    assert scores(tmp_path) == expected(network)


def test_a_model_that_needs_an_image_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"its own forward pass fails on a short text .*pixel_values"):
        scores(save_family(tmp_path, "blip"))
