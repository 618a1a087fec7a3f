"""A real control plane with no kubelet, whose part the tests play."""
import json
import os
import re
import shutil

import pytest

from harness import eventually
from kubelet import STARTED, bound_pod, end, environment_of, pods_of, report


def test_a_job_runs_with_its_log_and_is_removed(kube):
    t = kube.t
    job = kube.submit("echo", "$(HOME) a\nb", env={"KUBEFLOW_X": "$(Y)"})
    pod = bound_pod(kube, job)
    [container] = pod["spec"]["containers"]
    assert container["command"] == ["echo", "$$(HOME) a\nb"]
    env = environment_of(kube, container)
    assert (env["KUBEFLOW_X"], env["TESSEL_JOB_ID"]) == (b"$(Y)", b"1") and "KUBECONFIG" not in env
    (t.dir / "pod.log").write_text("2026-01-01T00:00:00.100000000Z one\n")
    report(kube, pod, "Running", {"running": {"startedAt": STARTED}})
    eventually(lambda: t.state(job) == "running" and t("logs", job).stdout == "one\n")
    with open(t.dir / "pod.log", "a") as log:
        log.write("2026-01-01T00:00:00.200000000Z two\n")
    end(kube, pod)
    assert t("logs", "-f", job).stdout == "one\ntwo\n" and t.outcome(job)["state"] == "done"
    eventually(lambda: not pods_of(kube, job))


def serve(kube, *lines):
    """What the node has of the log, as pairs of a second and a text."""
    draft = kube.t.dir / "draft"
    draft.write_text("".join(f"2026-01-01T00:{at // 60:02}:{at % 60:02}.000000000Z {text}"
                             for at, text in lines))
    draft.rename(kube.t.dir / "pod.log")


def await_log(kube, job, pattern):
    eventually(lambda: re.fullmatch(pattern, kube.t("logs", job).stdout))


GAP = r"\[tessel: output may be missing here: .*\]\n"


def test_a_log_is_whole_or_says_where_it_is_not(kube):
    job = kube.submit("-c", 0.1, "true")
    pod = bound_pod(kube, job)
    serve(kube, (2, "one\n"), (3, "unfin"))
    report(kube, pod, "Running", {"running": {"startedAt": STARTED}})
    await_log(kube, job, "one\nunfin")
    serve(kube, (2, "one\n"), (3, "unfinished\n"), (1, "out of order\n"))
    await_log(kube, job, log := "one\nunfinished\nout of order\n")
    serve(kube, (9, "rotated\n"))
    await_log(kube, job, log := f"{log}{GAP}rotated\n")
    serve(kube)
    await_log(kube, job, log := log + GAP)
    serve(kube, (11, "last\n"))
    await_log(kube, job, log := log + "last\n")
    kube.ask("kubectl", "delete", "job", kube.id_of(job))
    kube.ask("kubectl", "delete", "pod", pod["metadata"]["name"], "--force", "--grace-period=0",
             "--ignore-not-found")
    kube.t.outcome(job)
    await_log(kube, job, log + r"\[tessel: any output after this is lost: .*\]\n")


def test_a_log_that_is_first_fetched_late_says_so(kube):
    job = kube.submit("-c", 0.1, "true")
    serve(kube, (600, "late\n"))
    end(kube, bound_pod(kube, job))
    kube.t("wait", job)
    await_log(kube, job, GAP + "late\n")


def test_every_running_job_has_its_log_fetched(kube):
    (kube.t.dir / "pod.log").write_text("2026-01-01T00:00:00.100000000Z one\n")
    jobs = [kube.submit("-c", 0.01, "true") for _ in range(21)]
    pods = [bound_pod(kube, job) for job in jobs]
    kube.t.kill_daemon()
    for pod in pods:
        report(kube, pod, "Running", {"running": {"startedAt": STARTED}})
    for job in jobs:
        eventually(lambda: kube.t("logs", job).stdout == "one\n")
    for pod in pods:
        end(kube, pod)
    kube.t("wait", *jobs)


@pytest.mark.parametrize("resumed, seen", [(False, True), (True, True), (True, False)])
def test_a_job_that_is_suspended_does_not_run_again(kube, resumed, seen):
    job = kube.submit("-c", 0.1, "true")
    pod, name = bound_pod(kube, job), kube.id_of(job)
    if seen:
        report(kube, pod, "Running", {"running": {"startedAt": STARTED}})
        kube.t.await_job(job, "running")
    kube.t.kill_daemon()

    def pods():
        return kube.ask("kubectl", "get", "pods", "-l", f"job-name={name}", "-o", "json")

    kube.ask("kubectl", "patch", "job", name, "-p", '{"spec": {"suspend": true}}')
    eventually(lambda: "deletionTimestamp" in pods())
    kube.ask("kubectl", "delete", "pod", pod["metadata"]["name"], "--force", "--grace-period=0")
    if resumed:
        kube.ask("kubectl", "patch", "job", name, "-p", '{"spec": {"suspend": false}}')
        [second] = eventually(lambda: [it for it in json.loads(pods())["items"]
                                       if it["metadata"]["uid"] != pod["metadata"]["uid"]])
        assert second["status"]["conditions"][0]["reason"] == "SchedulingGated"
    reason = kube.t.outcome(job)["reason"]
    assert reason["code"] == "lost" and ("restarted" if resumed else "suspended") in reason["text"]
    eventually(lambda: not kube.ask("kubectl", "get", "job", name, "--ignore-not-found")
               or "deletionTimestamp" in kube.ask("kubectl", "get", "job", name, "-o", "json"))


def test_a_job_is_followed_after_its_owner_switches_namespace(kube):
    kube.t.env["KUBECONFIG"] = shutil.copy(os.environ["KUBECONFIG"], kube.t.dir / "kubeconfig")
    job = kube.submit("-c", 0.1, "true")
    pod = bound_pod(kube, job)
    kube.t.kill_daemon()
    end(kube, pod, 3, "Error")
    kube.ask("kubectl", "config", "set-context", "--current", "--namespace=kube-public")
    kube.t("wait", job, status=3)


def test_failures_are_read_from_the_pod(kube):
    jobs = [kube.submit("-c", 0.1, "true") for _ in range(3)]
    pods = [bound_pod(kube, job) for job in jobs]
    end(kube, pods[0], 3, "Error")
    end(kube, pods[1], 137, "OOMKilled")
    report(kube, pods[2], "Failed", {"terminated": {"exitCode": 137}}, reason="DeadlineExceeded")
    ended = [kube.t.outcome(job) for job in jobs]
    assert {job["state"] for job in ended} == {"failed"} and ended[0]["exit_code"] == 3
    assert [job["reason"]["code"] for job in ended[1:]] == ["out_of_memory", "time_limit"]


def test_a_gpu_job_is_bound_to_the_node_that_matches(kube):
    wishes = {"rtx3090": ["--gpu-mem", "24G"],
              "rtx2080ti": ["--gpu-where", "capability >= 7.5 && mem < 12G"],
              "titanxp": ["--gpu-model", "NVIDIA TITAN Xp"]}
    jobs = {node: kube.submit("-c", 0.1, *wish, "true") for node, wish in wishes.items()}
    for node, job in jobs.items():
        pod = bound_pod(kube, job)
        assert pod["spec"]["nodeName"] == node
        end(kube, pod)
    kube.t("wait", "--all")


def test_services_and_exclusive_cores(kube):
    job = kube.submit("--image", "debian", "-c", 2, "-m", "2G", "--exclusive-cores", "--scratch",
                      "1G", "--service", "redis,cpus=1,mem=1G", "true")
    [pod] = eventually(lambda: pods_of(kube, job))
    assert pod["status"]["qosClass"] == "Guaranteed"
    assert [it["image"] for it in pod["spec"]["initContainers"]] == ["redis"]
    assert pod["spec"]["hostAliases"][0]["hostnames"] == ["redis"]
    [container] = pod["spec"]["containers"]
    assert {"name": "TESSEL_JOB_SCRATCH", "value": "/scratch"} in container["env"]
    end(kube, pod)
    kube.t("wait", job)


@pytest.mark.parametrize("side", ["tessel", "kubectl"])
def test_a_job_that_cannot_be_placed_says_why_and_is_cancelled(kube, side):
    job = kube.submit("-g", 6, "true")
    kube.await_why(job, "Insufficient nvidia.com/gpu")
    name = kube.id_of(job)
    if side == "tessel":
        kube.t("cancel", job)
    else:
        kube.ask("kubectl", "delete", "job", name)
    assert kube.t.outcome(job)["state"] == "cancelled"
    eventually(lambda: name not in kube.ask("kubectl", "get", "jobs,pods"))


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_during_submission_makes_one_pod(kube, when):
    kube.stall_submission(when)
    job = kube.submit("-c", 0.1, "true")
    kube.kill_stalled()
    pod = bound_pod(kube, job)
    kube.t.kill_daemon()
    assert len(pods_of(kube, job)) == 1
    assert environment_of(kube, pod["spec"]["containers"][0])["TESSEL_JOB_ID"] == b"1"
    end(kube, pod)
    kube.t("wait", job)
