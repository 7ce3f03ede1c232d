import pytest
from playwright.sync_api import expect

from pickglass.dashboard.server import serving
from tests.rigs.broker import PATIENCE_S
from tests.rigs.dashboard import Site, chromium


@pytest.fixture
def site(broker, tmp_path):
    with serving(broker.settings, tmp_path / "dashboard") as url:
        yield Site(url, tmp_path / "dashboard").listening()


@pytest.fixture(scope="module")
def browser(need):
    with chromium(need("chromium", "chromium")) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test on any error in a script."""
    expect.set_options(timeout=PATIENCE_S * 1000)
    context = browser.new_context(viewport={"width": 1280, "height": 720}, locale="en-GB", timezone_id="UTC")
    context.set_default_timeout(PATIENCE_S * 1000)
    page, errors = context.new_page(), []
    page.on("pageerror", errors.append)
    yield page
    context.close()
    assert not errors
