import os

import pytest
from playwright.sync_api import expect

from tests.conftest import missing
from tests.dashboard.browser import CHROMIUM, chromium

expect.set_options(timeout=30_000)


# For one module only: while Playwright is open, no other event loop can run in this thread.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not os.path.exists(CHROMIUM):
        missing("Chromium", "install Debian's `chromium-headless-shell`")
    with chromium(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def page(browser, machine):
    """Fails the test if a script throws, breaks the content policy or asks another server."""
    context = browser.new_context(viewport={"width": 1280, "height": 900}, reduced_motion="reduce")
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    context.close()
    assert not faults


@pytest.fixture
def visit(page, machine):
    def visit():
        url = machine.json("ui")["url"]
        page.goto(url)
        expect(page.get_by_role("status")).to_have_text("Live")
        return url

    return visit


@pytest.fixture
def start(machine):
    """Starts a process, given as its text, in a session of its own. Returns the run's id."""

    def start(text, name="flow"):
        file = machine.process(text, f"{name}.py")
        return machine.json("start", file, "--session", name)["runId"]

    return start
