"""The world changes under the daemon: its clock, its programs, its users and its clients."""
import json
import os
import random
import resource
import shutil
import signal
import sqlite3
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timezone

import pytest

from harness import BUILD, PATIENCE, Wire, eventually, is_alive, preloading, until
from mounts import mounted

YEAR = 365 * 86400


def set_clock_off(t, seconds):
    (t.dir / "next").write_text(str(seconds))
    (t.dir / "next").chmod(0o644)
    (t.dir / "next").rename(t.dir / "clock")


def start_with_wrong_clock(t, seconds):
    set_clock_off(t, seconds)
    return t.foreground_daemon(**preloading("clock"), FAKE_CLOCK=str(t.dir / "clock"))


def age(timestamp):
    return (datetime.now(timezone.utc) - datetime.fromisoformat(timestamp)).total_seconds()


@pytest.mark.parametrize("error", [-YEAR, YEAR])
def test_the_clock_steps(t, error):
    daemon = start_with_wrong_clock(t, error)
    t.submit("-t", "1h", "-c", 3, "--shell", f"echo $$ > pid; {until('gate')}")
    t.pid_in("pid")
    waiting = t.spawn("run", "-c", 4, "true")
    t.await_job(2, "pending")
    t.configure("a mistake, which only a reload would read")
    set_clock_off(t, 0)
    assert t.states() == ["running", "pending"]
    t.open("gate")
    assert waiting.wait(PATIENCE) == 0
    for job in (t.outcome(1), t.outcome(2)):
        times = [age(job[name]) for name in ("submitted_at", "started_at", "ended_at")]
        assert job["state"] == "done" and all(-1 < seconds < 3600 for seconds in times)
    assert t.json("report")["total"]["run_seconds"] < 3600 and t.daemon_pid() == daemon.pid


def test_a_step_of_the_clock_lets_a_request_finish(t):
    start_with_wrong_clock(t, -YEAR)
    t.sweep("--hold", "--array", "1-30000", "true")
    requests = [("ping", {}), ("edit", {"select": {"all": True}, "priority": -1}),
                ("submit", {"command": ["true"], "cwd": "/", "hold": True})]
    with Wire(t.home) as wire:
        lines = (json.dumps({"v": 1, "op": op, "params": params}) for op, params in requests)
        wire.ask("\n".join(lines).encode())
        set_clock_off(t, 0)
        assert len(wire.receive()["result"]["changed"]) == 30000
    assert t.job(30000)["priority"] == -1
    assert -1 < age(t.job("last")["submitted_at"]) < 3600


def test_a_ci_job_outlasts_a_step_of_the_clock(ci):
    start_with_wrong_clock(ci.t, -YEAR)
    ci.start()
    job = ci.hold("echo ended")
    set_clock_off(ci.t, 0)
    assert ci.t.states() == ["running"]
    ci.await_polls()
    ci.open("gate")
    assert ci.outcome(job)[0] == "success" and ci.succeed("true")


def test_the_clock_goes_back_between_daemons(t):
    t.configure("machine: {cpus: 4, gpus: []}\nscheduling: {patience: 100ms}")
    start_with_wrong_clock(t, YEAR)
    t.occupy("-t", "1h")
    t.occupy("-c", 4)
    t("daemon", "stop")
    eventually(lambda: "job 2" in t("submit", "--dry-run", "true").stdout)  # room is kept for it


def test_a_reboot_with_jobs_running_and_queued(t):
    t.submit("--retries", 1, "--shell", "echo 1 >> tally; [ -e booted ] || exec sleep 600")
    t.submit("-c", 3, "--shell", "echo 2 >> tally; exec sleep 600")
    t.submit("--after-any", 2, "--shell", "echo 3 >> tally")
    t.submit("--hold", "true")
    t.submit("--shell", "echo 5 >> tally")
    eventually(lambda: (t.dir / "tally").exists() and len((t.dir / "tally").read_text()) == 4)
    shims = [t.shim_of(job) for job in (1, 2)]
    commands = [int(open(f"/proc/{shim}/task/{shim}/children").read()) for shim in shims]
    cgroups = {folder for job in (1, 2) if t.json("status")["enforcement"]["level"] != "advisory"
               for folder in t.cgroups_of(job).values() if folder}
    t.kill_daemon()
    for pid in shims + commands:
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not is_alive(pid))
    for folder in cgroups:
        with suppress(OSError):
            folder.rmdir()
    with closing(sqlite3.connect(t.home / "tessel.db")) as database, database:
        database.execute("UPDATE attempts SET handle = 'another boot'")
    t.open("booted")
    t("wait", 1, 3, 5)
    assert t.states() == ["done", "failed", "done", "held", "done"] and t.reason(2) == "lost"
    assert sorted((t.dir / "tally").read_text().split()) == ["1", "1", "2", "3", "5"]


def test_new_programs_under_a_running_daemon(t):
    def install():
        for part in ("bin", "libexec"):
            shutil.copytree(BUILD / part, t.dir / "prefix" / part)

    install()
    t.program = str(t.dir / "prefix/bin/tessel")
    t.submit("-c", 2, "--shell", f"{until('last')}; exit 3")
    run = t.spawn("run", "--shell", f"echo $$ > pid; {until('last')}; exit 4")
    t.pid_in("pid")
    old = t.daemon_pid()
    with Wire(t.home) as wire:
        shutil.rmtree(t.dir / "prefix")
        wire.call("submit", command=["/bin/true"], cwd="/")
    install()
    t("wait", 3)
    t("config", "reload")
    assert t.json("report")["total"]["jobs"] == 3 and t.daemon_pid() == old
    t("daemon", "stop")
    assert t.finish("true")["state"] == "done"
    t.open("last")
    t("wait", 1, status=3)
    assert run.wait(PATIENCE) == 4


def test_a_working_directory_that_goes_while_a_job_waits(t):
    (t.dir / "work").mkdir()
    job = t.submit("--hold", "touch", "ran", cwd=t.dir / "work")
    (t.dir / "work").rmdir()
    t("release", job)
    reason = t.outcome(job)["reason"]
    assert reason["code"] == "start_failed" and f"cannot enter {t.dir}/work" in reason["text"]
    (t.dir / "work").mkdir()
    t("retry", job)
    assert t.outcome(job)["state"] == "done" and (t.dir / "work/ran").exists()


@pytest.mark.parametrize("successor", ["", "bob:x:60101:60101::/:/bin/sh\n"])
def test_a_user_who_goes_while_a_job_waits(shared, successor):
    users, others = shared.dir / "passwd", open("/etc/passwd").read()
    users.write_text(others + "ann:x:60101:60101::/:/bin/sh\n")
    with mounted("/etc/passwd", "--bind", users):
        shared("daemon", "start")
        ann = shared.as_user(60101)
        assert ann.finish("true")["state"] == "done"
        job = ann.submit("--hold", "--notify", "touch told", "touch", "ran")
        users.write_text(others + successor)
        shared("release", job)
        assert "its owner, ann, has been deleted" in shared.outcome(job)["reason"]["text"]
        eventually(lambda: f"job {job}: its --notify command is not run"
                   in (shared.home / "daemon.log").read_text())
        assert not list(ann.dir.iterdir())
        assert not successor or ann.finish("true")["state"] == "done"
        shared.close()


def test_clients_that_stall_vanish_or_babble(t):
    t("daemon", "start")
    pid, rng = t.daemon_pid(), random.Random(11)
    with ExitStack() as stack:
        silent, halfway, deaf = (stack.enter_context(Wire(t.home)) for _ in range(3))
        halfway.socket.sendall(b'{"v": 1, "op": "sub')
        deaf.call("subscribe")
        for number in range(100):
            with Wire(t.home) as wire:
                request = b'{"v": 1, "op": "list"}\n' * 50
                wire.socket.sendall(rng.randbytes(2000) if number % 2 else
                                    request[:rng.randrange(len(request))])
        t("cancel", t.sweep("--hold", "--array", "1-3000", "true"))
        assert t("run", "echo", "hi").stdout == "hi\n"
        assert silent.call("ping")["result"]["pid"] == pid
    eventually(lambda: len(os.listdir(f"/proc/{pid}/fd")) < 40)


def test_descriptors_run_out_and_come_back(t):
    t.submit("-c", 4, "--shell", f"{until('gate')}; exit 3")
    ids = t.sweep("--array", "1-8", "--shell", "echo $TESSEL_JOB_ID >> tally")
    daemon, shim = t.daemon_pid(), t.shim_of(1)
    with Wire(t.home) as wire:
        wire.call("ping")
        limits = resource.prlimit(daemon, resource.RLIMIT_NOFILE)
        resource.prlimit(daemon, resource.RLIMIT_NOFILE, (3, limits[1]))
        t.open("gate")
        eventually(lambda: '"outcome"' in (t.home / "attempts/1.1").read_text() or
                   not is_alive(shim))
        for _ in range(3):
            wire.call("ping")
        resource.prlimit(daemon, resource.RLIMIT_NOFILE, limits)
    t("wait", 1, status=3)
    t("wait", ids)
    assert sorted((t.dir / "tally").read_text().split()) == list("23456789")


def test_a_notice_is_no_part_of_the_job_that_submitted(t):
    t.submit("--shell", f"tessel submit --notify 'tessel run true' true; {until('gate')}")
    eventually(lambda: t.states() == ["running", "done", "done"])
