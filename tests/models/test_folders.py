"""What the file from which FSDP resumes means for a checkpoint's hashes and its format."""

import torch

from senselens.models import folders
from senselens.models.layouts import saved_checkpoints


def test_the_hashes_of_a_checkpoint_with_the_state_of_fsdp_are_those_of_release_3(tmp_path):
    for name in ("config.json", "pytorch_model.bin", "pytorch_model_fsdp.bin"):
        (tmp_path / name).write_text(name)
    hashes = folders.weights_hash(tmp_path), folders.folder_revision(tmp_path)[-16:]
    assert hashes == ("00539240ee795a77", "7849756e51611105")


def test_a_checkpoint_with_nothing_but_the_state_of_fsdp_is_told_how_to_convert_it(tmp_path):
    (tmp_path / "checkpoint-5").mkdir()
    torch.save({}, tmp_path / "checkpoint-5/pytorch_model_fsdp.bin")
    assert "FSDP's pickled format" in saved_checkpoints(str(tmp_path))[0].unready_because
