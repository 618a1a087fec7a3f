"""A job behaves as the same command typed into the submitter's shell."""
import os
import signal
import sys

import pytest

from harness import PATIENCE, eventually, is_alive, until

ADDED = {"TESSEL_JOB_ID", "TESSEL_TASK", "TESSEL_ATTEMPT", "TESSEL_CPUS", "TESSEL_GPUS",
         "TESSEL_JOB_MARK", "TESSEL_JOB_UUID", "CUDA_VISIBLE_DEVICES", "TMUX_TMPDIR", "SCREENDIR"}


@pytest.fixture(params=["run", "submit"])
def how(request):
    return request.param


def output_of(tessel, how, *words, **settings):
    if how == "run":
        return tessel("run", *words, text=False, **settings).stdout
    job = tessel.finish(*words, **settings)
    return tessel("logs", job["id"], text=False).stdout


@pytest.mark.parametrize("probe", [
    "pwd", "sh -c umask", "nice", "grep -v core /proc/self/limits",
    "grep SigBlk /proc/self/status", "env --list-signal-handling true",
    "ls /proc/self/fd",
])
def test_the_shell_state_is_inherited(t, how, probe):
    t("daemon", "start")
    script = """
        mkdir 'odd dir' && cd 'odd dir'; umask 027; ulimit -Sn 123; ulimit -t 5000; set -f
        trap '' HUP USR2
        as_typed() { nice -n 3 env --block-signal=USR1 --ignore-signal=CHLD "$@"; }
        as_typed $PROBE &> ../direct
        as_typed tessel $HOW $PROBE &> ../via
        if [ $HOW = submit ]; then tessel logs -f last > ../via; fi
    """
    t.bash(script, env={"PROBE": probe, "HOW": how})
    assert (t.dir / "via").read_text() == (t.dir / "direct").read_text() != ""


def test_no_signal_is_ignored_unasked(t):
    ignored = output_of(t, "submit", "grep", "SigIgn", "/proc/self/status")
    assert int(ignored.split()[1], 16) == 0


def test_the_environment_is_the_submitters_alone(t, how):
    t("daemon", "start", env={"SECRET": "x", "LD_LIBRARY_PATH": "/nonexistent"})
    odd = {"ODD": os.fsdecode(b"\xff\n='\""), "EMPTY": "", "BIG": "x" * 100000}
    pairs = output_of(t, how, "env", "-0", env=odd).split(b"\0")[:-1]
    env = dict(os.fsdecode(pair).split("=", 1) for pair in pairs)
    assert env.pop("PYTHONUNBUFFERED", None) == ("1" if how == "submit" else None)
    for name in "OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy":
        assert env.pop(name) == "none"
    del env["I_MPI_PIN"], env["TESSEL_JOB_DEFAULTS"]
    assert {name: env[name] for name in env.keys() - ADDED} == {**t.env, **odd}
    assert ADDED <= env.keys()


def test_arguments_paths_and_output_are_bytes(t, how):
    words = [bytes(range(1, 256)), b"", b" $x `y` %s\\", "é😀".encode()]
    assert output_of(t, how, "printf", "%s\\0", *words) == b"\0".join(words) + b"\0"
    folder = os.fsencode(t.dir) + b"/\xff \n"
    os.mkdir(folder)
    assert output_of(t, how, "pwd", cwd=folder) == folder + b"\n"
    noise = os.urandom(3 << 20)
    (t.dir / "noise").write_bytes(noise)
    assert output_of(t, how, "cat", "noise") == noise


def test_a_submitted_job_reads_nothing(t):
    assert output_of(t, "submit", "cat") == b""


@pytest.mark.parametrize("name, content, mode, status, part", [
    ("./tool", None, 0, 127, "command not found"),
    ("make -j8", None, 0, 127, "--shell"),
    ("./tool", "true\n", 0o644, 126, "Permission denied"),
    ("./tool", "#!/bin/sh\r\ntrue\r\n", 0o755, 127, "CRLF"),
    ("tool", "exit 5\n", 0o755, 5, ""),
])
def test_commands_are_found_as_a_shell_finds_them(t, name, content, mode, status, part):
    if content:
        (t.dir / "tool").write_bytes(content.encode())
        (t.dir / "tool").chmod(mode)
    env = {"PATH": f"{t.dir}:{t.env['PATH']}"}
    assert part in t("run", name, env=env, status=status).stderr
    if part == "CRLF":
        assert "DOS line ends" in t("submit", name, env=env, status=2).stderr
        return
    assert part in t("wait", t.submit(name, env=env), status=status).stderr
    assert t.reason(1) == t.reason(2) == ("start_failed" if part else "exit_code")


def test_a_folder_that_has_gone(t):
    (t.dir / "gone").mkdir()
    job = t.submit("--hold", "true", cwd=t.dir / "gone")
    (t.dir / "gone").rmdir()
    t("release", job)
    assert "cannot enter" in t("wait", job, status=125).stderr


LEAVE = """
import os, signal, time
for daemonise in (False, True):
    ready, done = os.pipe()
    if os.fork() == 0:
        if daemonise:
            os.setsid()
            if os.fork():
                os._exit(0)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with open("left", "a") as left:
            print(os.getpid(), file=left)
        os.execve("/bin/sleep", ["sleep", "600"], {})
    os.close(done)
    os.read(ready, 1)
while not os.path.exists("gate"):
    time.sleep(0.01)
"""


def test_what_a_job_leaves_is_gone_before_the_next_starts(t, how):
    client = t.spawn(how, "-c", 4, sys.executable, "-c", LEAVE)
    left = t.dir / "left"
    eventually(lambda: left.exists() and len(left.read_text().split()) == 2)
    pids = left.read_text().split()
    assert all(map(is_alive, pids))
    after = t.submit("-c", 4, "--shell", " && ".join(f"! test -e /proc/{pid}" for pid in pids))
    t.open("gate")
    t("wait", 1, after)
    assert client.wait(PATIENCE) == 0


def test_a_job_that_signals_its_group_spares_its_shim(t):
    job = t.finish("--shell", "kill -KILL 0")
    assert (job["reason"]["code"], job["signal"]) == ("signal", signal.SIGKILL)


def test_a_job_without_a_cap_is_first_to_be_killed(t, how):
    assert output_of(t, how, "cat", "/proc/self/oom_score_adj") == b"1000\n"
    assert output_of(t, how, "-m", "1G", "cat", "/proc/self/oom_score_adj") != b"1000\n"


@pytest.mark.parametrize("wrapper", ["", "env -u TESSEL_JOB_MARK"])
def test_a_run_inside_a_job_uses_its_grant(t, how, wrapper):
    script = f"{wrapper} tessel run -c 4 printenv TESSEL_JOB_ID 2>/dev/null"
    assert output_of(t, how, "-c", 4, "--shell", script) == b"1\n"
    assert len(t.jobs()) == 1


def test_a_job_never_starts_the_daemon(t):
    job = t.submit("--shell", f"{until('gate')}; tessel run touch ran; "
                              "env -u TESSEL_JOB_MARK tessel daemon run 2> error; tessel ls > list")
    t.shim_of(job)
    t.kill_daemon()
    t.open("gate")
    eventually((t.dir / "list").exists)
    assert (t.dir / "ran").exists() and "job 1 cannot start it" in (t.dir / "error").read_text()
    assert t.daemon_pid() is None
    t("daemon", "start")
    t("wait", job, status=None)


def test_a_job_does_not_pass_on_what_it_was_given_for_its_size(t):
    t("run", "-c", 1, "tessel", "submit", "-c", 3, "printenv", "OMP_NUM_THREADS")
    t("run", "-c", 1, "--shell", "OMP_NUM_THREADS=9 tessel submit -c 3 printenv OMP_NUM_THREADS")
    assert [t("logs", "-f", job).stdout for job in (2, 4)] == ["3\n", "9\n"]


def test_a_relative_home_follows_the_job(t):
    t("run", "--shell", "mkdir sub; cd sub; tessel submit true", env={"TESSEL_HOME": "home"})
    assert len(t.jobs()) == 2


HOP = """
import os, time
for _ in range(30):
    if os.fork():
        os._exit(0)
print(os.getpid(), flush=True)
os.close(1)
time.sleep(600)
"""


def test_a_leftover_that_keeps_changing_its_pid_is_caught(t):
    for _ in range(5):
        pids = t("run", sys.executable, "-c", HOP).stdout.split()
        assert not any(map(is_alive, pids))
