"""Requests over many jobs are done in slices, and look as if they were done at once."""
import json
import socket
import sqlite3
from contextlib import closing

import pytest

from harness import Wire, eventually, preloading, until

HUGE = {"command": ["true"], "cwd": "/", "array": [[1, 1000000, 1]], "hold": True, "key": "huge",
        "context": {"env": ["SECRET=hunter2"]}}


def send(wire, *requests):
    wire.socket.sendall(b"".join(json.dumps({"v": 1, "id": op, "op": op, "params": params}).encode()
                                 + b"\n" for op, params in requests))


def begin(wire, op, params):
    """Returns once its first slice is committed, with the ping that goes before it."""
    send(wire, ("ping", {}), (op, params))
    assert wire.receive()["id"] == "ping"


def count_rows(t, table):
    with closing(sqlite3.connect(t.home / "tessel.db")) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_submission_is_unseen_until_it_is_whole(t):
    t.finish("true")
    with Wire(t.home) as wire:
        begin(wire, "submit", HUGE)
        assert t.job("last")["id"] == 1 and t.states() == ["done"]
        assert "no job 2" in t("cancel", 2, status=1).stderr
        assert "no job 3" in t("submit", "--after", "1-3", "true", status=1).stderr
        assert t.finish("true")["id"] == 1000002
        t.kill_daemon()
    assert t.states() == ["done"] * 2
    assert [count_rows(t, table) for table in ("jobs", "specs", "environments")] == [2, 2, 1]
    assert "no job 7" in t("submit", "--after", 7, "true", status=1).stderr


def test_a_repeated_key_waits_for_the_first_and_adds_nothing(t):
    t("daemon", "start")
    params = {**HUGE, "array": [[1, 30000, 1]]}
    with Wire(t.home) as first:
        begin(first, "submit", params)
    with Wire(t.home) as second:
        answer = second.call("submit", **params)["result"]
        assert (answer["id"], answer["last_id"]) == (1, 30000)
        assert t.state(30000) == "held"
    assert count_rows(t, "jobs") == 30000


def test_a_reload_that_makes_the_jobs_too_large_leaves_none(bare):
    bare.configure("machine: {cpus: 4, gpus: []}")
    bare("daemon", "start")
    with Wire(bare.home) as wire:
        begin(wire, "submit", {**HUGE, "needs": {"cpus": 4}})
        bare.configure("machine: {cpus: 2, gpus: []}")
        bare("config", "reload")
        assert "4 CPUs" in wire.receive()["error"]["text"]
    assert bare.jobs() == [] and count_rows(bare, "jobs") == 0


def test_requests_are_answered_in_order(t):
    t("daemon", "start")
    with Wire(t.home) as wire:
        send(wire, ("submit", {**HUGE, "array": [[1, 20000, 1]]}),
             ("cancel", {"select": {"all": True}}), ("ping", {}))
        answers = [wire.receive() for _ in range(3)]
    assert [answer["id"] for answer in answers] == ["submit", "cancel", "ping"]
    assert answers[1]["result"] == {"changed": list(range(1, 20001)), "skipped": []}


@pytest.mark.parametrize("verb", ["cancel", "hold"])
def test_no_job_starts_that_a_later_slice_was_to_stop(t, verb):
    t.submit("-c", 4, "--shell", until("gate"))
    t.sweep("--array", "1-20000", "-c", 4, "touch", "ran")
    t.await_job(1, "running")
    with Wire(t.home) as wire:
        begin(wire, verb, {"select": {"ids": [[2, 20001]]}})
        t.open("gate")
        assert len(wire.receive()["result"]["changed"]) == 20000
    t.finish("-c", 4, "true")
    assert not (t.dir / "ran").exists()


def test_a_subscriber_hears_of_every_job_of_a_large_cancel(t):
    count = 60000
    t("daemon", "start")
    with Wire(t.home) as wire:
        wire.call("subscribe")
        for state, words in (("held", ["submit", "--hold", "--array", f"1-{count}", "true"]),
                             ("cancelled", ["cancel", "--all"])):
            command = t.spawn(*words)
            heard = [wire.receive()["job"] for _ in range(count)]
            assert [job["id"] for job in heard] == list(range(1, count + 1))
            assert {job["state"] for job in heard} == {state} and command.wait() == 0


def test_a_reload_that_hangs_on_its_scratch_folder_holds_up_nobody(bare):
    bare.configure(f"machine: {{cpus: 2, gpus: [], scratch: {{dir: {bare.dir}}}}}")
    bare.foreground_daemon(**preloading("sync"), FAKE_STATVFS_WAITS=str(bare.dir / "hung"))
    bare.open("hung")
    with Wire(bare.home) as wire:
        begin(wire, "reload", {})
        assert bare.finish("true")["state"] == "done"
        (bare.dir / "hung").unlink()
        assert "result" in wire.receive()


def test_a_long_request_keeps_its_place(t):
    t("daemon", "start")
    items = [f"item {number:060}" for number in range(8000)]
    with Wire(t.home) as wire:
        params = {"command": ["echo", "{}"], "cwd": "/", "hold": True, "items": items}
        send(wire, ("submit", params), ("list", {"select": {"last": True}}))
        assert wire.receive()["result"]["last_id"] == len(items)
        assert wire.receive()["result"]["jobs"][0]["command"] == ["echo", items[-1]]


def test_a_stop_lets_a_request_finish(t):
    t.sweep("--hold", "--array", "1-30000", "true")
    with Wire(t.home) as wire:
        begin(wire, "cancel", {"select": {"all": True}})
        t("daemon", "stop")
        assert len(wire.receive()["result"]["changed"]) == 30000
        assert wire.receive() == {"event": "stopping"}


def test_staged_jobs_count_against_the_limit_from_the_start(bare):
    bare.configure("machine: {gpus: []}\nlimits: {per_user: {queued_jobs: 1000000}}")
    bare("daemon", "start")
    with Wire(bare.home) as wire:
        begin(wire, "submit", HUGE)
        assert "1000001 waiting jobs" in bare("submit", "true", status=1).stderr
        bare.kill_daemon()


def test_a_long_cancel_keeps_its_owners_reservation(shared):
    shared.configure("machine: {cpus: 2, gpus: []}\nscheduling: {patience: 0}")
    shared("daemon", "start")
    other = shared.as_user(60101)
    other.occupy("-t", "1h")
    large = shared.submit("-c", 2, "-t", "1h", "true")
    long = other.submit("-t", "10h", "sleep", 600)
    shared("cancel", shared.sweep("--hold", "--array", "1-20000", "true"))
    assert shared.state(long) == shared.state(large) == "pending"


def test_a_submission_whose_jobs_run_is_never_refused(t):
    t.foreground_daemon(**preloading("sync"), FAKE_SYNC_FAILS=str(t.dir / "failing"))
    with Wire(t.home) as subscriber:
        subscriber.call("subscribe")
        assert t.sweep("--array", "1-30000", "touch", "failing") == "1-30000"
    t.kill_daemon()


def test_requests_are_done_though_their_client_leaves_without_reading(t):
    t("daemon", "start")
    with Wire(t.home) as wire:
        wire.socket.shutdown(socket.SHUT_RD)
        send(wire, ("ping", {}), ("submit", {**HUGE, "array": [[1, 20000, 1]]}),
             *[("ping", {})] * 1000, ("cancel", {"select": {"ids": [20000]}}))
    eventually(lambda: t.json("status")["counts"]["held"] == 19999)
