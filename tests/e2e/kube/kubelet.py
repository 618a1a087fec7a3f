"""The rig has no kubelet, so the tests play its part."""
import base64
import json

from harness import eventually

STARTED = "2026-01-01T00:00:00Z"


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


def environment_of(kube, container):
    """What the container would be started with."""
    def data(name):
        secret = json.loads(kube.ask("kubectl", "get", "secret", name, "-o", "json"))
        return {key: base64.b64decode(value) for key, value in secret["data"].items()}

    env = {}
    for source in container.get("envFrom", []):
        env.update(data(source["secretRef"]["name"]))
    for variable in container.get("env", []):
        if ref := variable.get("valueFrom", {}).get("secretKeyRef"):
            env[variable["name"]] = data(ref["name"])[ref["key"]]
        else:
            env[variable["name"]] = variable.get("value", "").encode()
    return env
