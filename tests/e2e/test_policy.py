"""The policy script."""
import json
import shutil

import pytest

from harness import ROOT, Wire, eventually, is_alive

PICK_ALL = ("import json, sys\nstate = json.load(sys.stdin)\njobs = state['jobs']\n"
            "picks = [{'job_id': job['job_id'], 'action': 'pick'} for job in jobs]\n")


def install(tessel, script, settings="", more=""):
    tessel.configure(f"machine: {{cpus: 24}}\npolicy: {{command: [./policy], {settings}}}\n{more}")
    draft = tessel.home / "draft"
    draft.write_text(script if script.startswith("#!") else "#!/usr/bin/python3\n" + script)
    draft.chmod(0o755)
    draft.rename(tessel.home / "policy")


def test_the_example_picks_by_tags_alone(bare):
    bare.configure("machine: {cpus: 24}\npolicy: {command: [./pick-by-tags.py], timeout: 1m}")
    shutil.copy(ROOT / "examples/pick-by-tags.py", bare.home)
    for cores in (4, 4, 10, 4, 4, 10):
        bare.occupy("--tag", f"cpu={cores}")
    eventually(lambda: "asks for 10 cores, and 2 are free" in bare("why", 6).stdout)
    assert bare.states() == ["running"] * 4 + ["pending"] * 2
    bare.end(3)
    bare.await_job(5, "running")
    assert bare.state(6) == "pending"


def test_what_it_is_asked_and_that_its_order_holds(bare):
    install(bare, PICK_ALL + "open('asked', 'a').write(json.dumps(state) + '\\n')\n"
            "picks = picks[::-1] + [{'job_id': 7777, 'action': 'PICK'}]\n"
            "print('\\ufeff' + json.dumps({'jobs': picks}))",
            "timeout: 1m")
    bare.sweep("--array", "1-1500", "-c", 20, "--tag", "a", "--tag", "b", "--hold", "sleep", 600)
    bare.occupy("-c", 19, "--hold")
    bare("release", "--all")
    eventually(lambda: bare.state(1501) == "running")
    asked = json.loads((bare.home / "asked").read_text().splitlines()[0])
    assert [job["job_id"] for job in asked["jobs"]] == [*range(1, 1000), 1501]
    first = asked["jobs"][0]
    assert (first["tag"], first["tags"], first["needs"]["cpus"]) == ("a,b", ["a", "b"], 20)
    assert first["waited_seconds"] >= 0 and asked["running_jobs"] == []
    assert asked["free"]["cpus"] == asked["total"]["cpus"] == 24
    assert bare.json("status")["counts"]["running"] == 1


def test_a_picked_job_reserves_against_later_picks(bare):
    install(bare, PICK_ALL + "print(json.dumps({'jobs': picks}))", "timeout: 1m",
            "scheduling: {patience: 0}")
    bare.await_job(bare.occupy(), "running")
    bare.submit("-c", 24, "true")
    mouse = bare.submit("true")
    eventually(lambda: bare.reason(mouse) == "reserved")
    bare.end(1)
    bare("wait", "2-3")


def test_offers_are_picked_too(bare):
    install(bare, PICK_ALL + "assert jobs[0]['offer'] and jobs[0]['tag'] == 'big'\n"
            "print(json.dumps({'jobs': picks}))", "timeout: 1m")
    bare("daemon", "start")
    with Wire(bare.home) as wire:
        offer = wire.call("offer", tags=["big"])["result"]["offer"]
        assert wire.receive()["offer"] == offer


PICK_FIRST = """echo '{"jobs": [{"job_id": 1, "action": "pick"}]}'"""


@pytest.mark.parametrize("body, part", [
    (f"{PICK_FIRST}; echo oops >&2; exit 3", "status 3: oops"),
    ("kill -SEGV $$", "SIGSEGV"),
    ("sleep 600 & echo $! > ../pid; wait", "no answer within 1s"),
    ("yes", "printed over 4M"),
    ("yes >&2", "no answer"),
    ("echo hello", "not JSON"),
    ("echo []", "no {\"jobs\""),
    (PICK_FIRST.replace("}]", '}, {"job_id": 1, "action": "run"}]'), "\"pick\" or \"none\""),
])
def test_a_broken_script_starts_nothing_and_is_retried(bare, body, part):
    install(bare, f"#!/bin/sh\n{body}\n", "timeout: 1s")
    job = bare.submit("true")
    eventually(lambda: part in bare("why", job).stdout)
    assert (bare.state(job), bare.reason(job)) == ("pending", "policy_error")
    install(bare, f"#!/bin/sh\n{PICK_FIRST}\n", "timeout: 1s")
    bare("wait", job)
    if "pid" in body:
        eventually(lambda: not is_alive(bare.pid_in("pid")))


def test_a_broken_script_may_hand_over_to_the_built_in_order(bare):
    bare.configure("machine: {cpus: 1}\npolicy: {command: [/no/such/script], on_error: builtin}")
    bare.await_job(bare.occupy(), "running")
    job = bare.submit("true")
    eventually(lambda: "/no/such/script: No such file" in bare("why", job).stdout)
    bare.end(1)
    bare("wait", job)


def test_reloading_without_the_script_frees_the_queue(bare):
    install(bare, "#!/bin/sh\necho '{\"jobs\": []}'\n", "timeout: 1m")
    job = bare.submit("true")
    assert bare.reason(job) == "policy"
    bare.configure("")
    bare("config", "reload")
    bare("wait", job)


def test_a_reload_kills_a_script_that_hangs(bare):
    install(bare, "#!/bin/sh\necho $$ > ../pid; exec sleep 600\n", "timeout: 1h")
    job = bare.submit("true")
    pid = bare.pid_in("pid")
    install(bare, f"#!/bin/sh\n{PICK_FIRST}\n", "timeout: 1m")
    bare("config", "reload")
    bare("wait", job)
    eventually(lambda: not is_alive(pid))
