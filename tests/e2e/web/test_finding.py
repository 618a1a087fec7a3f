"""Finding a job on a busy machine, and acting on one's own."""
from harness import eventually, until
from lab import LONG_NAME, Lab
from visitor import Visitor


def rows(page):
    return page.all("tbody tr", "dataset.key")


def test_a_job_is_found_among_hundreds(shared, page):
    lab = Lab(shared)
    web = Visitor.start(lab.users[4])
    page.open(web.url)
    eventually(lambda: page.panel("Waiting"))
    sweep, final = (page.text(f'[data-key="Waiting"] tr[data-key="{job}"]')
                    for job in (lab.sweep, lab.final))
    assert "and 499 more of this name" in sweep and "FINAL-paper-run" in final
    assert "preempted" in page.text(f'tr[data-key="{lab.preempted}"]')
    status = shared.json("status")
    waiting = status["counts"]["pending"] + status["counts"]["held"]
    assert page.all(".figure strong") == ["10", "112G", "0", str(waiting)]
    assert (status["cpus"]["free"], status["mem"]["free"] >> 30) == (10, 112)

    page.type("[name=q]", "PRÜF\ue007")
    eventually(lambda: page.panel("Jobs") and rows(page) == [str(lab.long_ended)])
    assert "exited with status 3" in page.panel("Jobs")
    for words, found in [(lab.large, [lab.large]), ("tag:paper", [lab.long_ended]),
                         ("60104+pending", [lab.large]), ("vision+held", [lab.held])]:
        page.open(f"{web.url}#/jobs?q={words}")
        eventually(lambda: rows(page) == list(map(str, found)))

    page.click('header [href="#/jobs"]')
    eventually(lambda: page.all("[name=q]", "value") == [""] and "2_" in rows(page))
    assert "60 done" in page.text('tr[data-key="2_"]')
    page.type("[name=q]", "lr-")
    eventually(lambda: rows(page) == [f"{lab.sweep}_"])
    page.click("a.sweep")
    page.click('.task [data-key="Next"]')
    eventually(lambda: f"task {lab.sweep + 20}" in rows(page))
    address, shown = page.evaluate("location.href"), rows(page)
    assert web.token not in address and "21–40 of 500" in page.text(".task .pager")
    page.open("about:blank")
    page.open(address)
    eventually(lambda: rows(page) == shown)

    page.open(f"{web.url}#/jobs?state=running,paused")
    page.click("th:first-child a")
    by_name = sorted(shared.json("ls", "--state", "running"), key=lambda job: job["name"])
    eventually(lambda: rows(page) == [str(job["id"]) for job in by_name])

    page.emulate(360)
    for view in ("", "jobs?q=protein", "timeline", "usage?by=project", "quotas", "job/63"):
        page.open("about:blank")
        page.open(f"{web.url}#/{view}")
        eventually(lambda: LONG_NAME in page.evaluate("document.body.textContent"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    assert not page.complaints()


def test_back_keeps_the_place(t, page):
    t("submit", "--hold", "--array", "1-120", "true")
    page.open(f"{Visitor.start(t).url}#/jobs?sweep=1&sort=id")
    page.click('[data-key="Next"]')
    eventually(lambda: rows(page)[0] == "51")
    page.evaluate("scrollTo(0, 1500)")
    [job] = page.evaluate("""[...document.querySelectorAll("a.job")]
        .filter((it) => it.getBoundingClientRect().top > 200).slice(0, 1)
        .map((it) => it.dataset.focus)""")
    page.click(f'[data-focus="{job}"]')
    eventually(lambda: page.text("h1").startswith(job))
    assert page.evaluate("scrollY") == 0
    page.send("/back")
    eventually(lambda: page.panel("Jobs"))
    assert page.evaluate("scrollY") == 1500 and page.text(":focus").startswith(job)


def test_ones_own_job_is_followed_and_acted_on(t, page):
    blocker = t.occupy("-c", 4)
    script = f"printf '1%%\\r\\033[1m<b>9%%\\n'; {until('gate')}; echo later; sleep 600"
    job = t.submit("--shell", script)
    page.open(f"{Visitor.start(t).url}#/job/{job}")
    for action, state in [("hold", "held"), ("release", "pending")]:
        page.click(f"[data-action={action}]")
        t.await_job(job, state)
        eventually(lambda: page.text("h1 .state") == state)
    assert page.text("#said") == f"Job {job} is released."
    assert "echo later" in page.text('[data-key="Command"]')
    t.end(blocker)
    eventually(lambda: page.text(".log") == "<b>9%\n")
    t.open("gate")
    eventually(lambda: page.text(".log").endswith("later\n"))
    page.click("[data-action=cancel]")
    page.send("/alert/dismiss")
    assert t.state(job) == "running"
    page.click("[data-action=cancel]")
    page.send("/alert/accept")
    page.click("[data-action=retry]")
    eventually(lambda: t.job(job)["attempt"] == 2)


def test_a_sweep_is_acted_on_as_one(t, page):
    t("submit", "--wait", "--array", "1-3", "--shell", "test {} = 2 -o -e gate", status=1)
    t.open("gate")
    page.open(f"{Visitor.start(t).url}#/jobs")
    eventually(lambda: page.all("tbody button") == ["Retry 2"])
    page.click("tbody button")
    eventually(lambda: "3 done" in page.text("tbody"))
    assert [job["attempt"] for job in t.jobs()] == [2, 1, 2]


def test_another_sites_page_cannot_act_even_with_the_address(t, page):
    job = t.submit("--hold", "true")
    web, other = Visitor.start(t), Visitor.start(t)
    page.devtools("Page.setBypassCSP", enabled=True)
    page.open(other.url)
    page.devtools("Page.setBypassCSP", enabled=False)
    target = f"http://127.0.0.1:{web.port}/api/own/{job}/cancel?token={web.token}"
    tries = page.evaluate(f"""Promise.allSettled([
        fetch("{target}", {{method: "POST", mode: "no-cors"}}),
        fetch("{target}", {{method: "POST", headers: {{Authorization: "Bearer {web.token}"}}}})
    ])""")
    assert [each["status"] for each in tries] == ["fulfilled", "rejected"]
    assert t.state(job) == "held"
