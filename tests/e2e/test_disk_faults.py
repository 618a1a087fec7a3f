"""Disks that fill up or stop taking writes, and databases that are damaged."""
import os
import resource
import sqlite3
from contextlib import closing, suppress

import pytest

from harness import PATIENCE, eventually, is_alive, preloading, until
from mounts import mount, mounted

UNLIMITED = resource.RLIM_INFINITY


def fill(folder):
    with open(folder / "filler", "ab", buffering=0) as file, suppress(OSError):
        while file.write(bytes(4096)):
            pass


def small_disk(t, folder):
    t("daemon", "stop")
    folder.mkdir(exist_ok=True)
    with mounted(folder, "-t", "tmpfs", "-o", "size=8m,mode=700", "small"):
        t.configure("machine: {cpus: 2, gpus: []}")
        yield folder
        (folder / "filler").unlink(missing_ok=True)
        t.close()


@pytest.fixture
def state_disk(bare):
    yield from small_disk(bare, bare.home)


@pytest.fixture
def log_disk(t):
    yield from small_disk(t, t.home / "logs")


def start_work(t):
    """Two jobs that end when the gate opens, a third behind them, and a client that waits."""
    t.submit("--shell", f"echo $$ > one; {until('gate')}; echo 1 >> tally; exit 3")
    run = t.spawn("run", "--shell", f"echo $$ > two; {until('gate')}; echo 2 >> tally; exit 4")
    pids = [t.pid_in("one"), t.pid_in("two")]
    t.submit("-c", 2, "--shell", "echo 3 >> tally")
    return run, pids


def tally(t):
    return sorted((t.dir / "tally").read_text().split())


def assert_refused(t):
    for command, status in (("submit", 1), ("run", 125)):
        done = t(command, "touch", "refused", "x" * 100000, status=status)
        assert done.stdout == "" and "check its disk" in done.stderr


def assert_all_recovers(t):
    """With no command to prompt it."""
    eventually(lambda: tally(t) == ["1", "2", "3"])
    t("wait", 3)
    assert [(job["exit_code"], job["attempt"]) for job in t.jobs()] == [(3, 1), (4, 1), (0, 1)]
    assert t.finish("true")["state"] == "done" and not (t.dir / "refused").exists()


def test_a_full_disk_under_the_state(bare, state_disk):
    run, pids = start_work(bare)
    fill(state_disk)
    assert_refused(bare)
    assert all(map(is_alive, pids))
    bare.open("gate")
    assert run.wait(PATIENCE) == 4
    eventually(lambda: tally(bare)[:2] == ["1", "2"])
    (state_disk / "filler").unlink()
    assert_all_recovers(bare)


@pytest.mark.parametrize("daemon", ["runs", "is stopped", "is killed after"])
def test_the_job_that_fills_the_disk_can_be_seen_and_stopped(bare, state_disk, daemon):
    filler = bare.submit("-c", 2, "--retries", 3, "--shell",
                         f"trap 'touch signalled' USR1; echo begun; {until('go')}; while :; do "
                         f"head -c 9M /dev/zero >> {state_disk}/filler; touch full; sleep 0.05; "
                         "done 2>/dev/null")
    dropped, kept = (bare.submit("touch", name) for name in ("dropped", "kept"))
    eventually(lambda: bare("logs", filler).stdout == "begun\n")
    if daemon == "is stopped":
        bare("daemon", "stop")
    bare.open("go")
    eventually((bare.dir / "full").exists)

    bare("cancel", dropped)
    assert "check its disk" in bare("status").stdout
    assert bare.states() == ["running", "cancelled", "pending"]
    assert bare("logs", filler).stdout == "begun\n"
    bare("signal", "USR1", filler)
    eventually((bare.dir / "signalled").exists)
    bare("cancel", filler)
    assert bare.outcome(filler)["state"] == "cancelled" and bare.reason(kept) == "cannot_start"
    assert_refused(bare)

    if daemon == "is killed after":
        bare.kill_daemon()
    (state_disk / "filler").unlink()
    bare("wait", kept)
    assert bare.states() == ["cancelled", "cancelled", "done"]
    assert not (bare.dir / "dropped").exists()
    bare("retry", dropped)
    bare("daemon", "stop")
    bare("wait", dropped)


def test_a_disk_that_stops_taking_writes_under_open_files(bare):
    bare.configure("machine: {cpus: 2, gpus: []}")
    run, pids = start_work(bare)
    daemon, shim = bare.daemon_pid(), bare.shim_of(1)
    for pid in (daemon, shim):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, UNLIMITED))
    assert_refused(bare)
    waiter = bare.spawn("wait", 1)
    bare.open("gate")
    assert run.wait(PATIENCE) == 4
    eventually(lambda: not is_alive(pids[0]))
    eventually(lambda: "check its disk" in bare("daemon", "status").stderr)
    assert "check its disk" in bare("status").stdout and len(bare.jobs()) == 3
    for pid in (daemon, shim):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
    assert_all_recovers(bare)
    assert waiter.wait(PATIENCE) == 3 and bare.daemon_pid() == daemon


def test_a_daemon_that_waits_for_its_disk_can_be_stopped(t):
    t.bash("ulimit -f 0; tessel daemon start")
    pid = t.daemon_pid()
    assert "check its disk" in t("submit", "true", status=1).stderr
    t("daemon", "stop")
    eventually(lambda: not is_alive(pid))
    assert t.finish("true")["id"] == 1


def test_a_read_only_state_folder(bare, state_disk):
    held = bare.submit("--hold", "true")
    pid = bare.daemon_pid()
    bare("daemon", "stop")
    eventually(lambda: not is_alive(pid))
    mount("-o", "remount,ro", state_disk)
    assert "Read-only file system" in bare("submit", "true", status=1).stderr
    mount("-o", "remount,rw", state_disk)
    bare("release", held)
    bare("wait", held)


def test_a_full_disk_under_the_logs(t, log_disk):
    job = t.submit("--shell", f"echo one; {until('a')}; head -c 1000000 /dev/zero; echo $$ > pid; "
                              f"{until('b')}; echo two; exit 3")
    eventually(lambda: t("logs", job).stdout == "one\n")
    fill(log_disk)
    t.open("a")
    t.pid_in("pid")
    (log_disk / "filler").unlink()
    t.open("b")
    t("wait", job, status=3)
    log = t("logs", job).stdout
    assert "bytes of output are missing here: No space left" in log and log.endswith("two\n")


def test_a_read_only_disk_under_the_logs(t, log_disk):
    mount("-o", "remount,ro", log_disk)
    job = t.submit("echo", "hi")
    eventually(lambda: "Read-only file system" in t("why", job).stdout)
    mount("-o", "remount,rw", log_disk)
    assert t.outcome(job)["attempt"] == 1 and t("logs", job).stdout == "hi\n"


def test_gigabytes_of_log_are_capped_and_hold_nobody_up(t):
    t.configure("machine: {cpus: 4, gpus: []}\nlimits: {per_user: {log_space: 10M}}")
    job = t.submit("--shell", f"head -c 3G /dev/zero; echo end; echo $$ > pid; {until('gate')}")
    t("run", "true")
    t.pid_in("pid")
    shim_memory = int(open(f"/proc/{t.shim_of(job)}/statm").read().split()[1]) * 4096
    t.open("gate")
    assert os.path.getsize(t.outcome(job)["log"]) < 11 << 20 and shim_memory < 1 << 30
    assert t("logs", job).stdout.endswith("end\n")


def test_a_log_of_gigabytes_is_read_from_its_end(t):
    job = t.finish("echo", "first")
    with open(job["log"], "ab") as log:
        log.truncate(100 << 30)
        log.write(b"\nlast\n")
    assert t("logs", "-n", 1, job["id"]).stdout == "last\n"
    os.unlink(job["log"])


def overwrite_pages(path):
    with open(path, "r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * (path.stat().st_size - 8192))


def drop_a_table(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("DROP TABLE drains")


@pytest.mark.parametrize("damage", [
    overwrite_pages, drop_a_table, lambda path: os.truncate(path, 10000),
    lambda path: path.write_text("not a database" * 99)], ids=range(4))
def test_a_damaged_database_is_kept(t, damage):
    t.submit("--shell", f"echo $$ > pid; {until('gate')}; exit 3")
    pid, path = t.pid_in("pid"), t.home / "tessel.db"
    t("daemon", "stop")
    sound = path.read_bytes()
    damage(path)
    damaged = path.read_bytes()
    assert "is damaged" in (text := t("submit", "true", status=1).stderr) and "backup" in text
    assert path.read_bytes() == damaged and is_alive(pid)
    t.open("gate")
    path.write_bytes(sound)
    t("wait", 1, status=3)


@pytest.mark.parametrize("lose", [os.unlink, lambda path: os.truncate(path, 0)], ids=range(2))
def test_starting_afresh_keeps_the_old_logs_and_jobs(t, lose):
    t.finish("echo", "precious")
    t.submit("--shell", f"echo $$ > pid; {until('gate')}; echo old >> order")
    t.pid_in("pid")
    t("daemon", "stop")
    lose(t.home / "tessel.db")
    (t.home / "logs/60101.lock").touch()
    assert t.submit("--shell", "echo new >> order") == 3
    eventually(lambda: "job 2 still runs" in t("why", 3).stdout)
    t.open("gate")
    t("wait", 3)
    assert (t.dir / "order").read_text() == "old\nnew\n"
    assert (t.home / "logs/0/1.1.log").read_text() == "precious\n"


def test_a_job_that_was_refused_for_a_failed_sync_never_runs(t):
    t.foreground_daemon(**preloading("sync"), FAKE_SYNC_FAILS=str(t.dir / "failing"))
    t.finish("true")
    t.open("failing")
    assert_refused(t)
    (t.dir / "failing").unlink()
    eventually(lambda: t.json("status")["notes"] == [])
    t.finish("true")
    assert t.states() == ["done", "done"] and not (t.dir / "refused").exists()
