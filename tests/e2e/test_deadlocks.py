"""Jobs that wait for jobs, and commands that wait for a daemon."""
import os
import signal

import pytest

from harness import PATIENCE, eventually, preloading, until

PARENT = f"{until('gate')}; tessel wait $(tessel submit true)"


def log_of(t, job):
    return t("logs", job).stdout


def test_parents_that_hold_every_cpu_are_told_of_the_cycle(t):
    parents = t.sweep("--array", "1-4", "--shell", PARENT)
    t.open("gate")
    t("wait", parents, status=1)
    failed, = t.json("ls", "--state", "failed")
    assert "this wait would never end" in (log := log_of(t, failed["id"]))
    assert f"job {failed['id']} waits for job" in log and "held by jobs 1, 2, 3, 4" in log
    t("wait", "5-8")


@pytest.mark.parametrize("needs", ["-g 10 --gpu-mix", "--after $TESSEL_JOB_ID"])
def test_other_cycles(ten, needs):
    job = ten.finish("-g", 1, "--shell", f"tessel wait $(tessel submit {needs} true)")
    assert job["exit_code"] == 1 and "job 1 waits for job 2, which" in log_of(ten, 1)


def test_a_users_limit_makes_a_cycle_too(bare):
    bare.configure("machine: {cpus: 4, gpus: []}\nlimits: {per_user: {running_jobs: 1}}")
    bare.open("gate")
    assert bare.finish("--shell", PARENT)["exit_code"] == 1 and "never end" in log_of(bare, 1)


def test_only_a_job_in_the_cycle_is_told(t):
    for other in (2, 1):
        t.submit("--shell", f"{until('gate')}; tessel wait {other} || true")
    t.submit("--shell", f"{until('gate')}; tessel wait 1")
    t.open("gate")
    t("wait", 1, 2, 3)
    assert sum("never end" in log_of(t, job) for job in (1, 2)) == 1


def test_a_wait_that_can_end_is_left_alone(t):
    """For as long as it takes to find a true cycle beside it."""
    t.submit("-c", 2, "--shell", until("room"))
    t.submit("--shell", "id=$(tessel submit -c 2 true); touch asked; tessel wait $id")
    eventually((t.dir / "asked").exists)
    line = "tessel wait $(tessel submit --after $TESSEL_JOB_ID true)"
    assert t.finish("--shell", line)["state"] == "failed" and t.state(2) == "running"
    t.open("room")
    t("wait", 2)


@pytest.mark.parametrize("command", [("ls",), ("submit", "true"), ("run", "true"),
                                     ("submit", "true", *["x" * 100000] * 9)], ids=range(4))
def test_a_command_says_that_the_daemon_is_suspended(t, command):
    t("daemon", "start")
    daemon = t.daemon_pid()
    os.kill(daemon, signal.SIGSTOP)
    try:
        client = t.spawn(*command)
        assert f"kill -CONT {daemon}" in first_remark(client)
    finally:
        os.kill(daemon, signal.SIGCONT)
    assert client.wait(PATIENCE) == 0


def first_remark(client):
    os.set_blocking(client.stderr.fileno(), False)
    return eventually(client.stderr.readline)


def test_so_does_one_that_was_already_waiting(t):
    job = t.submit("--shell", f"echo begun; {until('gate')}")
    client, daemon = t.spawn("logs", "-f", job), t.daemon_pid()
    assert client.stdout.readline() == "begun\n"
    os.kill(daemon, signal.SIGSTOP)
    try:
        assert "suspended" in first_remark(client)
    finally:
        os.kill(daemon, signal.SIGCONT)


def test_a_daemon_that_is_stuck_on_its_disk_is_remarked_on_and_still_cancels(t):
    t.foreground_daemon(**preloading("sync"), FAKE_SYNC_WAITS=str(t.dir / "stalled"))
    t.submit("--shell", "trap 'touch stopped; exit' TERM; echo $$ > pid; " + until("never"))
    t.pid_in("pid")
    t.open("stalled")
    try:
        client = t.spawn("cancel", 1)
        assert "has not answered" in first_remark(client)
        eventually((t.dir / "stopped").exists)
    finally:
        (t.dir / "stalled").unlink()
    assert client.wait(PATIENCE) == 0 and t.outcome(1)["state"] == "cancelled"


def test_following_a_log_is_a_wait_too(t):
    assert t.finish("-c", 4, "--shell", "tessel logs -f $(tessel submit true)")["exit_code"] == 1
    assert "this wait would never end" in log_of(t, 1)
