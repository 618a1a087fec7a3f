"""A job starts only with the rights that its owner still has."""
import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness import eventually, until
from mounts import mounted
from sites import Site

ANN, BOB, LAB, VIDEO = 60101, 60102, 60200, 60201
DIRECTORY = Path("/var/lib/extrausers")


class Database:
    """Ann's entries, in the local files or in a real NSS module's, as only this test sees them."""

    def __init__(self, folder, kept):
        self.folder, self.kept = folder, kept

    def write(self, name, lines):
        (self.folder / name).write_text(self.kept.get(name, "") + lines)

    def set(self, listed=True, in_lab=True):
        self.write("passwd", f"ann:x:{ANN}:{ANN}::/:/bin/sh\n" if listed else "")
        self.write("group", f"ann:x:{ANN}:\nvideo-cards:x:{VIDEO}:\n"
                            f"lab:x:{LAB}:{'ann' if in_lab else ''}\n")


@pytest.fixture(params=["files", "directory"])
def users(request, shared):
    folder = shared.dir / "database"
    folder.mkdir()
    with ExitStack() as stack:
        if request.param == "files":
            database = Database(folder, {name: Path("/etc", name).read_text()
                                         for name in ("passwd", "group")})
            database.set()
            (folder / "switch").write_text("passwd: files\ngroup:  files [SUCCESS=merge] systemd\n")
            for name in database.kept:
                stack.enter_context(mounted(f"/etc/{name}", "--bind", folder / name))
        else:
            if not DIRECTORY.exists():
                pytest.skip("libnss-extrausers is not installed")
            database = Database(folder, {})
            database.set()
            (folder / "switch").write_text("passwd: files extrausers\ngroup: files extrausers\n")
            stack.enter_context(mounted(DIRECTORY, "--bind", folder))
        stack.enter_context(mounted("/etc/nsswitch.conf", "--bind", folder / "switch"))
        shared.configure("machine: {cpus: 2, gpus: []}\npreemption: {by_priority: true}")
        shared("daemon", "start")
        yield database
        database.set()
        shared.close()


in_a_directory = pytest.mark.parametrize("users", ["directory"], indirect=True)


def groups_seen(ann):
    return [set(map(int, line.split())) for line in (ann.dir / "groups").read_text().splitlines()]


def test_a_retry_does_not_bring_back_a_group(shared, users):
    ann = shared.as_user(ANN, [LAB])
    job = ann.finish("--shell", "id -G >> groups")["id"]
    users.set(in_lab=False)
    ann = shared.as_user(ANN)
    ann("retry", job)
    ann("wait", job)
    assert groups_seen(ann) == [{ANN, LAB}, {ANN}]
    assert f"without group {LAB}" in (shared.home / "daemon.log").read_text()


def test_nor_does_a_wait_a_primary_group_or_a_notice(shared, users):
    ann = shared.as_user(ANN, [LAB])
    ann.identity["group"] = LAB  # as after newgrp
    job = ann.submit("--hold", "--notify", "id -G >> groups", "--shell", "id -G >> groups")
    users.set(in_lab=False)
    shared("release", job)
    eventually(lambda: (ann.dir / "groups").exists() and len(groups_seen(ann)) == 2)
    assert groups_seen(ann) == [{ANN}, {ANN}]


def test_nor_does_a_preemption(shared, users):
    shared.configure("machine: {cpus: 2, mem: 1G, gpus: []}\npreemption: {by_priority: true}")
    shared("config", "reload")
    ann = shared.as_user(ANN, [LAB])
    job = ann.submit("-m", "900M", "--shell", f"id -G >> groups; echo $$ > pid; {until('gate')}")
    ann.pid_in("pid")
    users.set(in_lab=False)
    shared.finish("-m", "900M", "--priority", 1, "true")
    ann.open("gate")
    ann("wait", job)
    assert groups_seen(ann) == [{ANN, LAB}, {ANN}]


def test_nor_does_another_engine(shared, users):
    with closing(Site(shared)) as site:
        ann = shared.as_user(ANN, [LAB])
        (ann.dir / "bsub").write_text(f'#!/bin/sh\nid -G >> {ann.dir}/groups\n'
                                      f'exec {site.lsf.bin}/bsub "$@"\n')
        (ann.dir / "bsub").chmod(0o755)
        ann.env["PATH"] = f"{ann.dir}:{ann.env['PATH']}"
        first, second = (ann.submit("--hold", "--on", "cluster", "true") for _ in range(2))
        users.set(in_lab=False)
        shared("release", first)
        assert shared.outcome(first)["state"] == "done" and groups_seen(ann) == [{ANN}]
        site.configure(members=["@lab"])
        shared("release", second)
        assert "not among the `members`" in shared.outcome(second)["reason"]["text"]


def test_groups_that_only_a_login_gives_can_be_kept(shared, users):
    ann = shared.as_user(ANN, [LAB, VIDEO])
    job = ann.finish("--shell", "id -G >> groups")
    assert f"runs without group {VIDEO}" in ann("logs", job["id"]).stdout
    shared.configure("login_groups: [video-cards]")
    shared("config", "reload")
    ann.finish("--shell", "id -G >> groups")
    assert groups_seen(ann) == [{ANN, LAB}, {ANN, LAB, VIDEO}]


def assert_only_ann_waits(shared, ann, job, cause):
    shared("release", job)
    eventually(lambda: shared.reason(job) == "owner_unknown")
    assert cause in shared("why", job).stdout
    assert shared.finish("-c", 2, "true")["state"] == "done"
    assert shared.job(job)["attempt"] == 0 and not (ann.dir / "groups").exists()


@in_a_directory
def test_a_user_who_is_gone_from_the_directory_starts_nothing(shared, users):
    ann = shared.as_user(ANN, [LAB])
    job = ann.submit("--hold", "--shell", "id -G >> groups")
    users.set(listed=False)
    assert_only_ann_waits(shared, ann, job, "does not list its owner, ann")
    users.write("passwd", f"bob:x:{ANN}:{ANN}::/:/bin/sh\n")
    assert "ann, has been deleted" in shared.outcome(job)["reason"]["text"]
    assert not (ann.dir / "groups").exists()


@in_a_directory
@pytest.mark.parametrize("hangs", [False, True])
def test_an_outage_of_the_directory_only_makes_a_job_wait(shared, users, hangs):
    ann = shared.as_user(ANN, [LAB])
    job = ann.submit("--hold", "--notify", "touch told", "--shell", "id -G >> groups")
    passwd = users.folder / "passwd"
    passwd.unlink()
    if hangs:
        os.mkfifo(passwd)
    try:
        assert_only_ann_waits(shared, ann, job, "user database")
    finally:
        passwd.unlink(missing_ok=True)
    users.set()
    assert shared.outcome(job)["attempt"] == 1 and groups_seen(ann) == [{ANN, LAB}]
    eventually((ann.dir / "told").exists)


@pytest.fixture
def local_ann(shared, users):
    """Her account is in /etc/passwd, and her groups are the directory's."""
    users.write("passwd", "")
    local = users.folder / "local"
    local.write_text(Path("/etc/passwd").read_text() + f"ann:x:{ANN}:{ANN}::/:/bin/sh\n")
    with mounted("/etc/passwd", "--bind", local):
        shared.kill_daemon()  # which does not see this mount
        shared("daemon", "start")
        yield shared.as_user(ANN, [LAB])


@in_a_directory
@pytest.mark.parametrize("in_lab", [True, False])
def test_a_local_user_waits_for_the_directory_that_has_her_groups(shared, users, local_ann, in_lab):
    job = local_ann.submit("--hold", "--notify", "id -G >> groups", "--shell", "id -G >> groups")
    (users.folder / "group").unlink()
    assert_only_ann_waits(shared, local_ann, job, f"does not give group {LAB}")
    (users.folder / "next").write_text(f"lab:x:{LAB}:{'ann' if in_lab else ''}\n")
    (users.folder / "next").rename(users.folder / "group")
    assert shared.outcome(job)["attempt"] == 1
    eventually(lambda: len(groups_seen(local_ann)) == 2)
    assert groups_seen(local_ann) == [{ANN, LAB} if in_lab else {ANN}] * 2


@in_a_directory
def test_a_group_that_is_gone_from_the_directory_holds_up_only_jobs_that_have_it(shared, users):
    ann = shared.as_user(ANN, [LAB])
    job = ann.submit("--hold", "--shell", "id -G >> groups")
    users.write("group", "")
    assert_only_ann_waits(shared, ann, job, f"groupadd -g {LAB}")
    anew = shared.as_user(ANN).submit("true")
    ann("cancel", job)
    ann("wait", anew)


@pytest.mark.parametrize("users", ["files"], indirect=True)
def test_with_no_directory_a_deleted_group_is_simply_lost(shared, users):
    ann = shared.as_user(ANN, [LAB])
    job = ann.submit("--hold", "--shell", "id -G >> groups")
    users.write("group", "")
    shared("release", job)
    assert shared.outcome(job)["state"] == "done" and groups_seen(ann) == [{ANN}]


@in_a_directory
def test_a_job_that_is_cancelled_during_its_look_up_never_runs(shared, users):
    ann = shared.as_user(ANN)
    job = ann.submit("--hold", "touch", "ran")
    passwd = users.folder / "passwd"
    passwd.unlink()
    os.mkfifo(passwd)
    shared("release", job)
    shared("cancel", job)
    passwd.rename(users.folder / "hung")
    users.set()
    os.close(os.open(users.folder / "hung", os.O_RDWR))
    assert shared.outcome(job)["state"] == "cancelled" and not (ann.dir / "ran").exists()


def test_a_user_whom_no_database_ever_had_keeps_their_groups(shared):
    shared("daemon", "start")
    assert shared.as_user(BOB, [LAB]).output("submit", "id", "-G") == f"{BOB} {LAB}\n"


def test_a_job_does_not_start_in_a_project_that_its_owner_has_left(shared, users):
    shared.configure("machine: {cpus: 2, gpus: []}\n"
                     "projects: {lab: {members: ['@lab'], quota: {cpus: 1}}}")
    shared("config", "reload")
    job = shared.as_user(ANN, [LAB]).submit("--hold", "-P", "lab", "true")
    users.set(in_lab=False)
    ann = shared.as_user(ANN)
    ann("release", job)
    assert "no longer a member of the project lab" in ann.outcome(job)["reason"]["text"]
    ann("retry", job, "-P", "default")
    ann("wait", job)
