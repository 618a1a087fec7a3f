"""Environments hold secrets, so they are stored sparingly and erased for real."""
import json
import random
import sqlite3
from contextlib import closing

import pytest

from harness import ROOT, Wire, eventually, preloading, until

DAY = 86400


def stored(t):
    return b"".join(path.read_bytes() for path in t.home.glob("tessel.db*"))


def expire_after(t, age):
    t.configure(f"machine: {{cpus: 4, gpus: []}}\nretention: {{max_age: {age}}}")


def test_a_secret_goes_at_max_age_and_a_retry_takes_the_callers(t):
    expire_after(t, "1s")
    line = "echo $TOKEN $SHARED >> seen"
    held = t.submit("--hold", "--shell", line, env={"TOKEN": "later", "SHARED": "both"})
    job = t.finish("--shell", line, env={"TOKEN": "s3cret-one", "SHARED": "both"})["id"]
    eventually(lambda: b"s3cret-one" not in stored(t))
    assert "this shell's" in t("retry", job, env={"TOKEN": "new"}).stderr
    t("wait", job)
    t("release", held)
    t("wait", held)
    assert (t.dir / "seen").read_text() == "s3cret-one both\nnew\nlater both\n"


def test_by_default_it_goes_after_thirty_days(t):
    def live_on(days):
        t("daemon", "stop")
        (t.dir / "clock").write_text(str(days * DAY))
        t.foreground_daemon(**preloading("clock"), FAKE_CLOCK=str(t.dir / "clock"))

    old = t.finish("true", env={"TOKEN": "s3cret-old"})["id"]
    live_on(29)
    young = t.finish("--shell", "echo $TOKEN", env={"TOKEN": "s3cret-young"})["id"]
    assert b"s3cret-old" in stored(t)
    live_on(31)
    eventually(lambda: b"s3cret-old" not in stored(t))
    assert t("retry", young).stderr == "" and t.job(old)["state"] == "done"
    t("wait", young)
    assert t("logs", young).stdout == "s3cret-young\n"


def test_no_copy_is_left_anywhere_in_the_file(t):
    """However its pages were split, and while others' environments stay."""
    rng = random.Random(5)
    t("daemon", "start")
    secrets = [f"s3cret-{i}-" * rng.choice([1, 3, 40, 900]) for i in range(400)]
    with Wire(t.home) as wire:
        for secret in secrets:
            wire.call("submit", command=["true"], cwd="/", hold=True,
                      context={"env": ["A=1", f"TOKEN={secret}", f"SEED={rng.random()}"]})
    gone = rng.sample(range(len(secrets)), 300)
    t("cancel", *(i + 1 for i in gone))
    expire_after(t, "1s")
    t("config", "reload")
    eventually(lambda: (data := stored(t)) and not any(b"s3cret-%d-" % i in data for i in gone))
    data = stored(t)
    assert all(b"s3cret-%d-" % i in data for i in set(range(len(secrets))) - set(gone))


@pytest.mark.parametrize("verb", ["submit", "run"])
def test_a_services_values_go_with_it(t, verb):
    def job_with(value):
        return ["--image", "a", "--service", "plain", "--service", f"db,env=PASS={value}", "true"]

    expire_after(t, "1ms")
    t("drain")
    held = t.submit("--hold", *job_with("s3cret-held"))
    client = t.spawn(verb, *job_with("s3cret-gone"))
    eventually(lambda: len(t.jobs()) == 2)
    assert b"s3cret-gone" in stored(t)
    t("cancel", held + 1)
    client.wait()
    eventually(lambda: b"s3cret-gone" not in stored(t))
    assert b"s3cret-held" in stored(t)
    advice = "submit it again" if verb == "submit" else "type that command again"
    assert advice in t("retry", held + 1, status=1).stderr


def test_a_notice_still_has_it(t):
    expire_after(t, "1ms")
    t.sweep("--array", "1-6", "--notify", f"{until('gate')}; echo $TOKEN >> told", "true",
            env={"TOKEN": "s3cret-told"})
    t("wait", "--all")
    t.finish("true", env={"TOKEN": "s3cret-other"})
    eventually(lambda: b"s3cret-other" not in stored(t))
    t.open("gate")
    eventually(lambda: b"s3cret-told" not in stored(t))
    assert (t.dir / "told").read_text() == "s3cret-told\n" * 6


def test_an_administrators_secrets_go_to_nobody_elses_job(shared):
    expire_after(shared, "1ms")
    shared("daemon", "start")
    job = shared.as_user(60101).finish("true", env={"TOKEN": "s3cret"})["id"]
    eventually(lambda: b"s3cret" not in stored(shared))
    assert "only its owner can retry it" in shared("retry", job, status=1).stderr


def test_a_loop_stores_only_what_changes(t):
    def size():
        t("daemon", "stop")
        return (t.home / "tessel.db").stat().st_size

    env = {f"VARIABLE_{i}": f"{i}" * 50 for i in range(130)}
    t.submit("--hold", "true", env=env)
    before = size()
    t.bash("for i in $(seq 100); do SEED=$i tessel submit --hold printenv SEED; done", env=env)
    assert (size() - before) / 100 < 1000
    t("release", 43)
    t("wait", 43)
    assert t("logs", 43).stdout == "42\n"


def test_what_an_earlier_release_stored_is_erased_too(bare):
    bare.home.mkdir()
    bare.execute(["tar", "-xf", ROOT / "tests/formats/0.1.0-format-4/state.tar.gz",
                  "-C", bare.home])
    with closing(sqlite3.connect(bare.home / "tessel.db")) as db, db:
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("UPDATE texts SET body = replace(body, 'COLOUR=', 'S3CRET=')")
        services = {"image": "a", "services": [{"image": "b", "env": ["PASS=S3CRET=x"]}]}
        text = db.execute("INSERT INTO texts (hash, body) VALUES (0, ?)", [json.dumps(services)])
        db.execute("UPDATE specs SET extras = ?", [text.lastrowid])
        db.execute("UPDATE jobs SET state = 'cancelled', ended_at = 1 WHERE ended_at IS NULL")
        db.execute("UPDATE jobs SET ended_at = 1")
    assert b"S3CRET=" in stored(bare)
    bare("daemon", "start")
    eventually(lambda: b"S3CRET=" not in stored(bare))
    assert bare.job(1)["services"][0]["image"] == "b"
