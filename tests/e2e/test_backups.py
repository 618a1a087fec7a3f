"""A database that goes back in time must not run again what has run since."""
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from harness import ROOT, eventually, is_alive, until


def stop(t):
    pid = t.daemon_pid()
    t("daemon", "stop")
    eventually(lambda: not is_alive(pid))


def tally(t):
    return (t.dir / "tally").read_text().split()


RESTORES = {
    "the database": "cp backup/tessel.db home/",
    "the database, in a new folder": "rm -r home; mkdir home; cp backup/{tessel.db,*.yaml} home/",
    "the folder": "rm -r home; cp -a backup home",
    "the folder, without its times": "cp backup/{tessel.db,progress,stamp-*} home/",
    "what has changed": "cp -a backup/{tessel.db,progress} home/",
}


@pytest.mark.parametrize("restore", RESTORES)
def test_jobs_that_may_have_run_are_held(t, restore):
    t.submit("-c", 4, "--retries", 1, "--shell", f"echo $$ > pid; {until('gate')}; echo 1 >> tally")
    t.submit("-o", "/dev/null", "--shell", "echo 2 >> tally")
    t.submit("--shell", "echo 3 >> tally")
    t.pid_in("pid")
    stop(t)
    t.bash("cp -a home backup")
    t("cancel", 3)
    t.open("gate")
    t("wait", 1, 2)
    stop(t)

    t.bash(RESTORES[restore])
    t.finish("-c", 4, "true")
    assert t.states()[:3] == ["held"] * 3 and tally(t) == ["1", "2"]
    stop(t)
    assert "restored from a backup" in t("why", 2).stdout
    assert "3 jobs are held" in t("status").stdout
    t("release", 3)
    t("wait", 3)
    t("cancel", 1, 2)
    assert tally(t) == ["1", "2", "3"] and t.json("status")["notes"] == []


def test_a_backup_of_a_live_database_is_told_too(t):
    t.submit("-c", 4, "--shell", until("gate"))
    t.submit("--shell", "echo 2 >> tally")
    with closing(sqlite3.connect(t.home / "tessel.db")) as db:
        db.execute("VACUUM INTO ?", [str(t.dir / "copy.db")])
    t.open("gate")
    t("wait", 2)
    stop(t)
    shutil.copy(t.dir / "copy.db", t.home / "tessel.db")
    assert t.state(2) == "held" and tally(t) == ["2"]


def test_a_job_that_was_held_already_says_so(t):
    t.submit("--hold", "true")
    stop(t)
    t.bash("cp -a home backup; rm -r home; mv backup home")
    assert "was held already when the database was restored" in t("why", 1).stdout
    stop(t)
    assert "was held already" in t("why", 1).stdout and "1 job is held" in t("status").stdout


@pytest.mark.parametrize("copied", [True, False])
def test_a_folder_from_before_there_were_stamps(bare, copied):
    bare.home.mkdir()
    bare.execute(["tar", "-xf", ROOT / "tests/formats/0.1.0-format-4/state.tar.gz", "-C", "home"])
    if bare.execute(["stat", "-c", "%W", "home"]).stdout == "0\n":
        pytest.skip("this file system keeps no time of birth")
    with closing(sqlite3.connect(bare.home / "tessel.db")) as db, db:
        submitted_at = int(time.time()) + (-3600 if copied else 1)
        db.execute("UPDATE jobs SET submitted_at = ?", [1000 * submitted_at])
        job, = db.execute("SELECT id FROM jobs WHERE state IN ('pending', 'held')").fetchone()
    assert ("restored from a backup" in bare("why", job).stdout) == copied


def test_restarts_new_modes_and_a_new_name_hold_nothing(t):
    t("drain")
    t.submit("true")
    stop(t)
    t("status")
    t.kill_daemon()
    t.bash("chmod -R go-w home; tar --atime-preserve -cf /dev/null home")
    t.home = t.home.rename(t.dir / "moved")
    t.env["TESSEL_HOME"] = str(t.home)
    assert t.state(1) == "pending"


@pytest.mark.parametrize("flushed", [False, True])
def test_jobs_that_ended_just_before_an_unclean_boot_are_flagged(t, flushed):
    for _ in range(2):
        t.finish("true")
    stop(t)
    with closing(sqlite3.connect(t.home / "tessel.db")) as db, db:
        db.execute("UPDATE progress SET boot = 'another'")
        db.execute("UPDATE jobs SET ended_at = ended_at - 600000 WHERE id = 1")
    if not flushed:
        (t.home / "progress").write_text("")
    assert t("why", 1).stdout == "job 1 succeeded\n"
    stop(t)
    assert ("may be incomplete" in t("why", 2).stdout) != flushed
    assert t.job(2)["files_may_be_incomplete"] != flushed


def test_notices_that_may_have_run_are_dropped_and_logged(t):
    line = f"echo >> begun; {until('gate')}; echo $TESSEL_JOB_ID >> tally"
    t("wait", t.sweep("--array", "1-8", "--notify", line, "true"))
    stop(t)
    t.bash("mkdir backup; cp home/tessel.db backup/; touch gate tally")
    t.finish("--notify", "touch last", "true")
    eventually(lambda: (t.dir / "last").exists() and not list((t.home / "notices").iterdir()))
    stop(t)
    t.bash("cp backup/tessel.db home/; rm last")
    t.finish("--notify", "touch last", "true")
    eventually((t.dir / "last").exists)
    assert len(tally(t)) == 8
    assert "job 8: its --notify command may have run" in (t.home / "daemon.log").read_text()
