"""A node's console in Chromium, watched for anything that a page must never do."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

from testbed.waiting import DEADLINE_SECONDS

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
CELLS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"


@contextmanager
def chromium():
    program = shutil.which("chromium")
    if program is None:
        raise FileNotFoundError("chromium is not installed")
    expect.set_options(timeout=1000 * DEADLINE_SECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """Closing it raises if a page logged an error, opened a dialog, or asked another origin."""

    def __init__(self, browser, node):
        self.base = f"http://{node.admin_address}/console/"
        self.context = browser.new_context(viewport={"width": 1280, "height": 800})
        self.page = self.context.new_page()
        self._faults, self._errors, self._refused = [], [], set()
        self.context.route(lambda url: not url.startswith(self.base), self._block)
        self.page.on("dialog", self._dismiss)
        self.page.on("pageerror", lambda error: self._faults.append(str(error)))
        self.page.on("console", self._note_message)
        self.page.on("response", self._note_response)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.context.close()
        # Chromium logs the status of a refusal, which the test has looked at.
        errors = [text for url, text in self._errors if not self._is_refusal(url, text)]
        assert kind or self._faults + errors == []

    def open(self, name="", status=200, **fields):
        query = f"?{urlencode(fields)}" if fields else ""
        assert self.page.goto(f"{self.base}{name}{query}").status == status, self.text()

    def refusal(self, name, status, **fields):
        self.open(name, status, **fields)
        return self.alert()

    def press(self, name, role="link", status=200):
        """Returns once the page that it leads to has loaded."""
        with self.page.expect_navigation() as navigation:
            self.page.get_by_role(role, name=name, exact=True).first.click()
        assert navigation.value.status == status, self.text()

    def submit(self, button, status=200, **fields):
        for name, value in fields.items():
            self.page.locator(f"input[name={name}]").fill(str(value))
        self.press(button, "button", status)

    def text(self, selector="main"):
        return self.page.locator(selector).first.text_content()

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def alert(self):
        return self.text("[role=alert]")

    def rows(self, table):
        return self.page.locator(f"#{table} tbody tr").evaluate_all(CELLS)

    def column(self, table, index=0):
        return [row[index] for row in self.rows(table)]

    def tiles(self):
        return dict(zip(self.texts(".tile dt"), self.texts(".tile dd"), strict=True))

    def screenshot(self, name):
        """In both colour schemes, if CORELOG_SCREENSHOTS names a directory."""
        if directory := os.environ.get("CORELOG_SCREENSHOTS"):
            for scheme in ("dark", "light"):
                self.page.emulate_media(color_scheme=scheme)
                path = Path(directory) / f"{name}-{scheme}.png"
                self.page.screenshot(path=path, full_page=True, caret="initial")

    def _block(self, route):
        self._faults.append(f"a request for {route.request.url}")
        route.abort()

    def _dismiss(self, dialog):
        self._faults.append(f"a dialog: {dialog.message}")
        dialog.dismiss()

    def _note_message(self, message):
        if message.type == "error":
            self._errors.append((message.location["url"], message.text))

    def _note_response(self, response):
        if response.request.is_navigation_request() and not response.ok:
            self._refused.add(response.url)

    def _is_refusal(self, url, text):
        return url in self._refused and text.startswith("Failed to load resource")
