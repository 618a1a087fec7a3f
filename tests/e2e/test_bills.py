"""Periods, prices and budgets: what reports charge, and what a project may spend."""
import csv
import json
import os
import random
import shutil
import signal
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import pytest

from harness import TEN_CARDS, eventually, is_alive, preloading, until

BERLIN = ZoneInfo("Europe/Berlin")
HOUR = 3600
PRICES = """
prices: {currency: EUR, cpu: 0.02, gib: 0.005, gpus: {3090: 0.60, 2080ti: 0.30, titan: 0.20}}
"""
LAB = TEN_CARDS + PRICES + """
departments: {cs: {projects: {vision: {quota: {gpus: 10}}, speech: {quota: {gpus: 0}}}}}
preemption: {backoff: 1ms}
"""


def ms(local):
    return int(datetime.fromisoformat(local).replace(tzinfo=BERLIN).timestamp() * 1000)


def stamp(at):
    epoch = datetime.fromtimestamp(0, timezone.utc)
    return (epoch + timedelta(milliseconds=at)).isoformat(timespec="milliseconds")


def exactly(t, *words):
    return json.loads(t(*words, "--json").stdout, parse_float=Decimal)


def costs(t, by, *words):
    return [(*(row[key] for key in by.split(",")), row["cost"])
            for row in exactly(t, "report", "--by", by, *words)["rows"]]


def rewrite(t, *statements):
    t("daemon", "stop")
    with closing(sqlite3.connect(t.home / "tessel.db")) as database, database:
        for statement in statements:
            database.execute(statement)


def ran(job, start, end, attempt=1):
    return (f"UPDATE attempts SET started_at = {ms(start)}, ended_at = {ms(end)}"
            f" WHERE job = {job} AND number = {attempt}")


def outside(project, model, start, end, fraction=1000000):
    return ("INSERT INTO outside_use (uid, user, project, card, model, fraction, started_at,"
            f" ended_at, going_on, pid, process) VALUES (4001, 'ann', '{project}', 'GPU-0',"
            f" '{model}', {fraction}, {start}, {end}, 0, 99, 'python')")


def reload(t, config):
    t.configure(config)
    return t("config", "reload")


@pytest.fixture
def october(t):
    """Real jobs, moved to October 2024 in Berlin, where the clocks went back on the 27th."""
    t.configure(LAB)
    t("run", "-P", "vision", "-g", 2, "--gpu-model", "3090", "-c", 8, "-m", "32G", "true")
    t.submit("-P", "speech", "--gpu-model", "2080ti", "-c", 4, "-m", "16G", "--shell",
             "[ $TESSEL_ATTEMPT = 2 ] || { echo $$ > pid; exec sleep 600; }")
    t.pid_in("pid")
    t("run", "-P", "vision", "-g", 10, "true")
    assert [it["reason"] and it["reason"]["code"] for it in t.outcome(2)["attempts"]] == [
        "preempted", None]
    t.finish("-P", "speech", "-g", 0.25, "--gpu-model", "3090", "-m", "4G", "true")
    rewrite(t, ran(1, "2024-10-31 14:00", "2024-11-01 06:00"),
            ran(2, "2024-10-10 09:00", "2024-10-10 12:00"),
            ran(2, "2024-10-26 22:00", "2024-10-27 04:00", attempt=2),
            ran(4, "2024-10-01 00:00", "2024-10-01 20:00"),
            "DELETE FROM attempts WHERE job = 3",
            "UPDATE attempts SET cpu_ms = NULL, mem_mean = NULL, mem_peak = NULL",
            "UPDATE attempts SET gpu_permille = 250 WHERE job = 1")
    t("daemon", "start")
    t.env["TZ"] = "Europe/Berlin"  # the reader's zone counts, not the daemon's
    return t


def test_a_worked_month(october):
    """
    job  project  holds                    an hour                     in October       cost
    1    vision   2 3090s, 8 CPUs, 32G     1.20 + 0.16 + 0.16 = 1.52   10 of its 16 h   15.20
    2    speech   a 2080 Ti, 4 CPUs, 16G   0.30 + 0.08 + 0.08 = 0.46   3 h, and 7 h      4.60
    4    speech   1/4 3090, 1 CPU, 4G      0.15 + 0.02 + 0.02 = 0.19   20 h              3.80

    Job 2 was preempted, and ran again from 22:00 to 4:00 in the night with an extra hour. Job 1
    left three quarters of its cards idle, which wasted 0.75 * 1.20 * 10 = 9.00, and its last 6
    hours cost 9.12 in November.
    """
    t = october
    assert costs(t, "month,project,model", "--since", "all") == [
        ("2024-10", "speech", "GeForce RTX 2080 Ti", Decimal("4.60")),
        ("2024-10", "speech", "GeForce RTX 3090", Decimal("3.80")),
        ("2024-10", "vision", "GeForce RTX 3090", Decimal("15.20")),
        ("2024-11", "vision", "GeForce RTX 3090", Decimal("9.12"))]
    month = exactly(t, "report", "--by", "project", "--in", "2024-10")
    assert [month[key] for key in ("since", "until", "zone", "currency")] == [
        "2024-09-30T22:00:00.000Z", "2024-10-31T23:00:00.000Z", "Europe/Berlin", "EUR"]
    assert [month["total"][key] for key in ("jobs", "cost", "wasted_cost")] == [
        3, Decimal("23.60"), 9]
    assert month == exactly(t, "report", "--by", "project", "--since", "oct 2024", "--until", "nov")
    assert [" ".join(line.split()) for line in t(
        "report", "--by", "month,project", "--in", "2024-10").stdout.splitlines()] == [
        "From Tue 2024-10-01 00:00 CEST to Fri 2024-11-01 00:00 CET",
        "Allocated and used, in GPU, CPU and GiB hours; cost in EUR", "",
        "MONTH PROJECT JOBS GPU USED CPU USED MEMORY USED COST WASTED",
        "2024-10 speech 2 15.0 - 60.0 - 240 - 8.40 0.00",
        "2024-10 vision 1 20.0 5.0 25% 80.0 - 320 - 15.20 9.00",
        "all 3 35.0 5.0 25% 140 - 560 - 23.60 9.00"]
    rows = csv.DictReader(t("report", "--by", "project,week", "--until", "2024-10-28",
                            "--csv").stdout.splitlines())
    assert [(row["project"], row["week"], row["cost"]) for row in rows] == [
        ("speech", f'="2024-W{week}"', cost)
        for week, cost in ((40, "3.8"), (41, "1.38"), (43, "3.22"))]


def test_new_prices_leave_the_past_alone(october):
    t = october
    bill = costs(t, "job", "--in", "2024")
    dearer = LAB.replace("0.60", "1.60")
    assert reload(t, dearer).stderr == ""
    t.kill_daemon()
    assert costs(t, "job", "--in", "2024") == bill
    backdated = dearer.replace("currency", "since: '2024-11-01 02:00 +01:00', currency")
    assert "also hold for the past" in reload(t, backdated).stderr
    assert reload(t, backdated).stderr == ""
    assert costs(t, "month", "--in", "2024") == [("2024-10", Decimal("23.60")),
                                                 ("2024-11", Decimal("9.12") + 4 * 2)]
    reload(t, LAB.replace(PRICES, "\n"))
    assert exactly(t, "report", "--in", "2024")["total"]["cost"] is None
    assert t("report", "--csv").stdout.endswith(",waste_seconds\n")


def test_a_card_with_no_price_is_named_and_charged_once_it_has_one(t):
    config = TEN_CARDS + "prices: {gpus: {rtx: 1, rtx 3090: 2}}"
    t.configure(config)
    assert "'TITAN Xp' has no price" in t("config", "check").stderr
    t("run", "-g", 10, "true")
    rewrite(t, ran(1, "2024-10-10 09:00", "2024-10-10 10:00"))
    report = t("report", "--in", "2024", "--json")
    assert "leaves out the card 'TITAN Xp'" in report.stderr
    assert json.loads(report.stdout)["total"]["cost"] == 4 * 2 + 5
    assert reload(t, config.replace("}}", ", titan: 7}}")).stderr == ""
    report = t.json("report", "--in", "2024")
    assert (report["total"]["cost"], report["unpriced"]) == (4 * 2 + 5 + 7, [])


def test_use_outside_tessel_is_told_apart_and_charged(october):
    t = october
    rewrite(t, outside("speech", "NVIDIA TITAN Xp", ms("2024-10-31 19:00"), ms("2024-11-01 01:00")))
    speech = exactly(t, "report", "--by", "project", "-P", "speech", "--in", "2024-10")["rows"][0]
    assert (speech["jobs"], speech["cost"], speech["allocated"]["gpu_seconds"]) == (
        2, Decimal("9.40"), 20 * HOUR)
    assert speech["outside"] == {"gpu_seconds": 5 * HOUR, "cost": 1}
    assert "- (outside tessel) ann 1.0 - 1.0 0.20" in " ".join(
        t("report", "--in", "2024-11").stdout.split())


def test_a_bill_is_not_cut_short(t):
    t("run", "true")
    rewrite(t, ran(1, "2020-01-01 12:00", "2023-12-31 12:00"),
            *(outside(f"p{number}", "A", 1000, 2000) for number in range(30)))
    days = t.json("report", "--by", "day,job", "--since", "2019")
    assert (len(days["rows"]), days["omitted"], days["total"]["jobs"]) == (1461, 0, 1)
    assert [row["day"] for row in days["rows"]] == sorted({row["day"] for row in days["rows"]})
    assert t("report", "--by", "project", "--since", "all").stdout.count("\np") == 30
    assert "365 rows are left out" in t("report", "--by", "day", "--in", "2020", "-n", 1).stderr


def test_bad_periods_prices_and_budgets_are_refused(t):
    for words, part in [("--since 2024-11 --until 2024-10", "give a later one"),
                        ("--since nov --until nov", "use --in"), ("--until 7", "--until: "),
                        ("--in 2024-13", "write it like nov"), ("--in nov --since 7d", "drop one"),
                        ("--by month,day", "both month and day"), ("--by user,", "or model")]:
        assert part in t("report", *words.split(), status=2).stderr
    for config, part in [("projects: {a: {budget: {amount: 5}}}", "nothing has a price"),
                         ("projects: {a: {budget: {per: week}}}", "no amount"),
                         ("projects: {a: {budget: {amount: 5, per: term}}}", "quarter or year"),
                         ("prices: {cpu: -1}", "not a number"),
                         ("prices: {gib: 0.0000001}", "6 decimals"),
                         ("prices: {gpus: {'*': 1}}", "has no words"),
                         ("prices: {cpu: 1, since: monday}", "like 2026-11-01")]:
        t.configure(config)
        refusal = t("config", "check", status=None)
        assert refusal.returncode and part in refusal.stderr, refusal.stderr


def figures(row):
    found = {f"{section} {key}": value or 0 for section in ("allocated", "used", "outside")
             for key, value in row[section].items() if key != "mem_peak"}
    return found | {key: row[key] for key in ("run_seconds", "waste_seconds", "cost",
                                              "wasted_cost")}


def added(rows):
    sums = defaultdict(int)
    for row in rows:
        for key, value in figures(row).items():
            sums[key] += value
    return sums


def invent_history(rng, start, end):
    """Attempts of every kind, with figures that do not divide evenly."""
    models = ["NVIDIA GeForce RTX 3090", "TITAN Xp", "NVIDIA A100 MIG 1g.5gb"]
    for job in range(2, 60):
        cards = [{"model": rng.choice(models), "share": rng.choice([1, 1, 0.333333])}
                 for _ in range(rng.choice([0, 1, 1, 3]))]
        needs = {"cpus": rng.choice([0.1, 1, 7.333]), "mem": rng.randrange(1 << 36),
                 "project": rng.choice(["vision", "speech", "gone"])}
        label = {"user": rng.choice(["ann", "bob"]), "cards": cards,
                 "needs": needs | ({"on": "cluster"} if job % 9 == 0 else {})}
        yield f"INSERT INTO texts VALUES ({1000 + job}, 0, '{json.dumps(label)}')"
        yield (f"INSERT INTO jobs (id, spec, uid, priority, next, needs, plain, state, attempt,"
               f" submitted_at, ended_at) SELECT {job}, spec, uid, 0, 0, needs, 1, 'done', 0, 1, 1"
               " FROM jobs WHERE id = 1")
        at = rng.randrange(start, end)
        for number in range(1, rng.randint(2, 4)):
            length = rng.choice([0, 7, rng.randrange(10 ** 9)])
            paused = rng.choice([0, length // 3])
            yield ("INSERT INTO attempts (job, number, backend, granted, started_at, ended_at,"
                   f" paused_ms, label, cpu_ms, mem_mean, gpu_permille) SELECT {job}, {number},"
                   f" backend, granted, {at}, {at + length}, {paused}, {1000 + job},"
                   f" {rng.randrange(length + 5)}, {rng.choice(['NULL', rng.randrange(1 << 35)])},"
                   f" {rng.randrange(1000)} FROM attempts WHERE job = 1")
            if paused and job % 2:  # otherwise as an earlier release stored it
                yield f"INSERT INTO pauses VALUES ({job}, {number}, {length // 2}, {paused})"
            at += length
        yield outside(needs["project"], rng.choice(models), at, at + rng.randrange(10 ** 8), 333333)
    yield "DELETE FROM logs"


@pytest.mark.parametrize("seed", [1, 2])
def test_periods_and_groupings_add_up_exactly(t, seed):
    rng, start, end = random.Random(seed), ms("2024-09-01"), ms("2024-12-01")
    config = LAB.replace("titan: 0.20", "titan: 0.123457, 1g.5gb: 0.07")
    t.configure(config)
    t.env["TZ"] = "Europe/Berlin"
    t.occupy("-g", 0.3)
    t.shim_of(1)
    rewrite(t, *invent_history(rng, start, end),
            f"UPDATE attempts SET started_at = {start + 12345} WHERE job = 1")
    reload(t, config.replace("cpu: 0.02", "since: 2024-10-17, cpu: 0.031"))

    def report(since, until, by="job"):
        answer = exactly(t, "report", "--by", by, "--since", stamp(since), "--until", stamp(until))
        # What the running job has used is measured anew for each report, so it is left out.
        mine = [row for row in answer["rows"]
                if row.get("job") != 1 and ("job" in row or row["project"] != "default")]
        assert not answer["rows"] or added(answer["rows"]) == figures(answer["total"])
        return added(mine), answer["total"]

    whole, total = report(start, end)
    assert total["cost"] > 1000 and total["jobs"] == 59 and total["outside"]["cost"] > 0
    for by in ("project", "month,project,model", "week,job", "model,project,user,department,day"):
        rows, other = report(start, end, by)
        assert rows == whole and [other["jobs"], other["cost"]] == [total["jobs"], total["cost"]]

    with closing(sqlite3.connect(t.home / "tessel.db")) as database:
        edges = [at for row in database.execute("SELECT started_at, ended_at FROM attempts")
                 for at in row if at and start < at < end]
    cuts = sorted({start, end, *rng.sample(edges, 6),
                   *(rng.randrange(start, end) for _ in range(6))})
    pieces = [report(since, until, "project") for since, until in zip(cuts, cuts[1:])]
    assert {key: sum(rows[key] for rows, _ in pieces) for key in whole} == whole
    assert sum(piece["cost"] for _, piece in pieces) == total["cost"]


def test_a_pause_is_not_charged_for_cpus_and_changes_no_earlier_period(t):
    t.configure("""machine: {cpus: 4, mem: 8G, gpus: []}\nprices: {cpu: 3600}
projects: {lender: {quota: {cpus: 4}}, borrower: {budget: {amount: 100000}}}""")

    def cost(*period):
        return exactly(t, "report", "-P", "borrower", *period)["total"]["cost"]

    job = t.submit("-P", "borrower", "-c", 4, "--shell", until("gate"))
    so_far = eventually(lambda: (it := exactly(t, "report"))["total"]["cost"] and it)
    for _ in range(2):
        owner = t.occupy("-P", "lender")
        assert t.state(job) == "paused" and cost() == cost() == budget(t, "borrower")["spent"]
        t.end(owner)
        t.await_job(job, "running")
    t.occupy("-P", "lender")
    t.end(job)
    assert cost("--until", so_far["until"]) == so_far["total"]["cost"]
    whole = exactly(t, "report", "-P", "borrower")["total"]
    assert whole["cost"] == 4 * whole["run_seconds"] == budget(t, "borrower")["spent"]


TEXTS = ["007", "1e-4", "1/2", "MAR1", "Sept 2", "TRUE", "false", "=1+1", "+1", "-x", "@a", "12:30",
         "12345678901234567890", " padded", "padded ", "50%", "$5", "(3)", "1,000", "9 am", "'x",
         '=HYPERLINK("x")', "#N/A", "1.10", "2024-10-01T09:00", "1-jan", "0x1F",
         "=a\\", "=" + "é" * 127]
PLAIN = ["train.py", "run-007", "e5", "3dgs", "march", "a,b", 'say "x"', "Ünï", "u1", "nan", "inf"]


def read_by_gnumeric(t):
    t.execute(["ssconvert", "--recalc", "bill.csv", "bill.ods"])


def read_by_libreoffice(t):
    """With "detect special numbers", which takes the most for numbers."""
    t.execute(["soffice", "--headless", "--infilter=CSV:44,34,76,1,,1033,false,true",
               "--convert-to", "ods", "bill.csv"])


@pytest.mark.parametrize("program, read", [("ssconvert", read_by_gnumeric),
                                           ("soffice", read_by_libreoffice)])
def test_text_stays_text_in_a_spreadsheet(t, program, read):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    for name in TEXTS + PLAIN:
        t("run", f"--name={name}", "true")
    text = t("report", "--by", "month,job", "--csv").stdout
    assert [row["name"] for row in csv.DictReader(text.splitlines())][len(TEXTS):] == PLAIN
    (t.dir / "bill.csv").write_text(text)
    read(t)
    t.execute(["python3", "-m", "zipfile", "-e", "bill.ods", "bill"])
    rows = [[cell_of(cell) for cell in row][:3] for row in
            ElementTree.parse(t.dir / "bill/content.xml").iterfind(".//{*}table-row")]
    assert rows[1:1 + len(TEXTS + PLAIN)] == [
        [("string", row["month"]), ("float", str(row["job"])), ("string", row["name"])]
        for row in t.json("report", "--by", "month,job")["rows"]]


def cell_of(cell):
    for space in cell.iterfind(".//{*}s"):
        space.text = " "
    kinds = [value for key, value in cell.items() if key.endswith("office:1.0}value-type")]
    return "".join(kinds), "".join("".join(it.itertext()) for it in cell.iterfind("{*}p"))


def test_nobody_pays_while_the_machine_is_off(t):
    t.configure(BUDGETS % 100000)
    t.submit("-P", "vision", "-g", 1, "--shell", "echo $$ > pid; exec sleep 600")
    victims, samples = (t.shim_of(1), t.pid_in("pid")), t.home / "logs/0/1.1.use"
    eventually(samples.exists)
    t.kill_daemon()
    for victim in victims:
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: not is_alive(victim))
    started = int(time.time()) - 48 * HOUR
    os.utime(samples, (started + 100, started + 100))
    with closing(sqlite3.connect(t.home / "tessel.db")) as database, database:
        database.execute(f"UPDATE attempts SET handle = 'another boot', started_at = {started}000")
    assert t.outcome(1)["reason"]["code"] == "lost" and costs(t, "project") == [("vision", 100)]


def budget(t, project="vision"):
    return next(it["budget"] for it in exactly(t, "quota")["tree"] if it["name"] == project)


# A card costs 1 a second.
BUDGETS = """machine: {cpus: 8, mem: 8G, gpus: [{name: A100, count: 3}]}
prices: {currency: EUR, gpus: {a100: 3600}}
projects: {vision: {quota: {gpus: 2}, budget: {amount: %s}}, speech: {quota: {gpus: 1}}}
"""


def test_a_project_past_its_budget_can_only_borrow(t):
    t.configure(BUDGETS % 100000)
    firm = t.occupy("-P", "vision", "-g", 1, "--no-preempt")
    soft = t.occupy("-P", "vision", "-g", 1)
    waiting = t.submit("-P", "vision", "-g", 2, "--no-preempt", "true")
    rival = t.submit("-P", "speech", "--hold", "-g", 2, "true")
    assert t.reason(waiting) == "quota" and not t.job(soft)["over_quota"]
    reload(t, BUDGETS % (budget(t)["spent"] + 1))
    eventually(lambda: t.reason(waiting) == "budget")  # which asks for no count

    renewal = datetime.fromisoformat(budget(t)["renews_at"]).astimezone().strftime("%F %R")
    t.kill_daemon()
    for said in (t("run", "-P", "vision", "true", status=125).stderr, t("why", waiting).stdout,
                 t("submit", "-P", "vision", "-g", 3, "true").stderr, t("why", 5).stdout):
        assert "vision has spent its budget" in " ".join(said.split()) and renewal in said
    assert t.states()[:2] == ["running"] * 2 and t.job(soft)["over_quota"]
    t("release", rival)
    assert t.outcome(rival)["state"] == "done" and t.state(firm) == "running"
    assert t.job(soft)["attempts"][0]["reason"]["code"] == "preempted"

    t.end(firm, soft, 5)
    t("run", "-P", "vision", "-g", 1, "--preemptible", "true")
    now = budget(t)
    assert (now["left"], now["exhausted"], t.state(waiting)) == (0, True, "pending")
    assert costs(t, "project", "-P", "vision", "--in", "this month") == [("vision", now["spent"])]
    assert f"EUR a month {now['spent'] + Decimal('0.0001'):.2f} 0.00" in " ".join(
        t("quota").stdout.split())
    reload(t, BUDGETS % 100000)
    assert t.outcome(waiting)["state"] == "done"


def test_a_running_jobs_card_spends_the_budget_and_then_members_cannot_book(shared):
    shared.configure(BUDGETS % 0.01 + "bookings: {by: members}")
    shared("status")
    member, words = shared.as_user(60101), ["-P", "vision", "-g", 1, "--for", "1h"]
    member("book", "early", *words)
    member.occupy("-P", "vision", "-g", 1)
    eventually(lambda: budget(shared)["exhausted"])
    assert "vision has spent its budget" in member("book", "late", *words, status=1).stderr
    inside = member.finish("-P", "vision", "-g", 1, "--booking", "early", "true")
    assert inside["state"] == "done"


def test_a_budget_is_counted_at_the_start_and_renews(t):
    """Over more jobs than a slice has, and use outside tessel."""
    t.configure(BUDGETS % 500)
    t.env["TZ"] = "Europe/Berlin"
    firm = t.submit("-P", "vision", "--no-preempt", "--hold", "true")
    t("run", "-P", "vision", "-g", 1, "true")
    t.sweep("--array", "1-4000", "--hold", "true")
    t("run", "-P", "vision", "-g", 1, "true")
    t("cancel", "3-4002")
    rewrite(t, ran(2, "2024-09-30 23:00", "2024-10-01 00:03"),
            ran(4003, "2024-10-31 09:00", "2024-10-31 09:04"),
            outside("vision", "A100", ms("2024-10-20 09:00"), ms("2024-10-20 09:02")))

    def start(local):
        (t.dir / "clock").write_text(str(ms(local) // 1000 - int(datetime.now().timestamp())))
        t.foreground_daemon(**preloading("clock"), FAKE_CLOCK=str(t.dir / "clock"))

    start("2024-10-31 12:00")
    t("release", firm)
    assert t.reason(firm) == "budget" and budget(t)["spent"] == 180 + 240 + 120
    t("config", "reload")
    assert t.reason(firm) == "budget" and budget(t)["spent"] == 540
    t("daemon", "stop")
    start("2024-10-31 23:59:58")
    t.await_job(firm, "done")
    assert t.job(firm)["started_at"] >= "2024-10-31T23:00"
    assert (budget(t)["left"], budget(t)["renews_at"]) == (500, "2024-11-30T23:00:00.000Z")
