"""One answer explained: each part against a plain forward pass, and the page in a browser."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import expect
from transformers import AutoModelForCausalLM
from typer.testing import CliRunner

from planted_study import Page, Planted
from senselens.cli import app
from senselens.files import read_csv
from senselens.items import Item, Statement
from senselens.models.blend import Blend
from senselens.models.load import load
from senselens.models.resolved import write_resolved
from senselens.scoring.graders import Ranking, grade
from senselens.scoring.scorer import local_scorer
from senselens.stages.explanations import words
from senselens.stages.explanations.explain import explain, explain_rows, worst_mistakes
from senselens.stages.explanations.explanation import Contest, Explanation, Piece, contested_choices
from senselens.stages.explanations.page import sentences
from tiny_models import FAMILIES, MORE_FAMILIES, forward_pass_scores, kept_model, question

pytest_plugins = ["browser"]
ITEM = question("The pond is dry", "in the sun", "after rain", "never", gold=1)
MARKUP = '<img src=x onerror="document.title=1"> & </style><script>throw 1</script>'


def explained(family, item=ITEM, metric="acc", **changes):
    model = replace(load(kept_model(family), eager=True), **changes)
    found = explain(model.resolved, local_scorer(model), item, metric)
    return found, found.contest, model


def plain_margin(network, model, item, contest, metric):
    scores = np.array(forward_pass_scores(network, model.tokenizer, item.choices))
    if metric == "acc_norm":
        lengths = np.array(list(map(len, item.options)))
        scores *= lengths.mean() / lengths
    return scores[contest.choices[0]] - scores[contest.choices[1]]


@pytest.mark.parametrize("family", FAMILIES | MORE_FAMILIES)
def test_tokens_sum_to_the_scores_and_the_lens_ends_at_the_margin(family):
    found, *_ = explained(family)
    assert [sum(x.value for x in choice) for choice in found.tokens] == pytest.approx(found.scores, abs=1e-3)
    assert ["".join(x.text for x in choice).strip() for choice in found.tokens] == list(ITEM.options)
    assert len(found.layers) == 2 and found.layers[1] == pytest.approx(found.margin, abs=1e-3)
    assert abs(found.layers[0] - found.layers[1]) > 1e-3
    assert list(found.missing) == (["heads"] if family in ("mamba", "qwen3_next") else [])


@pytest.mark.parametrize("part", ["head", "blend"])
def test_a_fine_tuned_model_is_explained_through_its_head(part):
    torch.manual_seed(0)
    module = torch.nn.Linear(32, 1, bias=False) if part == "head" else Blend(32, torch.device("cpu"))
    torch.nn.init.normal_(list(module.parameters())[-1])
    found, *_ = explained("gpt_neo", **{part: module})
    assert found.layers[-1] == pytest.approx(found.margin, abs=1e-3)
    assert list(found.missing) == (["tokens"] if part == "head" else []) and len(found.heads) == 5


@pytest.mark.parametrize("metric", ["acc", "acc_norm"])
def test_words_lens_and_heads_equal_plain_forward_passes(metric):
    found, contest, model = explained("llama", metric=metric)
    network = AutoModelForCausalLM.from_pretrained(kept_model("llama").folder, attn_implementation="eager")
    margin = plain_margin(network, model, ITEM, contest, metric)
    shorter = ["pond is dry", "The is dry", "The pond dry", "The pond is"]
    falls = [
        margin - plain_margin(network, model, question(x, *ITEM.options), contest, metric) for x in shorter
    ]
    assert [x.value for x in found.words if x.value is not None] == pytest.approx(falls, abs=1e-3)

    effects = {}
    for layer, head in np.ndindex(2, 4):
        columns = network.model.layers[layer].self_attn.o_proj.weight.data[:, 8 * head : 8 * head + 8]
        kept = columns.clone()
        columns.zero_()
        effects[f"{layer}.{head}"] = margin - plain_margin(network, model, ITEM, contest, metric)
        columns.copy_(kept)
    strongest = dict(sorted(effects.items(), key=lambda x: -abs(x[1]))[:5])
    assert {x.name: x.effect for x in found.heads} == pytest.approx(strongest, abs=1e-3)

    top = found.heads[0]
    tokens, start = (model.tokenizer(x).input_ids for x in ("".join(ITEM.choices[top.choice]), ITEM.prompt))
    layer, head = map(int, top.name.split("."))
    weights = network(input_ids=torch.tensor([tokens[:-1]]), output_attentions=True).attentions[layer][
        0, head
    ]
    assert top.choice == contest.choices[top.effect < 0]
    assert [x.value for x in top.attention] == pytest.approx(
        [*weights[len(start) - 1 :].mean(0).tolist(), 0], abs=1e-4
    )

    del network.model.layers[1]
    assert found.layers[0] == pytest.approx(plain_margin(network, model, ITEM, contest, metric), abs=1e-3)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (Item(0, "Q: {a}\nA:", {"a": "Is it?"}, ("x", "y"), 0), ["Q: it?\nA:", "Q: Is\nA:"]),
        (Item(0, "{a}", {"a": "水是 H2O"}, ("x", "y"), 0), ["是 H2O", "水H2O", "水是"]),
        (Item(0, "{sentence}", {"sentence": "So _ ran."}, ("x", "y"), 0, "blank"), ["_ ran."]),
        (
            Item(0, "L: {statements}!", {}, ("1", "2"), 0, statements=(Statement("1"), Statement("2"))),
            ["L: 2!", "L: 1!"],
        ),
    ],
)
def test_only_the_words_of_the_question_are_left_out(item, expected):
    assert [cut[2].prompt for cut in words.cuts(item)] == expected


def test_a_long_text_loses_several_words_at_a_time():
    item = question(" ".join(map(str, range(200))), "x", "y")
    assert [item.prompt[a:b] for a, b, _ in words.cuts(item)][:2] == ["0 1 2", "3 4 5"]


def test_the_sentences_name_the_rare_token_and_the_word_that_flips_the_answer():
    scores = np.array([-5.0, -13.0, -6.0])
    assert [contested_choices(scores, 0, gold) for gold in (1, 0, None)] == [(0, 1), (0, 2), (0, 2)]
    tokens = [[Piece(" sun", -5)], [Piece(" after", -1), Piece(" rain", -12)], [Piece(" never", -6)]]
    contest = Contest((0, 1), Ranking(np.zeros(3), np.ones(3)))
    found = Explanation(
        "m", scores, True, "acc", 0, contest, {}, tokens, [Piece("pond", 1), Piece(" "), Piece("dry", 9)]
    )
    assert list(sentences(ITEM, found)) == [
        "m chose A, “in the sun”, but the right answer is B, “after rain”.",
        "It puts A ahead of B by 8.00 nats.",
        "The token “rain” alone costs B 12.0 nats, more than that lead.",
        "Without “dry” in the question, B would be ahead of A.",
    ]


def command(folder, *arguments, row=0):
    questions = folder / "q.csv"
    questions.write_text(
        f'question,A,B,answer\n"{MARKUP.replace(chr(34), 2 * chr(34))} 冰",<b>hot</b>,冷,B\n'
    )
    words = ["explain", "--task", questions, "--row", row, "--out", folder / "why.html", *arguments]
    return CliRunner().invoke(app, list(map(str, words)))


def test_the_page_shows_markup_as_text_beside_a_second_model(tmp_path, page):
    assert (
        command(
            tmp_path, "--model", kept_model("gpt2").folder, "--against", kept_model("mamba").folder
        ).exit_code
        == 0
    )
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((tmp_path / "why.html").as_uri())
    assert page.title() == "q, row 0: gpt2 and mamba" and not page.locator("img, script, main b b").count()
    assert all(MARKUP in text for text in page.locator(".item, #words .text").all_inner_texts())
    assert (
        "".join(page.locator("#tokens .tokens bdi").all_inner_texts()).replace(" ", "") == "<b>hot</b>冷" * 2
    )
    assert "Left out: not every layer of this mamba model has attention" in page.inner_text("#heads")
    assert page.locator("#heads article").count() == 5 and page.locator(".lens tbody tr").count() == 4
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_each_model_is_explained_by_a_wrong_answer_against_the_right_one():
    logits = np.array([-2.0, -3, -4, -1])
    assert contested_choices(logits, 3, gold=3, rival=2) == (2, 3)  # and not the runner-up, 0
    assert contested_choices(logits, 2, gold=3, rival=3) == (2, 3)
    assert contested_choices(logits, 2, gold=3, rival=1) == (2, 3)
    assert contested_choices(logits, 3, gold=3, rival=3) == (3, 0)


@pytest.mark.parametrize(("gold", "rows"), [(lambda row: row % 4, [5, 3, 2]), (lambda row: None, [0])])
def test_the_most_confident_mistakes_are_chosen(tmp_path, gold, rows):
    study = Planted(tmp_path)
    study.task("t", 6, gold=gold)
    study.scores("t", "m", [4], margin=lambda row: 1 + row)
    assert worst_mistakes(grade(read_csv(tmp_path / "scores/t/m/k0.csv")).answers) == rows


@pytest.fixture
def own_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"Is {row} dry?,in the sun,after rain,never,soon,{'ABCD'[row % 4]}\n" for row in range(8)]
    Path("q.csv").write_text("question,A,B,C,D,answer\n" + "".join(lines))
    models = [{"name": name, "path": kept_model(x).folder} for name, x in {"a": "gpt2", "b": "llama"}.items()]
    Path("config.yaml").write_text(
        json.dumps({"models": models, "tasks": [{"name": "mine", "eval": "q.csv"}]})
    )
    return tmp_path


def test_the_command_knows_the_names_of_the_study(own_study):
    def run(model):
        words = f"explain --task mine --row 1 --model {model} --against b --out why.html"
        return CliRunner().invoke(app, words.split())

    assert "a+mine+auto has not been trained yet" in run("a+mine+auto").output
    write_resolved(
        Path("results/fine-tuned/a+mine+auto.json"), replace(kept_model("gpt2"), name="a+mine+auto")
    )
    assert run("a+mine+auto").exit_code == 0
    page = Page(Path("why.html").read_text())
    assert page.texts("title") == ["mine, row 1: a + auto and b"] and not page.texts("#back")
    for said, margin in zip(page.texts("#summary h3 + p"), page.texts(".margin"), strict=True):
        chosen = re.search(r"chose (\w)", said)[1]
        assert chosen == "B" or margin == f"Its margin is the score of {chosen} less the score of B."


LEAST_CONTRAST = """() => {
  const pen = document.createElement("canvas").getContext("2d");
  const light = (...colours) => {
    for (const colour of colours) Object.assign(pen, { fillStyle: colour }).fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((x) => ((x / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const paper = getComputedStyle(document.body).backgroundColor;
  return Math.min(...[...document.querySelectorAll(".key, .text span, .tokens span")].map((span) => {
    span.style.setProperty("--share", "70%");
    const { color, backgroundColor } = getComputedStyle(span);
    const ratio = light(color) / light(paper, backgroundColor);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


def test_mistakes_are_explained_and_linked_with_their_questions(tmp_path, page):
    study, model, name = Planted(tmp_path), kept_model("gpt2"), "m #1"
    study.task("t", 12)
    study.scores("t", name, range(6))
    write_resolved(tmp_path / "m.json", replace(model, name=name))
    folder, items = tmp_path / "explanations/t" / name, tmp_path / "items/t/eval.jsonl"
    explain_rows(folder, [tmp_path / "m.json"], items, None, 12, "acc", ["float32"], ["m"])
    assert [("but the right answer is" in x.read_text()) for x in folder.iterdir()] == [True] * 3
    study.report("accuracy", "explanations")
    page.goto(f"{(tmp_path / 'report.html').as_uri()}#questions?show=explained")
    expect(page.locator("#items article")).to_have_count(3)
    heading = page.locator("#items article > small").first.inner_text()
    page.get_by_role("link", name=f"Why did {name} answer so?").first.click()
    expect(page.locator("h1 small")).to_have_text(heading)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
    page.locator("#back").click()
    expect(page.locator("#items article > small:first-child")).to_have_text([heading])
    expect(page.locator("#items article")).to_be_in_viewport()


def test_a_served_model_gives_its_tokens_and_words(tmp_path, server):
    assert command(tmp_path, "--model", "tiny", "--url", server.spec.url).exit_code == 0
    page = (tmp_path / "why.html").read_text()
    assert (
        page.count("a served model does not show its weights") == 2
        and "Most for" in page
        and 'class="tokens"' in page
    )


def test_bad_input_is_refused_before_any_work(tmp_path):
    assert "has no item in row 5. Its rows go from 0 to 0" in command(tmp_path, "--model", "x", row=5).output
    (tmp_path / "why.html").write_text("<!DOCTYPE html>mine")
    assert "is not an explanation" in command(tmp_path, "--model", "x").output
