"""A real control plane with no kubelet, whose part the tests play."""
import json
import os
import shutil
import signal

import pytest

from harness import eventually, read_line

STARTED = "2026-01-01T00:00:00Z"


@pytest.fixture
def kube(site):
    """`kubectl logs` would need a kubelet, so it reads the file "pod.log"."""
    real = shutil.which("kubectl")
    wrapper = site.lsf.bin / "kubectl"
    wrapper.write_text(f'#!/bin/sh\n[ "$1" != logs ] || exec cat {site.t.dir}/pod.log\n'
                       f'exec {real} "$@"\n')
    wrapper.chmod(0o755)
    (site.t.dir / "pod.log").touch()
    site.configure(image="debian")
    return site


def pods_of(kube, job):
    return json.loads(kube.ask("kubectl", "get", "pods", "-l", f"job-name={kube.id_of(job)}", "-o",
                               "json"))["items"]


def bound_pod(kube, job):
    return eventually(lambda: [pod for pod in pods_of(kube, job) if "nodeName" in pod["spec"]])[0]


def report(kube, pod, phase, state, **more):
    status = {"phase": phase, "containerStatuses": [
        {"name": "job", "image": "debian", "imageID": "", "ready": False, "restartCount": 0,
         "state": state}], **more}
    kube.ask("kubectl", "patch", "pod", pod["metadata"]["name"], "--subresource=status", "-p",
             json.dumps({"status": status}))


def end(kube, pod, code=0, reason="Completed", **more):
    report(kube, pod, "Failed" if code else "Succeeded",
           {"terminated": {"exitCode": code, "reason": reason, "startedAt": STARTED}}, **more)


def test_a_job_runs_with_its_log_and_is_removed(kube):
    t = kube.t
    job = kube.submit("echo", "$(HOME) a\nb", env={"KUBEFLOW_X": "$(Y)"})
    pod = bound_pod(kube, job)
    [container] = pod["spec"]["containers"]
    assert container["command"] == ["echo", "$$(HOME) a\nb"]
    assert {"name": "KUBEFLOW_X", "value": "$$(Y)"} in container["env"]
    assert "KUBECONFIG" not in str(container["env"])
    (t.dir / "pod.log").write_text("2026-01-01T00:00:00.100000000Z one\n")
    report(kube, pod, "Running", {"running": {"startedAt": STARTED}})
    eventually(lambda: t.state(job) == "running" and t("logs", job).stdout == "one\n")
    with open(t.dir / "pod.log", "a") as log:
        log.write("2026-01-01T00:00:00.200000000Z two\n")
    end(kube, pod)
    assert t("logs", "-f", job).stdout == "one\ntwo\n" and t.outcome(job)["state"] == "done"
    eventually(lambda: not pods_of(kube, job))


@pytest.mark.parametrize("resumed", [False, True])
def test_a_job_that_is_suspended_does_not_run_again(kube, resumed):
    job = kube.submit("-c", 0.1, "true")
    pod, name = bound_pod(kube, job), kube.id_of(job)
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
        eventually(lambda: json.loads(pods())["items"])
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
    pids = read_line(kube.t.dir / "stalled").split()
    kube.t.kill_daemon()
    for pid in pids:
        os.kill(int(pid), signal.SIGKILL)
    pod = bound_pod(kube, job)
    kube.t.kill_daemon()
    assert len(pods_of(kube, job)) == 1
    end(kube, pod)
    kube.t("wait", job)
