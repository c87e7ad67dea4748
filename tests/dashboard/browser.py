"""Debian's Chromium, with a home of its own. Its headless shell takes a third of the time."""

import contextlib
import os

from playwright.sync_api import sync_playwright

CHROMIUM = "/usr/bin/chromium-headless-shell"


@contextlib.contextmanager
def chromium(home):
    env = {name: os.environ[name] for name in ("PATH", "FONTCONFIG_FILE") if name in os.environ}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, env=env | {"HOME": str(home)}
        )
        with contextlib.closing(browser):
            yield browser
