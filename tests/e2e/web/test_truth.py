"""What the page says of starts, cards, time and money, beside what --json says."""
import csv
import io

import pytest

from harness import ROOT, eventually
from visitor import Visitor

MACHINE = """
machine: {cpus: 8, mem: 8G, gpus: [{name: A100, mem: 40G, count: 4}]}
scheduling: {patience: 0s, max_drain: 1d, kill_after: 1s}
"""


@pytest.fixture
def four(bare):
    bare.configure(MACHINE)
    return bare


def card(page, index):
    return page.text(f'.card[data-key="{index}"]')


def on_row(index, what):
    return f'.row[data-key="GPU {index}"] {what}'


def place(page, selector):
    """Where it begins and ends, with now at 0 and the edge at 1."""
    left, part, now = (float(page.style(selector, name)) for name in ("--left", "--part", "--now"))
    return (left - now) / (1 - now), (left + part - now) / (1 - now)


def test_a_reservation_is_drawn_at_its_time_and_a_promise_is_no_estimate(four, page):
    four.occupy("-g", 3, "-t", "10h")
    large = four.occupy("-g", 4, "-t", "5h")
    four("edit", large, "--next")
    small = four.occupy("-g", 2, "-t", "1h")
    web = Visitor.start(four)
    page.open(web.url)
    eventually(lambda: page.count(".promise") == page.count(".estimate") == 1)
    assert "promised, within" in page.text(f'tr[data-key="{large}"]')
    assert "an estimate" in page.text(f'tr[data-key="{small}"]')
    assert page.style(".promise", "font-style") != page.style(".estimate", "font-style")
    caveat = four.job(large)["reason"]["text"].rpartition(". ")[2]
    why = f'tr[data-key="{large}"] [data-label="Why"]'
    page.emulate(800)
    assert caveat in page.text(why) and page.style(f"{why} > div", "overflow") == "visible"
    assert four.json("status")["gpus"][3]["state"] == "reserved"
    assert f"reserved for job {large}" in card(page, 3) and not page.count(".card .good")
    assert page.all(".figure strong")[2] == "0"

    page.open(f"{web.url}#/timeline/1h")
    eventually(lambda: page.count(".beyond .promised") == 4)
    assert page.text(on_row(0, ".beyond")).endswith("in 10h")
    assert not page.count(".track .reserved")
    page.open(f"{web.url}#/timeline/7d")
    eventually(lambda: page.count(".track .promised") == 4)
    assert place(page, on_row(3, ".reserved")) == pytest.approx((10 / 56, 15 / 56), abs=0.01)


def test_jobs_with_no_limit_run_on_and_push_a_reservation_past_the_edge(four, page):
    four.occupy("-g", 1)
    four("edit", four.occupy("-g", 4), "--next")
    page.open(f"{Visitor.start(four).url}#/timeline")
    eventually(lambda: page.count(".beyond .reserved") == 4)
    assert place(page, ".endless")[1] == pytest.approx(1) and not page.count(".track .reserved")
    assert page.text(on_row(1, ".beyond")).endswith("later") and not page.count(".promised")


def test_a_limit_that_a_booking_has_cut_is_drawn(four, page):
    four("book", "now", "-g", 4, "--for", "1h")
    four("drain", "--from", "+2h", "--for", "1h")
    job = four.occupy("--booking", "now", "-g", 1)
    assert 6000 < four.job(job)["limit_seconds"] < 7200
    page.open(f"{Visitor.start(four).url}#/timeline/1d")
    eventually(lambda: page.count(".live"))
    assert place(page, ".live")[1] == pytest.approx(2 / 8, abs=0.01)


def test_booked_and_drained_cards_are_not_free(four, page):
    four("book", "now", "-g", 1, "-c", 2, "--for", "1h")
    four("book", "class", "-g", 2, "--from", "+2h", "--for", "1h")
    four("drain", "--from", "+6h", "--for", "1h", "--reason", "new driver")
    web = Visitor.start(four)
    page.open(web.url)
    eventually(lambda: page.panel("Booked"))
    status = four.json("status")
    [booked] = [each["index"] for each in status["gpus"] if each["state"] != "free"]
    assert "booked for now until" in card(page, booked) and page.count(".card .good") == 3
    assert page.all(".figure strong")[::2] == [str(status["cpus"]["free"]), "3"] == ["6", "3"]
    assert "the whole machine new driver" in " ".join(page.panel("Booked").split())
    four("drain", "--reason", "smoke")
    eventually(lambda: page.all(".figure strong")[:3] == ["0", "0", "0"])
    assert not page.count(".card .good") and "drained: smoke" in card(page, (booked + 1) % 4)

    page.open(f"{web.url}#/timeline/1d")
    eventually(lambda: page.count(".track .maintenance") == 5)
    assert page.all(".drained", "title") == ["drained: smoke"] * 4
    assert place(page, ".drained") == pytest.approx((0, 1), abs=0.01)
    cards = four.json("book", "class")["gpus"]
    assert page.count('.booking[title^="class"]') == len(cards) == 2
    for index in cards:
        drawn = place(page, on_row(index, '[title^="class"]'))
        assert drawn == pytest.approx((2 / 8, 3 / 8), abs=0.01)
    assert place(page, on_row(0, ".maintenance")) == pytest.approx((6 / 8, 7 / 8), abs=0.01)


def test_cards_that_outsiders_keep_busy(shared, page):
    shared.configure("machine: {cpus: 4, mem: 8G}")
    persons, roots = (it.launch(["sleep", 600]).pid for it in (shared.as_user(60101), shared))
    shared.install_driver("model 4080-super\n" * 2 + f"process 0 {persons} 4000 compute 90\n"
                          f"process 1 {roots} 4000 compute 90\n")
    shared("daemon", "start")
    web = Visitor.start(shared)
    page.open(web.url)
    eventually(lambda: "outside tessel" in card(page, 0) and "outside tessel" in card(page, 1))
    assert page.all(".figure strong")[2] == "0" and "idle" not in shared("status").stdout
    page.open(f"{web.url}#/timeline")
    eventually(lambda: page.count(on_row(0, ".merged.outside")))
    for index in (0, 1):
        assert place(page, on_row(index, ".outsider")) == pytest.approx((0, 1), abs=0.01)


def test_a_paused_job_holds_no_cpu_and_has_no_known_end(bare, page):
    bare.configure((ROOT / "examples/quotas.yaml").read_text())
    job = bare.occupy("-P", "speech", "-c", 38, "-t", "2m")
    bare.occupy("-P", "vision", "-c", 16, "-t", "1h")
    bare.await_job(job, "paused")
    web = Visitor.start(bare)
    page.open(web.url)
    eventually(lambda: "paused" in page.text(f'tr[data-key="{job}"] .state'))
    assert "1 running, 1 paused" in page.text(".figures") and page.count(".core a") == 16
    assert page.all(".figure strong")[0] == str(bare.json("status")["cpus"]["free"])
    page.open(f"{web.url}#/timeline")
    bar = f'.span[href="#/job/{job}"]'
    eventually(lambda: page.count(bar))
    assert place(page, bar)[1] == pytest.approx(1) and "paused" in page.all(bar, "title")[0]


def test_many_cpu_jobs_hide_no_run_on_a_card(four, page):
    on_card = four.finish("-g", 1, "true")
    four("submit", "--wait", "--array", "1-320", "true")
    four("submit", "--wait", "--array", "1-30", "-g", 4, "true")
    web = Visitor.start(four)
    page.open(f"{web.url}#/timeline")
    eventually(lambda: page.count(".merged"))
    runs = {row: sum(int(title.split()[0])
                     for title in page.all(f'.row[data-key="{row}"] .merged', "title"))
            for row in ("No GPU", *(f"GPU {index}" for index in range(4)))}
    busiest = f"GPU {on_card['granted']['gpus'][0]['index']}"
    assert runs == {row: 320 if row == "No GPU" else 30 + (row == busiest) for row in runs}


def test_usage_and_quotas_have_the_figures_of_report_and_quota(bare, page):
    bare.configure(MACHINE + """
prices: {currency: EUR, cpu: 360000, gib: 0, gpus: {a100: 3600}}
projects:
  a: {quota: {gpus: 3}, budget: {amount: 1, per: year}}
  b: {quota: {gpus: 3}}""")
    for project, cpus in [("a", 8), ("b", 2)]:
        bare.finish("-P", project, "-c", cpus, "--name", "007", "sleep", "0.3")
    web = Visitor.start(bare)
    page.open(f"{web.url}#/usage/1h")  # as bookmarks have it
    eventually(lambda: page.text(".picker [aria-current]") == "1h")
    page.open(f"{web.url}#/usage?by=user,model&project=b")
    eventually(lambda: page.all('[data-label="Jobs"]') == ["1"])
    assert page.all("[name=by], [name=project]", "value") == ["user,model", "b"]
    page.open(f"{web.url}#/usage/1h")
    eventually(lambda: page.panel("Largest waste"))
    page.click('[name=by] [value="project"]')
    eventually(lambda: page.panel("By project"))
    report = bare.json("report", "--by", "project", "--since", "1h")
    for column, key in [("Cost", "cost"), ("Cost of waste", "wasted_cost")]:
        assert [float(cell) for cell in page.all(f'[data-label="{column}"]')] == pytest.approx(
            [row[key] for row in report["rows"]], abs=0.0051)
    total = float(page.all(".figure strong")[-1])
    assert total == pytest.approx(report["total"]["wasted_cost"], abs=0.0051)
    page.click('[name=per] [value="year"]')
    eventually(lambda: page.panel("By year and project"))
    page.devtools("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(bare.dir))
    page.click("[data-download]")
    printed = bare("report", "--by", "year,project", "--since", "1h", "--csv").stdout
    saved = bare.dir / "usage.csv"
    eventually(lambda: saved.exists() and saved.read_text() == printed)
    assert [row["project"] for row in csv.DictReader(io.StringIO(printed))][-2:] == ["a", "b"]
    page.type("[name=until]", "soon\ue007")
    eventually(lambda: "Until" in page.text(".note"))
    assert page.all("[name=until]", "value") == ["soon"]

    bare.occupy("-P", "b", "-g", 3)
    page.open(f"{web.url}#/quotas")
    quota = bare.json("quota")
    a, b = quota["tree"][:2]
    eventually(lambda: f"fair share {b['gpus']['fair_share']}" in page.text('tr[data-key="1"]'))
    assert page.all("main > .note") == [f"Warning: {it}." for it in quota["warnings"]] != []
    spent = float(page.text('[data-label="Spent"]'))
    assert spent == pytest.approx(a["budget"]["spent"], abs=0.0051)
    assert "can only borrow" in page.panel("Budgets")
