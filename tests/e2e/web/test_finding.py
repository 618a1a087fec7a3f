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
    by_name = sorted(shared.json("ls", "--state", "running"), key=lambda job: job["name"])
    eventually(lambda: len(rows(page)) == len(by_name))
    page.click("th:first-child a")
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
    eventually(lambda: page.text("#said") == f"Job {job} is released.")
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


def test_each_attempts_output_is_there_and_says_whose_it_is(t, page):
    job = t.finish("--retries", 1, "--shell", "echo try $TESSEL_ATTEMPT; exit 1")["id"]
    page.open(f"{Visitor.start(t).url}#/job/{job}")
    eventually(lambda: "try 2" in page.panel("Output of attempt 2"))
    page.click('[data-key="Attempts"] a')
    eventually(lambda: "try 1" in page.panel("Output of attempt 1"))
    assert f"tessel logs {job} --attempt 1" in page.text() and "try 2" not in page.text()


def test_typing_goes_on_while_answers_are_on_their_way(t, page):
    for name in ("abcd", "abc", "ab"):
        t.submit("--hold", "--name", name, "true")
    page.open(Visitor.start(t).url)
    page.evaluate("""(window.gate = Promise.withResolvers(), window.fetch = ((fetch) =>
        async (url, options) => (url.includes("jobs?") && await gate.promise, fetch(url, options))
        )(fetch), 0)""")
    page.type("[name=q]", "ab\ue007c")
    page.evaluate("gate.resolve()")
    eventually(lambda: page.panel("Jobs") and rows(page) == ["2", "1"])
    page.press("d")
    eventually(lambda: rows(page) == ["1"])

    page.evaluate("(window.gate = Promise.withResolvers(), 0)")
    page.click("th:first-child a")
    page.type("[name=q]", "\ue003\ue003")
    page.evaluate("gate.resolve()")
    eventually(lambda: rows(page) == ["3", "2", "1"])
    assert page.all("[name=q]", "value") == ["ab"] and "sort=name" in page.evaluate("location.hash")


def test_every_tab_follows_the_newest_token(t, page):
    job = t.submit("--hold", "true")
    old = Visitor.start(t)
    page.open(f"{old.url}#/job/{job}")
    eventually(lambda: page.count("[data-action]"))
    first = page.send("/window", method="GET")
    old.server.terminate()
    old.server.wait()
    new = Visitor.start(t, "--listen", old.port)
    page.send("/window", handle=page.send("/window/new", type="tab")["handle"])
    try:
        page.open(new.url)
        eventually(lambda: page.panel("Waiting"))
    finally:
        page.send("/window", method="DELETE")
        page.send("/window", handle=first)
    t.end(job)
    page.click("[data-action=retry]")
    t.await_job(job, "done")


def test_a_refusal_names_its_job(t, page):
    t("run", "false", status=1)
    page.open(f"{Visitor.start(t).url}#/job/1")
    page.click("[data-action=retry]")
    eventually(lambda: page.text("#said").startswith("Job 1 is left as it was: it ran under"))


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
