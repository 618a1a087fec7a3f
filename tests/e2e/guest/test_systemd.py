"""The units, and a user's own daemon, under real systemd. These change the whole system."""
import fcntl
import os
import shutil
import signal
import stat
from pathlib import Path

import pytest

from accounts import Login, add_user, state_of, system
from harness import PATIENCE, ROOT, Tessel, eventually, is_alive, read_line, until

HOG = ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"]

pytestmark = [pytest.mark.on_v2,
              pytest.mark.skipif(not Path("/run/systemd/system").exists(), reason="no systemd")]


@pytest.fixture(scope="module")
def ann(prefix):
    return add_user("ann", prefix)


def test_a_users_daemon_takes_what_systemd_delegates(ann):
    assert ann.json("status")["enforcement"]["level"] == "advisory"
    assert "enable-linger" in ann("doctor").stdout
    ann("daemon", "stop")

    system(f"systemctl start user@{ann.identity['user']}")
    ann("submit", "--shell", f"echo $$ > own; {until('own-gate')}; exit 3")
    enforcement = ann.json("status")["enforcement"]
    assert [enforcement[key] for key in ("level", "cpus", "cores", "gpus")] == [
        "cgroup v2", "weight", "affinity", "environment"]
    assert "cap of 64M" in ann("run", "-m", "64M", *HOG, status=-9).stderr
    inside = Path(f"/proc/{ann.pid_in('own')}/cgroup").read_text()
    assert ann("exec", 1, "cat", "/proc/self/cgroup").stdout == inside

    ann("daemon", "stop")
    assert ann.finish("-m", "64M", *HOG)["reason"]["code"] == "out_of_memory"
    ann.open("own-gate")
    ann("wait", 1, status=3)
    ann("daemon", "stop")


@pytest.fixture(scope="module")
def service(ann):
    shutil.copytree(ROOT / "packaging/systemd", "/usr/local/lib/systemd/system", dirs_exist_ok=True)
    system("systemctl daemon-reload && systemctl start tessel")
    yield
    system("systemctl kill tessel-jobs; systemctl stop tessel", check=False)
    for folder in ("/etc/tessel", "/run/tessel"):
        shutil.rmtree(folder)


def test_a_restart_changes_no_result(ann, service):
    lock = (ann.dir / "gate").open("w")  # six loops that poll would crawl under emulation
    fcntl.flock(lock, fcntl.LOCK_EX)
    gate = "flock -s gate true"
    done = ann.submit("--shell", f"echo before; {gate}; echo after")
    failed = ann.submit("--shell", f"{gate}; exit 7")
    hog = ann.submit("-m", "64M", "--shell", f"{gate}; {' '.join(HOG)}")
    alone = ann.submit("-c", 2, "--exclusive-cores", "-m", "64M", "--shell", f"{gate}; nproc")
    late = ann.submit("--after", done, "true")
    run = ann.spawn("run", "--shell", f"echo > running; {gate}; nproc; exit 4")
    waiter = ann.spawn("wait", failed)
    read_line(ann.dir / "running")

    before = ann.daemon_pid()
    system("systemctl restart tessel && systemctl daemon-reload && systemctl reload tessel")
    assert ann.daemon_pid() != before and ann.states().count("running") == 5
    system("systemctl stop tessel")
    assert "sudo systemctl start tessel" in ann("status", status=1).stderr
    assert "systemctl start" in system("/usr/local/bin/tessel status", check=False).stderr
    lock.close()
    assert (run.communicate(timeout=PATIENCE)[0], run.returncode) == ("6\n", 4)
    system("systemctl start tessel")

    assert waiter.wait(PATIENCE) == 7
    ann("wait", done, alone, late)
    assert (ann("logs", done).stdout, ann("logs", alone).stdout) == ("before\nafter\n", "2\n")
    assert ann.outcome(hog)["reason"]["code"] == "out_of_memory"
    assert [job["attempt"] for job in ann.jobs()] == [1] * 6


def test_the_service_enforces_everything(ann, service):
    assert [check for check in ann.json("doctor")["checks"] if not check["holds"]] == []
    assert "/tessel-jobs.service/" in ann("run", "cat", "/proc/self/cgroup").stdout
    assert ann.output("submit", "-m", "64M", "cat", "/proc/self/oom_score_adj") == "0\n"
    assert ann("submit", "true").stderr == ""


def test_jobs_outlast_a_crash_and_stray_signals(ann, service):
    job = ann.submit("--shell", "echo $$ > pid; exec sleep 600")
    pid, daemon = ann.pid_in("pid"), ann.daemon_pid()
    assert system("systemctl restart tessel-jobs", check=False).returncode != 0
    os.kill(int(system("systemctl show -p MainPID --value tessel-jobs").stdout), signal.SIGTERM)
    os.kill(daemon, signal.SIGKILL)
    eventually(lambda: ann.daemon_pid() not in (None, daemon))
    assert is_alive(pid) and ann.state(job) == "running"
    ann.end(job)


# With no driver behind a node, opening it gives ENXIO if that is allowed.
OPEN = "sh -c 'cat /dev/nvidia0 /dev/nvidia1 /dev/null 2>&1; :'"


def openable(said):
    lines = said.splitlines()
    assert len(lines) == 2 and all("No such device" in it or "not permitted" in it for it in lines)
    return [minor for minor, line in enumerate(lines) if "No such device" in line]


def test_a_login_is_denied_the_card_that_its_job_can_open(ann, service):
    def configure(choice):
        """Of the two cards, it leaves out the one with the minor 1."""
        Path("/etc/tessel/config.yaml").write_text(
            f"machine: {{gpus: [{{uuid: GPU-fa4e0001}}], login_gpus: {choice}}}")

    def in_new_slice():
        run = "systemd-run --quiet --pipe --slice=user.slice"
        return [openable(system(f"{run} --uid={user} {OPEN}").stdout) for user in ("ann", "root")]

    for minor in (0, 1):
        os.mknod(f"/dev/nvidia{minor}", stat.S_IFCHR, os.makedev(195, minor))
        os.chmod(f"/dev/nvidia{minor}", 0o666)
    Tessel(Path("/run")).install_driver("model l4\nmodel l4\n")
    login = Login(ann)
    configure("deny")
    for change in ("set-environment LD_LIBRARY_PATH=/run/driver", "enable --no-reload tessel",
                   "restart tessel", "daemon-reload"):
        system(f"systemctl {change}")
    assert openable(login.type(OPEN)) == [1]
    assert openable(login.type(f"tessel run -g 1 {OPEN}")) == [0]
    job = int(login.type(f'tessel submit -g 1 --shell "{OPEN} > seen; exec sleep 600"'))
    eventually(lambda: read_line(ann.dir / "seen").count("\n"))
    assert openable(read_line(ann.dir / "seen")) == [0]
    assert openable(login.type(f"tessel exec {job} {OPEN}")) == [0]
    ann.end(job)
    assert [it["holds"] for it in ann.json("doctor")["checks"] if it["name"] == "logins"] == [True]

    system("systemctl stop tessel")
    assert openable(login.type(f"systemd-run --quiet --user --pipe {OPEN}")) == [1]
    os.write(login.terminal, b"exit\n")
    login.login.wait(PATIENCE)
    system("systemctl stop user.slice")
    assert not Path("/sys/fs/cgroup/user.slice").exists()
    system("systemctl start user.slice")
    eventually(lambda: state_of("tessel-logins") == "exited")
    assert in_new_slice() == [[1], [0, 1]]

    configure("allow")
    system("systemctl start tessel")
    assert in_new_slice() == [[0, 1], [0, 1]]
