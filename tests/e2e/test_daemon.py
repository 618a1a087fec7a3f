"""Starting and stopping the daemon, its state folder, and its socket."""
import os
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE, Wire, eventually, is_alive, until


def test_status_starts_nothing(bare):
    assert bare.json("daemon", "status", status=1) == {"running": False, "pid": None}
    bare("daemon", "stop")
    assert not bare.home.exists()


def test_ten_clients_start_one_daemon(bare):
    clients = [bare.spawn("submit", "true") for _ in range(10)]
    assert sorted(int(client.communicate(timeout=PATIENCE)[0]) for client in clients) == [
        *range(1, 11)]
    bare("wait", "--all")
    assert (bare.home / "daemon.log").read_text().count(" serves ") == 1
    assert "another daemon" in bare("daemon", "run", status=1).stderr


def test_stop_leaves_jobs_running(t):
    job = t.submit("--shell", f"echo $$ > pid; {until('gate')}; exit 3")
    pid = t.pid_in("pid")
    assert "1 running job goes on" in t("daemon", "stop").stdout
    assert is_alive(pid) and t.daemon_pid() is None
    t.open("gate")
    t("wait", job, status=3)


def test_foreground_daemon_stops_cleanly_on_sigterm(t):
    daemon = t.foreground_daemon()
    t("run", "true")
    daemon.terminate()
    assert daemon.wait(PATIENCE) == 0


def test_the_daemon_sheds_its_first_caller(t):
    cpu = min(os.sched_getaffinity(0))
    t.bash(f"umask 777; ulimit -Sn 100; taskset -c {cpu} tessel status 7> held", env={"KEY": "x"})
    pid = t.daemon_pid()
    process = Path(f"/proc/{pid}")
    assert (process / "environ").read_bytes() == b""
    assert os.sched_getaffinity(pid) >= os.sched_getaffinity(0)
    assert str(t.dir / "held") not in t.bash(f"ls -l {process}/fd", status=None).stdout
    assert os.getsid(pid) != os.getsid(0)
    assert t("logs", t.finish("sh", "-c", "ulimit -n")["id"]).stdout == t.bash("ulimit -n").stdout


def test_a_limit_that_a_job_cannot_have_is_said(t):
    t.bash("ulimit -n 200; tessel daemon start")
    assert "'nofile' will be 200" in t.bash("ulimit -Sn 300; tessel submit true").stderr


def test_state_is_private_and_follows_xdg(bare):
    del bare.env["TESSEL_HOME"]
    bare.home = bare.dir / ".local/state/tessel" / socket.gethostname()
    bare.env["XDG_CONFIG_HOME"] = str(bare.dir / "settings")
    (bare.dir / "settings/tessel").mkdir(parents=True)
    (bare.dir / "settings/tessel/config.yaml").write_text("machine: {cpus: 33}")
    bare.finish("true")
    assert bare.json("status")["cpus"]["total"] == 33
    assert all(path.stat().st_mode & 0o077 == 0 for path in [bare.home, *bare.home.rglob("*")])


def test_a_very_long_home(bare):
    bare.home = bare.dir.joinpath(*["long name " * 20] * 8)
    bare.env["TESSEL_HOME"] = str(bare.home)
    assert bare("run", "echo", "hi").stdout == "hi\n"
    assert bare("logs", bare.finish("echo", "ho")["id"]).stdout == "ho\n"


def test_deleting_the_state_ends_the_daemon_and_its_waiters(t):
    job = t.submit("--shell", f"echo one; {until('gate')}")
    follower = t.spawn("logs", "-f", job)
    assert follower.stdout.readline() == "one\n"
    pid = t.daemon_pid()
    os.unlink(t.home / "socket")
    eventually(lambda: not is_alive(pid))
    shutil.rmtree(t.home)
    t.open("gate")
    assert "was removed" in follower.communicate(timeout=PATIENCE)[1]


def test_a_broken_configuration_queues_nothing(t):
    t.configure("machine:\n  mem: 16\n")
    for command, status in (("submit", 1), ("run", 125)):
        assert "config.yaml:2" in t(command, "true", status=status).stderr
    t.configure("")
    assert t.jobs() == []


def test_a_newer_or_damaged_store_is_refused_and_kept(t):
    t.finish("true")
    t("daemon", "stop")
    path = t.home / "tessel.db"
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (5,)
        db.execute("PRAGMA user_version = 99")
    for content, part in ((path.read_bytes(), "format 99"), (b"not a database" * 99, "damaged")):
        path.write_bytes(content)
        assert part in t("ls", status=1).stderr
        assert path.read_bytes() == content


def test_a_commit_that_fails_prints_no_id(t):
    t.finish("true")
    t("daemon", "stop")
    t.bash("ulimit -f 200; tessel daemon start")
    done = t("submit", "touch", "ran", status=1, env={f"BIG{i}": "x" * 100000 for i in range(4)})
    assert done.stdout == "" and "job database" in done.stderr
    assert len(t.jobs()) == 1 and not (t.dir / "ran").exists()


def test_an_install_works_from_any_prefix(t):
    t.execute([shutil.which("cmake"), "--install", str(BUILD), "--prefix", str(t.dir / "first")])
    (t.dir / "first").rename(t.dir / "moved here")
    (t.dir / "link").symlink_to(t.dir / "moved here/bin/tessel")
    assert t.execute([str(t.dir / "link"), "run", "echo", "hi"]).stdout == "hi\n"
    assert "moved here" in os.readlink(f"/proc/{t.daemon_pid()}/exe")


def test_the_client_links_no_heavy_library(t):
    libraries = t.execute(["ldd", BUILD / "libexec/tessel/tessel-cli"]).stdout
    assert not [name for name in ("sqlite", "yaml", "event", "hwloc") if name in libraries]


@pytest.fixture
def wire(t):
    t("daemon", "start")
    with Wire(t.home) as opened:
        yield opened


@pytest.mark.parametrize("line, code, part", [
    (b"hello", "invalid", "one line of JSON"),
    (b"[" * 100000, "invalid", "one line of JSON"),
    (b'{"v": 2, "op": "ping"}', "version", "protocol 2"),
    (b'{"v": 1, "op": "dance"}', "invalid", "dance"),
    (b'{"v": 1, "op": "cancel"}', "invalid", "no jobs are chosen"),
    (b'{"v": 1, "op": "list", "params": {"limit": -1}}', "invalid", "limit"),
    (b'{"v": 1, "op": "list", "params": {"select": {"ids": [[]]}}}', "invalid", "ids"),
    (b'{"v": 1, "op": "submit", "params": {"command": [], "cwd": "/"}}', "invalid", "command"),
    (b'{"v": 1, "op": "submit", "params": {"needs": {"tpus": 1}}}', "invalid", "tpus"),
    (b'{"v": 1, "op": "submit", "params": {"needs": {"cpus": 1e300}}}', "invalid", "cpus"),
], ids=range(10))
def test_bad_requests_leave_the_connection_usable(wire, line, code, part):
    error = wire.ask(line)["error"]
    assert error["code"] == code and part in error["text"]
    assert wire.call("list")["result"] == {"jobs": [], "next": None}


def test_an_endless_request_is_cut_off(t, wire):
    with pytest.raises(OSError):
        for _ in range(100):
            wire.socket.sendall(b" " * (1 << 20))
    assert "over 64M" in wire.receive()["error"]["text"]
    t("run", "true")


def test_keys_pages_and_events(t, wire):
    job = {"command": ["/bin/true"], "cwd": "/", "hold": True}
    ids = [wire.call("submit", key=key, **job)["result"]["id"] for key in "abac"]
    assert ids == [1, 2, 1, 3]
    page = wire.call("list", limit=2, brief=True)["result"]
    assert ([job["id"] for job in page["jobs"]], page["next"]) == ([1, 2], 2)
    assert wire.call("list", after=2)["result"]["next"] is None

    seq = wire.call("subscribe", first=2, last=2)["result"]["seq"]
    t("release", 2)
    events = [wire.receive() for _ in range(3)]
    assert [(event["seq"] - seq, event["job"]["state"]) for event in events] == [
        (1, "pending"), (2, "running"), (3, "done")]
    t("daemon", "stop")
    assert wire.receive() == {"event": "stopping"}
