"""Time limits and members of partitions and projects, and the limits of named users."""
import os
from contextlib import suppress
from pathlib import Path

import pytest

from harness import eventually, until
from test_rights import in_a_directory, users  # noqa: F401

ANN, BOB, CAROL, STUDENTS, STAFF = 60101, 60102, 60103, 60211, 60212
CARDS = "machine: {cpus: 8, mem: 8G, gpus: [{name: T4, count: 2}, {name: L40, count: 2}]}\n"
PARTITIONS = CARDS + """partitions:
  debug: {cpus: 2, gpus: 'name == "T4"', max_time: %s}
  lab: {cpus: 4, gpus: 'name == "L40"', members: [%s]}
"""


def apply(root, text):
    root.configure(text)
    root("config", "reload")


def refusal(user, *words):
    return user(*words, status=1).stderr


def limit_of(user, job):
    return user.job(job)["needs"].get("time_seconds")


def partition_of(user, job):
    return eventually(lambda: user.job(job)["granted"])["partition"]


def test_a_partitions_time_limit(bare):
    apply(bare, PARTITIONS % ("1h", ""))
    debug = ["--partition", "debug"]
    assert "for 1h in the partition debug (partitions.debug.max_time); lower -t" in refusal(
        bare, "submit", *debug, "-t", "61m", "true")
    assert "no other that it could use allows more" in refusal(
        bare, "submit", "--gpu-model", "T4", "-t", "2h", "true")
    assert limit_of(bare, bare.submit("--hold", *debug, "true")) == 3600
    assert "its time limit is 1h" in bare("submit", "--hold", "--gpu-model", "T4", "true").stderr

    # With a choice, a job keeps its limit or its lack of one, and waits beside the idle cards.
    assert partition_of(bare, bare.occupy("-g", 2)) == "lab"
    endless, long = bare.occupy("-g", 1), bare.occupy("-g", 1, "-t", "2h")
    assert limit_of(bare, endless) is None and bare.states()[-2:] == ["pending"] * 2
    assert "in lab" in bare.job(long)["reason"]["text"]
    assert "debug.max_time" in refusal(bare, "edit", long, *debug)
    assert "debug.max_time" in refusal(bare, "edit", long, "--gpu-model", "T4")
    bare("edit", endless, *debug)
    assert limit_of(bare, endless) == 3600
    bare("edit", long, "-t", "30m")
    assert partition_of(bare, long) == partition_of(bare, endless) == "debug"
    assert "debug.max_time" in refusal(bare, "edit", long, "-t", "2h")
    bare("edit", long, "-t", "1h")

    waiting = bare.occupy(*debug, "-g", 1)
    apply(bare, PARTITIONS % ("10m", ""))
    assert "would let it start again" in refusal(bare, "requeue", endless)
    bare.end(endless)
    assert "debug.max_time" in refusal(bare, "retry", endless)
    assert "debug.max_time" in bare.job(waiting)["reason"]["text"]
    bare("edit", waiting, "-t", "10m")
    assert bare.states()[long - 1] == bare.state(waiting) == "running"


def test_a_partitions_members(shared):
    apply(shared, PARTITIONS % ("1h", f"{BOB}, '@{STAFF}'"))
    ann, bob, carol = shared.as_user(ANN, [STAFF]), shared.as_user(BOB), shared.as_user(CAROL)
    assert "not a member of the partition lab (partitions.lab.members)" in refusal(
        carol, "submit", "--partition", "lab", "true")
    assert "partitions.lab.members" in refusal(carol, "submit", "-c", 3, "true")
    assert "partitions.lab.members" in refusal(shared, "submit", "-c", 3, "true")
    shared("run", "--partition", "lab", "true")

    first, second = carol.occupy("-g", 2), carol.occupy("-g", 2)
    assert partition_of(carol, first) == "debug" and limit_of(carol, second) == 3600
    assert "lab.members" in refusal(shared, "edit", second, "--partition", "lab")
    held = [user.submit("--hold", "-g", 1, "sleep", 600) for user in (ann, bob)]
    shared.kill_daemon()
    shared("release", *held)
    assert [partition_of(shared, job) for job in held] == ["lab"] * 2
    assert shared.state(second) == "pending"

    shared.end(*held)
    apply(shared, PARTITIONS % ("1h", CAROL))
    assert partition_of(shared, second) == "lab"
    assert "debug.max_time" not in refusal(bob, "retry", held[1], "--partition", "lab")


def test_membership_is_the_user_databases_of_now(shared, users):  # noqa: F811
    apply(shared, PARTITIONS % ("1h", "'@lab'"))
    ann = shared.as_user(ANN)  # a login from before she joined
    first, second = ann.occupy("-c", 4), ann.occupy("-c", 4)
    assert partition_of(shared, first) == "lab"
    users.set(in_lab=False)
    shared.end(first)
    eventually(lambda: "lab.members" in (shared.job(second)["reason"] or {}).get("text", ""))
    assert shared.job(second)["attempts"] == []
    users.set()
    shared("config", "reload")
    assert partition_of(shared, second) == "lab"


@in_a_directory
def test_a_directory_that_hangs_is_waited_for_only_once(shared, users):  # noqa: F811
    def is_served_during_the_look_up():
        shared("config", "reload")  # which makes the last answer old
        ann("ls")
        children = Path(f"/proc/{daemon}/task/{daemon}/children").read_text().split()
        with suppress(OSError):
            return "tessel-owner\n" in (Path(f"/proc/{pid}/comm").read_text() for pid in children)

    apply(shared, PARTITIONS % ("1h", "'@lab'"))
    ann, daemon = shared.as_user(ANN), shared.daemon_pid()
    ann("ls")
    passwd = users.folder / "passwd"
    passwd.unlink()
    os.mkfifo(passwd)
    try:
        eventually(is_served_during_the_look_up)
        assert ann.job(ann.submit("-c", 4, "--hold", "true"))["state"] == "held"  # still a member
    finally:
        passwd.unlink()


def test_the_tightest_time_limit_holds(bare):
    text = PARTITIONS % ("1h", "") + """limits: {max_time: 1d}
departments: {cs: {max_time: 8h, projects: {course: {max_time: %s}, ml: {max_time: 2d}}}}
"""
    apply(bare, text % "4h")
    for needs, seconds, key in [
            ("", 86400, "limits"), ("-P course", 4 * 3600, "projects.course"),
            ("-P ml", 8 * 3600, "departments.cs"),
            ("-P course --partition debug", 3600, "partitions.debug")]:
        assert limit_of(bare, bare.submit("--hold", *needs.split(), "true")) == seconds
        assert f"({key}.max_time)" in refusal(bare, "submit", *needs.split(), "-t", "2d", "true")
    assert "course.max_time" in refusal(bare, "edit", 1, "-P", "course")
    bare("edit", 1, "-P", "course", "-t", "4h")
    apply(bare, text % "1h")
    bare("edit", 1, "--priority", 1)
    bare("release", 1)
    bare("wait", 1)
    assert limit_of(bare, 1) == 4 * 3600
    assert "course.max_time" in refusal(bare, "retry", 1)


def test_a_runner_keeps_to_the_rules(ci):
    """GitLab's timeout is an hour."""
    ci.start(machine="machine: {cpus: 8, mem: 8G, gpus: []}\n"
                     f"partitions: {{lab: {{members: [{ANN}]}}, debug: {{max_time: 10m}}}}")
    ci.succeed("true")
    assert limit_of(ci.t, 1) == 600
    assert partition_of(ci.t, 1) == "debug"


def test_a_rule_sends_no_job_to_another_engine(site):
    site.configure("partitions: {debug: {max_time: 1h}}", overflow="too_big")
    assert "debug.max_time" in refusal(site.t, "submit", "-t", "2h", "true")
    assert "bsub" in site.t("submit", "--dry-run", "-t", "2h", "-c", 64, "true").stdout


def test_the_machines_rule_for_idle_cards(bare):
    bare.configure("machine: {cpus: 4, idle_gpu: {warn: 1s, stop: 2s}}\n"
                   "projects: {lax: {idle_gpu: off}}")
    bare.install_driver("card 8192 8.6 NVIDIA A\n" * 2)
    lax = bare.occupy("-P", "lax", "-g", 1)
    assert "this machine does not allow" in bare.finish("-g", 1, "sleep", 600)["reason"]["text"]
    assert bare.state(lax) == "running" and not bare("logs", lax).stdout


NAMED = CARDS + f"""limits:
  max_time: 1h
  per_user: {{gpus: 2, queued_jobs: 2, connections: 2, log_space: 8K}}
  users:
    {ANN}: {{gpus: 3, max_time: unlimited, queued_jobs: unlimited, connections: 4, log_space: 1M}}
    '@{STUDENTS}': {{gpus: 1, max_time: 10m, queued_jobs: 1, connections: 1}}
    '@{STAFF}': {{gpus: unlimited}}
"""


def test_named_limits(shared):
    apply(shared, NAMED)
    ann, bob = shared.as_user(ANN, [STAFF]), shared.as_user(BOB, [STUDENTS])
    carol = shared.as_user(CAROL, [STUDENTS, STAFF])
    assert f"the user {ANN} may have only 3 GPUs (limits.users.{ANN}.gpus)" in refusal(
        ann, "submit", "-g", 4, "true")
    assert "limits.per_user.gpus" in refusal(shared, "submit", "-g", 3, "true")
    assert carol.finish("-g", 4, "true")["needs"]["time_seconds"] == 600
    assert f"limits.users.@{STUDENTS}.max_time" in refusal(carol, "submit", "-t", "1h", "true")
    assert limit_of(ann, ann.sweep("--hold", "--array", "1-3", "true")[0]) is None

    first, second = bob.occupy("-g", 1), bob.occupy("-g", 1)
    shared.kill_daemon()
    assert (f"a member of {STUDENTS} may have 1 GPU (limits.users.@{STUDENTS}.gpus)"
            in shared.job(second)["reason"]["text"])
    assert f"limits.users.@{STUDENTS}.queued_jobs" in refusal(bob, "submit", "true")
    apply(shared, NAMED.replace("gpus: 1,", ""))
    assert shared.state(first) == shared.state(second) == "running"


def test_named_connections_and_log_space(shared):
    apply(shared, NAMED)
    ann, bob = shared.as_user(ANN), shared.as_user(BOB, [STUDENTS])
    job = shared.submit("--shell", "echo up; " + until("gate"))
    for user, count, entry in ((ann, 4, ANN), (bob, 1, f"@{STUDENTS}")):
        waits = [user.spawn("wait", job) for _ in range(count + 1)]
        refused = eventually(lambda: [it for it in waits if it.poll() is not None])
        message = refused[0].communicate()[1]
        assert f"you have {count} commands" in message and f"users.{entry}.connections" in message
    shared.open("gate")
    eventually(lambda: all(user("ls", status=None).returncode == 0 for user in (ann, bob)))
    carol = shared.as_user(CAROL)
    jobs = [user.finish("head", "-c", "20K", "/dev/zero")["id"] for user in (ann, ann, carol)]
    sizes = [len(shared("logs", job).stdout) for job in jobs]
    assert sizes[:2] == [20 << 10] * 2 and sizes[2] < 16 << 10


@pytest.mark.parametrize("text, said", [
    ("limits: {users: {nosuch: {gpus: 1}}}", "limits.users lists 'nosuch'"),
    ("partitions: {lab: {members: ['@nosuch']}}", "the partition lab lists '@nosuch'"),
])
def test_unknown_members_are_warned_of(bare, text, said):
    bare.configure(text)
    assert said in bare("config", "check").stderr
