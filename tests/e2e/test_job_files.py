"""A job's log, -o file and scratch folder, on disks that hang, fill up and lose power."""
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from harness import Tessel, eventually, is_alive, read_line, until
from mounts import mounted

MACHINE = "machine: {{cpus: 4, mem: 8G, gpus: [], scratch: {{dir: '{}', size: 1G}}}}\n"


class Disk:
    """A real ext4, which by itself writes nothing back for half a minute."""

    def __init__(self, image, folder):
        self.image, self.folder = image, folder

    @contextmanager
    def hung(self):
        assert os.path.ismount(self.folder)  # or it would freeze the machine's own disk
        subprocess.run(["/sbin/fsfreeze", "--freeze", self.folder], check=True)
        try:
            yield
        finally:
            subprocess.run(["/sbin/fsfreeze", "--unfreeze", self.folder], check=True)

    def after_power_cut(self, path):
        """What the file holds on a copy of the device; None if it is not there."""
        copy, place = self.image.with_name("copy"), self.image.with_name("recovered")
        place.mkdir(exist_ok=True)
        shutil.copyfile(self.image, copy)
        with mounted(place, "-o", "loop", copy):
            found = place / Path(path).relative_to(self.folder)
            text = found.read_text() if found.exists() else None
        copy.unlink()
        return text


@contextmanager
def disk_at(t, folder):
    if not os.access("/dev/loop-control", os.W_OK):
        pytest.skip("only root has loop devices")
    image = t.dir / "image"
    folder.mkdir(exist_ok=True)
    subprocess.run(["/sbin/mkfs.ext4", "-qF", image, "16M"], check=True, capture_output=True)
    with mounted(folder, "-o", "loop,commit=600", image):
        folder.chmod(0o700)
        t.configure(MACHINE.format(folder) + "scheduling: {kill_after: 1s}")
        yield Disk(image, folder)
        t.close()


@pytest.fixture
def state_disk(bare):
    with disk_at(bare, bare.home) as disk:
        yield disk


@pytest.fixture
def work_disk(bare):
    with disk_at(bare, bare.dir / "work") as disk:
        yield disk


def test_the_log_of_an_ended_job_survives_a_power_cut(bare, state_disk):
    job = bare.finish("echo", "result")
    assert state_disk.after_power_cut(job["log"]) == "result\n"


def test_so_does_that_of_a_job_whose_shim_was_killed(bare, state_disk):
    job = bare.submit("--shell", "echo result; sleep 600")
    eventually(lambda: bare("logs", job).stdout)
    os.kill(bare.shim_of(job), signal.SIGKILL)
    assert state_disk.after_power_cut(bare.outcome(job)["log"]) == "result\n"


def test_so_does_an_output_file_in_new_folders(bare, work_disk):
    job = bare.finish("-o", "work/a/b/out", "echo", "result")
    assert work_disk.after_power_cut(job["log"]) == "result\n"


def test_so_does_the_output_of_a_job_that_runs_on(bare, work_disk):
    bare.submit("-o", "work/out", "--shell", "echo result; sleep 600")
    eventually(lambda: work_disk.after_power_cut(work_disk.folder / "out") == "result\n")


CHATTY = f"echo $$ > pid; {until('hung')}; "


@pytest.mark.parametrize("then", ["exec yes", "exec sleep 600"])
def test_a_time_limit_holds_while_the_state_folder_hangs(bare, state_disk, how, then):
    job, _ = bare.begin(how, "-t", "4s", "--scratch", "1M", "--shell", CHATTY + then)
    pid = bare.pid_in("pid")
    with state_disk.hung():
        bare.open("hung")
        eventually(lambda: not is_alive(pid))
    assert bare.outcome(job)["reason"]["code"] == "time_limit"


def test_a_memory_cap_holds_while_the_state_folder_hangs(bare, state_disk):
    bare.configure("machine: {cpus: 4, gpus: []}\nenforcement: advisory")
    job = bare.submit("-m", "30M", "--shell", CHATTY + "echo a; sleep 0.5; exec python3 -c "
                      "'import time; x = b\"x\" * 60_000_000; time.sleep(600)'")
    pid = bare.pid_in("pid")
    with state_disk.hung():
        bare.open("hung")
        eventually(lambda: not is_alive(pid))
    assert bare.outcome(job)["reason"]["code"] == "out_of_memory"


def test_a_cancel_ends_a_job_whose_log_hangs(bare):
    bare.home.mkdir()
    with disk_at(bare, bare.home / "logs") as disk:
        job = bare.submit("--shell", CHATTY + "echo a; echo > wrote; exec sleep 600")
        bare.pid_in("pid")
        with disk.hung():
            bare.open("hung")
            read_line(bare.dir / "wrote")
            bare("cancel", job)
            assert bare.outcome(job)["state"] == "cancelled"
        eventually(lambda: bare("logs", job).stdout == "a\n")


@pytest.mark.parametrize("option", [["-o", "work/out"], ["--scratch", "1M"]], ids=["-o", "scratch"])
def test_a_cancel_frees_the_grant_of_a_job_whose_files_hang(bare, work_disk, option):
    job = bare.submit("-c", 4, *option, "--shell", CHATTY + "echo a; echo > wrote; exec sleep 600")
    bare.pid_in("pid")
    with work_disk.hung():
        bare.open("hung")
        read_line(bare.dir / "wrote")
        bare("cancel", job)
        assert bare.finish("true")["state"] == "done" and bare.state(job) == "cancelled"
    eventually(lambda: not list(work_disk.folder.glob("tessel-*")))


def test_a_job_is_not_done_before_its_output_is_written(bare, work_disk):
    job = bare.submit("-o", "work/out", "--shell", CHATTY + "echo a")
    pid = bare.pid_in("pid")
    with work_disk.hung():
        bare.open("hung")
        eventually(lambda: not is_alive(pid))
        assert bare.finish("true")["state"] == "done" and bare.state(job) == "running"
    assert bare.outcome(job)["state"] == "done" and bare("logs", job).stdout == "a\n"


def test_a_job_whose_output_file_does_not_fit_has_failed(bare, work_disk):
    job = bare.finish("-o", "work/out", "head", "-c", "32M", "/dev/zero")
    assert job["state"] == "failed" and "No space left" in job["reason"]["text"]


REOPENS = ("echo $TESSEL_ATTEMPT; echo a >/dev/stderr; echo b >/dev/stdout; "
           "echo c >/proc/self/fd/2; echo d | tee /dev/stderr; exit 1")
REOPENED = "1\na\nb\nc\nd\nd\n2\na\nb\nc\nd\nd\n"


def test_opening_its_output_again_wipes_nothing(t):
    t.finish("-o", "out", "--retries", 1, "--shell", REOPENS)
    assert (t.dir / "out").read_text() == REOPENED


def test_another_users_output_file_is_written_with_their_rights(shared):
    shared("daemon", "start")
    ann = shared.as_user(60101)
    ann.finish("-o", "out", "--retries", 1, "--shell", REOPENS)
    assert (ann.dir / "out").read_text() == REOPENED
    # The kernel takes this bit away when a user writes, but not when root does.
    ann.finish("-o", "out", "--shell", "chmod u+s out; echo a")
    assert not (ann.dir / "out").stat().st_mode & 0o4000


def test_output_may_go_to_a_device_or_a_named_pipe(t):
    assert t.finish("-o", "/dev/null", "echo", "a")["state"] == "done"
    os.mkfifo(t.dir / "pipe")
    job = t.submit("-o", "pipe", "echo", "a")
    assert (t.dir / "pipe").read_text() == "a\n" and t.outcome(job)["state"] == "done"


@pytest.mark.parametrize("outer", [None, "/outer"])
@pytest.mark.parametrize("setup", ["true", "export TMPDIR=$TMPDIR/deeper"])
def test_a_job_that_a_scratch_job_submits_has_the_tmpdir_from_before(bare, outer, setup):
    bare.configure(MACHINE.format(bare.dir))
    say = "echo ${TMPDIR-unset} >"
    (bare.dir / "inner").write_text(f"tessel submit --notify '{say} notice' --shell '{say} job'")
    bare.finish("--scratch", "1M", "--shell", f"{setup}; tessel submit --scratch 1M sh inner",
                env={"TMPDIR": outer} if outer else {})
    assert read_line(bare.dir / "job") == read_line(bare.dir / "notice") == (outer or "unset")


def test_a_tmpdir_that_a_scratch_job_chooses_is_passed_on(bare):
    bare.configure(MACHINE.format(bare.dir))
    bare.finish("--scratch", "1M", "--shell", "TMPDIR=/own tessel submit -o job printenv TMPDIR")
    assert read_line(bare.dir / "job") == "/own"


def start_scratch_job(t, name):
    job = t.submit("--scratch", "1M", "--shell",
                   f"touch $TMPDIR/x; echo $$ $TMPDIR > {name}; exec sleep 600")
    pid, folder = read_line(t.dir / name).split()
    return job, int(pid), Path(folder)


@pytest.mark.parametrize("record_is_lost", [False, True])
def test_scratch_folders_go_after_a_reboot_and_only_those(bare, record_is_lost):
    (bare.dir / "neighbour").mkdir()
    neighbour = Tessel(bare.dir / "neighbour")
    try:
        for each in (bare, neighbour):
            each.configure(MACHINE.format(bare.dir) + "enforcement: advisory")
        theirs = start_scratch_job(neighbour, "a")[2]
        job, pid, abandoned = start_scratch_job(bare, "a")
        living = start_scratch_job(bare, "b")[2]
        shim = bare.shim_of(job)
        bare.kill_daemon()
        for victim in (shim, pid):
            os.kill(victim, signal.SIGKILL)
        eventually(lambda: not is_alive(shim))
        with closing(sqlite3.connect(bare.home / "tessel.db")) as database, database:
            database.execute("UPDATE attempts SET handle = 'another boot' WHERE job = ?", [job])
        if record_is_lost:
            os.truncate(bare.home / f"attempts/{job}.1", 0)
        bare.configure(MACHINE.format(bare.home))
        assert bare.reason(job) == "lost"
        eventually(lambda: not abandoned.exists())
        assert (theirs / "x").exists() and (living / "x").exists()
    finally:
        neighbour.close()
