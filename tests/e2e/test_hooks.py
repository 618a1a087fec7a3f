"""An administrator's commands: before and after each job, and on events."""
import json
import os
import re
import signal
import sqlite3
import time
from contextlib import closing, suppress
from datetime import datetime

import pytest

from harness import PATIENCE, ROOT, TEN_CARDS, eventually, is_alive, read_line, until
from mounts import mounted
from test_disk_faults import fill

ONE_CPU = """machine: {cpus: 1, mem: 1G, gpus: []}
preemption: {by_priority: true, min_runtime: 0s, backoff: 0s}
"""
# Each hook notes its turn, fails while there is a file NAME.fails, and hangs while NAME.hangs.
HOOK = """#!/bin/sh
cd "$1"
word=${TESSEL_HOOK%_job}
echo $$ > $word.pid
echo $word $TESSEL_JOB_ID $TESSEL_JOB_RESULT >> trail
while [ -e $word.hangs ]; do sleep 0.03; done
if [ -e $word.fails ] && [ "$TESSEL_JOB_NAME" != good ]; then printf 'no disk\\nmore\\n'; exit 3; fi
"""
JOB = ("--shell", "echo job $TESSEL_JOB_ID >> trail")


def install(t, name, text):
    (t.home / name).write_text(text)
    (t.home / name).chmod(0o755)


def set_hooks(t, timeout="5m"):
    t.configure(f"{ONE_CPU}hooks: {{before_job: [./hook, {t.dir}], after_job: [hook, {t.dir}],\n"
                f"  on_event: [sh, -c, 'cat >> {t.dir}/events'], timeout: {timeout}}}")
    install(t, "hook", HOOK)
    return t


@pytest.fixture
def h(bare):
    yield set_hooks(bare)
    for gate in bare.dir.glob("*.hangs"):
        gate.unlink()


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def trail(t):
    return lines(t.dir / "trail")


def events(t):
    return [json.loads(line) for line in lines(t.dir / "events")]


def remove(t, name):
    (t.dir / name).unlink()


def notes(t):
    return [note for note in t.json("status")["notes"] if "hook" in note]


def await_failure(t, job):
    """Returns why it waits."""
    return eventually(lambda: (reason := t.job(job)["reason"] or {}).get("code") == "hook"
                      and "It " in reason["text"] and reason["text"])


def test_what_a_hook_is_given(bare):
    bare.configure(TEN_CARDS + "\nhooks: {before_job: [./dump], after_job: [sh, dump]}")
    install(bare, "dump", "#!/bin/sh\ncat > $TESSEL_HOOK.json; env -0 > $TESSEL_HOOK.env\n"
            "cat /proc/self/cgroup > cgroup; tessel ls > ls\n"
            "sleep 600 > /dev/null 2>&1 & echo $! > $TESSEL_HOOK.left")
    name = "$(touch pwned); 'x'"
    job = bare.finish("-g", 2, "-t", "1h", "--name", name, "--shell", "exit 7", env={"SECRET": "1"})
    left = [int(read_line(path)) for path in bare.home.glob("*.left")]
    alive = list(map(is_alive, left))
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    assert alive == [True, True]  # a service that a hook starts is no part of the job

    before, after = (json.loads((bare.home / f"{word}_job.json").read_text())
                     for word in ("before", "after"))
    cards = job["granted"]["gpus"]
    assert before.items() >= {"id": 1, "attempt": 1, "name": name, "uid": os.getuid(),
                              "user": job["user"], "project": "default", "time_seconds": 3600,
                              "gpus": [card["index"] for card in cards], "gpu_share": 1,
                              "gpu_uuids": [card["uuid"] for card in cards]}.items()
    assert after == {**before, "result": "failed", "exit_code": 7, "signal": None}
    variables = (bare.home / "after_job.env").read_text()[:-1].split("\0")
    env = dict(variable.split("=", 1) for variable in variables)
    assert env.items() >= {"TESSEL_JOB_NAME": name, "TESSEL_JOB_SIGNAL": "", "PWD": str(bare.home),
                           "TESSEL_JOB_GPUS": ",".join(map(str, before["gpus"]))}.items()
    assert "SECRET" not in env and not list(bare.dir.rglob("pwned"))
    assert "/job-1" not in (bare.home / "cgroup").read_text() and lines(bare.home / "ls")
    page = (ROOT / "docs/hooks.md").read_text()
    assert [key for key in after if f"`{key}`" not in page] == []


def test_hooks_hold_the_room_and_take_none_of_the_jobs_time(h):
    h.open("before.hangs")
    h.open("after.hangs")
    run = h.spawn("run", "--json", "-t", "3s", *JOB)
    hook = h.pid_in("before.pid")
    h.submit(*JOB)
    assert "before_job" in h("why", 1).stdout and is_alive(hook)
    started = datetime.fromisoformat(h.job(1)["started_at"]).timestamp()
    eventually(lambda: time.time() > started + 3)
    remove(h, "before.hangs")
    eventually(lambda: "after_job" in (h.job(1)["reason"] or {}).get("text", ""))
    assert h.states() == ["running", "pending"]
    h("cancel", 1)  # too late to change its result, or to stop the cleaning
    remove(h, "after.hangs")
    assert json.loads(run.communicate(timeout=PATIENCE)[1].splitlines()[-1])["state"] == "done"
    h("wait", 1, 2)
    assert trail(h) == ["before 1", "job 1", "after 1 done", "before 2", "job 2", "after 2 done"]


def test_the_next_run_waits_for_the_cleaning_after_the_last(h):
    h.open("after.hangs")
    h("run", *JOB)
    following = h.spawn("run", *JOB)
    eventually(lambda: h.states() == ["running", "pending"] and "after 1 done" in trail(h))
    ended = time.time()
    remove(h, "after.hangs")
    assert following.wait(PATIENCE) == 0
    h("wait", 1, 2)
    assert datetime.fromisoformat(h.job(1)["ended_at"]).timestamp() < ended + 0.002
    assert trail(h) == ["before 1", "job 1", "after 1 done", "before 2", "job 2", "after 2 done"]


def test_a_job_whose_hook_fails_waits_and_keeps_its_place(h, how):
    h.open("before.fails")
    job, client = h.begin(how, *JOB)
    assert await_failure(h, job).endswith("exited with status 3: no disk")
    assert h.finish("--name", "good", "true")["state"] == "done"
    assert notes(h) == ["the before_job hook exited with status 3, so job 1 waits; "
                        "daemon.log says more"]
    assert "no disk\\nmore" in (h.home / "daemon.log").read_text()
    eventually(lambda: trail(h).count("after 1 unstarted") > 1)

    blocker = h.occupy("--name", "good")
    h.await_job(blocker, "running")
    later = h.submit(*JOB)
    remove(h, "before.fails")
    h("config", "reload")
    eventually(lambda: h.reason(job) == "cpus")
    h.end(blocker)
    h("wait", job, later)
    assert [line for line in trail(h) if line.startswith("job")] == ["job 1", "job 4"]
    assert h.job(job)["attempt"] == 1 and notes(h) == []
    assert [(event["event"], event["hook"], event["job"]) for event in events(h)] == [
        ("hook_failed", "before_job", 1)]
    said = client.communicate(timeout=PATIENCE)[1]
    assert client.returncode == 0 and said.count("status 3: no disk") == (how == "run")


def test_a_job_starts_and_is_billed_only_once_its_hook_has_passed(h):
    def assert_not_started():
        assert h.reason(follower) == "dependency" and h.json("report")["rows"] == []

    job = h.submit("--hold", "sleep", 600)
    (h.dir / "follow.sh").write_text(f"#!/bin/sh\n#SBATCH -J good -d after:{job}\n")
    follower = h.submit("follow.sh")
    h.open("before.fails")
    h("release", job)
    await_failure(h, job)
    assert_not_started()
    h.open("before.hangs")
    remove(h, "before.fails")
    remove(h, "before.pid")
    h("config", "reload")
    h.pid_in("before.pid")
    assert_not_started()
    h.kill_daemon()
    assert_not_started()

    released = time.time()
    remove(h, "before.hangs")
    eventually(lambda: h.reason(follower) == "cpus")
    started = h.job(job)["started_at"]
    assert datetime.fromisoformat(started).timestamp() > released - 0.002
    h.kill_daemon()
    assert (h.job(job)["started_at"], h.reason(follower)) == (started, "cpus")
    assert 0 < h.json("report")["total"]["run_seconds"] < time.time() - released + 0.002
    assert len(h.job(job)["attempts"]) == 1


def test_a_sweep_that_fails_its_hook_is_slowed_and_others_get_by(h):
    h.open("before.fails")
    h.sweep("--array", "1-200", "true")
    eventually(lambda: "many of its owner's jobs" in h.job(200)["reason"]["text"])
    assert h.finish("--name", "good", "--priority", 1, "true")["state"] == "done"
    assert "jobs wait" in notes(h)[0]


def test_hooks_that_hang_or_are_missing(h):
    set_hooks(h, timeout="1s")
    install(h, "hook", HOOK.replace("cd ", "trap '' TERM; cd "))
    h.open("before.hangs")
    h.submit(*JOB)
    hook = h.pid_in("before.pid")
    assert await_failure(h, 1).endswith("was stopped at its time limit of 1s")
    assert not is_alive(hook)
    (h.home / "hook").unlink()
    eventually(lambda: "cannot be run: ./hook: No such file" in await_failure(h, 1))
    assert "job 1" not in trail(h)


def test_a_failure_after_a_job_is_told_once_and_changes_no_result(h):
    h.open("after.fails")
    assert [h.finish("true")["state"] for _ in "12"] == ["done", "done"]
    assert notes(h) == ["the after_job hook exited with status 3 for job 2; daemon.log says more"]
    eventually(lambda: events(h))
    h.kill_daemon()
    h.finish("true")
    h.finish("--name", "good", "true")
    h.finish("true")
    eventually(lambda: len(events(h)) > 1)
    assert [event["text"] for event in events(h)] == [
        f"job {job}: the after_job hook exited with status 3: no disk" for job in (1, 5)]


def test_a_job_can_be_steered_while_its_hook_runs(h):
    def await_hook(job, times=1):
        eventually(lambda: trail(h).count(f"before {job}") == times)
        return h.pid_in("before.pid")

    h.open("before.hangs")
    h.submit(*JOB)
    hook = await_hook(1)
    h("cancel", 1)
    assert h.outcome(1)["state"] == "cancelled" and not is_alive(hook)

    run = h.spawn("run", *JOB)
    await_hook(2)
    run.kill()
    run.wait()
    assert h.outcome(2)["state"] == "cancelled"

    h.submit("--mem", "1G", *JOB)
    await_hook(3)
    h.submit("--mem", "1G", "--priority", 5, "sleep", "600")
    await_hook(4)
    h("signal", "KILL", 4)
    remove(h, "before.hangs")
    assert (h.outcome(4)["signal"], h.outcome(3)["attempt"]) == (signal.SIGKILL, 1)
    assert trail(h) == ["before 1", "after 1 unstarted", "before 2", "after 2 unstarted",
                        "before 3", "after 3 unstarted", "before 4", "after 4 failed",
                        "before 3", "job 3", "after 3 done"]
    assert events(h) == []


def test_a_job_that_fails_its_hook_does_not_preempt_again_and_again(h):
    h.open("before.fails")
    h.submit("--mem", "1G", "--priority", 5, "true")
    h.occupy("--mem", "1G", "--name", "good")
    eventually(lambda: re.search(r"again in (9m|10m)", await_failure(h, 1)))
    h.await_job(2, "running")


def test_the_daemon_dies_during_each_hook(h):
    h.open("before.hangs")
    h.open("after.hangs")
    h.submit("--shell", f"echo job >> trail; echo $$ > pid; {until('gate')}")
    h.submit(*JOB)
    h.pid_in("before.pid")
    h.kill_daemon()
    assert "before_job" in h("why", 1).stdout
    h.kill_daemon()
    remove(h, "before.hangs")
    shim = h.shim_of(1)
    h.open("gate")
    eventually(lambda: not is_alive(shim))
    h("status")
    h.pid_in("after.pid")
    h.kill_daemon()
    assert "after_job" in h("why", 1).stdout and h.state(2) == "pending"
    remove(h, "after.hangs")
    h("wait", 1, 2)
    assert trail(h) == ["before 1", "job", "after 1 done", "before 2", "job 2", "after 2 done"]


@pytest.mark.parametrize("step", ["start-spawned", "hook-after-due", "end-collected"])
def test_the_daemon_dies_between_the_steps(h, step):
    daemon = h.foreground_daemon(TESSEL_CRASH_AT=step)
    h.submit(*JOB)
    assert daemon.wait(PATIENCE) == -signal.SIGKILL
    h("wait", 1)
    assert trail(h) == ["before 1", "job 1", "after 1 done"]


def test_a_hook_whose_keeper_is_killed_is_ended_and_run_again(h):
    def kill_keeper(word):
        hook = h.pid_in(f"{word}.pid")
        remove(h, f"{word}.pid")
        eventually(lambda: f'"pid":{hook}' in (h.home / "attempts/1.1").read_text())
        keeper = int(re.search(r"PPid:\s*(\d+)", open(f"/proc/{hook}/status").read())[1])
        os.kill(keeper, signal.SIGKILL)
        eventually(lambda: not is_alive(hook))
        remove(h, f"{word}.hangs")

    h.open("before.hangs")
    h.open("after.hangs")
    h.submit(*JOB)
    kill_keeper("before")
    kill_keeper("after")
    h("wait", 1)
    assert trail(h) == ["before 1", "after 1 unstarted", "after 1 unstarted",
                        "before 1", "job 1", "after 1 done"]
    assert eventually(lambda: events(h))[0]["text"] == "job 1: the before_job hook was cut short"


@pytest.mark.parametrize("loss", ["shim", "files", "boot"])
def test_a_lost_job_is_cleaned_up_after_once(h, loss):
    h.open("after.hangs")
    h.submit("--shell", "echo $$ > pid; exec sleep 600")
    pid, shim = h.pid_in("pid"), h.shim_of(1)
    cgroups = h.cgroups_of(1) if h.json("status")["enforcement"]["level"] != "advisory" else {}
    h.kill_daemon()
    for victim in (shim, pid):
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: not is_alive(victim))
    if loss != "shim":
        for folder in set(cgroups.values()) - {None}:
            with suppress(OSError):
                folder.rmdir()
    if loss == "files":
        (h.home / "attempts/1.1").unlink()
    if loss == "boot":
        with closing(sqlite3.connect(h.home / "tessel.db")) as database, database:
            database.execute("UPDATE attempts SET handle = 'another boot'")
    h("status")
    h.pid_in("after.pid")
    h.kill_daemon()
    assert h.state(1) == "running"
    remove(h, "after.hangs")
    assert h.outcome(1)["reason"]["code"] == "lost" and trail(h) == ["before 1", "after 1 lost"]


def test_a_hook_that_tests_its_card_is_no_outsider(h):
    h.configure((h.home / "config.yaml").read_text().replace(", gpus: []", ""))
    h.install_driver("model 4080-super\n")
    h.open("before.hangs")
    h.submit("-g", 1, "true")
    stranger = h.launch(["sleep", 600]).pid
    h.tell_driver(f"model 4080-super\nprocess 0 {h.pid_in('before.pid')} 300 compute 0\n"
                  f"process 0 {stranger} 300 compute 0\n")
    outside = eventually(lambda: h.json("status")["gpus"][0]["outside"])
    assert [process["pid"] for process in outside] == [stranger]


def test_a_spent_budget_is_told(h):
    h.configure((h.home / "config.yaml").read_text()
                + "\nprices: {cpu: 36000}\nprojects: {vision: {budget: {amount: 1}}}")
    h.occupy("-P", "vision")
    assert eventually(lambda: events(h))[0].items() >= {"event": "budget_spent",
                                                        "project": "vision"}.items()


def test_a_full_disk_is_told_once_each_time(bare):
    def fill_and_refuse():
        fill(bare.home)
        bare("submit", "true", "x" * 100000, status=1)

    bare.home.mkdir()
    with mounted(bare.home, "-t", "tmpfs", "-o", "size=8m,mode=700", "small"):
        set_hooks(bare)
        bare("status")
        try:
            fill_and_refuse()
            assert eventually(lambda: events(bare))[0]["folder"] == str(bare.home)
            bare.kill_daemon()
            fill_and_refuse()
            (bare.home / "filler").unlink()
            eventually(lambda: bare("submit", "--hold", "true", status=None).returncode == 0)
            assert len(events(bare)) == 1
            fill_and_refuse()
            eventually(lambda: len(events(bare)) == 2)
            assert {event["event"] for event in events(bare)} == {"disk_full"}
        finally:
            (bare.home / "filler").unlink(missing_ok=True)
            bare.close()


def test_root_runs_only_what_root_alone_can_change_and_others_see_no_output(shared):
    set_hooks(shared)
    owner, other = shared.as_user(1), shared.as_user(2)
    shared("status")
    shared.open("before.fails")
    owner.submit("true")
    assert "no disk" in await_failure(owner, 1)
    seen = other("show", 1, "--json").stdout + other("status").stdout
    assert "before_job" in seen and "no disk" not in seen
    assert (shared.dir / "trail").stat().st_uid == 0

    (shared.home / "hook").chmod(0o777)
    assert "hooks.before_job: others can write" in shared("config", "reload", status=None).stderr
    eventually(lambda: "is refused: others can write" in await_failure(owner, 1))
    (shared.home / "hook").chmod(0o755)


def test_the_manuals_examples(bare):
    page = (ROOT / "docs/hooks.md").read_text()
    bare.configure(TEN_CARDS + re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    for text, name in re.findall(r"```\n(#!/bin/sh\n# ([\w-]+):.*?)```", page, re.DOTALL):
        install(bare, name, text.replace("/data", str(bare.dir / "data"))
                .replace("nvidia-smi", "./smi").replace("mail ", "./mail "))
    install(bare, "smi", '#!/bin/sh\necho "$@" >> smi.log; exit 1')
    install(bare, "mail", '#!/bin/sh\necho "$2: $(cat)" >> mail.log')
    bare.submit("-g", 1, "true")
    assert await_failure(bare, 1).endswith("data is not mounted")
    assert "hook_failed: job 1: the before_job" in read_line(bare.home / "mail.log")
    (bare.dir / "data/users").mkdir(parents=True)
    job = bare.outcome(1)
    assert job["state"] == "done" and (bare.dir / "data/users" / job["user"]).is_dir()
    card = job["granted"]["gpus"][0]
    assert lines(bare.home / "smi.log") == [f"-i {card['index']} --reset-gpu-clocks"]
    assert "drained" in bare("status").stdout and notes(bare) == []
