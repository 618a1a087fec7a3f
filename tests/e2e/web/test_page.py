"""The dashboard, in a real browser."""
import pytest

from browser import Browser
from harness import ROOT, eventually, until
from visitor import HOSTILE, Visitor


@pytest.fixture(scope="module")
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


def panel(page, title):
    return page.text(f'[data-key="{title}"]')


def test_a_job_waits_runs_and_ends_without_a_reload(t, page):
    page.open(Visitor.start(t).url)
    eventually(lambda: "tessel run sleep 30" in page.text())
    page.evaluate("window.loadedOnce = true")
    blocker = t.occupy("-c", 4)
    job = t.submit("-c", 3, "--name", "train", "--shell", until("gate"))
    eventually(lambda: "train" in panel(page, "Waiting"))
    assert t.job(job)["reason"]["text"] in panel(page, "Waiting")
    t.end(blocker)
    eventually(lambda: "train" in panel(page, "Running"))
    assert page.count(f'.core [href="#/job/{job}"]') == 3 and not panel(page, "Waiting")
    t.open("gate")
    eventually(lambda: "train" in panel(page, "Ended lately"))
    assert "done" in panel(page, "Ended lately") and page.count(".core a") == 0
    assert page.evaluate("window.loadedOnce") and not page.complaints()


def test_every_view_keeps_text_as_text_and_fits_a_phone(bare, page):
    bare.configure((ROOT / "examples/quotas.yaml").read_text())
    job = bare.occupy("-P", "vision", "-g", 5, "-m", "1G", "--name", HOSTILE, "--tag", HOSTILE)
    web = Visitor.start(bare)
    eventually(lambda: web.json(f"job/{job}")["series"].get("cpus"))
    page.emulate(360, "dark")
    plain = HOSTILE.replace("\x1b", r"\x1b")
    for view, words, charts in [("", plain, 0), ("timeline", plain, 0), ("usage", plain, 3),
                                (f"job/{job}", plain, 2), ("quotas", "5 of 4 · borrows 1", 0)]:
        page.open(f"{web.url}#/{view}")
        eventually(lambda: words in page.evaluate("document.body.textContent")
                   and page.count("canvas[width]") == charts
                   and page.count(".timeline") == (view == "timeline"))
        assert page.count("main script, main img") == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 26)"
    assert page.evaluate("performance.getEntriesByType('resource')"
                         ".every((it) => it.name.startsWith(location.origin))")
    assert not page.complaints()


def test_the_keyboard_reaches_a_job_and_keeps_its_place(t, page):
    first, job = t.occupy(), t.occupy("--name", "mine")
    page.open(Visitor.start(t).url)
    eventually(lambda: "mine" in page.text())
    eventually(lambda: page.press("Tab") or "mine" in page.text(":focus"))
    t.end(first)
    eventually(lambda: panel(page, "Ended lately"))
    page.press("Enter")
    eventually(lambda: f"{job} mine" in page.text("h1"))


def test_trouble_is_told(t, page):
    web = Visitor.start(t)
    page.open(web.url.partition("?")[0])
    eventually(lambda: "needs the token" in page.text())
    page.open(web.url)
    eventually(lambda: panel(page, "Machine"))
    t("daemon", "stop")
    eventually(lambda: "The daemon is not running" in page.text("#trouble"))
    t("daemon", "start")
    eventually(lambda: not page.text("#trouble"))
