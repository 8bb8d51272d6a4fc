"""The Python interface refuses an argument of the wrong type with a message."""

import pytest

import senselens


@pytest.mark.parametrize(
    "call",
    [
        lambda: senselens.load_task(3),
        lambda: senselens.load_task([3]),
        lambda: senselens.load_task("starter-choice", data_dir=3),
        lambda: senselens.load_task("starter-choice", seed="one"),
        lambda: senselens.load_task("starter-choice", shots="2"),
        lambda: senselens.load_task("starter-choice", format=["letters"]),
        lambda: senselens.load_model(3),
        lambda: senselens.load_model(["gpt2"]),
        lambda: senselens.load_model("tiny-neo", precision=16),
        lambda: senselens.load_model("tiny-neo", chat=[]),
        lambda: senselens.score("gpt2", "piqa"),
        lambda: senselens.summarise("scores.csv"),
        lambda: senselens.EvaluationCallback(3),
        lambda: senselens.EvaluationCallback("starter-choice", every="10"),
    ],
)
def test_a_wrong_type_raises_the_users_error(call):
    with pytest.raises(senselens.UserError):
        call()
