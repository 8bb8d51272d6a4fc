"""What a trained chat model writes, against transformers' own `apply_chat_template` and `generate`."""

import json
from dataclasses import replace

import pytest
import torch

import senselens
from senselens.engines.written import answer_in
from senselens.items import GenerationSettings
from senselens.models.fetch import fetch
from senselens.scoring.opening import open_scorer
from senselens.scoring.scorer import local_scorer
from taught import taught_network
from tiny_models import make_tokenizer, open_question

ANSWERS = {"Cold?": "ice", "Hot?": "a fire"}
TASK = [{"q": question, "answer": answer} for question, answer in ANSWERS.items()]


def template(user, assistant, generation_prompt):
    turns = f"{{% if m.role == 'user' %}}{{{{ {user!r} % m.content }}}}"
    turns += f"{{% else %}}{{{{ {assistant!r} % m.content }}}}{{% endif %}}"
    ending = f"{{{{ {generation_prompt!r} if add_generation_prompt }}}}"
    return f"{{% for m in messages %}}{turns}{{% endfor %}}{ending}"


# Each template, what the model learns to write after the generation prompt, and what ends its turn there.
# The tokenizer adds BOS, but only the last template writes it.
CHATS = {
    "space after the colon": (template("user: %s</s>", "bot: %s</s>", "bot:"), " %s</s>", "</s>"),
    "line break after the role": (template("<u>%s</s>", "<a>\n%s</s>", "<a>"), "\n%s</s>", "</s>"),
    "own end token": (template("[%s<end>", "]%s<end>", "]"), "%s<end>[no</s>", "<end>"),
    "the user's token ends the turn": (template("<me>%s", "=%s", "="), "%s<me>no</s>", "<me>"),
    "plain text ends the turn": (template("Me: %s ", "It: %s ", "It:"), " %s Me: no</s>", " Me:"),
    "no generation prompt": (template("(%s)", "Bot\n%s</s>", ""), "Bot\n%s</s>", "</s>"),
    "like Llama 2": (template("<s>[I] %s [/I]", " %s </s>", ""), " %s </s>", "</s>"),
}
THINKING = template("{%s}", "<think></think>%s</s>", "<think>")


def tokenizer_with(chat_template):
    tokenizer = make_tokenizer("llama")
    tokenizer.add_special_tokens({"additional_special_tokens": ["<end>", "<me>"]})
    tokenizer.chat_template = chat_template
    return tokenizer


def prompt_tokens(tokenizer, question):
    turns = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=True)["input_ids"]


@pytest.fixture(scope="module")
def network():
    lessons = []
    for chat_template, reply, _ in CHATS.values():
        tokenizer = tokenizer_with(chat_template)
        for question, answer in ANSWERS.items():
            reply_tokens = tokenizer(reply % answer, add_special_tokens=False).input_ids
            lessons.append((prompt_tokens(tokenizer, question), reply_tokens))
    return taught_network(tokenizer, lessons)


@pytest.mark.parametrize("use_tree", [True, False])
@pytest.mark.parametrize("name", CHATS)
def test_a_model_that_is_always_right_writes_what_it_writes_in_transformers(network, name, use_tree):
    chat_template, _, turn_end = CHATS[name]
    tokenizer = tokenizer_with(chat_template)
    model = senselens.load_model(network, tokenizer=tokenizer, chat=True)
    task = senselens.load_task(TASK, format="open", template="{q}")
    scorer = local_scorer(model.scorer.engine.model, use_tree=use_tree)
    for item, result in zip(task.items, scorer.score(task.items, asked="writing"), strict=True):
        prompt = prompt_tokens(tokenizer, item.prompt)
        (request,) = scorer.encoder.encode(item).requests
        assert request.tokens[: request.start] == prompt
        generated = network.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)
        turn = tokenizer.decode(generated[0, len(prompt) :]).partition(turn_end)[0]
        assert (result.written, result.hit_limit) == (turn.removeprefix("Bot"), False)
    figures = senselens.summarise(senselens.score(model, task)).set_index("metric")["value"]
    assert figures["exact_match"] == 1 and figures["bits_per_byte"] < 0.5


def test_an_open_thought_is_closed_before_the_model_writes(network):
    model = senselens.load_model(network, tokenizer=tokenizer_with(THINKING), chat=True)
    (request,) = model.scorer.encoder.encode(open_question("Cold?", "ice")).requests
    assert model.scorer.encoder.tokenizer.decode(request.tokens[: request.start]) == "{Cold?}<think></think>"


def test_a_server_gets_the_generation_prompt_and_the_token_that_ends_the_turn(server, tmp_path):
    tokenizer = tokenizer_with(template("[%s<end>", "]\n%s<end>", "]"))
    tokenizer.save_pretrained(tmp_path)
    scorer = open_scorer(fetch(replace(server.spec, tokenizer=str(tmp_path), chat=True)))
    scorer.score([open_question("Cold?", "ice")], asked="writing")
    (body,) = (body for _, _, body in server.requests if "echo" not in body)
    assert (body["prompt"], body["stop"]) == ("[Cold?<end>]", [])
    assert body["stop_token_ids"] == [tokenizer.convert_tokens_to_ids("<end>")]


@pytest.mark.parametrize(
    ("text", "answer", "has_stop"),
    [
        ("\n", "\n", False),
        ("\nBot\n", "\n", False),
        ("\nBot\nice\nmore", "\nice", True),
        ("ice\n", "ice", True),
    ],
)
def test_a_stop_string_counts_only_after_the_lead_in(text, answer, has_stop):
    assert answer_in(text, GenerationSettings(("\n",), lead_in="\nBot\n")) == (answer, has_stop)


@pytest.mark.parametrize("start", [" ", "\n", "\n\n"])
def test_an_open_answer_is_the_first_line_with_text(start):
    tokenizer, task = tokenizer_with(None), senselens.load_task(TASK[:1], format="open", template="{q}")
    lesson = tokenizer("Cold?").input_ids, tokenizer(f"{start}ice\nno").input_ids[1:]
    model = senselens.load_model(taught_network(tokenizer, [lesson]), tokenizer=tokenizer)
    scores = senselens.score(model, task)
    assert (json.loads(scores["written"][0]), scores["hit_limit"][0]) == (f"{start}ice", 0)
    assert senselens.summarise(scores)["value"][0] == 1


def test_a_pattern_without_an_example_has_no_bits_per_byte_and_is_no_shot(network):
    model = senselens.load_model(network, tokenizer=tokenizer_with(CHATS["own end token"][0]), chat=True)
    rows = [{"q": question, "answer": "[a-z]+"} for question in ANSWERS]
    settings = {"format": "open", "match": "pattern", "template": "{q}"}
    figures = senselens.summarise(senselens.score(model, senselens.load_task(rows, **settings)))
    assert figures[["metric", "value"]].to_numpy().tolist() == [["exact_match", 0.5]]
    with pytest.raises(senselens.UserError, match="A pattern cannot be shown as a shot"):
        senselens.load_task(rows, shots=1, **settings)
