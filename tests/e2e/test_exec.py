"""`tessel exec`, and exclusive cores as far as any machine and level can show them."""
import os
import signal

import pytest

from harness import PATIENCE, eventually, until


def test_exec_has_the_jobs_variables_and_the_callers_terminal(ten):
    job = ten.occupy("-g", 2, "-c", 4, "--scratch", "1M")
    script = 'read line; echo $line $TESSEL_JOB_ID $TESSEL_GPUS $MINE; test -d "$TMPDIR"; exit 3'
    done = ten("exec", "last", "--", "sh", "-c", script, input="in\n", env={"MINE": "x"}, status=3)
    assert done.stdout == f"in {job} 4,5 x\n"
    assert ten("exec", job, input="tessel run printenv TESSEL_JOB_ID").stdout == f"{job}\n"
    ten("exec", job, "no-such-program", status=127)
    assert ten.state(job) == "running" and len(ten.jobs()) == 1


def test_what_entered_ends_with_the_job(t):
    job = t.submit("--shell", until("gate"))
    guest = t.spawn("exec", job, "sh", "-c", "echo in; exec env -i sleep 600")
    assert guest.stdout.readline() == "in\n"
    t.open("gate")
    assert t.outcome(job)["state"] == "done"
    assert guest.wait(PATIENCE) == -signal.SIGTERM


def test_only_one_running_job_can_be_entered(t):
    held = t.submit("--hold", "true")
    for words, part in (([held], "held"), ([9], "no job 9"), (["1-2"], "one job"), ([], "which")):
        assert part in t("exec", *words, status=125).stderr


@pytest.mark.parametrize("needs, part", [
    ("--exclusive-cores", "needs --mem"),
    ("--exclusive-cores -m 1G -c 1.5", "whole CPUs"),
    ("-c 2 --cpu-limit 1", "below --cpus"),
])
def test_cpu_needs_that_contradict(t, needs, part):
    assert part in t("submit", *needs.split(), "true", status=2).stderr


def test_a_cpu_limit_lowers_the_default(t):
    assert t.finish("--cpu-limit", "0.25", "true")["needs"]["cpus"] == 0.25


def test_others_leave_an_exclusive_core_and_come_back(bare, how):
    bare.configure("")
    everything = set(bare.finish("true")["granted"]["cpus"])
    if bare.json("status")["cpus"]["total"] < 2:
        pytest.skip("this machine has one CPU")
    sharer = bare.submit("--shell", "echo $$ > sharer; exec sleep 600")
    pid = bare.pid_in("sharer")
    job, _ = bare.begin(how, "--exclusive-cores", "-m", "64M",
                        "--shell", "echo $$ > own; exec sleep 600")
    own = os.sched_getaffinity(bare.pid_in("own"))
    assert bare.job(job)["granted"]["cpus"] == list(own) and len(own) == 1
    assert set(bare.job(sharer)["granted"]["cpus"]) == everything - own
    eventually(lambda: os.sched_getaffinity(pid) == everything - own)
    bare.kill_daemon()
    bare.end(job)
    eventually(lambda: os.sched_getaffinity(pid) == everything)
