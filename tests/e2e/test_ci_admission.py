"""Which CI jobs are taken, and what they are granted."""
import json
import math
import shutil
import time

import pytest

from harness import ROOT, TEN_CARDS, eventually
from runner_rig import MACHINE

GIB = 1 << 30
SMALL, LARGE = ["cpu=4"], ["cpu=10"]


def fill(ci, *sizes):
    return [ci.add(ci.until(f"gate{ci.gitlab.next_id}"), tags=[f"cpu={size}"]) for size in sizes]


def release(ci, *jobs):
    for job in jobs:
        ci.open(f"gate{job.id}")


def states(jobs):
    return [job.state for job in jobs]


def await_start(job):
    eventually(lambda: "Running the script" in job.text)


def record_policy(ci):
    """The example, which also leaves each question behind."""
    shutil.copy(ROOT / "examples/pick-by-tags.py", ci.t.home)
    script = ci.t.home / "record.sh"
    script.write_text(f"tee -a {ci.open_to_all}/questions | ./pick-by-tags.py\n")
    return "policy: {command: [sh, record.sh], timeout: 60s}\n"


def questions(ci):
    path = ci.open_to_all / "questions"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@pytest.mark.parametrize("policy", [False, True])
@pytest.mark.parametrize("watching", [False, True])
def test_of_4_4_and_10_one_more_4_is_taken(ci, policy, watching):
    machine = MACHINE + (record_policy(ci) if policy else "")
    ci.start(SMALL, LARGE, machine=machine, **ci.watch_queue() if watching else {})
    running = fill(ci, 4, 4, 10)
    for job in running:
        await_start(job)
    ci.t("drain")
    queued = fill(ci, 4, 4, 10)
    if watching:
        ci.await_polls(4, "GET projects")
        eventually(lambda: all("resume" in (runner["note"] or "") for runner in ci.status()))
    ci.t("resume")
    await_start(queued[0])
    eventually(
        lambda: all(runner["note"] and "resume" not in runner["note"] for runner in ci.status()))
    assert states(queued) == ["running", "pending", "pending"] and len(ci.t.jobs()) == 4
    assert ci.t.json("status")["cpus"]["allocated"] == 22
    if policy and watching:
        assert any([(job["job_id"], job["tag"])
                    for job in question["jobs"]] == [(job.id, job.tags[0]) for job in queued]
                   and [job["job_id"]
                        for job in question["running_jobs"]] == [job.id for job in running]
                   for question in questions(ci))
    elif policy:
        assert any([job.get("offer") for job in question["jobs"]] == [True, True]
                   for question in questions(ci))
    release(ci, *running, *queued)
    assert [ci.outcome(job)[0] for job in queued] == ["success"] * 3


def test_gitlabs_ids_never_hide_tessels_own(ci):
    ci.gitlab.next_id = 1
    ci.start(SMALL, machine=MACHINE + record_policy(ci), **ci.watch_queue())
    own = ci.t.occupy("--tag", "cpu=100")
    ci.succeed("true", tags=SMALL)
    assert (own, ci.t.state(own)) == (1, "pending")


@pytest.mark.parametrize("watching", [False, True])
def test_a_large_class_is_not_starved(ci, watching):
    ci.start(["cpu=4"], ["cpu=24"], machine=MACHINE + "scheduling: {patience: 300ms}\n",
             **ci.watch_queue() if watching else {})
    [mouse] = fill(ci, 4)
    await_start(mouse)
    elephants = fill(ci, 24, 24)
    eventually(lambda: "being kept" in ci.t("submit", "--dry-run", "true").stdout)
    assert states(elephants) == ["pending" if watching else "running", "pending"]
    if not watching:
        ci.await_text(elephants[0], "Queued as job 2 of tessel, which waits for 24 CPUs")
    [late] = fill(ci, 4)
    release(ci, mouse)
    await_start(elephants[0])
    assert "Granted" not in late.text
    release(ci, *elephants, late)
    assert [ci.outcome(job)[0] for job in (*elephants, late)] == ["success"] * 3


def test_a_drained_machine_takes_nothing_and_an_oversized_class_says_so(ci):
    ci.t.configure(MACHINE)
    ci.t("drain")
    ci.start(SMALL, ["cpu=64"], machine=MACHINE + "scheduling: {patience: 0}\n")
    jobs = [ci.add("true", tags=tags) for tags in (SMALL, ["cpu=64"])]
    eventually(lambda: all(runner["note"] for runner in ci.status()))
    assert "leaves its jobs to other machines" in ci.t("gitlab", "status").stdout
    assert states(jobs) == ["pending"] * 2 and not ci.gitlab.count("POST jobs/request")
    ci.t("resume")
    assert ci.outcome(jobs[0])[0] == "success" and jobs[1].state == "pending"


def test_maintenance_that_is_days_away_stops_no_runner(ci):
    ci.t.configure(MACHINE)
    ci.t("drain", "--from", "+3d", "--for", "1h")
    ci.start(SMALL, machine=MACHINE)
    await_start(ci.add("true", tags=SMALL))


def test_every_page_of_the_queue_is_read_and_a_failure_falls_back(ci):
    ci.gitlab.page = 2
    wanted = ci.add("true", tags=SMALL)
    for _ in range(5):
        ci.add("true", tags=["elsewhere"])
    ci.start(SMALL, machine=MACHINE + record_policy(ci), **ci.watch_queue())
    assert ci.outcome(wanted)[0] == "success"
    assert any(job["job_id"] == wanted.id for question in questions(ci) for job in question["jobs"])
    ci.gitlab.access_token = "another"
    ci.succeed("true")
    assert "cannot list the jobs of lab/vision" in eventually(lambda: ci.status()[0]["note"])


def test_an_idle_class_stays_online_under_an_older_gitlab(ci):
    ci.gitlab.counts_verify, ci.gitlab.list_limit = False, math.inf
    ci.start(SMALL, check_interval="10ms", **ci.watch_queue())
    eventually(lambda: ci.gitlab.runners[0].contacts >= 3)
    ci.succeed("true", project="lab/unlisted")


def test_many_projects_are_listed_within_the_limit(ci):
    names = [ci.gitlab.add_project(f"lab/p{number}").path for number in range(22)]
    began = time.monotonic()
    ci.start(SMALL, LARGE, check_interval="10ms", **{**ci.watch_queue(), "projects": names})
    eventually(lambda: all(ci.gitlab.count(f"GET projects/lab%2F{name[4:]}/") for name in names))
    ci.t("config", "reload")
    ci.await_polls(1, "GET projects")
    assert ci.gitlab.count("GET projects") <= 21 + (time.monotonic() - began) * 100 / 60


@pytest.mark.parametrize("sign", ["refusal", "headers"])
def test_at_gitlabs_limit_the_listing_pauses_and_jobs_still_run(ci, sign):
    if sign == "refusal":
        ci.gitlab.list_limit = 0
    else:
        ci.gitlab.inject("GET projects", 200, **{"RateLimit-Remaining": 3,
                                                 "RateLimit-Reset": int(time.time()) + 600})
    ci.start(SMALL, **ci.watch_queue())
    eventually(lambda: "rate limit" in (ci.status()[0]["note"] or ""))
    ci.gitlab.list_limit = 600
    ci.t("config", "reload")
    ci.succeed("true")
    assert ci.gitlab.count("GET projects") == 1


def test_listing_goes_on_after_retry_after(ci):
    ci.gitlab.inject("GET projects", 429, **{"Retry-After": 1})
    ci.start(SMALL, **ci.watch_queue())
    eventually(lambda: ci.gitlab.count("GET projects") > 1 and not ci.status()[0]["note"])


def test_needs_from_tags_and_variables(ci):
    ci.start(["cpu=2", "cpu=8", "mem=16G", "linux"],
             {"tags": ["big"], "needs": {"cpus": 20, "time": "5m"}},
             {"tags": ["strict"], "dropContainerResourceLimits": False})

    def needs(*keys, **settings):
        ci.succeed("true", **settings)
        return [ci.t.jobs()[-1]["needs"].get(key) for key in keys]

    assert needs("cpus", "mem_limit", tags=["cpu=8", "linux"]) == [8, 16 * GIB]
    assert ci.t.jobs()[-1]["tags"] == ["cpu=8", "linux", "mem=16G"]
    assert needs("cpus", "time_seconds") == [2, 3600]
    assert needs("cpus", "time_seconds", tags=["big"]) == [20, 300]
    variables = {f"KUBERNETES_{name}": value for name, value in {
        "CPU_REQUEST": "3", "CPU_LIMIT": "4", "HELPER_CPU_REQUEST": "250m", "MEMORY_REQUEST": "1G",
        "MEMORY_LIMIT": "2Gi", "HELPER_MEMORY_REQUEST": "128Mi"}.items()}
    keys = "cpus", "cpu_limit", "mem", "mem_limit"
    assert needs(*keys, variables=variables) == [3.25, None, 10 ** 9 + GIB // 8, None]
    assert needs(*keys, variables=variables, tags=["strict"]) == [
        3.25, 4.25, 10 ** 9 + GIB // 8, 2 * GIB + GIB // 8]


@pytest.mark.parametrize("variables, part", [
    ({"KUBERNETES_CPU_REQUEST": "41"}, "has 40"),
    ({"KUBERNETES_MEMORY_REQUEST": "9Gi"}, "`max` is 8G"),
    ({"KUBERNETES_MEMORY_REQUEST": "4GB"}, "KUBERNETES_MEMORY_REQUEST: '4GB' is not in Kubernetes"),
    ({"TESSEL_GPU_MODEL": "h100"}, "h100"),
    ({"KUBERNETES_GPU_REQUEST": "2", "NVIDIA_VISIBLE_DEVICES": "0,2"
      }, "NVIDIA_VISIBLE_DEVICES names GPU 2"), ])
def test_what_can_never_fit_fails_at_once(ci, variables, part):
    ci.start(machine=TEN_CARDS, max={"mem": "8G"})
    job = ci.finish("true", variables=variables)
    assert job.state == "failed" and part in job.text and not ci.t.jobs()


def test_a_job_that_asks_for_more_waits_and_the_queue_is_bounded(ci):
    ci.start(max_waiting=2)
    blocker = ci.t.occupy("-c", 20)
    jobs = [ci.add("true", variables={"KUBERNETES_CPU_REQUEST": 8}, timeout=timeout)
            for timeout in (3600, 3600, 1, 3600)]
    eventually(lambda: "takes no more" in (ci.status()[0]["note"] or ""))
    assert states(jobs) == ["running", "running", "pending", "pending"]
    ci.await_text(jobs[0], "waits for 8 CPUs")
    jobs[0].cancel()
    assert ci.outcome(jobs[0])[0] == "canceled" and ci.outcome(
        jobs[2])[1] == "job_execution_timeout"
    ci.t.end(blocker)
    assert ci.outcome(jobs[1])[0] == ci.outcome(jobs[3])[0] == "success"
    assert ci.t.states()[1:] == ["cancelled", "done", "cancelled", "done"]


def test_a_runners_limit(ci):
    ci.start(limit=1)
    first, second = ci.hold(), ci.add("true")
    eventually(lambda: ci.status()[0]["note"] == "is at its limit")
    assert (second.state, ci.status()[0]["running"]) == ("pending", 1)
    ci.open("gate")
    assert ci.outcome(first)[0] == ci.outcome(second)[0] == "success"


def test_cards_are_counted_from_the_jobs_first(ci):
    ci.start(["gpu=1", "gpu-model=3090"], machine=TEN_CARDS)

    def seen(**variables):
        job = ci.succeed('echo "[${NVIDIA_VISIBLE_DEVICES#void}]"', variables=variables)
        return [int(uuid[-2:]) for uuid in job.printed()[0][1:-1].split(",")
                if uuid], "add up" in job.text

    three = {"KUBERNETES_GPU_REQUEST": 3, "TESSEL_GPU_MODEL": "2080ti",
             "TESSEL_GPU_WHERE": "index == 4 || index == 6 || index == 7"}
    assert seen() == ([0], False) and seen(KUBERNETES_GPU_REQUEST=0) == ([], False)
    assert seen(**three) == ([4, 6, 7], False)
    assert seen(**three, NVIDIA_VISIBLE_DEVICES="1, 2") == ([6, 7], True)
    assert seen(**three, NVIDIA_VISIBLE_DEVICES="") == ([], True)


PROJECTS = MACHINE + "projects: {ci: {quota: {cpus: 4}}, lab: {quota: {cpus: 20, gpus: 0}}}\n"


def test_a_runner_keeps_to_its_projects_quota_and_takes_that_back(ci):
    ci.start(SMALL, machine=PROJECTS, project="ci", **ci.watch_queue())
    borrower = ci.t.occupy("-P", "lab", "-c", 24)
    first, second = fill(ci, 4, 4)
    await_start(first)
    assert "a CI job that waits in GitLab" in ci.t("why", borrower).stdout
    ci.t.end(borrower)
    eventually(lambda: "quota" in (ci.status()[0]["note"] or ""))
    assert second.state == "pending" and ci.t.jobs()[-1]["project"] == "ci"
    release(ci, first, second)
    ci.outcome(second)


def test_a_preempted_job_fails_and_is_not_run_again(ci):
    ci.start(["gpu=10"], machine=TEN_CARDS + "projects: {lab: {quota: {gpus: 10}}}\n",
             preemptible=True)
    job = ci.hold()
    ci.t("run", "-P", "lab", "-g", 1, "true")
    assert ci.outcome(job)[:2] == ("failed", "runner_system_failure")
    assert job.text.count("begun\n") == 2 and "was preempted" in job.text
    assert ci.t.outcome(1)["state"] in ("failed", "cancelled")
