"""A real browser, and a real `planstore ui` for it to open."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

#: Or Chromium would call its makers' servers at each start.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)


@contextmanager
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=chromium(), args=QUIET)
        try:
            yield started
        finally:
            started.close()


@contextmanager
def tab(browser, **options):
    """A page with no cookies. An error in our script, or a breach of its policy, fails the test."""
    errors = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security" in line.text and errors.append(line))
        yield page
    assert errors == []


class Ui:
    """A running `planstore ui`."""

    def __init__(self, process):
        self.process = process

    def next_link(self):
        for line in self.process.stdout:
            if found := re.search(r"http://\S+", line):
                return found[0]
        raise AssertionError(f"it has ended with status {self.process.wait()}")


@contextmanager
def ui(*arguments, program=(sys.executable, "-m", "planstore", "ui"), **options):
    command = [*program, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield Ui(process)
        finally:
            process.terminate()
