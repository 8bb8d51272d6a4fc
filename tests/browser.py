"""Headless Chromium with no network. A test module gets these fixtures by `pytest_plugins = ["browser"]`.

`page` is a playwright page that can open files only. `blocked` lists the addresses that it tried to reach,
and `page_errors` what its scripts threw. A test that leaves either list non-empty fails.
"""

import os
import shutil
from pathlib import Path

import pytest

LOCAL = ("file:", "data:", "blob:", "about:")


def no_browser(reason):
    if os.environ.get("SENSELENS_REQUIRE_BROWSER"):
        pytest.fail(f"SENSELENS_REQUIRE_BROWSER is set, but {reason}", pytrace=False)
    pytest.skip(reason)


# Not for the whole session: playwright's event loop would break later tests that call asyncio.run.
@pytest.fixture(scope="module")
def chromium():
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        no_browser("playwright is not installed")
    with sync_playwright() as playwright:
        system = shutil.which("chromium")
        if not system and not Path(playwright.chromium.executable_path).exists():
            no_browser("there is no Chromium: run `playwright install chromium`")
        browser = playwright.chromium.launch(
            executable_path=system, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        yield browser
        browser.close()


@pytest.fixture
def blocked():
    return []


@pytest.fixture
def page_errors():
    return []


@pytest.fixture
def page(chromium, blocked, page_errors):
    def block(route):
        blocked.append(route.request.url)
        route.abort()

    context = chromium.new_context(offline=True, has_touch=True)
    context.route(lambda url: not url.startswith(LOCAL), block)
    opened = context.new_page()
    opened.on("websocket", lambda socket: blocked.append(socket.url))
    opened.on("pageerror", lambda error: page_errors.append(str(error)))
    yield opened
    context.close()
    assert blocked == []
    assert page_errors == []
