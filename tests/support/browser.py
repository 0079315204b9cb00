"""An annotator's tab in Chromium."""

import re

from playwright.sync_api import expect

from tests.support.accounts import PASSWORD

_TASK_NUMBER = ".lsf-current-task__task-id"
expect.set_options(timeout=60_000)


class Tab:
    """`fetched` records every address that the page asked for. Only the server's own are let through."""

    def __init__(self, browser, url, email, password=PASSWORD):
        self.page, self.fetched = browser.new_page(viewport={"width": 1366, "height": 768}), []
        self.page.set_default_timeout(120_000)
        self.page.on("request", lambda request: self.fetched.append(request.url))
        self.page.route(lambda address: not address.startswith(f"{url}/"), lambda route: route.abort())
        self.page.goto(f"{url}/user/login/")
        self.page.fill("#email", email)
        self.page.fill("#password", password)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def open(self, link):
        """Open the labelling link, and start."""
        self.page.goto(link)
        self.button("Label All Tasks").click()
        self.page.wait_for_selector(".kl-form")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def passage(self, heading):
        return self.page.locator(".kl-passage", has=self.page.get_by_role("heading", name=heading, exact=True))

    @property
    def task(self):
        """The number of the open task."""
        return self.page.locator(_TASK_NUMBER).inner_text().split()[0]

    @property
    def trace_number(self):
        return int(re.search(r"claim t(\d+)", self.page.inner_text(".kl-trace"))[1])

    @property
    def questions(self):
        return self.page.locator(".kl-form h3:visible").all_inner_texts()

    def choose(self, keys):
        """Press hotkeys. They go live a moment after the form shows, so a press may have to be repeated."""
        for key in keys:
            choice = self.page.locator(".kl-form .ant-radio-wrapper-checked", has_text=f"[{key}]")
            for _ in range(20):
                self.page.keyboard.press(key)
                self.page.wait_for_timeout(150)
                if choice.count():
                    break
            expect(choice).to_be_visible()

    def send(self, hotkey="Control+Enter"):
        """Submit, update or skip."""
        with self.page.expect_response(lambda r: "/annotations" in r.url and r.request.method != "GET") as saved:
            self.page.keyboard.press(hotkey)
        assert saved.value.ok

    def await_next(self, task):
        """Wait until this task has made way for another. False if the stream has ended."""
        following = self.page.locator(f"body:has(.kl-form) {_TASK_NUMBER}:not(:text-is('{task}'))")
        expect(following.or_(self.page.get_by_text(re.compile("No more tasks", re.I)))).to_be_visible(timeout=120_000)
        return bool(following.count())
