"""Cards that people use without tessel: what is recorded, and what it counts against."""
import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from harness import eventually, read_line, until

ANN, BOB, STAFF, SERVICE = 60101, 60102, 60201, 999
CARDS = "model 4080-super\n" * 4
SETTINGS = f"""limits: {{per_user: {{gpus: 1}}}}
projects: {{vision: {{members: ['@{STAFF}']}}, default: {{}}}}
hooks: {{on_event: [sh, -c, 'cat >> heard']}}
"""


@pytest.fixture
def root(shared):
    shared.configure("machine: {cpus: 4, mem: 8G}\n" + SETTINGS)
    shared.install_driver(CARDS)
    shared("daemon", "start")
    return shared


def process_of(user, name="sleep"):
    program = shutil.copy("/usr/bin/sleep", user.dir / name)
    return user.launch([program, 600]).pid


def use(root, *processes):
    """Each is a card and a pid, and perhaps what it does there."""
    root.tell_driver(CARDS + "".join(f"process {card} {pid} 500 {''.join(kind) or 'compute'} 50\n"
                                     for card, pid, *kind in processes))


def rows(root, columns="uid, project, fraction, going_on"):
    with closing(sqlite3.connect(f"file:{root.home}/tessel.db?mode=ro", uri=True)) as database:
        return database.execute(f"SELECT {columns} FROM outside_use ORDER BY id").fetchall()


def going_on(root):
    return sorted((uid, fraction / 1e6) for uid, _, fraction, on in rows(root) if on)


def events(root, name):
    path = root.home / "heard"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == name]


def test_it_counts_against_the_users_limit_until_it_ends(root):
    ann, bob = root.as_user(ANN, [STAFF]), root.as_user(BOB)
    pid = process_of(ann, "train")
    use(root, (2, pid))
    assert eventually(lambda: rows(root)) == [(ANN, "vision", 1000000, 1)]
    job = ann.submit("-g", 1, "true")
    assert bob.finish("-g", 1, "true")["state"] == ann.finish("true")["state"] == "done"
    assert root.reason(job) == "user_limit"
    assert f"train (pid {pid}, user {ANN}) on GPU 2" in ann("why", job).stdout
    assert f"{ANN} uses GPU 2 outside tessel (train, pid {pid})" in bob("quota").stdout
    assert root.json("report")["total"]["outside"]["gpu_seconds"] > 0
    use(root)
    ann("wait", job)
    assert rows(root) == [(ANN, "vision", 1000000, 0)]
    event, = eventually(lambda: events(root, "outside_use"))
    assert (event["card"], event["user"], event["pid"]) == (2, str(ANN), pid)


def test_time_without_a_daemon_is_not_counted_and_none_twice(root):
    ann = root.as_user(ANN)
    use(root, (0, process_of(ann)))
    eventually(lambda: events(root, "outside_use"))
    job = ann.submit("-g", 1, "true")
    gaps = []
    for end in (root.kill_daemon, lambda: root("daemon", "stop")):
        end()
        gaps.append(time.time() * 1000)
        root("daemon", "start")
        assert root.reason(job) == "user_limit"
    killed, stopped, last = rows(root, "started_at, ended_at, going_on")
    assert killed[0] <= killed[1] <= gaps[0] <= stopped[0] < stopped[1] <= gaps[1] <= last[0]
    assert [killed[2], stopped[2], last[2]] == [0, 0, 1]

    root("drain", "--gpu", 3)
    assert eventually(lambda: events(root, "card_drained"))[0]["card"] == 3
    assert len(events(root, "outside_use")) == 1


def test_only_peoples_own_work_is_charged(root):
    ann, bob = root.as_user(ANN), root.as_user(BOB)
    job = ann.submit("--gpu-share", 0.25, "--gpu-where", "index == 1", "--shell",
                     f"echo $$ > pid; {until('gate')}")
    # As Docker would run an image whose user has the number of one of ours.
    root.launch(["unshare", "--pid", "--fork", "--kill-child", "setpriv", f"--reuid={ANN}",
                 "--pdeathsig=KILL", "sleep", 600])
    parent = root.children[-1].pid
    children = f"/proc/{parent}/task/{parent}/children"
    contained = int(eventually(lambda: (root.dir / children).read_text()))
    eventually(lambda: (root.dir / f"/proc/{contained}/comm").read_text() == "sleep\n")
    free = [(0, process_of(ann, "Xorg")), (0, process_of(ann, "browser"), "graphics"),
            (0, process_of(ann, "nv-hostengine")), (0, process_of(ann, "tessel-doctor")),
            (0, process_of(root)), (0, process_of(root.as_user(SERVICE))), (0, contained),
            (0, ann.pid_in("pid")), (1, ann.pid_in("pid"))]
    # As sudo would: the child is root's, and its parent is bob's.
    root.launch(["setpriv", f"--ruid={BOB}", "sh", "-pc",
                 "setpriv --ruid=0 --pdeathsig=KILL sh -c 'echo $$ > sudo; exec sleep 600'; :"])
    sudo = int(read_line(root.dir / "sudo"))
    use(root, *free, (2, sudo))
    assert eventually(lambda: going_on(root)) == [(BOB, 1)]

    own = [process_of(ann, "first"), process_of(ann, "second")]
    use(root, *free, (1, own[0]), (1, own[1]), (1, process_of(bob)))
    eventually(lambda: going_on(root) == [(ANN, 0.25), (BOB, 0.5)])
    assert root.state(job) == "running"

    root.configure("machine: {cpus: 4, mem: 8G, outside_gpu_use: ignore}\n" + SETTINGS)
    root("config", "reload")
    eventually(lambda: not going_on(root))


def test_a_daemon_that_cannot_deny_the_cards_to_logins_says_so(t):
    t("daemon", "start")
    t.configure("machine: {cpus: 4, mem: 8G, gpus: [], login_gpus: deny}\nenforcement: advisory")
    for command in (["config", "reload"], ["status"]):
        done = t(*command)
        assert "machine.login_gpus is not in force: " in done.stdout + done.stderr
    check, = [it for it in t.json("doctor")["checks"] if it["name"] == "logins"]
    assert not check["holds"] and check["fix"]
