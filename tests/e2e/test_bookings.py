"""Bookings and maintenance, on four stand-in cards."""
import json
import os
import pwd
import random
import signal
import time
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from harness import PATIENCE, Wire, eventually, preloading, until
from test_real_cards import MIG

ANN, BOB, CAROL, STUDENTS = 60101, 60102, 60103, 60201
MACHINE = """machine: {cpus: 8, mem: 16G, gpus: [{name: A, mem: 8G, count: 4}]}
defaults: {mem: 1G}
scheduling: {kill_after: 1s}
"""
LATER = ["--from", "+2h", "--for", "3h"]
ME = pwd.getpwuid(os.getuid()).pw_name
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture
def t(bare):
    bare.configure(MACHINE)
    return bare


def when(text):
    return datetime.fromisoformat(text)


def stamp(moment):
    return moment.astimezone(timezone.utc).strftime("%FT%T.000Z")


def states(t):
    return [card["state"] for card in t.ask("status")["gpus"]]


def names(t):
    return [booking["name"] for booking in t.json("book")]


def set_clock(t, moment):
    """For a daemon of start_at()."""
    (t.dir / "next").write_text(str(int(moment.timestamp() - time.time()) + 1))
    (t.dir / "next").rename(t.dir / "clock")


def start_at(t, moment):
    set_clock(t, moment)
    return t.foreground_daemon(**preloading("clock"), FAKE_CLOCK=str(t.dir / "clock"))


def test_a_booking_is_made_shown_and_cancelled(t):
    zone = {"TZ": "Asia/Tokyo"}
    made = t("book", "class", "-g", 3, "--from", "tue 9:00", "--until", "noon", "--every", "week",
             "--users", "root, @root", "--reason", "CS 101", env=zone)
    (listed,) = t.json("book")
    day = when(listed["from"]).astimezone(ZoneInfo("Asia/Tokyo"))
    assert f"Tue {day:%F} 09:00 to 12:00 JST" in made.stdout and day.hour == 9
    assert "every week, by the clocks of Asia/Tokyo" in made.stdout
    assert "GPUs 0-2, 3 CPUs, 3G" in made.stdout
    assert listed == t.json("book", "CLASS") and listed["users"] == ["root", "@root"]
    assert made.stdout == t("book", "class", env=zone).stdout
    assert f"Tue {day:%F} 00:00 to 03:00 UTC" in t("book").stdout
    assert "CS 101" in t("status").stdout
    periods = t.ask("scene")["periods"]
    assert when(periods[1]["from"]) - when(periods[0]["from"]) == timedelta(days=7)
    assert periods[1]["gpus"] == [0, 1, 2]
    assert "did you mean 'class'" in t("book", "clas", "--cancel", status=1).stderr
    t("book", "class", "--cancel")
    assert names(t) == [] and "nothing is booked" in t("book").stdout


def test_bad_input_is_refused_and_changes_nothing(t):
    t("book", "class", "-g", 3, *LATER, "--reason", "CS 101")
    before = t.json("book")
    year = datetime.now().year + 1
    autumn = max(day for day in range(25, 32) if datetime(year, 10, day).weekday() == 6)
    one = ["x", "-g", 1]
    for words, cause in [
            ([*one, "--from", "yesterday 9:00", "--for", "1h"], "ago; give a time to come"),
            ([*one, "--from", "01/02/2030", "--for", "1h"], "from country to country"),
            ([*one, "--from", f"{year}-10-{autumn} 2:30", "--for", "1h"], "comes twice"),
            ([*one, "--from", f"{year + 9}-01-01", "--for", "1h"], "check the year"),
            ([*one, "--from", "tue", "9:00", "--for", "1h"], "quote a time"),
            ([*one, "--from", "+2h"], "say how long"),
            ([*one, "--for", "0"], "--for"),
            ([*one, "--for", "400d"], "shorten it"),
            ([*one, "--from", "+2h", "--until", "+1h"], "give a later --until"),
            ([*one, *LATER, "--until", "+9h"], "drop one"),
            ([*one, "--for", "25h", "--every", "day"], "run into the next"),
            ([*one, *LATER, "--every", "month"], "day or week"),
            ([*one, *LATER, "--users", "no-such-user"], "no user 'no-such-user'"),
            ([*one, *LATER, "--users", "root,@no-such"], "no group 'no-such'"),
            ([*one, *LATER, "--users", "root,"], "empty name"),
            ([*one, *LATER, "--reason", "a\nb"], "one line"),
            ([*one, *LATER, "-t", "1h"], "length is --for"),
            ([*one, *LATER, "--priority", 1], "--priority"),
            ([*one, *LATER, "--mem-limit", "2G"], "--mem-limit"),
            ([*one, *LATER, "--on", "cluster"], "--on"),
            ([*one, *LATER, "-P", "none"], "no project 'none'"),
            ([*one, "--cancel"], "leave out --gpus"),
            (["x", "-g", 5, *LATER], "5 GPUs"),
            (["x", "-g", 2, *LATER], f"clashes with class, which {ME} has for"),
            (["x", *LATER], "say what to book"),
            (["Class", "-g", 1, *LATER], "book class --cancel"),
            (["a b", "-g", 1, *LATER], "letters and digits"),
            (["maintenance-7", "-g", 1, *LATER], "are for maintenance"),
            (["-g", 1, *LATER], "name the booking")]:
        done = t("book", *words, status=None, env={"TZ": "Europe/Berlin"})
        assert done.returncode in (1, 2) and cause in done.stderr, (words, done.stderr)
    assert "no time zone" in t("book", *one, *LATER, status=2, env={"TZ": "Europe/Berlim"}).stderr
    with Wire(t.home) as wire:
        for params in ({"zone": "/etc/passwd"}, {"zone": "../UTC1"}, {"from": 5},
                       {"from": "2001-01-01T00:00:00.000Z"}, {"users": "root"}, {"colour": 1}):
            reply = wire.call("book", name="x", needs={"gpus": 1}, seconds=60, every="day",
                              **params)
            assert reply["error"]["code"] == "invalid", params
    assert t.json("book") == before


def test_other_jobs_run_up_to_it_and_none_is_killed(t):
    endless, brief = t.occupy("-g", 1), t.occupy("-g", 3, "-t", "1h")
    late = t.occupy("-g", 1, "-t", "5h")
    made = t.json("book", "class", "-g", 4, *LATER)
    assert [(job["id"], job["ends_at"]) for job in made["overrunning"]] == [(endless, None)]
    overrun, waiting, unlimited = made["warnings"]
    assert f"job 1 ({ME}, no time limit)" in overrun and "Nothing is killed" in overrun
    assert f"waiting job {late} cannot now start" in waiting and "no time limit" in unlimited
    t.end(brief)
    assert t.reason(late) == "booked" and "class" in t("why", late).stdout
    assert "class" in t("submit", "-g", 1, "true").stderr
    assert t.finish("-g", 3, "-t", "1h", "true")["state"] == "done"
    assert "class from" in t("status").stdout and t.state(endless) == "running"
    t("book", "class", "--cancel")
    t.await_job(late, "running")


def test_a_class_gets_its_cards_when_the_clock_reaches_it(t):
    start = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(hours=2)
    start_at(t, start - timedelta(hours=2))
    t("book", "class", "-g", 4, "--from", stamp(start), "--for", "3h")
    outsider = t.occupy("-g", 1)
    assert "is for" in t("submit", "--booking", "Class", "-g", 1, "-t", "1h", "--array", "1-4",
                         "--shell", until("gate")).stderr
    assert t.states() == ["pending"] * 5 and t.reason(2) == "in_booking"
    set_clock(t, start)
    eventually(lambda: t.states() == ["pending"] + ["running"] * 4)
    t.open("gate")
    t("wait", "2-5")
    assert states(t) == ["booked"] * 4 and when(t.json("book", "class")["from"]) == start
    text = t("status").stdout
    assert text.count("booked for class") == 4 and "4 booked, 4 free" in text
    set_clock(t, start + timedelta(hours=3))
    t.await_job(outsider, "running")
    assert "or it is over" in t("submit", "--booking", "class", "true", status=1).stderr
    t("retry", 2)
    assert "booking" not in t.outcome(2)["needs"]


def test_a_limit_is_cut_to_end_before_what_is_booked_next(t):
    t("book", "class", "-g", 1, "--for", "3h")
    t("drain", "--from", "+1h", "--for", "1h")
    job = t.occupy("--booking", "class", "-g", 1)
    t.await_job(job, "running")
    t("daemon", "stop")
    t("daemon", "start")
    assert "limit cut to 59m" in t("why", job).stdout
    t("book", "maintenance-2", "--cancel")
    eventually(lambda: "cut" not in t("why", job).stdout)


def test_whoever_may_be_stopped_or_shut_out_is_told(t):
    t.configure(MACHINE + "limits: {max_time: 7d}")
    made = t("book", "class", "-g", 1, *LATER, "--every", "week")
    assert "limit of 7d, and so is never given this room" in made.stderr
    t("book", "once", "-g", 1, *LATER)
    told = [t("submit", "--booking", "once", "true"), t("edit", 1, "-t", "3h")]
    t("cancel", 1)
    told.append(t("retry", 1))
    assert all("is stopped" in it.stderr for it in told)
    assert t("edit", 1, "-t", "2h").stderr == ""
    assert "unless another card" in t("drain", "--gpu", t.json("book", "once")["gpus"][0]).stderr
    t("book", "rest", "-g", 2, *LATER)
    assert "some is drained" in t("book").stdout


def test_a_repeat_keeps_its_local_time_and_goes_on(t):
    def coming(name):
        return [when(period["from"]).astimezone(BERLIN).strftime("%d %H:%M %Z")
                for period in eventually(lambda: t.ask("scene"))["periods"]
                if period["name"] == name]

    start_at(t, datetime(2031, 3, 29, tzinfo=BERLIN))
    first = {"from": stamp(datetime(2031, 3, 29, 2, 30, tzinfo=BERLIN)), "seconds": 3600,
             "needs": {"gpus": 1}, "zone": "Europe/Berlin"}
    assert t.ask("book", name="night", every="day", **first)
    assert t.ask("book", name="term", every="week", **first,
                 repeat_until=stamp(datetime(2031, 4, 6, tzinfo=BERLIN)))
    assert coming("night")[:3] == ["29 02:30 CET", "30 03:30 CEST", "31 02:30 CEST"]
    assert coming("term") == ["29 02:30 CET", "05 02:30 CEST"]
    set_clock(t, datetime(2032, 10, 30, tzinfo=BERLIN))
    assert coming("night")[:3] == ["30 02:30 CEST", "31 02:30 CEST", "01 02:30 CET"]
    assert names(t) == ["night"]


def test_maintenance_is_planned_begins_and_ends(t):
    start = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(hours=2)
    start_at(t, start - timedelta(hours=2))
    t("book", "class", "-g", 1, "--from", "+3h", "--for", "3h")
    waiter = t.spawn("drain", "--from", stamp(start), "--for", "2h", "--reason", "new driver",
                     "--wait", "--json")
    eventually(lambda: names(t) == ["maintenance-2", "class"])
    assert t.finish("-t", "1h", "true")["state"] == "done"
    told = t("submit", "-t", "3h", "true")
    assert "new driver" in told.stderr and ME in told.stderr
    assert "tessel book maintenance-2 --cancel" in t("resume").stderr
    assert "kept free" in t("submit", "--booking", "maintenance-2", "true", status=1).stderr
    assert waiter.poll() is None and not t.json("status")["drained"]

    set_clock(t, start)
    output, remarks = waiter.communicate(timeout=PATIENCE)
    assert json.loads(output)["drained"] and "clashes with class" in remarks
    assert t.json("status")["drain"]["reason"] == "new driver" and states(t) == ["drained"] * 4
    for command in ("status", "book"):
        assert f"{start + timedelta(hours=2):%F %T}"[:16] in t(command).stdout
    assert "whole machine" in t("resume", "--gpu", 0, status=1).stderr
    set_clock(t, start + timedelta(hours=2))
    t("wait", told.stdout.strip())


def test_maintenance_that_starts_now_ends_by_itself_or_by_resume(t):
    t("drain", "--gpu", 0, "--from", "now")
    t("drain", "--gpu", 1, "--for", "1h")
    assert states(t) == ["drained"] * 2 + ["free"] * 2 and "idle" not in t("status").stdout
    job = t.submit("-g", 4, "true")
    assert t.json("resume", "--gpu", 1)["ended"] == ["maintenance-2"]
    brief = t.json("drain", "--for", "1s")
    t("book", "maintenance-1", "--cancel")
    assert t.outcome(job)["started_at"] >= brief["until"] and names(t) == []


def test_a_plain_drain_says_who_and_why(t):
    t("drain", "--reason", "fan")
    t.kill_daemon()
    told = t("submit", "true").stderr
    for text in (told, t("why", 1).stdout, t("status").stdout, t("book").stdout):
        assert f"by {ME} since" in text and ": fan" in text
    assert states(t) == ["drained"] * 4 and "free" not in t("status").stdout
    t("resume")
    t("drain", "--gpu", 2)
    drain = t.json("status")["gpus"][2]["drain"]
    assert (drain["by"], drain["reason"], drain["until"]) == (ME, None, None)


def test_a_card_under_maintenance_is_let_go(bare):
    bare.configure("machine: {cpus: 4, mem: 8G}")
    bare.install_driver("model h100\nbusy 0 50\n")
    for words, util in [(["status"], 0.5), (["drain", "--gpu", 0, "--for", "1h"], None),
                        (["daemon", "stop"], None), (["resume"], 0.5)]:
        bare(*words)
        eventually(lambda: bare.json("status")["gpus"][0]["util"] == util)


def test_a_repeated_request_does_its_work_once(t):
    daemon = t.foreground_daemon(TESSEL_CRASH_AT="booking-decided")
    t("book", "class", "-g", 4, *LATER, "--users", "root")
    assert daemon.wait(PATIENCE) == -signal.SIGKILL and names(t) == ["class"]
    for op, params in [("unbook", {"name": "class"}), ("drain", {"seconds": 600, "gpu": 0}),
                       ("book", {"name": "b", "needs": {"gpus": 3}, "seconds": 600})]:
        first = t.ask(op, key=op, **params)
        t.kill_daemon()
        t("status")
        assert first and t.ask(op, key=op, **params) == first
    assert names(t) == ["maintenance-2", "b"]
    brief = {"name": "brief", "needs": {"cpus": 1}, "seconds": 1, "key": "brief"}
    first = t.ask("book", **brief)
    eventually(lambda: "brief" not in names(t))
    assert t.ask("book", **brief)["until"] == first["until"] and "brief" not in names(t)


def test_a_failed_commit_changes_nothing(t):
    t.foreground_daemon(**preloading("sync"), FAKE_SYNC_FAILS=str(t.dir / "failing"))
    t("book", "class", "-g", 2, *LATER)
    before = t.json("book")
    for words in (["book", "b", "-g", 1, "--for", "1h"], ["book", "class", "--cancel"]):
        t.open("failing")
        t(*words, status=1)
        assert t.json("book") == before
        (t.dir / "failing").unlink()
        eventually(lambda: t.json("status")["notes"] == [])
        assert t.json("book") == before


def test_the_daemon_dies_at_any_moment(t):
    def despite_a_kill(command, *words):
        t("status")
        client = t.spawn(command, "--json", *words)
        time.sleep(random.uniform(0, 0.02))
        t.kill_daemon()
        output, remarks = client.communicate(timeout=PATIENCE)
        assert client.returncode == 0, remarks
        return json.loads(output)

    def kill_until(condition):
        def holds_after_a_kill():
            t.kill_daemon()
            t("status")
            return condition()

        eventually(holds_after_a_kill)

    def running():
        return [job for job in t.jobs() if job["state"] == "running"]

    brief = despite_a_kill("book", "brief", "-g", 2, "--for", "2s")
    long = despite_a_kill("book", "class", "-g", 2, "--from", "+1s", "--for", "1h", "--users", 0)
    despite_a_kill("submit", "-g", 1, "-t", "2h", "--array", "1-4", "sleep", 600)
    despite_a_kill("submit", "-g", 1, "-t", "9m", "--booking", "class", "--array", "1-2",
                   "sleep", 600)
    kill_until(lambda: len(running()) == 4)
    assert t.json("book", "class")["gpus"] == long["gpus"] and names(t) == ["class"]
    for job in running():
        inside = job["id"] > 4
        assert (t.cards(job["id"])[0] in long["gpus"]) == inside
        assert job["started_at"] >= (long["from"] if inside else brief["until"])
    t.end(5, 6)
    assert len(running()) == 2
    despite_a_kill("book", "class", "--cancel")
    kill_until(lambda: len(running()) == 4)
    assert sorted(t.cards(job)[0] for job in range(1, 5)) == [0, 1, 2, 3] and names(t) == []


def test_only_members_enter(shared):
    shared.configure(MACHINE)
    shared("book", "class", "-g", 2, "--for", "1h", "--users", f"{ANN},@{STUDENTS}")
    ann, bob = shared.as_user(ANN), shared.as_user(BOB)
    for member in (ann, shared.as_user(CAROL, [STUDENTS])):
        assert member.finish("--booking", "class", "-g", 1, "true")["state"] == "done"
    failed, held = bob.finish("false")["id"], bob.submit("--hold", "true")
    for words in (["submit", "--booking", "class", "true"], ["edit", held, "--booking", "class"],
                  ["retry", failed, "--booking", "class"]):
        assert "not for you" in bob(*words, status=1).stderr
    assert "--booking" in ann("submit", "--booking", "class", "--on", "x", "true", status=2).stderr
    assert "only an administrator" in ann("book", "b", "-g", 1, *LATER, status=1).stderr
    assert "not yours" in ann("book", "class", "--cancel", status=1).stderr
    assert names(bob) == ["class"]

    left = ann.submit("--hold", "--booking", "class", "true")
    assert f"job {left}" in shared("book", "class", "--cancel").stderr
    again = ["book", "class", "-g", 2, "--for", "1h", "--users"]
    assert "would enter this one" in shared(*again, BOB, status=1).stderr
    shared(*again, ANN)


def test_members_book_within_their_quota(shared):
    shared.configure(MACHINE + f"""bookings: {{by: members}}
projects: {{ml: {{quota: {{gpus: 3}}, max_time: 4h, members: [{ANN}, {BOB}]}}}}
limits: {{users: {{{BOB}: {{gpus: 1}}}}}}
""")
    shared("status")
    ann, bob, carol = map(shared.as_user, (ANN, BOB, CAROL))

    def refusal(user, *words):
        return user("book", "x", *words, status=1).stderr

    start = datetime.now(timezone.utc) + timedelta(hours=2)
    hours = [stamp(start + timedelta(hours=hour)) for hour in range(2)]
    assert ann.json("book", "a", "-g", 2, "--from", hours[0], "--for", "1h")["project"] == "ml"
    ann("book", "b", "-g", 2, "--from", hours[1], "--for", "1h")
    assert "already has 2 GPUs" in refusal(ann, "-g", 2, *LATER)
    assert "projects.ml.max_time" in refusal(ann, "-g", 1, "--for", "5h")
    assert "may book 6 CPUs" in refusal(ann, "-c", 8, "--for", "1h")
    assert "your own limits" in refusal(bob, "-g", 2, "--for", "1h")
    assert "quota" in refusal(carol, "-c", 1, *LATER)
    assert "not a member" in refusal(carol, "-g", 1, "-P", "ml", *LATER)
    bob("book", "c", "-g", 1, *LATER)
    assert "not yours" in bob("book", "a", "--cancel", status=1).stderr
    assert "administrator" in bob("drain", *LATER, status=1).stderr
    ann("book", "a", "--cancel")
    shared("book", "b", "--cancel")
    assert names(carol) == ["c"]

    bob("book", "now", "-g", 1, "--for", "1h")
    bob.await_job(bob.occupy("-g", 1, "-t", "9m"), "running")
    assert bob.reason(bob.occupy("-g", 1, "-t", "9m", "--booking", "now")) == "user_limit"


def test_status_calls_no_card_free_that_a_job_could_not_have(bare):
    bare.configure("""machine: {cpus: 8, mem: 16G, gpus: [{name: A, mem: 8G, count: 4}]}
partitions: {a: {gpus: 'index < 2', cpus: 4, mem: 8G}, b: {gpus: 'index > 1', cpus: 4, mem: 8G}}
scheduling: {patience: 100ms}
""")
    assert bare.json("drain", "b", "--for", "1h")["gpus"] == [2, 3]
    assert "idle" not in bare("status").stdout and bare.json("status")["partitions"][1]["drained"]
    bare.occupy("-g", 1, "-t", "9m")
    large = bare.occupy("-g", 2, "--partition", "a")
    eventually(lambda: states(bare) == ["allocated", "reserved", "drained", "drained"])
    assert bare.ask("scene")["gpus"][1]["reserved_for"] == large
    assert bare("status").stdout.count("free") == 2  # the CPUs and the memory of `a`


def test_all_instances_of_a_card_are_under_maintenance(bare):
    bare.configure("machine: {cpus: 8, gpu_ids: index}")
    bare.install_driver(MIG)
    bare("drain", "--gpu", 0, "--for", "1h")
    assert states(bare) == ["drained"] * 2 and bare.reason(bare.submit("-g", 1, "true")) == "booked"
