"""Queueing, looking at jobs and acting on them."""
import json
import re
import signal
import sys
import time

from harness import PATIENCE, eventually, is_alive, process_state, read_line, until
from terminal import Terminal


def test_a_job_in_json(t):
    done = t("submit", "-c", "500m", "-m", "1.5 GiB", "--tag", "a=b", "sh", "-c", "exit 3")
    assert (done.stdout, done.stderr) == ("1\n", "")
    job = t.json("wait", 1, status=3)
    assert job == t.job(1) == t.json("ls")[0]
    assert job | {
        "id": 1, "name": "sh", "project": "default", "command": ["sh", "-c", "exit 3"],
        "state": "failed", "reason": {"code": "exit_code", "text": "exited with status 3"},
        "exit_code": 3, "signal": None, "attempt": 1, "over_quota": False, "tags": ["a=b"],
    } == job
    assert (job["needs"]["cpus"], job["needs"]["mem"], job["needs"]["gpus"]) == (0.5, 3 << 29, 0)
    assert job["used"]["mem_peak"] > 0 and job["used"]["gpu_util"] is None
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", job["ended_at"])
    assert job["submitted_at"] <= job["started_at"] <= job["ended_at"]
    assert t.json("why", 1) == {"id": 1, "state": "failed", "reason": job["reason"]}
    assert json.loads(t("submit", "--json", "true").stdout)["id"] == 2
    assert json.loads(t("run", "--json", "true").stderr)["state"] == "done"


def test_jobs_wait_for_each_resource_and_say_so(bare):
    bare.configure("machine: {cpus: 4, mem: 8G}\nresources: {matlab: 1}")
    bare.occupy("-c", 2, "-m", "6G", "--use", "matlab=1")
    ids = [bare.submit(*needs, "true") for needs in (["-c", 3], ["-m", "3G"], ["--use", "MATLAB"])]
    assert [bare.reason(i) for i in ids] == ["cpus", "mem", "resource"]
    assert bare("why", 2).stdout == "job 2 waits for 3 CPUs: 2 free; job 1 holds the rest\n"
    assert bare.finish("true")["state"] == "done"
    bare.end(1)
    bare("wait", "2-4")


def test_order_is_priority_then_time_limit_then_submission(t):
    t.occupy("-c", 4)
    for name, needs in [("d", []), ("f", ["--priority", "-1"]), ("e", []), ("c", ["-t", "5h"]),
                        ("b", ["-t", "1h"]), ("a", ["--priority", "2"])]:
        t.submit("-c", 4, *needs, "--shell", f"printf {name} >> order")
    t("hold", 2)
    t("release", 2)
    t.end(1)
    t("wait", "2-7")
    assert (t.dir / "order").read_text() == "abcdef"


def test_hold_and_release(t):
    job = t.submit("--hold", "true")
    assert "tessel release 1" in t("why", job).stdout
    assert t.json("release", job) == {"changed": [1], "skipped": []}
    t("wait", job)
    assert "already done" in t("hold", job, status=1).stderr
    assert "it is running" in t("hold", t.occupy(), status=1).stderr


def test_choosing_jobs(t):
    for name, tags in [("a", "x"), ("b", "xy"), ("a", "y"), ("b", "")]:
        t.submit("--hold", "--name", name, *(f"--tag={tag}" for tag in tags), "true")
    t("cancel", 2)

    def chosen(*words):
        return [job["id"] for job in t.json("ls", *words)]
    assert chosen("2-3", "1", "3-900") == [1, 2, 3, 4]
    assert chosen("last", "1,2") == [1, 2, 4]
    assert chosen("--name", "a") == [1, 3]
    assert chosen("--tag", "x", "--tag", "y") == [2]
    assert chosen("2-4", "--state", "HELD,done", "--name", "b") == [4]
    assert "no job 9" in t("cancel", 1, 9, status=1).stderr
    assert "no job matches" in t("wait", "--name", "c", status=1).stderr
    assert "no job matches" in t("cancel", "--name", "c", status=1).stderr
    assert t("cancel", "--all").stdout == "cancelled jobs 1,3-4\n"


def test_ls_is_a_screenful(t):
    t.finish("true")
    t.bash("for i in $(seq 50); do tessel submit --hold true; done")
    t.occupy()
    done = t("ls")
    shown = [int(line.split()[0]) for line in done.stdout.splitlines()[1:]]
    assert shown == [*range(1, 20), 52] and "32 more" in done.stderr
    assert len(t.jobs()) == 52 and [job["id"] for job in t.json("ls")] == shown


def test_wait_gives_the_status(t):
    t("wait", "--all")
    for script in ("true", "exit 7", "kill -USR1 $$"):
        t.submit("--shell", script)
    t("wait", 1)
    t("wait", 2, status=7)
    assert "SIGUSR1" in t("wait", 3, status=128 + signal.SIGUSR1).stderr
    assert "2 of 3 jobs" in t("wait", "--all", status=1).stderr


def test_wait_for_all_follows_jobs_that_submit_jobs(t):
    t.submit("--shell", "tessel submit --shell 'sleep 0.2; touch second'; tessel wait --all")
    t("wait", "--all")
    assert (t.dir / "second").exists()


def test_wait_draws_progress_on_a_terminal(t):
    t.finish("true")
    t.submit("--shell", until("gate"))
    with Terminal(t) as terminal:
        terminal.type("tessel wait --all; echo status $?\n")
        terminal.expect("1 of 2 ended, 1 running")
        t.open("gate")
        terminal.expect("status 0")


def test_cancel_asks_first_and_then_kills(t):
    polite = t.submit("--shell", f"trap 'echo saved; exit 0' TERM; echo $$ > a; {until('never')}")
    stubborn = t.submit("--shell", f"trap '' TERM; echo $$ > b; {until('never')}")
    t.pid_in("a"), t.pid_in("b")
    t("cancel", polite, stubborn)
    jobs = t.json("wait", polite, stubborn, status=1)
    assert [(job["state"], job["exit_code"], job["signal"]) for job in jobs] == [
        ("cancelled", 0, None), ("cancelled", None, signal.SIGKILL)]
    assert "saved" in t("logs", polite).stdout
    t("wait", polite, status=1)
    assert "already cancelled" in t("cancel", polite).stderr


def test_force_cuts_the_grace_period_short(bare):
    bare.configure("scheduling: {kill_after: 1h}")
    job = bare.submit("--shell", f"trap '' TERM; echo $$ > pid; {until('never')}")
    bare.pid_in("pid")
    bare("cancel", job)
    assert (bare.state(job), bare.reason(job)) == ("running", "stopping")
    bare.end(job)
    assert bare.job(job)["signal"] == signal.SIGKILL


def test_signal(t):
    job = t.submit("--shell", "echo $$ > pid; exec sleep 600")
    pid = t.pid_in("pid")
    t("signal", "stop", job)
    eventually(lambda: process_state(pid) == "T")
    t("signal", job, "SIGCONT")
    eventually(lambda: process_state(pid) != "T")
    t("signal", 1, job)
    t("wait", job, status=129)
    assert "no processes" in t("signal", "HUP", t.submit("--hold", "true"), status=1).stderr


def test_retry_keeps_the_id_and_every_log(t):
    job = t.submit("--shell", "echo try $TESSEL_ATTEMPT; test $TESSEL_ATTEMPT = 2")
    fine = t.finish("true")["id"]
    t("wait", job, status=1)
    assert t.json("retry", "--all")["changed"] == [job]
    t("wait", job)
    assert [attempt["exit_code"] for attempt in t.job(job)["attempts"]] == [1, 0]
    assert t("logs", job).stdout + t("logs", "--attempt", 1, job).stdout == "try 2\ntry 1\n"
    assert t.json("retry", fine)["changed"] == [fine]
    t("run", "true")
    assert "tessel run" in t("retry", "last", status=1).stderr


def test_a_retry_that_never_starts_does_not_show_the_old_result(t):
    job = t.finish("-c", 4, "sh", "-c", "exit 9")["id"]
    t.occupy()
    t("retry", job)
    assert t.job(job)["exit_code"] is None
    t("cancel", job)
    assert (t.job(job)["exit_code"], t.job(job)["started_at"]) == (None, None)


def test_logs(t):
    job = t.finish("--shell", "seq 30000; echo last > /dev/stderr")["id"]
    assert t("logs", job).stdout == "".join(f"{i}\n" for i in range(1, 30001)) + "last\n"
    assert t("logs", "-n", 2, job).stdout == "30000\nlast\n"
    assert t("logs", "-n", 20001, job).stdout.startswith("10001\n")
    assert t.json("logs", "-n1", job) == {"id": job, "attempt": 1, "text": "last\n"}
    assert "is held" in t("logs", t.submit("--hold", "true")).stderr


def test_follow_starts_before_the_job_does(t):
    job = t.submit("--hold", "--shell", f"echo one; {until('gate')}; echo two")
    follower = t.spawn("logs", "-f", job)
    t("release", job)
    assert follower.stdout.readline() == "one\n"
    t.open("gate")
    assert follower.communicate(timeout=PATIENCE)[0] == "two\n" and follower.returncode == 0


def test_output_to_a_file(t):
    job = t.finish("-o", "new/out-{id}.txt", "--shell", "echo a; echo b >&2")["id"]
    assert (t.dir / "new/out-1.txt").read_text() == t("logs", job).stdout == "a\nb\n"
    job = t.finish("-o", "/proc/none", "true")
    assert job["reason"]["code"] == "start_failed" and "/proc/none" in job["reason"]["text"]


def test_following_an_output_file_skips_what_it_held_before(t):
    (t.dir / "out").write_text("stale\n")
    job = t.submit("--hold", "-o", "out", "echo", "a fresh line")
    follower = t.spawn("logs", "-f", job)
    eventually(lambda: time.time() > (t.dir / "out").stat().st_ctime + 0.1)
    t("release", job)
    assert follower.communicate(timeout=PATIENCE)[0] == "a fresh line\n"


def test_time_limit(t):
    job = t.submit("-t", "200ms", "sleep", 600)
    assert "time limit of 200ms" in t("wait", job, status=124).stderr
    assert t.reason(job) == "time_limit"
    assert "time limit" in t("run", "-t", "200ms", "--shell", "trap '' TERM; sleep 600",
                             status=124).stderr


HOG = "import time; data = b'x' * (200 << 20); time.sleep(600)"
FORKS = """
import os, time
data = b'x' * (100 << 20)
for _ in range(5):
    if os.fork() == 0:
        time.sleep(2)
        os._exit(0)
for _ in range(5):
    os.wait()
for _ in range(500):
    os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)
"""


def test_memory_cap(t):
    neighbour = t.occupy("-m", "100M")
    job = t.finish("-m", "100M", "sh", "-c", '"$@"; true', "sh", sys.executable, "-c", HOG)
    assert job["reason"]["code"] == "out_of_memory" and "cap of 100M" in job["reason"]["text"]
    assert job["used"]["mem_peak"] >= 99 << 20
    done = t("run", "-m", "100M", sys.executable, "-c", HOG, status=-signal.SIGKILL)
    assert "cap of 100M" in done.stderr
    assert t.state(neighbour) == "running"


def test_pages_that_forks_share_count_once(t):
    job = t.finish("-m", "50M", "--mem-limit", "300M", sys.executable, "-c", FORKS)
    assert job["state"] == "done" and 100 << 20 < job["used"]["mem_peak"] < 300 << 20


def test_reload_applies_at_once_and_kills_nothing(t):
    first = t.submit("-c", 4, "--shell", "echo $$ > pid; exec sleep 600")
    second = t.occupy("-c", 3)
    t.configure("machine: {cpus: 2}")
    assert "config reload" in t("status").stdout
    t("config", "reload")
    assert is_alive(int(read_line(t.dir / "pid"))) and t.state(first) == "running"
    assert t.reason(second) == "cannot_fit"
    t.configure("machine: {cpsu: 7}")
    error = t("config", "reload", status=1).stderr
    assert "config.yaml:1" in error and "'cpus'" in error
    assert t.json("status")["cpus"] == {"total": 2, "allocated": 4, "booked": 0, "free": 0}
    t.configure("machine: {cpus: 7}")
    t("config", "reload")
    assert t.state(second) == "running"


def test_config_check_and_show_need_no_daemon(ten):
    assert "40 CPUs" in ten("config", "check").stdout
    assert ten.json("config", "check")["valid"] is True
    shown = ten.json("config", "show")
    assert shown["defaults"]["mem"] == 4800 << 20
    (ten.dir / "copy.yaml").write_text(ten("config", "show").stdout)
    assert ten.json("config", "show", "copy.yaml") == shown
    assert "missing.yaml" in ten("config", "check", "missing.yaml", status=1).stderr
    assert ten.daemon_pid() is None


def test_status_says_what_is_free_of_a_counted_resource(bare):
    bare.configure("machine: {cpus: 4, mem: 8G, gpus: []}\nresources: {matlab: 3}")
    bare.occupy("--use", "matlab=1")
    assert "1 of 3 held, 2 free" in bare("status").stdout
