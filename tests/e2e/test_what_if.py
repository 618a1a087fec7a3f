"""`simulate --history` under house rules, bookings, budgets and use outside tessel."""
import json
import os
import time

import pytest

from test_reports import rewrite_history

MINUTE, HOUR, DAY = 60, 3600, 86400
START = (int(time.time()) // DAY - 3) * DAY
MACHINE = "machine: {cpus: 8, mem: 8G, gpus: [{name: T4}, {name: L40}]%s}\n"
PROJECTS = "projects: {a: {}, b: {}}\n"
SPLIT = "partitions: {one: {gpus: 'name == \"T4\"', %s}, two: {gpus: 'name == \"L40\"', %s}}\n"

# Its needs, when it was ready, and how long it ran. On two cards, a's jobs wait 0, 0 and 60
# minutes, and b's 0 and 170.
JOBS = [("-P a -g 1 -t 2h --no-preempt", 0, HOUR)] * 3 + [
    ("-P b -g 1", 10 * HOUR, 3 * HOUR), ("-P b -g 2", 10 * HOUR + 10 * MINUTE, HOUR // 2)]
AS_IT_WAS = {"a": 20, "b": 85}


def at(seconds):
    return (START + seconds) * 1000


@pytest.fixture
def past(t):
    t.configure(MACHINE % "" + PROJECTS)
    changes = []
    for needs, ready, run in JOBS:
        job = t.finish(*needs.split(), "true")["id"]
        changes += [
            f"UPDATE jobs SET submitted_at = {at(ready)}, ended_at = {at(ready + run)}"
            f" WHERE id = {job}",
            f"UPDATE attempts SET started_at = {at(ready)}, ended_at = {at(ready + run)}"
            f" WHERE job = {job}"]
    rewrite_history(t, *changes)
    return t


def simulate(t, text, *words, machine=""):
    (t.dir / "new.yaml").write_text(MACHINE % machine + text)
    return t("simulate", "--history", "--config", "new.yaml", *words, env={"TZ": "UTC"})


def outcome(t, text=PROJECTS, side="after", **settings):
    """Each project's mean wait in minutes, and how many jobs had each other fate."""
    answer = json.loads(simulate(t, text, "--json", **settings).stdout)
    waits = {row["project"]: row[side]["mean_wait_seconds"] / MINUTE
             for row in answer["projects"] if row[side]["mean_wait_seconds"] is not None}
    total = answer["total"][side]
    return waits | {key: total[key] for key in ("refused", "cut_short", "never_started")
                    if total[key]}


def test_house_rules(past):
    assert outcome(past) == AS_IT_WAS
    one_at_a_time = {"a": 60, "b": 0, "refused": 1}
    for rule in (SPLIT % ("max_time: 1h", ""), SPLIT % ("members: [nobody]", ""),
                 f"limits: {{users: {{{os.getuid()}: {{gpus: 1}}}}}}",
                 f"limits: {{users: {{'@{os.getgid()}': {{gpus: 1}}}}}}"):
        assert outcome(past, PROJECTS + rule) == one_at_a_time, rule
    lifted = f"limits: {{per_user: {{gpus: 1}}, users: {{{os.getuid()}: {{gpus: unlimited}}}}}}"
    assert outcome(past, PROJECTS + lifted) == AS_IT_WAS
    assert outcome(past, PROJECTS + "limits: {per_user: {queued_jobs: 2}}") == {
        "a": 0, "b": 85, "refused": 1}
    assert outcome(past, PROJECTS + SPLIT % ("max_time: 1h", "max_time: 1h")) == {
        "b": 0, "refused": 4, "cut_short": 1}

    brief = "projects: {a: {max_time: 1h}, b: {max_time: 1h}}"
    assert outcome(past, brief) == {"b": 25, "refused": 3, "cut_short": 1}
    table = simulate(past, brief).stdout
    assert "CUT SHORT" in table and "0 -> 3" in table and "0 -> 1" in table


def test_a_budget(past):
    """Two cards spend it in half an hour, and the third job waits for the next day."""
    text = "prices: {gpus: {T4: 1, L40: 3}}\nprojects: {a: {quota: {gpus: 2}, budget: %s}, b: {}}"
    assert outcome(past, text % "{amount: 2, per: day}") == {"a": 24 * 60 / 3, "b": 85}
    assert outcome(past, text % "{amount: 4.01, per: day}") == AS_IT_WAS


def move_booking(t, begins, ends):
    """The latest, which was made an hour before the first job."""
    over = at(ends) if ends else "over_at"
    rewrite_history(t, f"UPDATE bookings SET body = json_set(body, '$.made_at', {at(-HOUR)},"
                       f" '$.from', {at(begins)}, '$.until', {over}), over_at = {over}"
                       " WHERE id = (SELECT max(id) FROM bookings)")


def test_bookings_and_maintenance(past):
    past("book", "class", "--gpu-model", "T4", "--from", "+1d", "--for", "1h")
    move_booking(past, HOUR // 2, 5 * HOUR)
    assert outcome(past) == outcome(past, side="before") == {"a": 60, "b": 85}
    (past.dir / "new.yaml").write_text("machine: {cpus: 8, gpus: [{name: L40, count: 2}]}")
    assert "no room for 1 of the bookings" in past(
        "simulate", "--history", "--config", "new.yaml").stderr
    rewrite_history(past, f"UPDATE bookings SET cancelled_at = {at(20 * MINUTE)}")
    assert outcome(past) == {"a": (0 + 20 + 60) / 3, "b": 85}

    rewrite_history(past, "DELETE FROM bookings")
    past("drain", "--from", "+1d", "--for", "1h")
    move_booking(past, 150 * MINUTE, 4 * HOUR)
    assert outcome(past) == {"a": 4 * 60 / 3, "b": 85}
    past("drain", "--from", "+1d")
    move_booking(past, 9 * HOUR, None)
    assert outcome(past) == {"a": 4 * 60 / 3, "never_started": 2}


def test_use_outside_tessel(past):
    card = past.json("status")["gpus"][0]["uuid"]
    whole = 10 ** 6
    rewrite_history(past, f"INSERT INTO outside_use VALUES (1, {os.getuid()}, 'ann', 'a', '{card}',"
                          f" 'T4', {whole}, {at(-MINUTE)}, {at(90 * MINUTE)}, 0, 1234, 'python')")
    assert outcome(past) == {"a": (0 + 60 + 90) / 3, "b": 85}
    assert outcome(past, PROJECTS + "limits: {per_user: {gpus: 1}}") == {
        "a": (90 + 150 + 210) / 3, "b": 0, "refused": 1}
    assert outcome(past, machine=", outside_gpu_use: ignore") == AS_IT_WAS
