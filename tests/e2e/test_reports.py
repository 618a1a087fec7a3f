"""What jobs used: measurement, reports, advice, what-if and retention."""
import csv
import sqlite3
import sys
from contextlib import closing

import pytest

from harness import SANITIZED, TEN_CARDS, eventually, until

MIB = 1 << 20
HOUR = 3600


def work(megabytes, cpu_seconds=0):
    """Prints its CPU time. Also fills the file cache, which must not count."""
    return [sys.executable, "-c", f"""
import time
held = b"x" * ({megabytes} << 20)
with open("cached", "wb") as file:
    file.write(memoryview(held)[:200 << 20])
while time.process_time() < {cpu_seconds}:
    sum(range(10000))
del held
print(time.process_time())
"""]


def rewrite_history(t, *statements):
    t("daemon", "stop")
    with closing(sqlite3.connect(t.home / "tessel.db")) as database, database:
        for statement in statements:
            database.execute(statement)


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory would count")
@pytest.mark.parametrize("level", ["advisory", "auto"])
def test_use_is_reported_and_auto_asks_for_less(t, how, level):
    t.configure(f"machine: {{cpus: 4, mem: 8G, gpus: []}}\nenforcement: {level}")
    cpu_seconds = float(t.output(how, "-c", 2, "-m", "2G", *work(500, 2)))
    job, [row] = t.json("show", 1, "--series"), t.json("report")["rows"]
    for used in (job["used"], row["used"]):
        assert used["cpu_seconds"] == pytest.approx(cpu_seconds, rel=0.1)
        assert used["mem_peak"] == pytest.approx(500 * MIB, rel=0.1)
    assert 0 < job["used"]["mem_mean"] <= job["used"]["mem_peak"]
    assert row["allocated"]["cpu_seconds"] == pytest.approx(2 * row["run_seconds"], abs=0.01)
    assert max(job["series"]["mem"]["values"][1:]) <= job["used"]["mem_peak"]
    for command in (["show", 1], ["report"]):
        assert t(*command).stdout.endswith("of 2G: try -c 1 -m 600M\n")
    t.output(how, "--auto", *work(500, 2))
    assert [t.job(2)["needs"][key] for key in ("cpus", "mem")] == [1, 600 * MIB]


def test_auto_starts_with_its_part_and_retries_with_more(t):
    t.configure("machine: {cpus: 4, mem: 400M, gpus: []}")
    grow = [sys.executable, "-c", "import time; held = b'x' * (150 << 20); time.sleep(1.5)"]
    job = t.finish("--auto", *grow)
    assert job["state"] == "done" and job["needs"]["mem"] == 250 * MIB
    assert "cap of 100M" in job["attempts"][0]["reason"]["text"]
    # Sampling may have seen the first attempt well past its cap.
    assert t.job(t.submit("--hold", "--auto", *grow))["needs"]["mem"] in (250 * MIB, 300 * MIB)
    endless = t.finish("--auto", sys.executable, "-c",
                       "import time; held = b'x' * (500 << 20); time.sleep(600)")
    assert endless["reason"]["code"] == "out_of_memory" and endless["attempt"] == 3


def test_auto_keeps_to_the_partition_with_the_cards(t):
    t.configure("machine: {cpus: 16, mem: 64G, gpus: [{name: A100, capability: 8, count: 2}]}\n"
                "partitions: {gpu: {gpus: 'capability >= 8', cpus: 4, mem: 8G}}")
    assert t.finish("--auto", "-g", 1, "true")["needs"]["mem"] == 4096 * MIB


def test_a_preempted_job_is_judged_by_all_its_attempts(t):
    t.configure(TEN_CARDS + "projects: {a: {}, b: {quota: {gpus: 10}}}")
    job = t.submit("-P", "a", "-m", "2G", "--gpu-model", "titan", "--shell",
                   "echo $TESSEL_ATTEMPT; [ $TESSEL_ATTEMPT = 2 ] || sleep 600")
    eventually(lambda: t("logs", job).stdout)
    t("run", "-P", "b", "--gpu-model", "titan", "true")
    t("wait", job)
    rewrite_history(t, f"UPDATE attempts SET mem_peak = {500 * MIB} WHERE number = 1")
    assert t.job(job)["advice"]["mem"] == 600 * MIB
    (t.home / "logs/0/1.1.log").unlink()
    assert t("logs", job).stdout == "2\n"


def test_submit_advises_after_three_light_runs(t):
    for _ in range(3):
        assert t("run", "-c", 4, "-m", "4G", "true").stderr == ""
    advice = t("submit", "-c", 4, "-m", "4G", "true").stderr
    assert advice.count("\n") == 1 and "try -c 1 -m 250M" in advice
    assert t("submit", "-c", 4, "-m", "4G", "true", "other").stderr == ""
    assert t("submit", "-m", "300M", "true").stderr == ""


def test_a_running_job_is_measured(t):
    job = t.submit("-m", "1G", "--shell", "while :; do :; done")
    eventually(lambda: t.job(job)["used"]["cpu_seconds"])
    assert t.json("report")["total"]["used"]["cpu_seconds"] > 0
    assert t.json("show", job, "--series")["series"]["cpus"]["step_seconds"] == 1


@pytest.fixture
def history(t):
    """Three jobs, each made to have lasted the last two hours."""
    t.configure(TEN_CARDS + "departments: {cs: {projects: {vision: {}, speech: {}}}}")
    t.finish("-P", "vision", "-g", 4, "--gpu-model", "3090", "-c", 8, "--name", "=big,1", "true")
    t.finish("-P", "speech", "-g", 0.5, "-m", "2G", "true")
    t.finish("-c", 2, "true")
    rewrite_history(
        t,
        "UPDATE attempts SET started_at = ended_at - 7200000, cpu_ms = 7200000, mem_mean = 1<<30",
        "UPDATE attempts SET gpu_permille = 250 WHERE job = 1")
    return t


def test_report_groups_and_sorts(history):
    def rows(by, *more):
        return {row[by]: row for row in history.json("report", "--by", by, *more)["rows"]}

    jobs = rows("job")
    assert list(jobs) == [1, 3, 2]
    assert jobs[1]["allocated"]["gpu_seconds"] == 8 * HOUR
    assert (jobs[1]["used"]["gpu_seconds"], jobs[1]["efficiency"]["gpus"]) == (2 * HOUR, 0.25)
    assert jobs[2]["used"]["gpu_seconds"] is None and jobs[2]["efficiency"]["mem"] == 0.5
    assert list(rows("project")) == ["vision", "default", "speech"]
    assert rows("department")["cs"]["jobs"] == 2 and rows("department")[None]["jobs"] == 1
    assert rows("model")["GeForce RTX 2080 Ti"]["allocated"]["gpu_seconds"] == HOUR
    assert [row["allocated"]["cpu_seconds"] for row in rows("user").values()] == [22 * HOUR]
    assert list(rows("job", "-P", "speech")) == [2] and not rows("job", "--user", "nobody")
    assert rows("job", "--since", "1h")[3]["run_seconds"] == pytest.approx(HOUR, abs=300)
    assert not rows("job", "--since", "2999-01-01")
    assert history.json("report", "-n", 1)["omitted"] == 2


def test_report_as_a_table_and_as_csv(history):
    assert "vision 1 8.0 2.0 25% 16.0 2.0 12%" in " ".join(
        history("report", "--by", "project").stdout.split())
    first = next(csv.DictReader(history("report", "--csv").stdout.splitlines()))
    assert (first["name"], first["allocated_gpu_seconds"]) == ('="=big,1"', "28800")
    assert "or model" in history("report", "--by", "card", status=2).stderr
    assert "like 7d" in history("report", "--since", "7", status=2).stderr


def test_attempts_from_before_reports_count(history):
    before = history.json("report", "--by", "project")["total"]["allocated"]
    rewrite_history(history, "UPDATE attempts SET label = NULL")
    assert history.json("report", "--by", "project")["total"]["allocated"] == before


def test_what_if(t):
    machine = "machine: {cpus: 8, mem: 8G, gpus: [{name: A100, count: %d}]}\n"
    t.configure(machine % 2 + "projects: {a: {}, b: {}}")
    for project in "aab":
        t.finish("-P", project, "-g", 2, "true")
    start = "(SELECT min(ended_at) FROM jobs) - 36000000"
    rewrite_history(t, f"UPDATE jobs SET submitted_at = {start} + (id = 3) * 60000",
                    f"UPDATE attempts SET started_at = {start} + (job - 1) * 3600000",
                    "UPDATE attempts SET ended_at = started_at + 3600000",
                    "UPDATE jobs SET ended_at = (SELECT ended_at FROM attempts WHERE job = id)")

    def waits(text):
        (t.dir / "new.yaml").write_text(text)
        rows = t.json("simulate", "--history", "--config", "new.yaml")["projects"]
        return {row["project"]: [row[side]["mean_wait_seconds"] for side in ("before", "after")]
                + [row["after"]["preemptions"], row["after"]["refused"]] for row in rows}

    assert waits(machine % 6 + "projects: {a: {}, b: {}}") == {
        "a": [HOUR / 2, 0, 0, 0], "b": [2 * HOUR - 60, 0, 0, 0]}
    assert waits(machine % 2 + "projects: {a: {}, b: {quota: {gpus: 2}}}") == {
        "a": [HOUR / 2, 1.5 * HOUR + 60, 1, 0], "b": [2 * HOUR - 60, 0, 0, 0]}
    assert waits(machine % 1) == {"default": [HOUR - 20, None, 0, 3]}
    assert "0 -> 3" in t("simulate", "--history", "--config", "new.yaml").stdout
    assert "needs --config" in t("simulate", "--history", status=2).stderr


def files_of(t):
    return sorted(path.name for path in (t.home / "logs").rglob("*.*"))


def test_old_logs_and_samples_go_and_totals_stay(t):
    t.finish("sleep", 1.5)
    t.finish("-o", "own.log", "echo", "mine")
    running = t.submit("--shell", "echo here; " + until("gate"))
    assert {"1.1.log", "1.1.use"} <= set(files_of(t))
    before = t.json("report", "--by", "job")["rows"]
    t.configure("retention: {max_age: 200ms}")
    t("config", "reload")
    eventually(lambda: {name[0] for name in files_of(t)} == {"3"})
    assert "retention" in t("logs", 1, status=1).stderr and t("logs", 2).stdout == "mine\n"
    assert t.job(1)["used"]["mem_peak"] > 0
    assert [row["used"] for row in t.json("report")["rows"] if row["job"] == 1] == [
        row["used"] for row in before if row["job"] == 1]
    t.open("gate")
    t("wait", running)
    t.kill_daemon()
    t("daemon", "start")
    eventually(lambda: not files_of(t))


def test_logs_are_kept_within_a_size(t):
    t.configure("retention: {max_size: 250K}")
    for size in ("100K", "100K", "100K"):
        t.finish("head", "-c", size, "/dev/zero")
    eventually(lambda: [name for name in files_of(t) if "log" in name] == ["2.1.log", "3.1.log"])
    t.finish("head", "-c", "1M", "/dev/zero")
    t("run", "sleep", 1.5)
    eventually(lambda: [name for name in files_of(t) if "log" in name] == ["4.1.log"])
