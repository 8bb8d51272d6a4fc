"""Takes a saved model through choices, held-out text and writing, against transformers' own results."""

import pytest
import torch

import senselens
from senselens.models.load import load
from senselens.scoring.prompts import render
from senselens.scoring.scorer import local_scorer
from senselens.stages.finetune.examples import encode_examples
from senselens.stages.finetune.objective import Objective
from senselens.stages.finetune.prepare import choose_weights, set_head
from senselens.study.recipes import Recipe, recipe_settings
from tiny_families import SPAN, TOKENIZER, auto_class
from tiny_models import forward_pass_scores, open_question, question, resolve_folder, with_shots

SENTENCE = "The kettle is on the stove, and so the water in it gets hotter and hotter. "
# The short texts lie within every window and top-k, though their tree does not. The long ones go past them.
SHORT = [question(f"{n} is", "odd", "an even one", "none of it", row=n) for n in range(3)]
LONG = with_shots(SHORT[:2], [question(SENTENCE, "yes"), question("Is ice hot?", "no")])
ASKED = [open_question(f"Name {'a ' * n}tree:", row=n, stops=(), limit=5 + n) for n in range(2)]
DOCUMENT = SENTENCE * 7  # longer than the tiny models' window
TOLERANCE = 5e-3


def texts_of(items):
    return [prompt[:2] for item in items for prompt in render(item)]


def check_choices(scorer, network):
    scorer.cache = None  # or the second budget would not be tried
    for items in (SHORT, LONG):
        expected = forward_pass_scores(network, TOKENIZER, texts_of(items))
        for scorer.engine.budget, scorer.engine.group in ((SPAN + 9, 1), (1024, 256)):
            scores = [score for result in scorer.score(items) for score in result.scores]
            assert scores == pytest.approx(expected, abs=TOLERANCE), "choices"


def check_text(model, network, path):
    """Each block of tokens is scored in a window that ends with it, as in lm-eval."""
    path.write_text(DOCUMENT.strip())
    tokens, expected = torch.tensor(TOKENIZER(DOCUMENT.strip()).input_ids), 0.0
    window = model.scorer.engine.model.window
    for first in range(1, len(tokens), window):
        targets = tokens[first : first + window]
        inputs = tokens[: first + len(targets) - 1][-window:]
        logits = network(input_ids=inputs[None], use_cache=False).logits[0, -len(targets) :]
        expected += logits.log_softmax(-1)[range(len(targets)), targets].sum().item()
    table = senselens.score(model, senselens.load_task(text=path))
    assert table["score"].sum() == pytest.approx(expected, abs=4 * TOLERANCE), "held-out text"


def greedy_tokens(network, prompt, limit):
    tokens = []
    while len(tokens) < limit and TOKENIZER.eos_token_id not in tokens:
        logits = network(input_ids=torch.tensor([prompt + tokens]), use_cache=False).logits
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def generated_tokens(network, prompt, limit):
    options = {"do_sample": False, "eos_token_id": TOKENIZER.eos_token_id, "forced_eos_token_id": None}
    try:
        return network.generate(torch.tensor([prompt]), max_new_tokens=limit, **options)[
            0, len(prompt) :
        ].tolist()
    except Exception:
        return None


def check_writing(scorer, network):
    """Return whether `generate` writes what greedy forward passes do. If not, the forward passes are right.

    Either is right if they differ only past a window that the cache applies and the forward pass does not, as
    in Moshi.
    """
    is_as_generated = is_exact_when_short = True
    has_window = scorer.engine.route.can_pad and getattr(network.config, "sliding_window", None)
    for items in (ASKED, with_shots(ASKED, [question(SENTENCE, "yes")])):
        for item, result in zip(items, scorer.score(items, asked="writing"), strict=True):
            prompt = TOKENIZER(render(item)[0].context).input_ids
            tokens = greedy_tokens(network, prompt, item.writing.limit)
            generated = generated_tokens(network, prompt, item.writing.limit)
            right = (
                [tokens, generated or tokens]
                if has_window and is_exact_when_short and len(prompt) > SPAN
                else [tokens]
            )
            assert result.written in TOKENIZER.batch_decode(right, skip_special_tokens=True), "writing"
            is_as_generated &= generated == tokens
        is_exact_when_short = is_as_generated
    return is_as_generated


@torch.no_grad()
def check_family(folder, family):
    """Return how the model was scored. A wrong result fails an assertion, and a refusal is a UserError."""
    model = senselens.load_model(folder)
    network = auto_class(family).from_pretrained(folder, attn_implementation="eager")
    network.config.get_text_config().use_cache = False
    check_choices(model.scorer, network)
    check_text(model, network, folder.with_name(f"{folder.name}.txt"))
    is_as_generated = check_writing(model.scorer, network)
    engine = model.scorer.engine
    route = (
        "through the tree"
        if engine.attention
        else "by a copied cache"
        if engine.shares_cache
        else "by padding"
    )
    return route if is_as_generated else f"{route}, though `generate` fails or differs from the forward pass"


def check_gradients(folder):
    """One backward pass for a head on all layers, and one for a blend with LoRA, which is then merged."""
    model = load(resolve_folder(folder))
    for objective, tune in (("head", "layers"), ("blend", "lora")):
        recipe = Recipe(**recipe_settings("quick", {}) | {"objective": objective, "tune": tune})
        set_head(model, recipe)
        scorer = local_scorer(model)
        finish = choose_weights(model, recipe)
        with scorer.engine.running():
            Objective(scorer, objective)(encode_examples(SHORT[:1], scorer.encoder, recipe))[
                "loss"
            ].backward()
        gradients = [x.grad for x in model.network.parameters() if x.requires_grad and x.grad is not None]
        assert gradients and all(x.isfinite().all() for x in gradients), "fine-tuning"
        finish()
