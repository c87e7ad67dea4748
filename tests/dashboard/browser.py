"""Debian's Chromium, with a home of its own."""

import contextlib
import os

from playwright.sync_api import sync_playwright

CHROMIUM = "/usr/bin/chromium"


@contextlib.contextmanager
def chromium(home):
    env = {name: os.environ[name] for name in ("PATH", "FONTCONFIG_FILE") if name in os.environ}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, env=env | {"HOME": str(home)}
        )
        with contextlib.closing(browser):
            yield browser
