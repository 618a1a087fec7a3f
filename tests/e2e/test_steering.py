"""Reservations, partitions, edits, drains, events and offers."""
import json
import select

import pytest

from harness import PATIENCE, ROOT, Wire, eventually, until


@pytest.fixture
def parts(bare):
    bare.configure((ROOT / "examples/partitions.yaml").read_text())
    return bare


def test_of_three_waiting_jobs_exactly_the_first_starts(bare):
    bare.configure("machine: {cpus: 24}")
    for cpus in (4, 4, 10):
        bare.occupy("-c", cpus)
    for cpus in (4, 4, 10):
        bare.occupy("-c", cpus, "--hold")
    bare("release", "--all")
    assert bare.states() == ["running"] * 4 + ["pending"] * 2


def test_an_elephant_gets_a_reservation_and_short_jobs_fill_the_gap(bare):
    bare.configure("machine: {cpus: 24}\nscheduling: {patience: 200ms}")
    bare.occupy("-t", "2h")
    elephant = bare.submit("-c", 24, "true")
    eventually(lambda: "Room is being kept" in bare("why", elephant).stdout)
    reason = bare.job(elephant)["reason"]
    assert "job 1 holds" in reason["text"] and "starts within 1h5" in reason["text"]
    assert reason["expected_start"] > bare.job(1)["started_at"]

    assert "kept for job 2" in bare("submit", "--dry-run", "true").stdout
    assert "starts at once" in bare("run", "--dry-run", "-t", "1h", "true").stdout
    assert len(bare.jobs()) == 2
    mouse = bare.occupy()
    assert bare.reason(mouse) == "reserved"
    bare("run", "-t", "1h", "true")
    bare.end(1)
    bare("wait", elephant)
    assert bare.state(mouse) == "running"


def test_an_endless_job_does_not_idle_the_machine(bare):
    bare.configure("machine: {cpus: 24}\nscheduling: {patience: 0, max_drain: 300ms}")
    bare.occupy()
    elephant = bare.submit("-c", 24, "true")
    bare("run", "true")
    assert bare.state(elephant) == "pending"


def test_partitions(parts):
    def partition(*needs):
        return parts.job(parts.occupy(*needs))["granted"]["partition"]
    assert partition("--gpu-model", "titan") == "pascal"
    assert partition("-g", 1) == "turing"
    assert partition("--partition", "ampere", "-g", 4, "-c", 16) == "ampere"
    assert "in ampere for 1 CPU" in parts("why", parts.occupy("--partition", "Ampere")).stdout
    forecast = json.loads(parts("submit", "--dry-run", "--json", "-g", 2, "true").stdout)
    assert forecast["starts_now"] and forecast["granted"]["partition"] == "turing"
    for needs, part in [(["-c", 21], "largest partition has 20"), (["-g", 6], "only 5"),
                        (["--partition", "hopper"], "ampere, turing, pascal"),
                        (["--partition", "turing", "--gpu-model", "3090"], "that partition")]:
        assert part in parts("submit", *needs, "true", status=1).stderr
    parts.kill_daemon()
    status = parts.json("status")
    assert [(each["name"], each["cpus"]["allocated"], each["gpus"])
            for each in status["partitions"]] == [
        ("ampere", 16, [0, 1, 2, 3]), ("turing", 1, [4, 5, 6, 7, 8]), ("pascal", 1, [9])]
    assert "ampere: CPUs" in parts("status").stdout


def test_edit_a_waiting_job(ten):
    ten.occupy("--gpu-model", "titan")
    ten.sweep("--array", "1-2", "--gpu-model", "titan", "-m", "1G", "sleep", 600)
    assert "only 1" in ten("edit", 2, "-g", 2, status=1).stderr
    ten("edit", 2, "--gpu-where", "capability > 8", "-m", "2G", "-c", 3)
    ten.kill_daemon()
    assert ten.cards(2) == [0] and ten.state(3) == "pending"
    assert [ten.job(2)["needs"][key] for key in ("cpus", "mem_limit")] == [3, 2 << 30]
    ten("edit", 3, "-g", 0)
    assert ten.cards(3) == [] and ten.job(3)["needs"]["mem"] == 1 << 30


def test_edit_a_running_job(t):
    job = t.occupy("-t", "1h")
    assert "only its time limit" in t("edit", job, "-c", 2, status=1).stderr
    t("edit", job, "-t", "100ms")
    assert "limit of 100ms" in t("wait", job, status=124).stderr


def test_edit_next_goes_before_everything(t):
    t.occupy("-c", 3)
    t.occupy("-c", 4, "--priority", 9)
    job = t.occupy("-c", 4)
    t("edit", job, "--next")
    t.kill_daemon()
    assert t.reason(t.occupy("-t", "1m")) == "reserved"
    t.end(1)
    assert t.states()[1:] == ["pending", "running", "pending"]


def test_drain_the_machine(t):
    t.submit("--shell", until("gate"))
    waiter = t.spawn("drain", "--wait")
    eventually(lambda: t.json("status")["drained"])
    job = t.submit("true")
    t.kill_daemon()
    assert t.reason(job) == "drained" and waiter.poll() is None
    t.open("gate")
    assert waiter.wait(PATIENCE) == 0
    t("resume")
    t("wait", job)


def test_drain_a_card_or_a_partition(parts):
    parts.occupy("--gpu-model", "2080")
    assert parts.json("drain", "--gpu", 4) == {"drained": True, "running": 1, "warnings": []}
    parts("drain", "--gpu", 5, "--wait")
    parts("drain", "--partition", "ampere")
    assert parts.cards(parts.occupy("-g", 1)) == [6]
    job = parts.occupy("--gpu-model", "3090")
    assert parts.reason(job) == "drained" and "ampere is drained" in parts("status").stdout
    parts("resume", "ampere")
    assert parts.cards(job) == [0]
    assert [card["index"] for card in parts.json("status")["gpus"] if card["drained"]] == [4, 5]
    assert "no GPU 10" in parts("drain", "--gpu", 10, status=1).stderr


def test_events(t):
    events = t.spawn("events", "--tag", "x", "--state", "running,failed")
    eventually(lambda: t.finish("--tag", "x", "true") and
               select.select([events.stdout], [], [], 0)[0])
    other, job = t.finish("false")["id"], t.finish("--tag", "x", "false")["id"]
    seen = []
    while (job, "failed") not in seen:
        event = json.loads(events.stdout.readline())
        seen.append((event["job"]["id"], event["job"]["state"]))
    assert seen[-2] == (job, "running") and other not in dict(seen)
    assert "done" not in dict(seen).values()


JOB = {"command": ["/bin/sleep", "600"], "cwd": "/"}


def test_an_offer_holds_room_and_becomes_a_job(t):
    t.occupy("-c", 2)
    with Wire(t.home) as wire:
        offer = wire.call("offer", needs={"cpus": 4})["result"]["offer"]
        assert "no lease" in wire.call("submit", offer=offer, **JOB)["error"]["text"]
        t.end(1)
        assert wire.receive()["offer"] == offer
        urgent = t.occupy("-c", 2, "--priority", 9)
        assert "an offer" in t("why", urgent).stdout and len(t.jobs()) == 2
        job = wire.call("submit", offer=offer, needs={"cpus": 3}, **JOB)["result"]["id"]
        assert "error" in wire.call("withdraw", offer=offer)
    assert (t.state(job), t.state(urgent)) == ("running", "pending")


def test_a_lease_ends_with_its_connection_and_reserves_nothing(bare):
    bare.configure("machine: {cpus: 4}\nscheduling: {patience: 0}")
    bare.occupy()
    with Wire(bare.home) as wire:
        wire.call("offer", needs={"cpus": 4})
        bare("run", "true")
        offer = wire.call("offer", needs={"cpus": 3})["result"]["offer"]
        assert wire.receive()["offer"] == offer
        job = bare.submit("true")
        assert bare.state(job) == "pending"
    bare("wait", job)


def test_jobs_of_a_partition_that_is_removed_still_count(parts):
    parts.occupy("-c", 20)
    waiting = parts.occupy("-c", 20, "--partition", "turing")
    parts.configure("machine: {cpus: 40}")
    parts("config", "reload")
    assert parts.reason(parts.occupy("-c", 21)) == "cpus"
    parts("edit", waiting, "--partition", "default")
    assert parts.json("status")["cpus"]["allocated"] == 40


def test_a_lease_for_a_gap_cannot_become_an_endless_job(bare):
    bare.configure("machine: {cpus: 4}\nscheduling: {patience: 0}")
    bare.occupy("-t", "1h")
    bare.occupy("-c", 4, "-t", "1m")
    with Wire(bare.home) as wire:
        offer = wire.call("offer", needs={"cpus": 3, "time_seconds": 600})["result"]["offer"]
        assert wire.receive()["offer"] == offer
        assert bare.reason(wire.call("submit", offer=offer, **JOB)["result"]["id"]) == "reserved"
