"""A chat's choices are scored where the model would answer, and on the same text every day."""

import random

import pytest
import transformers

import senselens
from senselens.errors import UserError
from senselens.files import read_provenance, write_json
from senselens.items import write_items
from senselens.models.fetch import fetch_model
from senselens.models.spec import ModelSpec
from senselens.scoring.chat import chat_of
from senselens.stages.accuracy.scores import score_items
from tiny_models import forward_pass_scores, make_tokenizer, question, save_tiny

TURNS = "{% for turn in messages %}[{{ turn.role }}]{{ turn.content }}[end]{% endfor %}"
CHANNELS = TURNS.replace(
    "]{{ turn.c", "]{{ '<|channel|>final<|message|>' if turn.role == 'assistant' }}{{ turn.c"
)


def prompting(opening, turns=TURNS):
    return turns + "{% if add_generation_prompt %}" + opening + "{% endif %}"


SWITCHED = prompting("[assistant]{{ '<think></think>' if enable_thinking is false }}")


def chat_text(template, solved=(), options=""):
    tokenizer = make_tokenizer("llama")
    tokenizer.chat_template = template
    return chat_of(ModelSpec("m", "memory", "m", chat=True, chat_options=options), tokenizer).text(
        "", solved, "Why?"
    )


@pytest.mark.parametrize(
    ("template", "opening"),
    [
        (prompting("[assistant]"), "[assistant]"),
        (prompting("[assistant]<think>"), "[assistant]<think></think>"),
        (prompting("[assistant]<thought>\n"), "[assistant]<thought>\n\n</thought>\n\n"),
        (prompting("[assistant][THINK]"), "[assistant][THINK][/THINK]"),
        (prompting("[assistant]<think></think>"), "[assistant]<think></think>"),
        (prompting("[assistant]<|START_THINKING|>"), "[assistant]"),
        (TURNS + "[assistant]<think>", "[assistant]<think></think>"),
        (SWITCHED, "[assistant]<think></think>"),
        (TURNS, "[assistant]"),
        (TURNS + "</s>", "[assistant]"),
        (prompting("[assistant]", CHANNELS), "[assistant]<|channel|>final<|message|>"),
        (
            prompting("[assistant]<|channel|>analysis<|message|>", CHANNELS),
            "[assistant]<|channel|>final<|message|>",
        ),
    ],
)
def test_the_text_ends_where_the_answer_starts(template, opening):
    assert chat_text(template) == f"[user]Why?[end]{opening}"
    assert chat_text(template, [("Is <think> a tag?", "yes")]).endswith(f"yes[end][user]Why?[end]{opening}")


def test_what_cannot_be_asked_rightly_is_refused():
    with pytest.raises(UserError, match=r"ends inside the model's thinking.*`chat_options`"):
        chat_text("{{ messages[0].content }}<|begin_of_thought|>")
    with pytest.raises(UserError, match="cannot show shots"):
        chat_text("{{ messages[-1].content }}", [("So?", "yes")])
    with pytest.raises(UserError, match="does not read 'enable_thinkng'"):
        chat_text(SWITCHED, options='{"enable_thinkng": false}')


def test_the_clock_and_chance_do_not_reach_the_text():
    template = "{{ strftime_now('%d %b %Y %H:%M') }} {{ range(9999) | random }}" + TURNS
    state = random.getstate()
    first = chat_text(template)
    assert first.startswith("26 Jul 2024 00:00 ") and random.getstate() == state
    random.random()
    assert chat_text(template) == first


def test_options_reach_the_template_and_the_provenance_has_a_whole_prompt(tmp_path):
    folder, out, model, items = (tmp_path / name for name in ("m", "k0.csv", "m.json", "items.jsonl"))
    (save_tiny(folder, "llama") / "chat_template.jinja").write_text(
        "{{ tone }}" + prompting("[assistant]<think>")
    )
    task = senselens.load_task([{"question": "Why?", "choices": ["so", "no"], "answer": "A"}])
    scores = senselens.score(senselens.load_model(folder, chat=True, chat_options={"tone": "Kind."}), task)
    context = "Kind.[user]Question: Why?\nAnswer:[end][assistant]<think></think>"
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    plain = forward_pass_scores(network, make_tokenizer("llama"), [(context, "so"), (context, "no")])
    assert list(scores["score"]) == pytest.approx(plain, abs=3e-4)

    # A model that this workflow trained keeps its options.
    trained = {"chat": True, "system": None, "chat_options": '{"tone": "Kind."}'}
    write_json(folder / "training.json", {"format_version": 1, "items_sha256": "", **trained})
    fetch_model(model, ModelSpec("m", "folder", str(folder)))
    write_items(items, [question("Question: Why?\nAnswer:", "so", "no")])
    score_items(out, model, items, "float32", choices_alone=False)
    assert read_provenance(out)["prompt"] == f"<s>{context}so"
