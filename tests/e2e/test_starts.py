"""The moments between the decision to start a job and its command's first step."""
import ctypes
import fcntl
import os
import signal
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from harness import PATIENCE, Wire, eventually, is_alive, preloading, process_state, until

ONCE = "echo ran >> tally"
LEASE_BREAK_S = int(Path("/proc/sys/fs/lease-break-time").read_text())


def tally(t):
    path = t.dir / "tally"
    return path.read_text().split() if path.exists() else []


def children_of(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


@pytest.fixture
def disk(t):
    """Its syncs fail while the file "failing" exists."""
    t.foreground_daemon(**preloading("sync"), FAKE_SYNC_FAILS=str(t.dir / "failing"))
    t("run", "true")
    t("wait", 1)
    yield t
    (t.dir / "failing").unlink(missing_ok=True)


def test_a_run_whose_sync_fails_is_refused_and_never_runs(disk):
    disk.open("failing")
    assert "check its disk" in disk("run", "--shell", ONCE, status=125).stderr
    (disk.dir / "failing").unlink()
    eventually(lambda: disk("run", "true", status=None).returncode == 0)
    assert tally(disk) == []


def test_a_job_whose_start_is_not_synced_runs_once_after_the_cure(disk):
    disk.submit("-c", 4, "--shell", until("gate"))
    job = disk.submit("--shell", f"test ! -e failing && {ONCE}")
    shim = disk.shim_of(2)
    disk.open("failing")
    disk.open("gate")
    eventually(lambda: not is_alive(shim) and "check its disk" in disk("status").stdout)
    (disk.dir / "failing").unlink()
    assert (disk.outcome(job)["state"], disk.job(job)["attempt"]) == ("done", 1)
    assert tally(disk) == ["ran"]


@contextmanager
def traced(pid):
    """Stops it as a debugger does. A shim would undo a SIGSTOP, or give up on a stopped client."""
    seize, interrupt, detach = 0x4206, 0x4207, 17
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(seize, pid, None, None) != 0:
        pytest.skip("no right to trace")
    ptrace(interrupt, pid, None, None)
    eventually(lambda: process_state(pid) == "t")
    try:
        yield
    finally:
        ptrace(detach, pid, None, None)


@contextmanager
def run_at_the_gate(t):
    """Gives the client, and the process that is to become the command of job 1."""
    def shim_that_awaits_client():
        with suppress(OSError):
            return [pid for pid in children_of(daemon.pid)
                    if record in map(os.readlink, Path(f"/proc/{pid}/fd").iterdir())
                    and process_state(pid) == "S"]

    daemon = t.foreground_daemon()
    record = str(t.home.resolve() / "attempts/1.1")
    client = t.spawn("run", "--hold", "--shell", f"{ONCE}; {until('gate')}", process_group=0)
    t.await_job(1, "held")
    with ExitStack() as stack:
        with traced(client.pid):
            t("release", 1)
            stack.enter_context(traced(*eventually(shim_that_awaits_client)))
        (waiting,) = eventually(lambda: children_of(client.pid))
        eventually(lambda: process_state(waiting) == "S")
        yield client, waiting


def test_a_run_waits_at_the_gate_for_its_shim(t):
    with run_at_the_gate(t) as (client, waiting):
        assert os.readlink(f"/proc/{waiting}/exe").endswith("/tessel") and tally(t) == []
    t.open("gate")
    assert client.wait(PATIENCE) == 0 and tally(t) == ["ran"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_signalled_at_the_gate_dies_of_it(t, number):
    with run_at_the_gate(t) as (client, waiting):
        os.killpg(client.pid, number)
        assert client.wait(PATIENCE) == -number
    assert t.outcome(1)["state"] != "done" and not is_alive(waiting) and tally(t) == []


def test_a_run_whose_process_alone_is_killed_at_the_gate_says_so(t):
    with run_at_the_gate(t) as (client, waiting):
        os.kill(waiting, signal.SIGKILL)
    assert client.wait(PATIENCE) == -signal.SIGKILL
    assert (t.outcome(1)["signal"], tally(t)) == (signal.SIGKILL, [])


def test_a_run_that_is_suspended_at_the_gate_stops_whole_and_goes_on(t):
    with run_at_the_gate(t) as (client, waiting):
        os.killpg(client.pid, signal.SIGTSTP)
    eventually(lambda: process_state(client.pid) == process_state(waiting) == "T")
    os.killpg(client.pid, signal.SIGCONT)
    t.open("gate")
    assert client.wait(PATIENCE) == 0 and tally(t) == ["ran"]


@contextmanager
def hanging_program(t):
    """As on a file server that does not answer: opening it waits for this lease to end."""
    path = t.dir / "program"
    path.write_text(f"#!/bin/sh\n{ONCE}\n")
    path.chmod(0o755)
    with open(path, "rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError as error:
            pytest.skip(f"no lease: {error}")
        yield path


def test_a_program_that_is_slow_to_open_runs_once(t):
    with hanging_program(t) as program:
        job = t.submit(program)
        shim = t.shim_of(job)
        (first,) = eventually(lambda: children_of(shim))
        eventually(lambda: process_state(first) == "S")
    assert t.outcome(job)["state"] == "done" and tally(t) == ["ran"]


def test_a_program_that_never_opens_keeps_its_time_limit(t, how):
    with hanging_program(t) as program:
        job, _ = t.begin(how, "-t", "1s", program)
        assert t.outcome(job)["reason"]["code"] == "time_limit"
    assert tally(t) == []


def test_a_signal_to_run_alone_does_not_wait_for_a_program_that_is_slow_to_open(t):
    with hanging_program(t) as program:
        job, client = t.begin("run", program)
        t.shim_of(job)
        client.terminate()
        assert client.wait(LEASE_BREAK_S - 5) == -signal.SIGTERM
    assert tally(t) == []


def test_a_job_leaves_its_shim_as_it_was(t):
    def settings(pid):
        files = ("limits", "cgroup", "oom_score_adj")
        return [os.getpriority(os.PRIO_PROCESS, pid), os.sched_getaffinity(pid),
                os.readlink(f"/proc/{pid}/cwd"),
                *(Path(f"/proc/{pid}/{name}").read_text() for name in files)]

    t("daemon", "start")
    t.bash("ulimit -n 99; nice tessel submit --shell 'echo $$ > pid; exec sleep 600'")
    t.pid_in("pid")
    assert settings(t.shim_of(1)) == settings(t.daemon_pid())


def test_a_run_that_is_cancelled_as_it_starts_says_so(t):
    for job in range(1, 31):
        client = t.spawn("run", "--hold", "sleep", 600)
        t.await_job(job, "held")
        with Wire(t.home) as wire:
            for op in ("release", "cancel"):
                assert "result" in wire.call(op, select={"ids": [job]})
        assert "cancelled" in client.communicate(timeout=PATIENCE)[1]
