"""Headless Chromium, for looking at report.html."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
MISSING = "no Chromium was found: install it, or name it in NDPIPE_CHROMIUM"
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def find_chromium():
    named = os.environ.get("NDPIPE_CHROMIUM")
    return next(filter(None, map(shutil.which, [named] if named else NAMES)), None)


@contextmanager
def chromium(program):
    with sync_playwright() as playwright:
        with playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser:
            yield browser
