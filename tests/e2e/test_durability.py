"""No job is lost and none runs twice, whatever is killed and whenever."""
import collections
import os
import random
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from harness import PATIENCE, SANITIZED, Wire, eventually, is_alive, until

DAEMON_STEPS = ["start-decided", "start-committed", "start-announced", "start-spawned",
                "end-collected", "end-committed", "end-announced"]
ONCE = "echo ran >> tally; exit 7"


def tally(tessel):
    path = tessel.dir / "tally"
    return path.read_text().split() if path.exists() else []


def assert_ran_once(tessel):
    tessel("wait", 1, status=7)
    (job,) = tessel.jobs()
    assert (job["exit_code"], job["attempt"], tally(tessel)) == (7, 1, ["ran"])


@pytest.mark.parametrize("how", ["submit", "run", "release"])
@pytest.mark.parametrize("step", DAEMON_STEPS)
def test_the_daemon_dies_at_each_step(t, step, how):
    daemon = t.foreground_daemon(TESSEL_CRASH_AT=step)
    if how == "release":
        t.submit("--hold", "--shell", ONCE)
        t("release", 1, status=None)
    else:
        t(how, "--shell", ONCE, status=7 if how == "run" else 0)
    assert daemon.wait(PATIENCE) == -signal.SIGKILL
    assert_ran_once(t)
    assert list((t.home / "attempts").iterdir()) == []


def test_the_daemon_dies_at_random(bare):
    bare.configure("machine: {cpus: 4}")
    count, kills = (400, 20) if SANITIZED else (2000, 50)
    rng = random.Random(20)
    kill_at = set(rng.sample(range(count), kills))

    def submit(number):
        script = f"echo $TESSEL_JOB_ID:{number} >> tally; exit {number % 256}"
        if number % 10:
            return bare.submit("--shell", script)
        bare("run", "--shell", script, status=number % 256)

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(submit, number) for number in range(count)]
        for number in sorted(kill_at):
            futures[number].result()
            time.sleep(rng.random() / 200)  # moves the kill within the daemon's work
            eventually(lambda: bare.kill_daemon() or not bare("daemon", "start"))
        printed = [future.result() for future in futures]
    bare("wait", "--all", status=1)

    runs = [tuple(map(int, word.split(":"))) for word in tally(bare)]
    assert collections.Counter(number for _, number in runs) == dict.fromkeys(range(count), 1)
    assert all(printed[number] in (job_id, None) for job_id, number in runs)
    assert ({job["id"]: (job["exit_code"], job["attempt"]) for job in bare.jobs()} ==
            {job_id: (number % 256, 1) for job_id, number in runs})


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_clients_ride_through_restarts(t, ending):
    job = t.submit("-c", 2, "--shell", f"echo one; {until('gate')}; echo two; exit 3")
    running = t.spawn("run", "-c", 2, "--shell", f"echo $$ > pid; {until('gate')}; exit 4")
    t.pid_in("pid")
    waiting = t.spawn("run", "echo", "at last")
    t.await_job(3, "pending")
    waiter, follower = t.spawn("wait", job), t.spawn("logs", "-f", job)
    assert follower.stdout.readline() == "one\n"
    for _ in range(3):
        t.kill_daemon() if ending == "kill" else t("daemon", "stop")
        t("daemon", "start")
    t.open("gate")
    outputs = [client.communicate(timeout=PATIENCE)[0] for client in (follower, waiting)]
    assert outputs == ["two\n", "at last\n"]
    assert [each.wait(PATIENCE) for each in (waiter, running, waiting, follower)] == [3, 4, 0, 0]


def test_a_waiter_restarts_a_daemon_that_died_but_not_one_that_was_stopped(t):
    job = t.submit("--shell", f"echo one; {until('gate')}; echo two; sleep 600")
    follower = t.spawn("logs", "-f", job)
    assert follower.stdout.readline() == "one\n"
    t.kill_daemon()
    eventually(t.daemon_pid)
    t.open("gate")
    assert follower.stdout.readline() == "two\n"
    t("daemon", "stop")
    assert "waiting for `tessel daemon start`" in follower.stderr.readline()
    assert t.daemon_pid() is None


def test_grants_limits_and_holds_survive(ten):
    first = ten.occupy("--gpu-model", "titan")
    second = ten.occupy("--gpu-model", "titan")
    held = ten.occupy("--hold")
    limited = ten.submit("-t", "2s", "--shell", "echo $PPID > shim; exec sleep 600")
    shim = ten.pid_in("shim")
    ten.kill_daemon()
    eventually(lambda: not is_alive(shim))
    assert [ten.reason(i) for i in (first, second, held, limited)] == [
        None, "gpus", "held", "time_limit"]
    ten.end(first)
    assert ten.cards(second) == [9]


def test_a_waiting_run_that_died_with_the_daemon_is_cancelled(t):
    t.occupy("-c", 4)
    client = t.spawn("run", "true")
    t.await_job(2, "pending")
    client.send_signal(signal.SIGSTOP)
    t.kill_daemon()
    assert t.reason(2) == "client_away"
    client.kill()
    t.await_job(2, "cancelled")


@pytest.mark.parametrize("how", ["submit", "run"])
@pytest.mark.parametrize("step, reason, runs", [
    ("shim-marked", "lost", 0),
    ("shim-recorded", "exit_code", 1),
])
def test_the_shim_dies_at_each_step(t, how, step, reason, runs):
    t.foreground_daemon(TESSEL_CRASH_AT=step)
    t(how, "--shell", ONCE, status=0 if how == "submit" else 7 if runs else 125)
    t("wait", 1, status=None)
    assert (t.reason(1), len(tally(t))) == (reason, runs)


@pytest.mark.parametrize("how", ["submit", "run"])
def test_a_shim_that_dies_before_its_mark_costs_no_job(t, how):
    t.foreground_daemon(TESSEL_CRASH_AT="shim-unmarked")
    t.spawn(how, "--shell", ONCE)
    t.await_job(1, "pending")
    eventually(lambda: t.reason(1) in ("cannot_start", "client_away"))
    t("daemon", "stop")
    assert_ran_once(t)


def test_trouble_in_the_state_folder_delays_jobs_and_fails_none(t):
    (t.home / "logs").write_text("in the way")
    t.submit("--shell", ONCE)
    eventually(lambda: "cannot create the folder" in t("why", 1).stdout)
    (t.home / "logs").unlink()
    assert_ran_once(t)


def test_a_crowd_of_clients_leaves_descriptors_for_jobs(t):
    t.bash("ulimit -n 48; tessel daemon start")
    t.submit("-c", 4, "--shell", until("gate"))
    t.submit("--shell", ONCE)
    with ExitStack() as crowd:
        for _ in range(60):
            crowd.enter_context(Wire(t.home))
        t.open("gate")
        eventually(lambda: tally(t))
    t("wait", 2, status=7)


def test_a_daemon_that_cannot_watch_every_job_declares_none_lost(t):
    ids = [t.occupy("-c", "0.1") for _ in range(30)]
    t("daemon", "stop")
    assert "cannot watch" in t.bash("ulimit -n 32; tessel ls", status=1).stderr
    assert [job["state"] for job in t.jobs()] == ["running"] * len(ids)


def test_a_waiter_outlasts_a_broken_configuration(t):
    follower = t.spawn("logs", "-f", t.submit("--shell", f"echo one; {until('gate')}"))
    assert follower.stdout.readline() == "one\n"
    t.configure("nonsense: 1")
    t.kill_daemon()
    assert "config.yaml:1" in follower.stderr.readline()
    t.configure("")
    t.open("gate")
    assert follower.wait(PATIENCE) == 0


SCATTER = ("sleep 600 & echo $! > a; (setsid sleep 600 & echo $! > b); "
           "(env -i sleep 600 & echo $! > c); echo $$ > d; exec env -i sleep 600")


@pytest.mark.parametrize("daemon_too", [False, True])
def test_a_job_whose_shim_is_killed_is_swept_and_lost(t, how, daemon_too):
    client = t.spawn(how, "--shell", SCATTER)
    pids = [t.pid_in(name) for name in "abcd"]
    bystander = t.submit("--shell", "echo $$ > e; exec sleep 600")
    t.pid_in("e")
    if daemon_too:
        t.kill_daemon()
    os.kill(t.shim_of(1), signal.SIGKILL)
    t("wait", 1, status=1)
    assert (t.reason(1), t.job(1)["attempt"], t.job(1)["exit_code"]) == ("lost", 1, None)
    assert not any(map(is_alive, pids))
    assert t.state(bystander) == "running" and is_alive(t.pid_in("e"))
    assert client.wait(PATIENCE) == (125 if how == "run" else 0)


def test_a_shim_ignores_all_but_sigkill(t):
    job = t.submit("--shell", f"{until('gate')}; {ONCE}")
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        os.kill(t.shim_of(job), number)
    t.open("gate")
    assert_ran_once(t)


def test_after_a_reboot_nothing_is_guessed(t):
    t.submit("--shell", f"{until('gate')}; exit 5")
    shim = t.shim_of(1)
    t("daemon", "stop")
    daemon = t.foreground_daemon(TESSEL_CRASH_AT="start-announced")
    t.submit("--shell", ONCE)
    daemon.wait(PATIENCE)
    t.open("gate")
    eventually(lambda: not is_alive(shim))
    with closing(sqlite3.connect(t.home / "tessel.db")) as db, db:
        db.execute("UPDATE attempts SET handle = 'another boot'")
    assert (t.job(1)["exit_code"], t.reason(2), tally(t)) == (5, "lost", [])
    t("retry", 2)
    t("wait", 2, status=7)


def test_an_adopted_shim_leaves_the_next_daemons_cgroups_alone(t):
    job = t.occupy()
    shim = t.shim_of(job)
    if not t.json("status")["enforcement"]["level"].startswith("cgroup"):
        pytest.skip("there are no cgroups")
    cgroup = t.cgroups_of(job)["memory"]
    t.kill_daemon()
    t.end(job)
    eventually(lambda: not is_alive(shim))
    assert cgroup.parent.exists() and not cgroup.exists()
