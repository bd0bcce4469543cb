import shutil

import pytest

from heterobust_select import select_team, write_report


@pytest.fixture(scope="package")
def result(world):
    return select_team(world.pool, budget=30, tune=False)


@pytest.fixture(scope="package")
def folder(result, tmp_path_factory):
    write_report(result, folder := tmp_path_factory.mktemp("report"))
    return folder


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=found, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on any console error, dialog or request."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text) if message.type == "error" else None)
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda r: None if r.is_navigation_request() or r.url[:5] == "data:" else trouble.append(r.url),
    )

    def go(path):
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield go
    page.close()
    assert trouble == []
