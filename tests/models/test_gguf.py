"""A GGUF file gives the scores of the network that it was made from, or is refused."""

import pytest
import torch
import transformers

from saved_models import TASK, TOKENIZER, copy_of, expected, fine_tuned, network_in, scores
from senselens.errors import UserError
from senselens.models.catalogue import from_folder
from senselens.models.fetch import fetch
from senselens.models.load import load, read_tokenizer
from senselens.scoring.scorer import local_scorer
from tiny_models import kept_model, make_tokenizer, resolve_folder, save_gguf, with_lora


@pytest.fixture
def base(tmp_path):
    return copy_of(tmp_path)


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

    def tokens(pre_tokenizer):
        path = save_gguf(
            tmp_path / f"{pre_tokenizer}.gguf",
            network,
            TOKENIZER,
            lambda writer: writer.add_tokenizer_pre(pre_tokenizer),
        )
        return read_tokenizer(resolve_folder(path)).tokenize(" 7")

    assert (tokens("gpt-2"), tokens("smollm")) == (["Ġ7"], ["Ġ", "7"])
    with pytest.raises(UserError, match=r"splits its text as 'newer'.*`tokenizer`"):
        tokens("newer")


def test_a_gguf_file_gives_its_networks_scores_and_can_be_fine_tuned(base, tmp_path):
    network = network_in(base)
    path = save_gguf(tmp_path / "Tiny.gguf", network, TOKENIZER)
    assert scores(path, tokenizer=base) == expected(network)
    resolved = fetch(from_folder(str(path)))
    untuned = local_scorer(load(resolved)).score(TASK.items)[0].scores
    assert resolved.name == "tiny"
    assert scores(fine_tuned(tmp_path, resolved))[: len(untuned)] == pytest.approx(untuned, abs=1e-3)


def test_files_beside_a_gguf_file_are_not_read(base, tmp_path):
    network = network_in(base)
    alone = scores(save_gguf(tmp_path / "m.gguf", network, TOKENIZER))
    with_lora(network_in(base)).save_pretrained(tmp_path)
    make_tokenizer("bert").save_pretrained(tmp_path)
    assert scores(tmp_path / "m.gguf") == alone


LLAMA_3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}


@pytest.mark.parametrize("rope", [{"rope_type": "linear", "factor": 4.0}, {"rope_type": "llama3", **LLAMA_3}])
def test_a_gguf_files_scaled_positions_are_applied(base, tmp_path, rope):
    plain = network_in(base)
    scaled = transformers.AutoModelForCausalLM.from_pretrained(
        base, rope_parameters={"rope_theta": 1e4, **rope}
    )

    def add(writer):
        if rope["rope_type"] == "linear":
            writer.add_rope_scaling_factor(4.0)
        else:
            factors = plain.model.rotary_emb.inv_freq / scaled.model.rotary_emb.inv_freq
            writer.add_tensor("rope_freqs.weight", factors.numpy())

    from_file = scores(save_gguf(tmp_path / "m.gguf", plain, TOKENIZER, add), tokenizer=base)
    assert from_file == expected(scaled) and from_file != expected(plain)


def test_a_gguf_file_with_an_unused_weight_or_cut_short_is_refused(base, tmp_path):
    def add(writer):
        writer.add_tensor("blk.0.attn_output.bias", torch.ones(32).numpy())

    path = save_gguf(tmp_path / "m.gguf", network_in(base), TOKENIZER, add)
    with pytest.raises(UserError, match="32 weights that transformers has no place for"):
        scores(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UserError, match="Could not load"):
        scores(path)
