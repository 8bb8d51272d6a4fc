"""A saved chat template, against plain forward passes on the text that it should give."""

import pytest

import senselens
from saved_models import TASK, TOKENIZER, copy_of, expected, fine_tuned, network_in, scores
from senselens.errors import UserError
from senselens.interpret.spans import mark
from tiny_models import CHAT_TEMPLATE, save_tiny


@pytest.fixture
def base(tmp_path):
    return copy_of(tmp_path)


def test_a_chat_has_a_system_turn_shots_as_turns_and_no_space_before_the_choice(base, tmp_path, capsys):
    with pytest.raises(UserError, match="has no chat template"):
        scores(base, chat=True)
    (base / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    plain = scores(base)
    assert "has a chat template, which is not used" in capsys.readouterr().err
    task = senselens.load_task("starter-choice", limit=2, shots=1, shot_draw="fixed")
    (shot,) = task.items[0].shots
    # The tokenizer adds the first <s> itself.
    start = f"system\nBe brief.</s>\n<s>user\n{shot.question}</s>\n<s>assistant\n{shot.answer}</s>\n"
    pairs = [
        (f"{start}<s>user\n{item.prompt}</s>\n<s>assistant", f"\n{option}")
        for item in task.items
        for option in item.options
    ]
    assert scores(base, task, chat=True, system="Be brief.") == expected(network_in(base), pairs=pairs)

    chatting = senselens.load_model(base, chat=True)
    marked = mark(chatting.scorer.encoder, TASK.items[0])
    assert (
        TOKENIZER.decode(marked.tokens[slice(*marked.spans[0][1:])]).strip()
        == TASK.items[0].fields["question"]
    )
    with_chat = scores(base, chat=True)
    assert scores(fine_tuned(tmp_path, chatting.resolved)) == pytest.approx(with_chat, abs=1e-3) != plain


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% for turn in messages %}{{ turn.value }}{% endfor %}", "leaves out"),
        ("{% for %}", "template of .* fails"),
    ],
)
def test_a_chat_template_that_drops_the_question_or_fails_is_refused(tmp_path, template, message):
    (save_tiny(tmp_path, "llama") / "chat_template.jinja").write_text(template)
    with pytest.raises(UserError, match=message):
        scores(tmp_path, chat=True)
