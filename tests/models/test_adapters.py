"""An adapter gives the scores of the network that peft trained, or is refused."""

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

import senselens
from saved_models import TOKENIZER, copy_of, edit, expected, fine_tuned, network_in, scores
from senselens.errors import UserError
from senselens.models.catalogue import from_folder
from senselens.models.fetch import local_files
from senselens.models.layouts import saved_checkpoints
from tiny_models import kept_model, make_tokenizer, pairs_of, resolve_folder, with_lora

NEW = len(TOKENIZER)


@pytest.fixture
def base(tmp_path):
    return copy_of(tmp_path)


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
    row = {
        "question": "What goes in the glass?",
        "choices": ["ice cubes", "the hello of a friend"],
        "answer": 0,
    }
    task = senselens.load_task([row])
    assert scores(tmp_path, task) == expected(adapted, tokenizer, pairs_of(task.items))


@pytest.mark.parametrize("leftover", ["pytorch_model_fsdp.bin", "pytorch_model_fsdp_rank0.bin"])
def test_an_adapter_loads_beside_the_state_that_fsdp_resumes_from(tmp_path, leftover):
    adapted, checkpoint = with_lora(network_in(copy_of(tmp_path))), tmp_path / "run/checkpoint-5"
    adapted.save_pretrained(checkpoint)
    torch.save(
        {name: weight for name, weight in adapted.state_dict().items() if "lora" in name},
        checkpoint / leftover,
    )
    assert scores(checkpoint) == expected(adapted)
    assert [saved.unready_because for saved in saved_checkpoints(str(checkpoint.parent))] == [None]


@pytest.mark.parametrize(
    "options",
    [{}, {"use_dora": True}, {"target_modules": ["lm_head", "o_proj"]}, {"modules_to_save": ["lm_head"]}],
)
def test_an_adapter_is_scored_on_the_base_that_it_names(base, tmp_path, options):
    adapted = with_lora(network_in(base), **options)
    adapted.save_pretrained(tmp_path / "lora")
    assert scores(tmp_path / "lora") == expected(adapted)
    assert scores(base) != expected(adapted)


def test_an_adapters_base_can_be_moved_and_its_files_are_watched(base, tmp_path):
    adapted = with_lora(network_in(base))
    adapted.save_pretrained(tmp_path / "lora")
    assert base / "model.safetensors" in local_files(from_folder(str(tmp_path / "lora")))
    assert scores(fine_tuned(tmp_path, resolve_folder(tmp_path / "lora"))) == expected(adapted)
    moved = base.rename(tmp_path / "moved")
    with pytest.raises(UserError, match="Give that model as `base`"):
        scores(tmp_path / "lora")
    assert scores(tmp_path / "lora", base=moved) == expected(adapted)


def test_an_adapter_that_lacks_a_weight_or_learns_a_prompt_is_refused(base, tmp_path):
    with_lora(network_in(base)).save_pretrained(tmp_path / "lora")
    path = tmp_path / "lora/adapter_model.safetensors"
    save_file({name: w for name, w in load_file(path).items() if "layers.1" not in name}, path)
    with pytest.raises(UserError, match=r"no weights for .*layers\.1"):
        scores(tmp_path / "lora")
    with_lora(network_in(base)).save_pretrained(tmp_path / "lora")
    edit(tmp_path / "lora/adapter_config.json", target_modules=["q_proj"])
    with pytest.raises(UserError, match=r"no place for: .*v_proj"):
        scores(tmp_path / "lora")
    prompted = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    peft.get_peft_model(network_in(base), prompted).save_pretrained(tmp_path / "prompt")
    with pytest.raises(UserError, match="through tokens of its prompt"):
        scores(tmp_path / "prompt")


def test_merged_weights_beside_their_adapter_are_refused_until_base_says_which(base, tmp_path):
    adapted, out = with_lora(network_in(base)), tmp_path / "out"
    trained = expected(adapted)
    for part in (adapted, TOKENIZER):
        part.save_pretrained(out)
    adapted.merge_and_unload().save_pretrained(out)
    with pytest.raises(UserError, match=r"both whole weights and an adapter.*set `base`"):
        scores(out)
    assert scores(out, base=base) == trained
