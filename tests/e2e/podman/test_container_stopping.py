"""In a container, a job is asked to stop, and has its -o file, as on the host."""
import json
import os
import signal
import sqlite3
from contextlib import closing

import pytest

from harness import eventually, is_alive, read_line, until
from occasions import CONFIG, OCCASIONS, bring_about, first_attempt, options_for
from rig import IMAGE, containers_of, declare_cards
from test_job_files import REOPENED, REOPENS

SAVER = ("trap 'sleep 0.5; echo saving && echo > saved; exit 3' TERM USR1; echo > up; "
         "while :; do sleep 600 & wait; done")


@pytest.fixture
def c(bare):
    declare_cards()
    bare.configure(CONFIG)
    (bare.dir / "saver").write_text(SAVER)
    return bare


def start(c, occasion, *words):
    job = c.submit(*options_for(occasion), "--image", IMAGE, *words)
    read_line(c.dir / "up")
    bring_about(c, job, occasion)
    return job


@pytest.mark.parametrize("occasion", OCCASIONS)
def test_a_pipeline_is_spared_while_its_program_saves(c, occasion):
    job = start(c, occasion, "sh", "-c", "bash saver | cat")
    first_attempt(c, job)
    assert (c.dir / "saved").exists() and "saving" in c("logs", job).stdout


def test_the_first_process_alone_gets_the_chosen_signal(c):
    first = "trap 'sleep 1; test -e saved; exit $((4 + $?))' USR1; bash saver & wait"
    job = start(c, "preempt", "--signal-first", "--preempt-signal", "USR1", "sh", "-c", first)
    assert first_attempt(c, job)["exit_code"] == 5


def test_a_victim_that_ignores_the_signal_and_succeeds_is_done(c):
    job = start(c, "preempt", "bash", "-c", f"trap '' TERM; echo > up; {until('gate')}; sleep 1")
    eventually(lambda: c.reason(job) == "preempting")
    c.open("gate")
    assert first_attempt(c, job)["reason"] is None and c.state(job) == "done"


@pytest.mark.parametrize("uid", [0, 60101])
def test_opening_its_output_again_wipes_nothing(shared, uid):
    shared.configure(f"containers: {{shared_images: ['{IMAGE}']}}")
    shared("daemon", "start")
    user = shared.as_user(uid)
    user.finish("--image", IMAGE, "-o", "out", "--retries", 1, "sh", "-c", REOPENS)
    assert (user.dir / "out").read_text() == REOPENED
    assert os.stat(user.dir / "out").st_uid == uid


def test_a_services_container_goes_after_a_reboot(c):
    job = c.submit("--image", IMAGE, "--service", f"{IMAGE},command=sleep 600", "sh", "saver")
    read_line(c.dir / "up")
    lines = map(json.loads, (c.home / f"attempts/{job}.1").read_text().split())
    (mark,) = (line["mark"] for line in lines if "mark" in line)
    shim, keeper = mark["shim"]["pid"], mark["first"]["pid"]
    c.kill_daemon()
    os.kill(shim, signal.SIGSTOP)
    for pid in (keeper, shim):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(shim))
    assert containers_of(shim)
    with closing(sqlite3.connect(c.home / "tessel.db")) as database, database:
        database.execute("UPDATE attempts SET handle = 'another boot'")
    assert c.reason(job) == "lost"
    eventually(lambda: not containers_of(shim))
