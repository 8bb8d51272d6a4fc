import base64
import html
import socket
import zlib

import numpy as np
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from playwright.sync_api import expect

from planted_attention import (
    ODD_NAME,
    ODD_SHOWN,
    ODD_TOKENS,
    manifest_with,
    planted_maps,
    write_maps,
    write_scores,
)
from senselens.stages.attention import viewer

pytest_plugins = ["browser"]

WORDS = [f"w{at}" for at in range(300)]
NOISE = np.random.default_rng(0).dirichlet(np.full(300, 0.01), (1, 2, 300)).astype(np.float32)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    attention = [
        write_maps(folder, "plain", "m", (WORDS[:8], planted_maps(8)), (WORDS[:7], planted_maps(7))),
        write_maps(folder, "plain", "constructor", (WORDS, NOISE)),
        write_maps(folder, "plain", "m+plain+auto", (["<s>", *WORDS[:8]], planted_maps(9)[:, ::-1])),
        write_maps(folder, ODD_NAME, ODD_NAME * 3, (ODD_TOKENS, planted_maps(len(ODD_TOKENS)))),
    ]
    heads = [write_scores(folder, "m", induction={(1, 2): 0.9, (0, 1): 0.5})]
    viewer.build_viewer(
        folder / "attention.html", attention, heads, manifest_with({"m+plain+auto": "m"}, "plain", "auto")
    )
    return folder / "attention.html"


def choose(frame, **menus):
    frame.locator("#view[aria-busy=false]").wait_for()
    for menu, value in menus.items():
        frame.locator(f"#{menu}").select_option(value=str(value))
        frame.locator("#view[aria-busy=false]").wait_for()


def texts(frame, selector):
    return frame.locator(selector).all_text_contents()


def test_pointer_keys_and_touch_show_where_a_token_looks(page, built):
    page.goto(built.as_uri())
    choose(page, head=1)  # of the middle layer, 1: head number 4 looks four tokens back
    tokens = page.locator(".tokens button")
    assert texts(page, ".tokens .choice") == ["w6", "w7"]
    tokens.nth(6).hover()
    assert texts(page, ".targets li") == ["1.00w2 (position 2)"]
    shaded = tokens.evaluate_all("all => all.map(each => !each.style.background.endsWith(', 0)'))")
    assert shaded == [at == 2 for at in range(8)]
    choose(page, layer=0)
    assert texts(page, ".targets bdi") == ["w5"]
    tokens.nth(3).focus()
    page.keyboard.press("ArrowRight")
    assert texts(page, ".query bdi, .targets bdi") == ["w4", "w3"]
    tokens.nth(2).tap()
    assert texts(page, ".query bdi, .targets bdi") == ["w2", "w1"]
    pixels = page.evaluate(
        "[...document.querySelector('.map').getContext('2d').getImageData(0, 0, 8, 8).data]"
    )
    np.testing.assert_array_equal(np.reshape(pixels[3::4], (8, 8)), 255 * planted_maps(8)[0, 1])


def test_heads_sort_by_type_and_a_model_without_scores_says_so(page, built):
    page.goto(built.as_uri())
    choose(page, sort="induction")
    assert texts(page, "#heads span") == ["1.2", "0.1", "0.0", "0.2", "1.0", "1.1"]
    assert "induction 0.90" in page.text_content(".scores")
    assert texts(page, ".targets bdi") == ["w2"]
    page.locator("#heads button").nth(1).click()
    assert page.text_content("#head-name") == "Layer 0, head 1"

    choose(page, model="constructor")  # a name that every JavaScript object has
    assert page.is_disabled("#sort")
    assert "no head scores" in page.text_content(".scores")
    assert texts(page, "#heads span") == ["0.0", "0.1"]
    row = NOISE[0, 1, -1]
    assert texts(page, ".targets bdi")[:3] == [WORDS[at] for at in np.argsort(-row)[:3]]
    shown = [float(weight) for weight in texts(page, ".targets b")[:3]]
    assert shown == pytest.approx(np.sort(row)[::-1][:3], abs=0.005 + viewer.TOLERANCE)


def shown(page):
    page.locator("#view[aria-busy=false]").wait_for()
    return (
        page.input_value("#task"),
        page.input_value("#model"),
        texts(page, ".name"),
        texts(page, ".targets bdi")[:1],
    )


def test_back_returns_to_a_head_that_a_thumbnail_or_a_key_chose(page, built):
    page.goto(f"{built.as_uri()}#layer=0&head=0")
    name = page.locator("#head-name")
    page.locator("#heads button").nth(1).dblclick()
    expect(name).to_have_text("Layer 0, head 1")
    page.keyboard.press("ArrowRight")
    expect(name).to_have_text("Layer 0, head 2")
    for move, head in [(page.go_back, 1), (page.go_back, 0), (page.go_forward, 1)]:
        move()
        expect(name).to_have_text(f"Layer 0, head {head}")


def test_back_forward_reload_and_links_show_what_the_menus_name(page, built):
    page.goto(built.as_uri())
    views = [shown(page)]
    for menus in ({"model": "m+plain+auto"}, {"task": ODD_NAME}):
        choose(page, **menus)
        views.append(shown(page))
    assert views[:2] == [("plain", "m", ["m"], ["w4"]), ("plain", "m+plain+auto", ["m + auto"], ["w2"])]
    assert f"m + auto has no maps for {ODD_NAME}, so this shows" in page.text_content("#notice")
    for move, at in [(page.go_back, 1), (page.go_back, 0), (page.go_forward, 1), (page.reload, 1)]:
        move()
        expect(page.locator(".name")).to_have_text(views[at][2])
        assert shown(page) == views[at]
    page.goto(f"{built.as_uri()}#task=plain&model=m&layer=0&head=2&token=5")
    expect(page.locator(".query bdi, .targets bdi")).to_have_text(["w5", "w3"])
    page.goto(f"{built.as_uri()}#model=gone&layer=7")
    expect(page.locator("#notice")).to_contain_text(
        "gone has no maps for plain, so this shows m. There is no layer 7"
    )


def test_a_pinned_token_stays_and_arrow_keys_move_among_heads(page, built):
    page.goto(built.as_uri())
    choose(page, layer=0)
    tokens = page.locator(".tokens button")
    tokens.nth(6).click()
    tokens.nth(1).hover()
    assert page.locator("#heads button[tabindex='0']").count() == 1
    page.locator("#heads [aria-pressed=true]").focus()
    for key, head, target in [
        ("Right", "0.1", "w5"),
        ("Down", "1.1", "w2"),
        ("Down", "1.1", "w2"),
        ("Left", "1.0", "w3"),
    ]:
        page.keyboard.press(f"Arrow{key}")
        expect(page.locator("#heads :focus-visible")).to_have_text(head)
        assert texts(page, ".query bdi, .targets bdi") == ["w6", target]
    tokens.nth(6).click()
    tokens.nth(4).hover()
    assert texts(page, ".query bdi") == ["w4"]


def test_two_models_and_their_difference_on_the_tokens_that_they_share(page, built):
    page.goto(built.as_uri())
    choose(page, layer=0, other="m+plain+auto")
    page.locator(".tokens button").nth(5).hover()
    assert texts(page, ".name") == ["m", "m + auto", "Difference"]
    assert texts(page, ".query bdi") == ["w5"] * 3
    assert texts(page, ".targets li") == [
        *("1.00w5 (position 5)", "1.00w3 (position 4)"),
        *("-1.00w3 (position 3)", "1.00w5 (position 5)"),
    ]
    assert "the 8 that they share" in texts(page, ".scores")[2]


def test_odd_text_stays_text_and_fits_a_phone(page, built):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(built.as_uri())
    choose(page, task=ODD_NAME)
    assert texts(page, ".tokens button") == ODD_SHOWN
    assert texts(page, "#model option") == [ODD_NAME * 3]
    assert page.locator("script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_two_viewers_on_one_page_are_independent(page, built, tmp_path):
    (tmp_path / "two.html").write_text(
        f'<meta charset="utf-8"><iframe src="{built.as_uri()}"></iframe>'
        f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(built.read_text("utf-8"))}"></iframe>',
        encoding="utf-8",
    )
    page.goto((tmp_path / "two.html").as_uri())
    first, second = (page.locator("iframe").nth(at).content_frame for at in range(2))
    choose(first, head=2)
    choose(second, item="row 1")
    assert texts(first, ".query bdi, .targets bdi") == ["w7", "w2"]
    assert texts(second, ".query bdi, .targets bdi") == ["w6", "w3"]


def test_the_fixture_blocks_and_records_requests(page, blocked):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/pixel.png"
        page.set_content(f'<img src="{address}">')
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert blocked == [address]
    blocked.clear()


@given(arrays(np.float32, (2, 2, 3, 3), elements=st.floats(0, 1, width=32)))
def test_packed_weights_are_as_close_as_the_page_says(weights):
    levels = np.frombuffer(zlib.decompress(base64.b64decode(viewer.pack(weights))), np.uint8)
    assert np.abs(levels / viewer.LEVELS - weights.ravel()).max() <= viewer.TOLERANCE


@pytest.mark.parametrize(("megabytes", "count"), [(0.001, "1 of 2"), (0.00001, "2 of 2")])
def test_what_does_not_fit_is_listed(tmp_path, monkeypatch, megabytes, count):
    monkeypatch.setattr(viewer, "MAX_MEGABYTES", megabytes)
    maps = write_maps(tmp_path, "t", ODD_NAME, (WORDS, NOISE), (WORDS[:8], planted_maps(8)))
    viewer.build_viewer(tmp_path / "attention.html", [maps], [], manifest_with())
    page = BeautifulSoup((tmp_path / "attention.html").read_text("utf-8"), "html.parser")
    assert f"the largest {count} items" in page.summary.text
    assert page.li.text.startswith(f"t, {ODD_NAME}, row 0: 300 tokens")
    assert viewer.pack(NOISE) not in str(page)
    assert (viewer.pack(planted_maps(8)) in str(page)) == (count == "1 of 2")


def test_no_maps_give_a_page_that_says_so(tmp_path):
    viewer.build_viewer(tmp_path / "attention.html", [], [], manifest_with())
    assert "There are no attention maps" in (tmp_path / "attention.html").read_text("utf-8")
