"""Begin times, conditions, arrays' ids, requeues and the quick listing, over the socket."""
import json
import os
import resource
import signal
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timezone

import pytest

from harness import PATIENCE, Wire, eventually, is_alive, preloading, until

ANN, BOB = 60101, 60102


def ask(t, op, **params):
    if not t.home.joinpath("socket").exists():
        t("daemon", "start")
    with Wire(t.home) as wire:
        return wire.call(op, **params)


def call(t, op, **params):
    reply = ask(t, op, **params)
    assert "result" in reply, reply
    return reply["result"]


def submit(t, line="true", **params):
    context = {"env": [f"{name}={value}" for name, value in t.env.items()]}
    return call(t, "submit", **{"command": ["sh", "-c", line], "cwd": str(t.dir),
                                "context": context, "needs": {"cpus": 0.1}, **params})["id"]


def table(t, *columns, fold=False, **select):
    return call(t, "table", select=select, columns=columns, fold=fold)["rows"]


def ids(t, **select):
    return [row[0] for row in table(t, "id", **select)]


def standing(t, *jobs):
    """Each one's reason, or else its state."""
    return [reason or state for state, reason in table(t, "state", "reason", ids=jobs)]


def restart(t):
    t.kill_daemon()
    t("daemon", "start")


def moment(from_now):
    at = datetime.fromtimestamp(time.time() + from_now, timezone.utc)
    return at.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def on(kind, job, **more):
    return {"on": kind, "jobs": {"arrays": [{"id": job, "or_job": True}]}, **more}


def skipped(t, op, job, **params):
    return call(t, op, select={"ids": [job]}, **params)["skipped"][0]["text"]


def test_a_job_waits_for_its_begin_time(t):
    at = moment(7200)
    late, past = submit(t, begin_at=at), submit(t, begin_at=moment(-3600))
    restart(t)
    job = t.job(late)
    assert job["reason"]["code"] == "begin_time"
    assert job["begin_at"] == job["reason"]["estimated_start"] == at
    assert t.outcome(past)["state"] == "done"
    at = moment(0.3)
    call(t, "edit", select={"ids": [late]}, begin_at=at)
    assert t.outcome(late)["started_at"] >= at


def test_a_begin_time_is_kept_by_the_clock_as_it_is_set(t):
    def set_clock(offset):
        (t.dir / "next").write_text(str(offset))
        (t.dir / "next").rename(t.dir / "clock")

    set_clock(0)
    t.foreground_daemon(**preloading("clock"), FAKE_CLOCK=str(t.dir / "clock"))
    t.occupy("-c", 4)
    begun, passed, ahead = (submit(t, begin_at=moment(hours * 3600)) for hours in (0, 1, 100))
    set_clock(-36000)
    assert [t.reason(job) for job in (begun, passed, ahead)] == ["cpus", "begin_time", "begin_time"]
    set_clock(36000)
    assert [t.reason(job) for job in (begun, passed, ahead)] == ["cpus", "cpus", "begin_time"]
    assert call(t, "job", id=passed)["waited_seconds"] < 3600


def test_arrays_and_their_tasks_have_ids(t):
    def chosen(*words):
        return [job["id"] for job in t.json("ls", *words)]

    submit(t, hold=True)
    assert submit(t, hold=True, array=[[0, 90, 10]]) == 2
    assert submit(t, hold=True, array=[[7, 8, 1], [1, 2, 1]]) == 12
    assert [t.job(job)["array_id"] for job in (1, 2, 11, 15)] == [None, 2, 2, 12]
    assert chosen("2_") == chosen("5_") == list(range(2, 12))
    assert chosen("1_,2_[15-30,90],12_2-7") == [1, 4, 5, 11, 12, 15]
    assert chosen("last_") == [12, 13, 14, 15]
    assert "no task 5" in t("ls", "2_5", status=None).stderr
    assert ids(t, arrays=[{"id": n, "or_job": True} for n in (3, 12)]) == [3, 12, 13, 14, 15]
    assert ids(t, arrays=[{"id": 99}, {"id": 2, "tasks": [5, 5]}], missing_ok=True) == []
    assert t.job(t.submit("--after", "2_", "true"))["after"] == {"ids": [[2, 11]]}


@pytest.mark.parametrize("restarts", [False, True])
def test_conditions(t, restarts):
    good, bad = submit(t, hold=True), submit(t, f"{until('gate')}; false", hold=True)
    mixed = submit(t, "test $TESSEL_TASK != 2", hold=True, array=[[1, 3, 1]])
    never = submit(t, hold=True)
    fates = {}
    for fate, conditions, any_one in [
            ("done", [on("failure", bad), on("success", good), on("end", mixed)], False),
            ("done", [on("failure", mixed)], False),
            ("done", [on("success", bad), on("end", never), on("success", good)], True),
            ("done", [on("start", bad, delay_seconds=0.1)], False),
            ("dependency", [on("start", bad, delay_seconds=3600)], False),
            ("dependency", [on("success", bad), on("start", never)], True),
            ("dependency_failed", [on("failure", good)], False),
            ("dependency_failed", [on("end", never), on("success", mixed)], False),
            ("dependency_failed", [on("failure", good), on("success", bad)], True)]:
        fates[submit(t, conditions=conditions, any_condition=any_one)] = fate
    tasks = submit(t, array=[[2, 4, 1]], conditions=[on("same_task", mixed)])
    fates.update({tasks: "dependency_failed", tasks + 1: "done", tasks + 2: "dependency_failed"})
    opener = submit(t, "touch gate", conditions=[on("start", bad)])
    if restarts:
        restart(t)
    assert set(standing(t, opener, *fates)) == {"dependency"}
    assert t.job(opener)["reason"]["text"] == f"waits for job {bad} to start"
    t("release", f"{good}-{never - 1}")
    eventually(lambda: standing(t, *fates) == list(fates.values()))
    if restarts:
        restart(t)
    assert standing(t, *fates) == list(fates.values())
    too_late = submit(t, array=[[1, 2, 1]], conditions=[on("failure", good)])
    assert t.outcome(too_late + 1)["reason"]["text"].endswith(f"job {good}, which succeeded")


def test_one_task_of_a_staged_array_is_cancelled_alone(t):
    first = submit(t, hold=True, array=[[1, 300, 1]])
    t("cancel", f"{first}_[1,200]")
    second = submit(t, array=[[1, 300, 1]], conditions=[on("same_task", first)])
    gone = table(t, "task", arrays=[{"id": second}], states=["cancelled"])
    assert gone == [[1], [200]]


def test_singletons_run_one_at_a_time(t):
    older = submit(t, name="x", hold=True)
    line = "mkdir lock && echo $TESSEL_TASK >> order && rmdir lock"
    first = submit(t, line, name="x", singleton=True, array=[[1, 4, 1]])
    assert t.outcome(submit(t, name="y", singleton=True))["state"] == "done"
    restart(t)
    assert f"job {older}, which has the same name" in t.job(first)["reason"]["text"]
    call(t, "edit", select={"ids": [older]}, name="z")
    t("wait", f"{first}_")
    assert (t.dir / "order").read_text().split() == list("1234") and ids(t, name="z") == [older]


def test_the_rules_of_waiting_jobs_can_change(t):
    held = submit(t, hold=True)
    array = submit(t, "exec sleep 600", array=[[1, 8, 1]], needs={"cpus": 1}, hold=True)
    whole = {"arrays": [{"id": array}]}
    assert "whole array" in skipped(t, "edit", array, max_running=2)
    assert "before it" in skipped(t, "edit", held, dependencies={"after": {"ids": [array]}})
    call(t, "edit", select=whole, max_running=1, dependencies={"after": {"ids": [held]}})
    t("release", f"{array}_")
    restart(t)
    assert set(standing(t, [array, array + 7])) == {"dependency"}
    for change, running in (({"dependencies": {}}, 1), ({"max_running": 3}, 3),
                            ({"max_running": 0}, 4), ({"max_running": 2}, 4)):
        call(t, "edit", select=whole, **change)
        assert len(ids(t, states=["running"])) == running
    t.end(f"{array}_1-3")
    assert ids(t, states=["running"]) == [array + 3, array + 4]


def test_new_rules_bind_a_task_that_was_over_when_they_were_made(t):
    held, array = submit(t, hold=True), submit(t, array=[[1, 2, 1]], hold=True)
    t("cancel", array + 1)
    call(t, "edit", select={"arrays": [{"id": array}]}, dependencies={"after": {"ids": [held]}})
    t("retry", array + 1)
    restart(t)
    assert standing(t, array + 1) == ["dependency"]


def test_what_would_hold_up_the_daemon_is_refused(t):
    def refusal(**params):
        return ask(t, "submit", command=["true"], cwd="/", **params)["error"]["text"]

    array = submit(t, array=[[2000, 2000, 1], [1, 1999, 1]], hold=True)
    tasks = {"arrays": [{"id": array, "tasks": [1, 2000]}]}
    assert "tasks are named" in refusal(conditions=[{"on": "end", "jobs": tasks}] * 501)
    assert "a delay" in refusal(conditions=[on("start", array, delay_seconds=1)] * 51)
    assert "10000 conditions" in refusal(conditions=[on("end", array)] * 10001)
    assert "256" in refusal(slurm={"variables": {f"SLURM_{n}": "" for n in range(257)}})


def test_a_job_that_requeues_itself_is_never_failed(t):
    (t.dir / "job.py").write_text(f"""
import json, os, signal, socket
signal.signal(signal.SIGTERM, signal.SIG_IGN)
attempt = int(os.environ["TESSEL_ATTEMPT"])
if attempt <= 2:
    wire = socket.socket(socket.AF_UNIX)
    os.chdir({str(t.home)!r})
    wire.connect("socket")
    wire.sendall(b'{{"v": 1, "op": "requeue", "params": {{"select": {{"ids": [1]}}}}}}\\n')
    wire.recv(1)
os._exit([255, 0, 1, 0][attempt - 1])
""")
    job = t.outcome(submit(t, "exec python3 -S job.py", retries=1))
    reasons = [(attempt["reason"] or {}).get("code") for attempt in job["attempts"]]
    assert (job["state"], reasons) == ("done", ["requeued", "requeued", "exit_code", None])
    call(t, "requeue", select={"ids": [1]}, hold=True)
    assert t.state(1) == "held"


@pytest.mark.parametrize("point", ["committed", "announced"])
def test_a_requeue_outlasts_a_crash(t, point):
    daemon = t.foreground_daemon(TESSEL_CRASH_AT=f"reclaim-{point}")
    job = submit(t, "echo $$ > pid; exec sleep 600")
    pid = t.pid_in("pid")
    with Wire(t.home) as wire:
        wire.socket.sendall(json.dumps({"v": 1, "op": "requeue", "params": {
            "select": {"ids": [job]}, "hold": True}}).encode() + b"\n")
        daemon.wait(PATIENCE)
    t.await_job(job, "held")
    assert not is_alive(pid) and t.job(job)["attempts"][0]["reason"]["code"] == "requeued"


def test_what_cannot_be_requeued(t):
    t.configure("machine: {cpus: 4, gpus: []}")
    stubborn = submit(t, "trap '' TERM; echo $$ > pid; exec sleep 600")
    assert "queue already" in skipped(t, "requeue", submit(t, hold=True))
    assert "never" in skipped(t, "requeue", submit(t, "exec sleep 600", requeue="never"))
    attached, _ = t.begin("run", "sleep", "600")
    t.await_job(attached, "running")
    assert "tessel run" in skipped(t, "requeue", attached)
    t.pid_in("pid")
    call(t, "requeue", select={"ids": [stubborn]})
    t("cancel", stubborn)
    assert "cancelled" in skipped(t, "requeue", stubborn)
    t.end(stubborn)
    assert (t.state(stubborn), t.job(stubborn)["attempt"]) == ("cancelled", 1)


def test_only_a_loss_requeues_a_job_that_asks_for_that(t):
    def start(name, **params):
        job = submit(t, f"test $TESSEL_ATTEMPT = 2 && exit; echo $$ > {name}; exec sleep 600",
                     **params)
        return job, t.pid_in(name), t.shim_of(job)

    assert t.outcome(submit(t, "false", requeue="if_lost"))["attempt"] == 1
    timed = submit(t, "exec sleep 600", requeue="if_lost", needs={"time_seconds": 0.1})
    assert t.outcome(timed)["attempt"] == 1
    for rule, state in (("if_lost", "done"), ("if_preempted", "failed")):
        job, _, shim = start(rule, requeue=rule)
        os.kill(shim, signal.SIGKILL)
        assert t.outcome(job)["state"] == state

    job, pid, shim = start("pid", requeue="if_lost")  # and then an orderly shutdown
    by_itself, doomed, its_shim = start("doomed", requeue="if_lost")
    daemon = t.daemon_pid()
    t("daemon", "stop")
    eventually(lambda: not is_alive(daemon))  # which is how a shim knows that there is none
    os.kill(doomed, signal.SIGUSR1)
    os.kill(pid, signal.SIGTERM)
    eventually(lambda: not is_alive(shim) and not is_alive(its_shim))
    with closing(sqlite3.connect(t.home / "tessel.db")) as db, db:
        db.execute("UPDATE attempts SET handle = 'another boot'")
    assert t.outcome(job)["state"] == "done"
    assert (t.outcome(by_itself)["signal"], t.job(by_itself)["attempt"]) == (signal.SIGUSR1, 1)


def test_a_job_that_is_never_requeued_fails_when_preempted(t):
    t.configure("machine: {cpus: 4, mem: 1G, gpus: []}\npreemption: {by_priority: true}")
    victim = submit(t, "echo $$ > pid; exec sleep 600", requeue="never", needs={"mem": 2 ** 29 + 1})
    t.pid_in("pid")
    submit(t, priority=5, needs={"mem": 2 ** 29 + 1})
    assert (t.outcome(victim)["state"], t.reason(victim)) == ("failed", "preempted")


def test_a_signal_can_go_to_the_first_process_alone(t):
    job = submit(t, "sleep 600 & echo $! > child; trap 'echo 1 > caught' USR1; echo $$ > pid; "
                    "wait; wait")
    t.pid_in("pid")
    call(t, "signal", select={"ids": [job]}, signal=signal.SIGUSR1, to="first")
    assert t.pid_in("caught") and is_alive(t.pid_in("child"))
    assert "first" in ask(t, "signal", select={"all": True}, signal=1, to="x")["error"]["text"]


def test_jobs_are_chosen_by_span_project_and_partition(bare):
    bare.configure("machine: {cpus: 4, gpus: []}\npartitions: {a: {cpus: 1}, b: {cpus: 3}}\n"
                   "projects: {vision: {quota: {cpus: 2}}}")
    held = submit(bare, hold=True, needs={"partition": "a"})
    old = bare.outcome(submit(bare, needs={"project": "vision", "cpus": 2}))
    eventually(lambda: moment(-0.002) > old["ended_at"])
    between = moment(-0.001)
    new = bare.outcome(submit(bare, needs={"partition": "a"}))["id"]
    assert ids(bare, since=between) == [held, new] and ids(bare, since=moment(60)) == [held]
    assert ids(bare, until=between) == [held, old["id"]]
    assert ids(bare, project="vision") == ids(bare, partition="b") == [old["id"]]
    assert ids(bare, project="default") == ids(bare, partition="a") == [held, new]


def test_the_table_folds_waiting_tasks_and_comes_in_pages(t):
    done = t.outcome(submit(t, "exit 3"))["id"]
    array = submit(t, "exec sleep 600", array=[[0, 600, 2], [1001, 1001, 1]], max_running=1)
    t("cancel", f"{array}_6")
    rows = table(t, "id", "task", "tasks", "reason", "exit_code", "max_running", fold=True)
    assert sorted(rows) == [
        [done, None, None, "exit_code", 3, 0], [array, 0, None, None, None, 1],
        [array + 1, 2, [[2, 4, 2], [8, 600, 2], [1001, 1001, 1]], "array_limit", None, 1],
        [array + 3, 6, None, "cancelled", None, 0]]
    page = call(t, "table", columns=["id", "needs"], after=1, limit=2)
    assert page == {"rows": [[2, 0], [3, 0]], "shared": [t.job(2)["needs"]], "next": 3}
    assert "nope" in ask(t, "table", columns=["nope"])["error"]["text"]


def test_a_script_is_shown_on_request_and_erased_with_the_environment(t):
    def script_of(job):
        return call(t, "list", select={"ids": [job]}, script=True)["jobs"][0]["script"]

    t.configure("machine: {cpus: 4, gpus: []}\nretention: {max_age: 1s}")
    script = "#!/bin/sh\n: s3cret; echo $TESSEL_TASK >> ran\n"
    first = submit(t, command=["job.sh"], script=script, hold=True, array=[[1, 2, 1]])
    assert t.job(first)["has_script"] and "s3cret" not in json.dumps(t.jobs())
    t("release", first)
    eventually(lambda: script_of(first) is None)
    assert script_of(first + 1) == script
    t("release", first + 1)
    eventually(lambda: not any(b"s3cret" in db.read_bytes() for db in t.home.glob("tessel.db*")))
    assert (t.dir / "ran").read_text() == "1\n2\n"
    assert "script has been erased" in skipped(t, "retry", first, env=[])


def test_other_users_see_nothing_private(shared):
    def call_as(user, op, **params):
        program = ("import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); "
                   "s.sendall(sys.argv[2].encode() + b'\\n'); print(s.makefile().readline())")
        line = json.dumps({"v": 1, "op": op, "params": params})
        reply = user.execute(["python3", "-Sc", program, str(shared.home / "socket"), line]).stdout
        assert '"result"' in reply, reply
        return reply

    shared("daemon", "start")
    ann, bob = shared.as_user(ANN), shared.as_user(BOB)
    call_as(ann, "submit", command=["job.sh", "s3cret"], cwd="/s3cret", hold=True, name="seen",
            script="#!/bin/sh\n: s3cret", input="s3cret", output="s3cret", error_output="s3cret",
            code={"git": {"branch": "s3cret"}},
            slurm={"ntasks": 2, "submit_line": "s3cret", "new": "s3cret"})
    columns = ["name", "cwd", "output", "command", "extras"]
    for op, params in (("list", {"script": True}), ("table", {"columns": columns})):
        assert "s3cret" in call_as(ann, op, **params)
        theirs = call_as(bob, op, **params)
        assert "s3cret" not in theirs and '"slurm":{"ntasks":2}' in theirs
    assert "s3cret" not in call_as(shared, "job", id=1) + call_as(shared, "scene")
    shared("cancel", 1)
    assert ann.job(1)["cancelled_by"] == 0
    lost = ann.finish("-e", "s3cret", "sh", "-c", "head -c 9999 /dev/zero >&2",
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)))
    assert lost["reason"]["code"] == "lost" and "s3cret" in lost["reason"]["text"]
    assert "s3cret" not in call_as(bob, "list") + call_as(bob, "job", id=lost["id"])
