"""Projects, borrowing and reclaim, with real processes."""
import json
import signal

import pytest

from harness import PATIENCE, ROOT, TEN_CARDS, eventually, is_stopped, read_line, until

CARDS = TEN_CARDS + """
projects:
  idle: {quota: {gpus: 8}}
  borrower: {quota: {gpus: 0}}
  owner: {quota: {gpus: 2}}
"""
CPUS = """
machine: {cpus: 4, mem: 8G, gpus: []}
projects: {borrower: {quota: {cpus: 0}}, owner: {quota: {cpus: 4}}}
"""
# Notes each start and each SIGTERM, after which it saves its work until the test lets it go.
WORKER = f"""
trap 'echo $TESSEL_JOB_ID >> terms; {until("saved")}; echo saved; exit 0' TERM
echo attempt $TESSEL_ATTEMPT; echo $TESSEL_JOB_ID >> starts
while [ ! -e gate ]; do sleep 0.1 & wait; done
"""
TICKER = "echo $$ >> pid; while [ ! -e gate ]; do echo >> ticks; sleep 0.02; done"


def numbers_in(t, name):
    path = t.dir / name
    return sorted(map(int, path.read_text().split())) if path.exists() else []


def borrow_every_card(t):
    t.configure(CARDS)
    done = t("submit", "-P", "borrower", "-g", 1, "--array", "1-10", "--shell", WORKER)
    assert "may be preempted" in done.stderr
    eventually(lambda: len(numbers_in(t, "starts")) == 10)
    return {job["id"]: job["granted"]["gpus"][0]["index"] for job in t.jobs()}


def ask_for_two_3090s(t, **settings):
    return t("submit", "-P", "owner", "-g", 2, "--gpu-model", "3090", "--shell", until("owner"),
             **settings)


def see_reclaim_through(t, cards):
    victims = eventually(lambda: len(numbers_in(t, "terms")) == 2 and numbers_in(t, "terms"))
    assert [t.reason(job) for job in victims + [11]] == ["preempting", "preempting", "reclaiming"]
    t.open("saved")
    t.await_job(11, "running")
    assert t.cards(11) == sorted(cards[job] for job in victims) and max(t.cards(11)) < 4
    for job in victims:
        assert t.state(job) == "pending" and t("logs", job).stdout == "attempt 1\nsaved\n"
    t.open("owner")
    t.open("gate")
    t("wait", "--all")
    assert numbers_in(t, "terms") == victims
    assert numbers_in(t, "starts") == sorted([*cards, *victims])
    return victims


def test_the_owner_takes_back_the_right_cards(t):
    cards = borrow_every_card(t)
    assert all(job["over_quota"] for job in t.jobs()) and "over quota" in t("ls").stdout
    assert "would preempt" in t("submit", "--dry-run", "-P", "owner", "-g", 1, "true").stdout
    followers = {job: t.spawn("logs", "-f", job) for job in cards if cards[job] < 4}
    assert ask_for_two_3090s(t).stderr == ""
    victim = see_reclaim_through(t, cards)[0]
    whole = "attempt 1\nsaved\nattempt 2\n"
    assert followers[victim].communicate(timeout=PATIENCE)[0] == t("logs", victim).stdout == whole
    assert t("logs", "--attempt", 2, victim).stdout == "attempt 2\n"
    assert t.job(victim)["attempts"][0]["reason"]["code"] == "preempted"


@pytest.mark.parametrize("step", ["decided", "committed", "announced", "ordered", None])
def test_killing_the_daemon_in_a_reclaim_changes_nothing(t, step):
    cards = borrow_every_card(t)
    if step:
        t("daemon", "stop")
        daemon = t.foreground_daemon(TESSEL_CRASH_AT=f"reclaim-{step}")
    ask_for_two_3090s(t)
    if step:
        assert daemon.wait(PATIENCE) == -signal.SIGKILL
    t("daemon", "start")
    eventually(lambda: len(numbers_in(t, "terms")) == 2)
    t.kill_daemon()
    see_reclaim_through(t, cards)


def test_a_victim_that_ignores_sigterm_is_killed_and_keeps_its_retries(t):
    t.configure(CARDS + "preemption: {grace: 100ms}")
    stubborn = "trap '' TERM; echo $TESSEL_ATTEMPT >> starts; [ $TESSEL_ATTEMPT = 1 ] && sleep 600"
    job = t.submit("-P", "borrower", "-g", 10, "--gpu-mix", "--retries", 1, "--shell", stubborn)
    read_line(t.dir / "starts")
    t("run", "-P", "owner", "-g", 1, "true")
    t.kill_daemon()
    ended = t.outcome(job)
    assert [attempt["reason"]["code"] for attempt in ended["attempts"]] == [
        "preempted", "exit_code", "exit_code"]
    assert ended["attempts"][0]["signal"] == signal.SIGKILL


def test_a_preempted_run_fails_and_a_cancelled_victim_stays_cancelled(t):
    t.configure(CARDS)
    job, client = t.begin("run", "-P", "borrower", "--preemptible", "--gpu-model", "titan",
                          "--shell", "echo > started; sleep 600")
    read_line(t.dir / "started")
    t("run", "-P", "owner", "--gpu-model", "titan", "true")
    assert "was preempted" in client.communicate(timeout=PATIENCE)[1] and client.returncode
    assert (t.state(job), t.reason(job)) == ("failed", "preempted")

    job = t.submit("-P", "borrower", "--gpu-model", "titan", "--shell", WORKER)
    read_line(t.dir / "starts")
    t.occupy("-P", "owner", "--gpu-model", "titan")
    read_line(t.dir / "terms")
    t.end(job)
    assert t.state(job) == "cancelled"


def is_frozen(t, job, pid):
    freezer = t.cgroups_of(job)["freezer"] if has_cgroups(t) else None
    if not freezer:
        return is_stopped(pid)
    v1 = freezer / "freezer.state"
    return "FROZEN" in v1.read_text() if v1.exists() else \
        "frozen 1" in (freezer / "cgroup.events").read_text()


def has_cgroups(t):
    return t.json("status")["enforcement"]["level"] != "advisory"


def pause_a_borrower(t, how, *needs):
    t.configure(CPUS)
    job, client = t.begin(how, "-P", "borrower", "--preemptible", "-c", 4, *needs,
                          "--shell", TICKER)
    pid = t.pid_in("pid")
    owner = t.occupy("-P", "owner", "-c", 2)
    assert (t.state(job), t.state(owner)) == ("paused", "running")
    eventually(lambda: is_frozen(t, job, pid))
    return job, owner, client


@pytest.mark.on_v2
def test_for_cpus_alone_the_borrower_is_paused(t, how):
    job, owner, client = pause_a_borrower(t, how)
    ticks = (t.dir / "ticks").stat().st_size
    t("signal", "CONT", job)
    t.kill_daemon()
    assert "was paused" in t("why", job).stdout and "1 paused" in t("status").stdout
    assert t.json("status")["cpus"]["allocated"] == 2
    assert (t.dir / "ticks").stat().st_size <= ticks + 1
    t.end(owner)
    eventually(lambda: (t.dir / "ticks").stat().st_size > ticks + 2)
    t.open("gate")
    ended = t.outcome(job)
    assert (ended["state"], ended["attempt"], client.wait(PATIENCE)) == ("done", 1, 0)
    assert ended["attempts"][0]["paused_seconds"] > 0 and len(numbers_in(t, "pid")) == 1


def test_a_pause_stops_the_clock_and_does_not_stop_a_cancel(t):
    job, owner, _ = pause_a_borrower(t, "submit", "-t", "1h")
    t("edit", job, "-t", "1ms")
    t("run", "-P", "owner", "-t", "200ms", "sleep", 600, status=124)
    assert t.state(job) == "paused"
    t("cancel", job)
    assert t.outcome(job)["signal"] == signal.SIGTERM and t.state(owner) == "running"


def test_what_may_not_be_preempted_stays_within_quota(t):
    t.configure(CARDS.replace("{gpus: 0}", "{gpus: 0}, limit: {gpus: 3}"))
    assert "add --preemptible" in t("run", "-P", "owner", "-g", 3, "true", status=125).stderr
    assert "quota of 0 GPUs" in t("submit", "--no-preempt", "-g", 1, "true", status=1).stderr
    assert "limit of 3 GPUs" in t("submit", "-P", "borrower", "-g", 4, "true", status=1).stderr
    assert "did you mean 'owner'" in t("submit", "-P", "ownr", "true", status=1).stderr
    t("run", "true")
    t("run", "-P", "OWNER", "-g", 3, "--preemptible", "true")
    t.occupy("-P", "owner", "-g", 2, "--no-preempt")
    job = t.occupy("-P", "owner", "-g", 1, "--no-preempt")
    assert t.reason(job) == "quota"
    t("edit", job, "-P", "default", "--preemptible")
    t.kill_daemon()
    assert [t.job(job)[key] for key in ("state", "project", "over_quota")] == [
        "running", "default", True]


def test_quota_shows_the_tree_and_a_reload_kills_nothing(t):
    assert "no projects" in t("quota").stdout
    t.configure((ROOT / "examples/quotas.yaml").read_text())
    t("config", "reload")
    t.sweep("-P", "speech", "-g", 1, "--array", "1-7", "sleep", 600)
    tree = {node["name"]: node for node in t.json("quota")["tree"]}
    assert tree["speech"]["gpus"] == {"quota": 2, "limit": 6, "used": 6, "borrowed": 4,
                                      "waiting": 1, "fair_share": 6, "outside": 0}
    assert (tree["cs"]["gpus"]["borrowed"], tree["speech"]["department"]) == (0, "cs")
    assert "speech gpus 2 6 6 4 1 6" in " ".join(t("quota").stdout.split())
    t.configure(TEN_CARDS + "projects: {speech: {quota: {gpus: 1}, limit: {gpus: 1}}}")
    t("config", "reload")
    assert t.states() == ["running"] * 6 + ["pending"] and t.reason(7) == "project_limit"
    t.configure(TEN_CARDS)
    t("config", "reload")
    assert t.states() == ["running"] * 7


def test_quotas_by_model_and_of_counted_resources(t):
    t.configure(TEN_CARDS + """
projects:
  a: {quota: {gpu_models: {3090: 3, 2080ti: 1}, resources: {matlab: 2}}}
  b: {quota: {gpu_models: {RTX 3090: 1, 2080 Ti: 4}}}
""")
    assert t.cards(t.occupy("-P", "a", "-g", 2)) == [0, 1]
    borrower = t.occupy("-P", "b", "--use", "matlab=2")
    t("run", "-P", "a", "--use", "matlab", "true")
    eventually(lambda: t.job(borrower)["attempt"] == 2)
    assert t.json("quota")["tree"][0]["gpu_models"]["3090"]["used"] == 2


def test_a_picked_job_reclaims(t):
    script = t.dir / "pick.py"
    script.write_text("import json, sys\nprint(json.dumps({'jobs': [{'job_id': job['job_id'], "
                      "'action': 'pick'} for job in json.load(sys.stdin)['jobs']]}))")
    t.configure(CPUS + f"policy: {{command: [python3, {script}], timeout: 60s}}")
    job = t.occupy("-P", "borrower", "-c", 4)
    t.await_job(job, "running")
    owner = t.occupy("-P", "owner")
    t.await_job(job, "paused")
    t.end(owner)
    t.await_job(job, "running")


@pytest.mark.parametrize("text, status, part", [
    ("projects: {a: {quota: {gpus: 8}}, b: {quota: {gpus: 4}}}", 0, "add up to 12 GPUs"),
    ("departments: {d: {quota: {cpus: 2}, projects: {a: {quota: {cpus: 3}}}}}", 0, "in d add up"),
    ("projects: {a: {quota: {gpu_models: {h100: 1}}}}", 0, "no card is of the model 'h100'"),
    ("projects: {a: {members: ['@no-such']}}", 0, "no such group"),
    ("projects: {a: {quota: {gpus: 3}, limit: {gpus: 2}}}", 1, "above its limit"),
    ("projects: {a: {quota: {gpu_models: {rtx: 1, 3090: 1}}}}", 1, "some cards in common"),
    ("projects: {a: {quota: {resources: {x: 1}}}}", 1, "no resource 'x'"),
    ("projects: {a: {}}\ndepartments: {d: {projects: {A: {}}}}", 1, "another project"),
    ("projects: {a: {qouta: {gpus: 1}}}", 1, "did you mean 'quota'"),
    ("projects: {a: {idle_gpu: {warn: 2h, stop: 1h}}}", 1, "too late"),
])
def test_config_check(t, text, status, part):
    t.configure(TEN_CARDS + text)
    assert part in t("config", "check", status=status).stderr


def test_config_show_reads_back(t):
    t.configure((ROOT / "examples/quotas.yaml").read_text() + "preemption: {by_priority: yes}")
    before = t.json("config", "show")
    (t.home / "config.yaml").write_text(t("config", "show").stdout)
    assert json.loads(t("config", "show", "--json").stdout)["departments"] == before["departments"]
    assert before["preemption"]["by_priority"] is True
    assert before["projects"]["default"]["quota"]["gpus"] is None


def test_members(shared):
    shared.configure("""
projects:
  vision: {members: [60001, '@60100']}
  speech: {members: ['@60200']}
  open: {}
""")
    shared("daemon", "start")
    by_name, by_group = shared.as_user(60001), shared.as_user(60002, [60100])
    in_both, in_none = shared.as_user(60003, [60100, 60200]), shared.as_user(60004)
    assert [user.finish("true")["project"] for user in (by_name, by_group, in_both, in_none)] == [
        "vision", "vision", "default", "default"]
    assert in_both.finish("-P", "speech", "true")["project"] == "speech"
    assert in_none.finish("-P", "open", "true")["project"] == "open"
    assert "not a member" in by_name("submit", "-P", "speech", "true", status=1).stderr
    held = by_name.submit("--hold", "true")
    assert "not a member" in by_name("edit", held, "-P", "speech", status=1).stderr
    assert len(in_none.json("report", "--by", "user")["rows"]) == 4
