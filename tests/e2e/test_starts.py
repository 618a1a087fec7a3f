"""Starts are readied during their commit's sync, in a process that may share its memory."""
import fcntl
import os
import signal
from contextlib import contextmanager, suppress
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
    """Its syncs wait while the file "slow" exists, and fail while "failing" does."""
    t.foreground_daemon(**preloading("sync"), FAKE_SYNC_WAITS=str(t.dir / "slow"),
                        FAKE_SYNC_FAILS=str(t.dir / "failing"))
    t("run", "true")
    t("wait", 1)
    yield t
    for name in ("slow", "failing"):
        (t.dir / name).unlink(missing_ok=True)


def run_up_to_the_gate(disk):
    """Returns the client, and the process that is to become the command."""
    disk.open("slow")
    client = disk.spawn("run", "--shell", f"{ONCE}; {until('gate')}", process_group=0)
    (waiting,) = eventually(lambda: children_of(client.pid))
    eventually(lambda: process_state(waiting) == "S")
    return client, waiting


def test_run_is_readied_during_the_sync_and_runs_after_it(disk):
    client, waiting = run_up_to_the_gate(disk)
    assert os.readlink(f"/proc/{waiting}/exe").endswith("/tessel") and tally(disk) == []
    (disk.dir / "slow").unlink()
    disk.open("gate")
    assert client.wait(PATIENCE) == 0 and tally(disk) == ["ran"]


def test_a_readied_run_whose_sync_fails_runs_once_after_the_cure(disk):
    client, waiting = run_up_to_the_gate(disk)
    disk.open("failing")
    disk.open("gate")
    (disk.dir / "slow").unlink()
    assert "check its disk" in client.stderr.readline()
    assert not is_alive(waiting) and tally(disk) == []
    (disk.dir / "failing").unlink()
    assert client.wait(PATIENCE) == 0
    assert disk.states() == ["done", "done"] and tally(disk) == ["ran"]


def test_a_readied_job_whose_sync_fails_runs_once_after_the_cure(disk):
    disk.submit("-c", 4, "--shell", until("gate"))
    job = disk.submit("--shell", f"test ! -e failing && {ONCE}")
    shim = disk.shim_of(2)
    disk.open("failing")
    disk.open("gate")
    eventually(lambda: not is_alive(shim) and "check its disk" in disk("ls", status=None).stderr)
    (disk.dir / "failing").unlink()
    assert (disk.outcome(job)["state"], disk.job(job)["attempt"]) == ("done", 1)
    assert tally(disk) == ["ran"]


def test_a_readied_job_whose_process_is_killed_runs_once(disk):
    disk.submit("-c", 4, "--shell", until("gate"))
    job = disk.submit("--shell", ONCE)
    daemon = disk.daemon_pid()
    first_shim = disk.shim_of(2)
    (first,) = children_of(first_shim)
    disk.open("slow")
    disk.open("gate")

    def readied():
        with suppress(OSError):
            return [pid for shim in children_of(daemon) for pid in children_of(shim)
                    if pid != first]
    os.kill(eventually(readied)[0], signal.SIGKILL)
    (disk.dir / "slow").unlink()
    assert disk.outcome(job)["state"] == "done" and tally(disk) == ["ran"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_signalled_at_the_gate_dies_of_it(disk, number):
    client, waiting = run_up_to_the_gate(disk)
    os.killpg(client.pid, number)
    assert client.wait(PATIENCE) == -number
    (disk.dir / "slow").unlink()
    assert disk.outcome(2)["state"] != "done" and not is_alive(waiting) and tally(disk) == []


def test_a_run_whose_process_alone_is_killed_at_the_gate_says_so(disk):
    client, waiting = run_up_to_the_gate(disk)
    os.kill(waiting, signal.SIGKILL)
    (disk.dir / "slow").unlink()
    assert client.wait(PATIENCE) == -signal.SIGKILL
    assert (disk.outcome(2)["signal"], tally(disk)) == (signal.SIGKILL, [])


def test_a_run_that_is_suspended_at_the_gate_stops_whole_and_goes_on(disk):
    client, waiting = run_up_to_the_gate(disk)
    os.killpg(client.pid, signal.SIGTSTP)
    (disk.dir / "slow").unlink()
    eventually(lambda: process_state(client.pid) == process_state(waiting) == "T")
    os.killpg(client.pid, signal.SIGCONT)
    disk.open("gate")
    assert client.wait(PATIENCE) == 0 and tally(disk) == ["ran"]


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
        first = eventually(lambda: children_of(shim))
        eventually(lambda: children_of(shim) not in ([], first) or process_state(shim) == "S")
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
