"""Root's daemon, shared by users who do not trust each other. They need no entry in /etc/passwd."""
import ctypes
import json
import os
import pwd
import resource
import sys
from contextlib import ExitStack

import pytest

from harness import Wire, eventually, is_alive, read_line, until

ANN, BOB, CAROL, STAFF, ADMINS = 60101, 60102, 60103, 60201, 60202
MACHINE = f"""machine: {{cpus: 4, mem: 8G, gpus: []}}
scheduling: {{kill_after: 1s}}
admin_group: {ADMINS}
"""


def apply(root, text=""):
    root.configure(MACHINE + text)
    root("config", "reload")


@pytest.fixture
def root(shared):
    apply(shared)
    return shared


@pytest.fixture
def ann(root):
    return root.as_user(ANN, [STAFF])


@pytest.fixture
def bob(root):
    return root.as_user(BOB)


def wire_as(uid, home):
    """The kernel notes the effective user at the moment of connecting."""
    os.seteuid(uid)
    try:
        return Wire(home)
    finally:
        os.seteuid(0)


@pytest.mark.on_v2
def test_a_job_is_exactly_its_owner(root, ann, how):
    status = ann.output(how, "cat", "/proc/self/status")
    fields = {line.split(":")[0]: line.split()[1:] for line in status.splitlines()}
    assert fields["Uid"] == fields["Gid"] == [str(ANN)] * 4 and fields["Groups"] == [str(STAFF)]
    assert int(fields["CapPrm"][0], 16) == int(fields["CapEff"][0], 16) == 0
    assert ann.output(how, "ls", "/proc/self/fd").split() == ["0", "1", "2", "3"]
    assert ann.job(1)["user"] == str(ANN)


def test_groups_are_kept_through_a_restart_and_a_retry(root, ann):
    job = ann.submit("--hold", "--shell", "id -G > /dev/stderr; false")
    root.kill_daemon()
    root("release", job)
    root("wait", job, status=1)
    root("retry", job)
    ann("wait", job, status=1)
    assert ann("logs", job).stdout == f"{ANN} {STAFF}\n"


def test_names_come_from_the_system(root):
    nobody = root.as_user(pwd.getpwnam("nobody").pw_uid)
    job = nobody.finish("true")
    assert job["user"] == "nobody" and "nobody" in root("ls").stdout
    assert [it["id"] for it in root.json("ls", "--user", "nobody")] == [job["id"]]


@pytest.mark.on_v2
def test_nobody_acts_on_anothers_job(root, ann, bob, how):
    job, _ = ann.begin(how, "--name", "hers", "-t", "1h", "sleep", 600)
    held = ann.submit("--hold", "true")
    for words in (["cancel", job], ["signal", "KILL", job], ["edit", job, "-t", "1s"],
                  ["release", held], ["hold", held], ["retry", job], ["logs", job]):
        assert "not yours" in bob(*words, status=1).stderr
    assert "not yours" in bob("exec", job, "true", status=125).stderr
    for choice in (["1-99"], ["--name", "hers"], ["--user", ANN]):
        assert "other users' jobs" in bob("cancel", *choice, status=1).stderr
    own = bob.submit("--shell", "echo $$ > pid; exec sleep 600")
    bob.pid_in("pid")
    assert bob.json("cancel", "--all")["changed"] == [own]
    bob("wait", "--all", status=143)
    assert ann.states()[:2] == ["running", "held"]
    assert ann("exec", job, "id", "-u").stdout == f"{ANN}\n"


@pytest.mark.on_v2
def test_nobody_reads_anothers_secrets(root, ann, bob):
    with wire_as(BOB, root.home) as listener:
        listener.call("subscribe")
        ann.finish("--name", "a", "--notify", ": SECRET", "--each", "-", "echo", "SECRET", "{}",
                   input="SECRET", env={"TOKEN": "SECRET"})
        assert "SECRET" in ann.finish("--name", "b", "./SECRET")["reason"]["text"]
        ann.submit("--name", "c", "-o", "SECRET", "sh", "-c", "sleep 600", "SECRET")
        listener.call("ping")
        seen = json.dumps(listener.events)
    for words in (["ls"], ["ls", "--all"], ["status"], ["show", "1-3"], ["why", "1-3"],
                  ["wait", "1-2"], ["logs", "1-3"]):
        for form in ([], ["--json"]):
            done = bob(*words, *form, status=None)
            seen += done.stdout + done.stderr
    seen += bob.bash(f"grep -rs SECRET {root.home}; cat {ann.job(1)['log']}", status=1).stdout
    assert "SECRET" not in seen and str(ann.dir) not in seen and "start_failed" in seen
    assert (bob.job(3)["name"], bob.job(3)["needs"]["cpus"]) == ("c", 1)
    assert ann("logs", 1).stdout == "SECRET SECRET\n" == root("logs", 1).stdout


def test_a_key_finds_only_ones_own_job(root):
    spec = {"command": ["true"], "cwd": "/", "key": "same"}
    with wire_as(ANN, root.home) as first, wire_as(BOB, root.home) as second:
        ids = [wire.call("submit", **spec)["result"]["id"] for wire in (first, second, first)]
    assert ids == [1, 2, 1]


def test_output_and_folder_are_opened_as_the_owner(root, ann, bob):
    precious = root.dir / "precious"
    precious.write_text("kept")
    (bob.dir / "link").symlink_to(precious)
    for path in (precious, "link", ann.dir / "new", root.dir / "new/x", root.home / "tessel.db"):
        assert bob.finish("-o", str(path), "echo", "lost")["reason"]["code"] == "start_failed"
    assert precious.read_text() == "kept" and not (root.dir / "new").exists()
    bob.finish("-o", "made/here", "true")
    assert (bob.dir / "made/here").stat().st_uid == BOB == (bob.dir / "made").stat().st_uid
    with wire_as(BOB, root.home) as wire:
        job = wire.call("submit", command=["ls"], cwd=str(ann.dir))["result"]["id"]
    assert "cannot enter" in bob.outcome(job)["reason"]["text"]


def test_a_fifo_as_output_stalls_nobody_else(root, ann, bob):
    bob.bash("mkfifo pipe")
    stuck = bob.submit("-o", "pipe", "echo", "never")
    assert ann("run", "echo", "fine").stdout == "fine\n" and ann.finish("true")["state"] == "done"
    assert "not a file" in bob("logs", stuck, status=1).stderr
    bob("edit", stuck, "-t", "1s")
    assert bob.outcome(stuck)["reason"]["code"] == "time_limit"


def test_a_jobs_environment_reaches_nothing_privileged(root, ann):
    """The loader writes a file for each program that is started with these variables."""
    env = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(ann.dir / "loaded"),
           "LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    notice = "id -u > /dev/stdout && id -G > notified"
    ann.submit("--scratch", "1M", "--notify", notice, "true", env=env)
    assert read_line(ann.dir / "notified") == f"{ANN} {STAFF}"
    ann("run", "true", env=env)
    traces = list(ann.dir.glob("loaded.*"))
    assert len(traces) >= 4 and {trace.stat().st_uid for trace in traces} == {ANN}


def test_a_notice_has_the_submitters_limits(root, ann):
    ann.bash("ulimit -n 100; tessel submit --notify 'ulimit -Hn > notified' true")
    assert read_line(ann.dir / "notified") == "100"


def test_users_share_no_keyring(root, ann, bob):
    """keyctl(2) numbers: 1 joins a new session keyring, and 0 names the present one."""
    keyctl = {"x86_64": 250, "aarch64": 219}.get(os.uname().machine) or pytest.skip("no number")
    root("daemon", "stop")
    root("daemon", "start", preexec_fn=lambda: ctypes.CDLL(None).syscall(keyctl, 1, 0))
    script = f"import ctypes; print(ctypes.CDLL(None).syscall({keyctl}, 0, -3, 0))"
    hers, his = (int(user.output("submit", sys.executable, "-c", script)) for user in (ann, bob))
    assert hers != his or hers == -1


@pytest.mark.on_v2
def test_an_owner_has_no_hold_on_a_guest(root, ann):
    job = ann.submit("--scratch", "1M", "--shell", "trap 'echo > hit' USR1; echo > up; "
                     "while :; do sleep 0.1; done")
    read_line(ann.dir / "up")
    guest = root.spawn("exec", job, "sh", "-c", "echo in $TMPDIR; exec sleep 600")
    assert guest.stdout.readline() == "in\n"
    ann("signal", "USR1", job)
    read_line(ann.dir / "hit")
    ann.end(job)
    assert guest.wait() == -9


@pytest.mark.on_v2
def test_a_process_that_is_moved_out_is_moved_back(root, ann):
    if root.json("status")["enforcement"]["shortfall"]:
        pytest.skip("no cgroups")
    job = ann.submit("--shell", "echo $$ > pid; exec sleep 600")
    pid, own = ann.pid_in("pid"), root.cgroups_of(job)["pids"]
    elsewhere = own.parent / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "cgroup.procs").write_text(str(pid))
    eventually(lambda: str(pid) in (own / "cgroup.procs").read_text().split())
    elsewhere.rmdir()


def test_default_names_give_no_arguments_away(root, ann):
    assert ann.finish("--shell", 'TOKEN="abc def" true')["name"] == "sh"
    assert ann.finish("mysql -p/hunter2")["name"] == "mysql"


def test_one_user_cannot_queue_without_end(root, ann):
    assert "queued_jobs" in ann("submit", "--array", "0-100000", "true", status=1).stderr


def test_a_forged_context_raises_no_limit(root, ann):
    forge = ("import json, socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
             "s.sendall(sys.argv[2].encode() + b'\\n'); s.recv(999)")
    spec = {"command": ["sh", "-c", "ulimit -Hn; nice"], "cwd": "/",
            "context": {"nice": -20, "limits": {"nofile": [900, 900]}}}
    request = json.dumps({"v": 1, "id": 1, "op": "submit", "params": spec})
    ann.execute([sys.executable, "-c", forge, root.home / "socket", request],
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)))
    ann("wait", 1)
    files, nice = map(int, ann("logs", 1).stdout.split())
    assert files == 100 and nice >= 0


def test_scratch_is_the_owners_and_removed_as_them(root, ann):
    (root.dir / "scratch").mkdir(mode=0o755)
    root.configure(f"machine: {{scratch: {{dir: {root.dir}/scratch}}}}")
    root("config", "reload")
    script = f"cd $TMPDIR; mkdir -p a/b; chmod 500 a; ln -s {root.home} link; stat -c '%u %a' ."
    assert ann.output("submit", "--scratch", "1M", "--shell", script) == f"{ANN} 700\n"
    assert not list((root.dir / "scratch").iterdir()) and (root.home / "tessel.db").exists()


def test_administrators(root, ann):
    carol = root.as_user(CAROL, [ADMINS])
    held = ann.submit("--hold", "echo", "hers")
    powers = [["drain"], ["resume"], ["edit", held, "--next"], ["config", "reload"]]
    for words in (*powers, ["daemon", "stop"]):
        assert "only an administrator" in ann(*words, status=1).stderr
    for words in powers:
        carol(*words)
    assert carol.job(held)["command"] == ["echo", "hers"]
    assert carol.json("cancel", "--all")["changed"] == root.json("cancel", "--all")["changed"] == []
    job = ann.occupy()
    assert carol("exec", job, "id", "-u").stdout == f"{CAROL}\n"
    assert carol.json("cancel", "--user", ANN)["changed"] == [held, job]


def test_users_share_equally(root, ann, bob):
    root("drain")
    ann.sweep("--array", "1-6", "--priority", 100, "sleep", 600)
    bob.sweep("--array", "1-6", "sleep", 600)
    root("resume")
    assert [job["id"] for job in root.json("ls", "--state", "running")] == [1, 2, 7, 8]
    ann.end(1)
    assert root.state(3) == "running"


def test_limits_are_for_each_user(root, ann, bob):
    apply(root, "limits: {per_user: {cpus: 1, queued_jobs: 1}}")
    for user in (ann, ann, bob, bob):
        user.occupy()
    assert root.states() == ["running", "pending"] * 2


def test_connections_are_limited_but_not_an_administrators(root, ann, bob):
    apply(root, "limits: {per_user: {connections: 2}}")
    with ExitStack() as stack:
        for uid in (ANN, ANN, 0, 0, 0):
            assert "result" in stack.enter_context(wire_as(uid, root.home)).call("ping")
        assert "limits.per_user.connections" in ann("status", status=1).stderr
        bob("status")
    eventually(lambda: ann("status", status=None).returncode == 0)


def test_a_user_cannot_grow_their_log_or_spend_anothers_space(root, ann, bob):
    apply(root, "limits: {per_user: {log_space: 64K}}")
    bob.finish("echo", "his")
    for _ in range(2):
        log = ann.finish("head", "-c", "1M", "/dev/zero")["log"]
    ann.bash(f"echo more >> {log}", status=1)
    assert bob("logs", 1).stdout == "his\n" and 56 << 10 < len(ann("logs", 3).stdout) < 64 << 10
    ann("logs", 2, status=1)


def test_a_client_that_never_reports_keeps_nothing(root, ann):
    apply(root, "limits: {max_time: 1s}")
    script = """import json, os, socket, sys, time
s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); lines = s.makefile()
spec = {"command": ["x"], "cwd": "/", "attached": True}
s.sendall(json.dumps({"v": 1, "id": 1, "op": "submit", "params": spec}).encode() + b"\\n")
while '"grant"' not in lines.readline(): pass
child = os.fork() or time.sleep(600)
s.sendall(b'{"op": "ready"}\\n'); print(child, flush=True); time.sleep(600)"""
    client = ann.launch([sys.executable, "-c", script, root.home / "socket"])
    child = int(client.stdout.readline())
    assert root.outcome(1)["reason"]["code"] == "time_limit" and not is_alive(child)


@pytest.mark.parametrize("what, spoil", [
    ("config.yaml", lambda path: path.chmod(0o666)),
    ("config.yaml", lambda path: os.chown(path, ANN, -1)),
    ("pick", lambda path: path.chmod(0o777)),
    (".", lambda path: path.chmod(0o777)),
])
def test_root_refuses_what_others_can_write(root, what, spoil):
    (root.home / "pick").write_text("#!/bin/sh\n")
    (root.home / "pick").chmod(0o755)
    apply(root, "policy: {command: ./pick}")
    path = root.home / what
    mode = path.stat().st_mode
    spoil(path)
    for words in (["config", "reload"], ["config", "check"]):
        assert "root alone" in root(*words, status=1).stderr
    root("daemon", "stop")
    assert "root alone" in root("status", status=1).stderr
    os.chown(path, 0, -1)
    path.chmod(mode)


def test_the_policy_script_is_unprivileged_and_checked_each_time(root, ann):
    script = root.home / "pick.sh"
    answer = '{"jobs": [{"job_id": 1, "action": "none", "reason": "I am %s"}]}'
    script.write_text(f"printf '{answer}' $(id -un)")
    apply(root, "policy: {command: [sh, pick.sh]}")
    job = ann.submit("true")
    eventually(lambda: "I am nobody" in ann("why", job).stdout)
    script.chmod(0o666)
    ann.submit("true")
    eventually(lambda: "is refused" in ann("why", job).stdout)


def test_only_root_starts_roots_daemon(root, ann):
    job = ann.submit("--shell", until("gate"))
    root("daemon", "stop")
    assert "ask root" in ann("status", status=1).stderr
    assert "root's" in ann("daemon", "run", status=1).stderr
    root("daemon", "start")
    ann.open("gate")
    ann("wait", job)


@pytest.mark.on_v2
def test_a_users_own_daemon_is_advisory_and_says_why(root, ann, bob):
    ann.home = ann.dir / "own"
    ann.env["TESSEL_HOME"] = bob.env["TESSEL_HOME"] = str(ann.home)
    try:
        assert ann("run", "id", "-u").stdout == f"{ANN}\n"
        assert ann.json("status")["enforcement"]["level"] == "advisory"
        memory = ann.json("doctor")["checks"][0]
        assert not memory["holds"] and memory["cause"] and "tessel" in memory["fix"]
        bob("status", status=1)
    finally:
        ann("daemon", "stop")
