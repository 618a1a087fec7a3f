"""A job's environment, which goes in Secrets that its Job owns."""
import base64
import json
import os
import shutil
import uuid

import pytest

from harness import eventually, read_line
from kubelet import bound_pod, end, environment_of

TO_SECRET = "--output=name"  # only the commands that create Secrets have it


@pytest.fixture
def space(kube):
    """A namespace of the test's own, which is the default of its kubeconfig."""
    name = f"test-{uuid.uuid4()}"
    kube.t.env["KUBECONFIG"] = shutil.copy(os.environ["KUBECONFIG"], kube.t.dir / "kubeconfig")
    kube.ask("kubectl", "create", "namespace", name)
    kube.ask("kubectl", "config", "set-context", "--current", f"--namespace={name}")
    eventually(lambda: listed(kube, "serviceaccounts"))
    return name


def listed(kube, kinds):
    return json.loads(kube.ask("kubectl", "get", kinds, "-o", "json"))["items"]


def token_of(kube, pod):
    return environment_of(kube, pod["spec"]["containers"][0])["TOKEN"]


def test_values_are_only_in_secrets_which_go_with_the_job(kube, space):
    job = kube.submit("-c", 0.2, "--image", "debian", "--service",
                      "redis,env=PASS=hunter2,env=Log:Level=hunter2$(X)", "true",
                      env={"TOKEN": "hunter2"})
    pod = bound_pod(kube, job)
    [owner], secrets = listed(kube, "jobs"), listed(kube, "secrets")
    shown = json.dumps([listed(kube, "jobs,pods,events"), [it["metadata"] for it in secrets]])
    assert "hunter2" not in shown and base64.b64encode(b"hunter").decode() not in shown
    assert {it["metadata"]["ownerReferences"][0]["uid"] for it in secrets} == {
        owner["metadata"]["uid"]}
    env = environment_of(kube, pod["spec"]["containers"][0])
    assert env["TOKEN"] == b"hunter2" and "PASS" not in env
    assert environment_of(kube, pod["spec"]["initContainers"][0]) == {
        "PASS": b"hunter2", "Log:Level": b"hunter2$(X)", "NVIDIA_VISIBLE_DEVICES": b"void"}
    end(kube, pod)
    kube.t("wait", job)
    eventually(lambda: not listed(kube, "jobs,secrets"))


def test_odd_and_large_environments(kube, space):
    carried = {"BYTES": bytes(range(1, 256)), "EMPTY": b"", "a.b-c": b"$(BYTES) $$",
               **{f"LARGE{i}": b"x" * 100000 for i in range(16)}}
    job = kube.submit("-c", 0.1, "true", env={**carried, "a b": "", "..": "", "n" * 300: ""})
    env = environment_of(kube, bound_pod(kube, job)["spec"]["containers"][0])
    assert {name: env[name] for name in carried} == carried
    kube.ask("kubectl", "delete", "job", kube.id_of(job))
    eventually(lambda: not listed(kube, "secrets"))


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_the_secret_is_made_good(kube, space, when):
    kube.stall_submission(when, TO_SECRET)
    job = kube.submit("-c", 0.1, "true", env={"TOKEN": "hunter2"})
    kube.kill_stalled()
    [first] = listed(kube, "jobs")
    pod = bound_pod(kube, job)
    assert pod["metadata"]["ownerReferences"][0]["uid"] == first["metadata"]["uid"]
    assert token_of(kube, pod) == b"hunter2"
    end(kube, pod)
    kube.t("wait", job)
    eventually(lambda: not listed(kube, "jobs,secrets"))


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_job_that_is_deleted_between_the_steps_is_not_made_again(kube, space, when):
    kube.stall_submission(when, TO_SECRET)
    job = kube.submit("-g", 6, "true")
    read_line(kube.t.dir / "stalled")
    kube.ask("kubectl", "delete", "jobs", "--all")
    if when == "before":
        kube.t.open("go")
    else:
        kube.kill_stalled()
    assert "its Job was deleted" in kube.t.outcome(job)["reason"]["text"]
    eventually(lambda: not listed(kube, "jobs,secrets"))


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_cancel_between_the_steps_leaves_nothing(kube, space, when):
    kube.stall_submission(when, TO_SECRET)
    job = kube.submit("-g", 6, "true")
    read_line(kube.t.dir / "stalled")
    kube.t("cancel", job)
    kube.kill_stalled()
    assert kube.t.outcome(job)["state"] == "cancelled"
    eventually(lambda: not listed(kube, "jobs,secrets"))


def test_a_full_quota_of_secrets_is_waited_out(kube, space):
    kube.ask("kubectl", "create", "quota", "few", "--hard=secrets=0")
    eventually(lambda: listed(kube, "quota")[0]["status"].get("used"))
    jobs = [kube.submit("-c", 0.1, "true", env={"TOKEN": str(i)}) for i in range(2)]
    kube.await_why(jobs[0], "exceeded quota")
    kube.ask("kubectl", "delete", "quota", "few")
    for i, job in enumerate(jobs):
        pod = bound_pod(kube, job)
        assert token_of(kube, pod) == str(i).encode()
        end(kube, pod)
    kube.t("wait", *jobs)


def test_missing_rights_are_named_and_are_enough(kube, space):
    def grant(name, verbs, resources):
        kube.ask("kubectl", "create", "role", name, f"--verb={verbs}", f"--resource={resources}")
        kube.ask("kubectl", "create", "rolebinding", name, f"--role={name}", "--user=ann")
        eventually(lambda: resources.split(",")[0] in kube.ask(
            "kubectl", "auth", "can-i", "--list", "--as=ann"))

    grant("jobs", "create,delete,get,list", "jobs,pods")
    config = json.loads(kube.ask("kubectl", "config", "view", "--raw", "-o", "json"))
    config["users"][0]["user"]["as"] = "ann"
    (kube.t.dir / "ann").write_text(json.dumps(config))
    as_ann = {"KUBECONFIG": str(kube.t.dir / "ann"), "TOKEN": "hunter2"}

    job = kube.submit("-g", 6, "true", env=as_ann)
    reason = kube.t.outcome(job)["reason"]
    assert reason["code"] == "start_failed"
    assert "the right to `create` `secrets`" in reason["text"] and space in reason["text"]
    eventually(lambda: not listed(kube, "jobs,pods,secrets"))

    grant("secrets", "create", "secrets")
    job = kube.submit("-c", 0.1, "true", env=as_ann)
    reason = kube.t.outcome(job)["reason"]
    assert reason["code"] == "start_failed" and "the right to `patch` `pods`" in reason["text"]
    eventually(lambda: not listed(kube, "jobs,pods,secrets"))

    grant("release", "patch", "pods")
    eventually(lambda: "patch" in kube.ask("kubectl", "auth", "can-i", "--list", "--as=ann"))
    job = kube.submit("-c", 0.1, "true", env=as_ann)
    pod = bound_pod(kube, job)
    assert token_of(kube, pod) == b"hunter2"
    end(kube, pod)
    kube.t("wait", job)
    eventually(lambda: not listed(kube, "jobs,secrets"))
