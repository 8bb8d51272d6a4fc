import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from planted_attention import ODD_NAME, ODD_TOKENS, manifest_with, planted_maps, write_maps, write_scores
from senselens.errors import UserError
from senselens.files import read_json
from senselens.interpret.archive import write_arrays
from senselens.stages.attention.figures import attention_figures as draw_figures
from senselens.stages.attention.layer_figure import MAX_TOKENS, excerpt, token_label

WORDS = ["a", " b", " c", " d", " e", " f"]


def write_induction(folder, model, masked=False):
    """Four tokens twice. The second copy's loss is 1, or 9 without heads 1.2 and 0.1."""
    top_map = np.zeros((9, 9))
    top_map[[5, 6, 7, 8], [2, 3, 4, 5]] = 0.75
    arrays = {"top_head": np.array([1, 2]), "top_map": top_map}
    if not masked:
        intact, without, *controls = ([10.0] * 5 + [second] * 3 for second in (1, 9, 2, 3, 20))
        arrays |= {
            "induction_heads": np.array([[1, 2], [0, 1]]),
            "loss": np.array(intact),
            "loss_without_induction": np.array(without),
            "loss_without_random": np.array(controls),
        }
    write_arrays(folder / "heads" / f"{model}.npz", arrays)
    return folder / "heads" / f"{model}.npz"


@pytest.fixture
def draw(tmp_path, monkeypatch):
    """Runs the step without rendering. Gives each figure's caption record, with the figure in it."""
    figures = {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **_: figures.update({path.name: figure}))

    def run(attention=(), heads=(), induction=(), layer=None, bases=None):
        out = tmp_path / "figures"
        draw_figures(out, list(attention), list(heads), list(induction), layer, manifest_with(bases))
        return [{**record, "figure": figures[record["file"]]} for record in read_json(out / "captions.json")]

    return run


def images(drawn):
    return [axes.images[0].get_array() for axes in drawn["figure"].axes if axes.images]


@pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph, say
def test_every_figure_renders_with_odd_names_and_tokens(tmp_path):
    name, out = ODD_NAME + " 猫", tmp_path / "figures"
    maps = write_maps(tmp_path, ODD_NAME, name, (ODD_TOKENS, planted_maps(len(ODD_TOKENS), 1, 1)))
    heads = [write_scores(tmp_path, name, 1, 1)]
    draw_figures(out, [maps], heads, [write_induction(tmp_path, name)], None, manifest_with({name: name}))
    captions = read_json(out / "captions.json")
    assert [record["file"].split("_")[0] for record in captions] == ["layer", "induction", "scores", "change"]
    for record in captions:
        assert name in record["title"]
        assert (out / record["file"]).read_bytes().startswith(b"\x89PNG")
        assert b"/Subtype /Image" in (out / record["file"]).with_suffix(".pdf").read_bytes()


@pytest.mark.parametrize(("layer", "expected"), [(None, 6), (0, 0), (11, 11)])
def test_panels_are_the_heads_of_the_layer(draw, tmp_path, layer, expected):
    weights = np.tril(np.random.default_rng(0).random((12, 3, 6, 6)))
    heads = write_scores(tmp_path, "m", 12, 3, previous_token={(expected, 1): 0.9})
    drawn = draw([write_maps(tmp_path, "t", "m", (WORDS, weights))], [heads], layer=layer)[0]
    assert drawn["title"] == f"Layer {expected} of m on t, row 0"
    np.testing.assert_allclose([image.filled(0) for image in images(drawn)], weights[expected])
    panels = drawn["figure"].axes[:3]
    titles = [f"{expected}.0", f"{expected}.1  previous token 0.90", f"{expected}.2"]
    assert [axes.get_title("left") for axes in panels] == titles
    rows = {text.get_position()[1]: text.get_text() for text in panels[0].texts}
    columns = {text.get_position()[0]: text.get_text() for text in panels[1].texts}
    assert rows == columns == dict(enumerate(["a", "·b", "·c", "·d", "·e", "·f"]))


@pytest.mark.parametrize("layer", [2, -1])
def test_a_missing_layer_is_refused(draw, tmp_path, layer):
    with pytest.raises(UserError, match="but m has layers 0 to 1"):
        draw([write_maps(tmp_path, "t", "m", (WORDS, planted_maps(6)))], layer=layer)
    assert not (tmp_path / "figures").exists()


def test_a_long_item_says_what_is_shown(draw, tmp_path):
    tokens = [f"t{at}" for at in range(100)]
    (drawn,) = draw([write_maps(tmp_path, "t", "m", (tokens, planted_maps(100, 1, 1)))])
    labels = [text.get_text() for text in drawn["figure"].axes[0].texts if not text.get_rotation()]
    assert labels == ["t0", "(61 tokens)", *tokens[62:]]
    assert "Of 100 tokens, the first and the last 38 are shown. The 61 between" in drawn["caption"]


@given(st.integers(1, 3 * MAX_TOKENS), st.booleans())
def test_an_excerpt_keeps_weights_in_place_and_rows_whole(count, causal):
    weights = np.random.default_rng(count).random((2, count, count))
    weights = np.tril(weights) if causal else weights
    weights /= weights.sum(-1, keepdims=True)
    shown, places = excerpt(weights)
    cells, tokens = zip(*((cell, at) for cell, at in enumerate(places) if at is not None), strict=True)
    assert len(places) == min(count, MAX_TOKENS)
    assert (tokens[0], tokens[-1]) == (0, count - 1)
    np.testing.assert_allclose(np.nansum(shown[:, cells], axis=-1), 1)
    np.testing.assert_allclose(np.nan_to_num(shown[:, cells][..., cells]), weights[:, tokens][..., tokens])


def test_token_labels_leave_a_mark():
    labels = {" $x$": "·$x$", "\n": "↵", "  ": "␣␣", "": "∅", "\u0378": "U+0378", "\u202e": "U+202E"}
    assert {token: token_label(token) for token in labels} == labels
    assert token_label("x" * 30) == "x" * 13 + "…"


def test_induction_figure_gives_the_planted_losses(draw, tmp_path):
    causal, masked = draw(induction=[write_induction(tmp_path, "m"), write_induction(tmp_path, "bert", True)])
    assert "the stripe holds 75%" in causal["caption"]
    assert "1.00 with all heads on, and 9.00 without heads 1.2, 0.1." in causal["caption"]
    assert "3 draws is 3.00, and it ranges from 2.00 to 20.00. It reaches 9.00 in 1 of" in causal["caption"]
    axes = causal["figure"].axes[-1]
    assert {line.get_label(): tuple(line.get_xydata()[-1]) for line in axes.lines[:3]} == {
        "All heads on": (8, 1),
        "Top 2 induction heads off": (8, 9),
        "2 random heads off: median": (8, 3),
    }
    bands = [{y for x, y in band.get_paths()[0].vertices if x == 8} for band in axes.collections]
    assert bands == [{2.5, 11.5}, {2, 20}]
    assert "no loss is drawn" in masked["caption"]
    assert len(images(masked)) == 1


def test_scores_and_their_change_lie_at_their_heads(draw, tmp_path):
    tuned = write_scores(tmp_path, "m+t+quick", induction={(1, 2): 0.3}, diagonal={(0, 1): 0.2})
    base = write_scores(tmp_path, "m", induction={(1, 2): 0.9})
    scores, _, change = draw(heads=[tuned, base], bases={"m+t+quick": "m"})
    np.testing.assert_allclose(images(scores)[4], [[0.1, 0.1, 0.1], [0.1, 0.1, 0.9]])
    assert scores["figure"].axes[4].get_title() == "Induction\ntop: 1.2 (0.90)"
    expected = np.zeros((5, 2, 3))
    expected[2, 0, 1], expected[4, 1, 2] = 0.1, -0.6
    np.testing.assert_allclose(images(change), expected)
    assert change["figure"].axes[4].get_title() == "Induction\nmost: 1.2 (-0.60)"
    assert tuple(change["figure"].axes[9].lines[1].get_xydata()[-1]) == (0.9, 0.3)


def test_a_base_without_scores_is_mentioned(draw, tmp_path):
    (drawn,) = draw(heads=[write_scores(tmp_path, "tuned")], bases={"tuned": "m"})
    assert "Its base model, m, has no head scores" in drawn["caption"]


def test_the_report_gets_a_handful_and_no_figure_overwrites_another(draw, tmp_path):
    pairs = [("a", "tuned"), ("a", "b_c"), ("a", "c"), ("a_b", "c"), ("z", "c")]
    maps = [write_maps(tmp_path, *pair, (WORDS, planted_maps(6, 1, 1))) for pair in pairs]
    induction = [write_induction(tmp_path, model, masked=True) for model in ("tuned", "c")]
    drawn = draw(maps, induction=induction, bases={"tuned": "c"})
    assert len({record["file"] for record in drawn}) == 7
    assert [record["title"] for record in drawn if record["in_report"]] == [
        "Layer 0 of b_c on a, row 0",
        "Layer 0 of c on a_b, row 0",
        "Induction in c",
    ]


def test_nothing_to_draw_gives_an_empty_gallery(draw, tmp_path):
    assert draw() == []
    assert draw([write_maps(tmp_path, "t", "m")]) == []


def test_the_steps_do_not_import_torch():
    steps = "senselens.stages.attention.figures, senselens.stages.attention.viewer"
    code = f"import sys, {steps}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
