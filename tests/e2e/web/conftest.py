import pytest

from browser import Browser


@pytest.fixture(scope="session")
def browser():
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def page(browser):
    browser.emulate(1200)
    browser.complaints()
    yield browser
    browser.open("about:blank")
