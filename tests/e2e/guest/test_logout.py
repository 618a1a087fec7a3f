"""A personal daemon's jobs outlive a real logout, wherever the machine lets anything do so."""
import itertools
from pathlib import Path

import pytest

from accounts import Login, add_user, system
from harness import eventually, is_alive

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


def assert_outlives(login, tessel):
    pid, daemon = login.user.pid_in("pid"), tessel.daemon_pid()
    assert "logging out" not in tessel("status").stdout
    login.log_out()
    assert is_alive(pid) and is_alive(daemon) and tessel.state(1) == "running"


def level(user):
    return user.json("status")["enforcement"]["level"]


def fixes(user):
    return {check["name"]: check["fix"] for check in user.json("doctor")["checks"]}


@pytest.mark.parametrize("where, settings", [
    ("", ""), ("", "KillUserProcesses=yes"), (IN_MANAGER, "")], ids=["usual", "killing", "desktop"])
def test_a_user_who_may_linger_keeps_jobs_and_enforcement(user, where, settings):
    set_up_logind(settings=settings)
    login = Login(user)
    assert login.type(where + SUBMIT) == "1\n"
    assert_outlives(login, user)
    assert level(user) == "cgroup v2"


def test_an_advisory_daemon_leaves_a_session_that_is_killed(user):
    set_up_logind(settings="KillUserProcesses=yes")
    login = Login(user)
    make_advisory(login)
    assert login.type(SUBMIT) == "1\n"
    assert_outlives(login, user)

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
    bare.bash(f"echo 0 > {procs}; {SUBMIT}", cwd=user.dir)
    assert_outlives(login, bare)


@pytest.mark.parametrize("settings", ["", "KillUserProcesses=yes\nKillExcludeUsers={}"],
                         ids=["usual", "excluded"])
def test_without_lingering_the_daemon_stays_where_nohup_would(user, settings):
    set_up_logind(may_linger=False, settings=settings.format(user.name))
    login = Login(user)
    assert login.type(SUBMIT) == "1\n"
    assert_outlives(login, user)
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
