"""Cluster tests share one install, which `make test` or `make deploy` brought up."""

import os

import pytest

from tools.stack import cluster as clusters
from tools.stack.embedded import lifecycle
from tools.stack.stack import Stack
from tools.stack.tools import program

QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
QUIET_BROWSER += ["--disable-gpu", "--force-prefers-reduced-motion"]  # Emulating a GPU and animations costs much CPU.


@pytest.fixture(scope="session")
def cluster():
    if not os.environ.get("CONTEXT") and not lifecycle.is_up():
        pytest.fail("no cluster is running: `make deploy` starts one and installs the stack", pytrace=False)
    return clusters.chosen()


@pytest.fixture(scope="session")
def stack(cluster):
    return Stack(cluster)


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: Playwright keeps an event loop running, which breaks `asyncio.run`.
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET_BROWSER)


@pytest.fixture
def page(stack, browser):
    """Logged in as the admin; `page.goto` takes the UI's paths."""
    with browser.new_context(base_url=stack.url, viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(180_000)
        page = context.new_page()
        page.goto("/auth/login/")
        page.fill("input[name=username]", stack.airflow.username)
        page.fill("input[name=password]", stack.airflow.password)
        page.press("input[name=password]", "Enter")
        page.wait_for_url(lambda url: "/auth/" not in url)
        yield page
