"""A personal daemon's jobs outlive a real logout, wherever the machine lets anything do so."""
import itertools
from pathlib import Path

import pytest

from accounts import Login, add_user, system
from harness import PATIENCE, eventually, is_alive, without_slowness

SUBMIT = "tessel submit --shell 'echo $$ > pid; exec sleep 600'"
IN_MANAGER = "systemd-run --quiet --user --scope "  # as a desktop's terminal is
NAMES = (f"user{number}" for number in itertools.count())

pytestmark = pytest.mark.skipif(not Path("/run/systemd/system").exists(), reason="no systemd")


def set_up_logind(may_linger=True, settings=""):
    """It is polkit that lets users enable their own lingering."""
    Path("/run/systemd/logind.conf.d").mkdir(exist_ok=True)
    Path("/run/systemd/logind.conf.d/test.conf").write_text(
        f"[Login]\nUserStopDelaySec=0\n{settings}\n")
    if may_linger != (system("systemctl is-enabled polkit", check=False).stdout != "masked\n"):
        system("systemctl unmask polkit" if may_linger else "systemctl mask --now polkit")
    system("systemctl reset-failed systemd-logind && systemctl restart systemd-logind")


@pytest.fixture(scope="module", autouse=True)
def usual_logind_afterwards():
    yield
    set_up_logind()


@pytest.fixture
def user(prefix):
    user = add_user(next(NAMES), prefix)
    yield user
    system(f"loginctl disable-linger {user.name}; loginctl terminate-user {user.name}", check=False)


def make_advisory(login):
    login.type("mkdir -p .config/tessel")
    (login.user.dir / ".config/tessel/config.yaml").write_text("enforcement: advisory")


def assert_outlives(login, tessel, said):
    """`said` is what submitting printed, which holds no warning."""
    pid, daemon = login.user.pid_in("pid"), tessel.daemon_pid()
    login.log_out()
    assert is_alive(pid) and is_alive(daemon) and tessel.state(1) == "running"
    assert without_slowness(said) == "1\n"


def level(user):
    return user.json("status")["enforcement"]["level"]


def fixes(user):
    return {check["name"]: check["fix"] for check in user.json("doctor")["checks"]}


@pytest.mark.parametrize("where, settings", [
    ("", ""), ("", "KillUserProcesses=yes"), (IN_MANAGER, "")], ids=["usual", "killing", "desktop"])
def test_a_user_who_may_linger_keeps_jobs_and_enforcement(user, where, settings):
    set_up_logind(settings=settings)
    login = Login(user)
    assert_outlives(login, user, login.type(where + SUBMIT))
    assert level(user) == "cgroup v2"


def test_an_advisory_daemon_leaves_a_session_that_is_killed(user):
    set_up_logind(settings="KillUserProcesses=yes")
    login = Login(user)
    make_advisory(login)
    assert_outlives(login, user, login.type(SUBMIT))

    user("daemon", "stop")
    (user.dir / ".config/tessel/config.yaml").unlink()
    assert level(user) == "cgroup v2" and user.state(1) == "running"


def test_roots_daemon_leaves_the_session_of_whoever_used_sudo(user, bare):
    set_up_logind(settings="KillUserProcesses=yes")
    bare.configure("enforcement: advisory")
    login = Login(user)
    session = Path(f"/proc/{login.login.pid}/cgroup").read_text().strip().removeprefix("0::")
    procs = Path(f"/sys/fs/cgroup{session}/cgroup.procs")
    assert "session-" in session
    done = bare.bash(f"echo 0 > {procs}; {SUBMIT} 2>&1", cwd=user.dir)
    assert_outlives(login, bare, done.stdout)


@pytest.mark.parametrize("settings", ["", "KillUserProcesses=yes\nKillExcludeUsers={}"],
                         ids=["usual", "excluded"])
def test_without_lingering_the_daemon_stays_where_nohup_would(user, settings):
    set_up_logind(may_linger=False, settings=settings.format(user.name))
    login = Login(user)
    assert_outlives(login, user, login.type(SUBMIT))
    assert level(user) == "advisory"

    assert fixes(user)["memory cap"] == "sudo loginctl enable-linger $USER && tessel daemon stop"
    system(f"loginctl enable-linger {user.name}")
    user("daemon", "stop")
    assert level(user) == "cgroup v2" and user.state(1) == "running"


def test_where_nothing_outlives_a_logout_it_is_said(user):
    set_up_logind(may_linger=False, settings="KillUserProcesses=yes")
    login = Login(user)
    assert "logging out will kill your jobs; `sudo loginctl enable-linger" in login.type(SUBMIT)
    assert level(user) == "cgroup v2" and fixes(user)["logging out"].startswith("sudo loginctl")
    pid = user.pid_in("pid")
    login.log_out()
    eventually(lambda: not is_alive(pid))


@pytest.fixture
def slow_busctl(user):
    """While the user's file "slow" exists, busctl makes "waiting" and waits."""
    real = Path("/usr/bin/busctl").rename("/usr/bin/busctl.real")
    wrapper = Path("/usr/bin/busctl")
    wrapper.write_text(f"#!/bin/sh\nwhile [ -e {user.dir}/slow ]; do : > {user.dir}/waiting; "
                       f'sleep 0.1; done\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    yield
    (user.dir / "slow").unlink(missing_ok=True)
    real.rename(wrapper)


def test_the_daemon_serves_while_systemd_is_slow(user, slow_busctl):
    def succeeds_beside_status(*words):
        user.open("slow")
        client = user.spawn(*words)
        eventually((user.dir / "waiting").exists)
        user("status")
        (user.dir / "slow").unlink()
        assert client.wait(PATIENCE) == 0
        (user.dir / "waiting").unlink()

    set_up_logind()
    login = Login(user)
    make_advisory(login)
    login.type("tessel daemon start")
    assert level(user) == "advisory"
    (user.dir / ".config/tessel/config.yaml").unlink()
    succeeds_beside_status("config", "reload")
    assert level(user) == "cgroup v2"
    login.type(SUBMIT)
    user.pid_in("pid")
    succeeds_beside_status("exec", 1, "true")
