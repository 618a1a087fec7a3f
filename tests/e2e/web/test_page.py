"""The dashboard, in a real browser."""
import re

from harness import ROOT, eventually, until
from visitor import HOSTILE, Visitor


def test_a_job_waits_runs_and_ends_without_a_reload(t, page):
    page.open(Visitor.start(t).url)
    eventually(lambda: "tessel run sleep 30" in page.text())
    page.evaluate("window.loadedOnce = true")
    blocker = t.occupy("-c", 4)
    job = t.submit("-c", 3, "--name", "train", "--shell", until("gate"))
    eventually(lambda: "train" in page.panel("Waiting"))
    assert t.job(job)["reason"]["text"] in page.panel("Waiting")
    t.end(blocker)
    eventually(lambda: "train" in page.panel("Running"))
    assert page.count(f'.core [href="#/job/{job}"]') == 3 and not page.panel("Waiting")
    t.open("gate")
    eventually(lambda: "train" in page.panel("Ended lately"))
    assert "done" in page.panel("Ended lately") and page.count(".core a") == 0
    assert page.evaluate("window.loadedOnce") and not page.complaints()


def test_every_view_keeps_text_as_text_and_fits_a_phone(bare, page):
    bare.configure((ROOT / "examples/quotas.yaml").read_text())
    job = bare.occupy("-P", "vision", "-g", 5, "-m", "1G", "--name", HOSTILE, "--tag", HOSTILE)
    web = Visitor.start(bare)
    eventually(lambda: web.json(f"job/{job}")["series"].get("cpus"))
    page.emulate(360, "dark")
    plain = HOSTILE.replace("\x1b", r"\x1b")
    for view, words, charts in [("", plain, 0), ("timeline", plain, 0), ("usage", plain, 3),
                                ("jobs", plain, 0), (f"job/{job}", plain, 2),
                                ("quotas", "5 of 4 · borrows 1", 0)]:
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


def test_a_row_that_moves_keeps_the_focus(t, page):
    blocker = t.occupy("-c", 4)
    first, job = t.occupy("-c", 3), t.occupy("-c", 2, "--name", "mine", "--priority", -1)
    page.open(Visitor.start(t).url)
    eventually(lambda: "mine" in page.text())
    eventually(lambda: page.press("Tab") or "mine" in page.text(":focus"))
    t("edit", job, "--priority", 1)
    eventually(lambda: page.all('[data-key="Waiting"] a.job', "dataset.focus") == [
        str(job), str(first)])
    assert "mine" in page.text(":focus")
    t.end(blocker)
    eventually(lambda: "mine" in page.panel("Running"))
    page.press("Enter")
    eventually(lambda: f"{job} mine" in page.text("h1"))


def test_trouble_is_told(t, page):
    t("submit", "--hold", "--array", "1-60", "true")
    web = Visitor.start(t)
    for damaged in ("", web.token[:-1], f"{web.token}%E2%80%A6", f"{web.token}%0A"):
        page.open(web.url.replace(web.token, damaged))
        eventually(lambda: "needs the token" in page.text())
    page.open(f"{web.url}#/jobs?sweep=1")
    eventually(lambda: page.count("tbody tr") == 50)
    page.evaluate("scrollTo(0, 1000)")
    t("daemon", "stop")
    eventually(lambda: "The daemon is not running" in page.text("#trouble"))
    assert re.search(r"These figures are from \d\d:\d\d, \w+ ago", page.text("#trouble"))
    assert page.evaluate("scrollY") > 900
    assert page.all("#trouble", "getBoundingClientRect().top") == [0]
    t("daemon", "start")
    eventually(lambda: not page.text("#trouble"))


def test_a_users_colour_does_not_depend_on_who_else_is_there(shared, page):
    shared.configure("machine: {cpus: 4, mem: 8G, gpus: []}")
    web = Visitor.start(shared)
    jobs = [shared.as_user(uid).occupy() for uid in (60101, 60102, 60103)]

    def colours(address, count):
        page.open("about:blank")
        page.open(address)
        eventually(lambda: page.count("tbody .owner") == count)
        return dict(zip(page.all("tbody .owner"),
                        page.all("tbody .owner", "style.getPropertyValue('--colour')")))

    together = colours(web.url, 3)
    assert len(set(together.values())) == 3
    assert colours(f"{web.url}#/jobs?q=id:{jobs[2]}", 1) == {"60103": together["60103"]}


def test_a_hidden_curve_stays_hidden(t, page):
    t.occupy()
    page.open(f"{Visitor.start(t).url}#/usage?since=1m")
    chart = "Chart.getChart(document.querySelector('canvas'))"
    eventually(lambda: page.count("canvas[width]") == 2)
    x, y = page.evaluate(f"""(({{left, top}}, {{x, y}}) => [x + left + 4, y + top + 4])(
        {chart}.legend.legendHitBoxes.at(-1), {chart}.canvas.getBoundingClientRect())""")
    for kind in ("mousePressed", "mouseReleased"):
        page.devtools("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
    shown = f"{chart}.getSortedVisibleDatasetMetas().map((it) => it.label)"
    eventually(lambda: "allocated" not in page.evaluate(shown))
    page.evaluate(f"(window.drawn = {chart}.data.datasets, 0)")
    eventually(lambda: page.evaluate(f"window.drawn !== {chart}.data.datasets"))
    assert "allocated" not in page.evaluate(shown)
    page.send("/refresh")
    eventually(lambda: page.count("canvas[width]") == 2)
    assert "allocated" not in page.evaluate(shown)
