#!/usr/bin/env python3
"""make_fixture.py PREFIX: keeps a state folder that PREFIX/bin/tessel wrote, in tests/formats.

Run it as root at each release, with `build` for PREFIX. It adds a folder VERSION-format-N with:

state.tar.gz   the state folder, as the daemon left it
expected.json  commands, in order, and what that release answered when it opened the folder again

tests/e2e/test_stored_format.py asks every later release the same. The programs run in namespaces
of their own, with a made-up host name, boot and paths.
"""
import json
import os
import resource
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

FORMATS = Path(__file__).resolve().parents[1] / "tests/formats"
STATE, WORK, PROGRAMS = Path("/srv/state"), Path("/srv/work"), Path("/srv/tessel")
BOOT_ID = Path("/srv/boot_id")
ENV = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh", "TESSEL_HOME": str(STATE), "COLOUR": "grün"}

MACHINE = """\
machine:
  cpus: 8
  mem: 16G
  gpus: [{name: Card, capability: 8.0, mem: 24G, count: 3}]
resources: {licence: 2}
"""
QUOTAS = """\
enforcement: advisory
projects:
  vision: {quota: {gpus: 2}}
  speech: {quota: {gpus: 1}}
"""


def tessel(*words: object, cwd: Path = WORK, stdin: bytes = b"") -> str:
    argv = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    done = subprocess.run([PROGRAMS / "bin/tessel", *argv], cwd=cwd, env=ENV, input=stdin,
                          capture_output=True, timeout=60)
    if done.returncode and words[0] != "wait":
        sys.exit(f"tessel {words}: {done.stderr.decode()}")
    return done.stdout.decode()


def submit(*words: object, cwd: Path = WORK, stdin: bytes = b"") -> str:
    return tessel("submit", *words, cwd=cwd, stdin=stdin).strip()


def finish(*words: object, stdin: bytes = b"") -> str:
    ids = submit(*words, stdin=stdin)
    tessel("wait", ids)
    return ids


def queue(*words: object, stdin: bytes = b"") -> str:
    """For a job that runs in the test, so from a folder that every machine has."""
    return submit(*words, cwd=Path("/"), stdin=stdin)


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("a job never got where it should")
        time.sleep(0.02)


def started(job: str) -> str:
    eventually(lambda: "started" in tessel("logs", job))
    return job


def disguise(prefix: Path) -> None:
    """Leaves nothing of this machine for the programs to store."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "srv", "/srv"], check=True)
    for part in ("bin", "libexec"):
        shutil.copytree(prefix / part, PROGRAMS / part)
    BOOT_ID.write_text("00000000-0000-0000-0000-000000000001\n")
    subprocess.run(["mount", "--bind", BOOT_ID, "/proc/sys/kernel/random/boot_id"], check=True)
    socket.sethostname("example")
    os.setgroups([])
    os.umask(0o027)
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_SIGPENDING):
        resource.setrlimit(limit, (1000, 1000))
    resource.setrlimit(resource.RLIMIT_NPROC, (30000, 30000))
    WORK.mkdir()
    STATE.mkdir(mode=0o700)


def add_ended_jobs(vision: list[str]) -> tuple[str, str]:
    """Returns one that succeeded, and one that fails only the first time."""
    good = finish(*vision, "--name", "train", "--tag", "paper", "--tag", "größe", "-c", 2, "-m",
                  "1G", "-g", 1, "-t", "1h", "--priority", 5, "--use", "licence=1", "--shell",
                  "echo epoch 1; echo warning >&2; sleep 3; echo epoch 2")
    finish(*vision, "--gpu-share", "6G", "--gpu-where", "capability >= 8", "echo", "a share")
    finish("-o", "out/{id}.txt", "--notify", "true", "echo", "elsewhere")
    finish("printf", "%s", b"not \xff UTF-8")
    tessel("run", "true")
    finish("--array", "1-5:2%1", "--tag", "sweep", "--shell", "echo task {}; test {} != 3")
    finish("--each", "-", "echo", "{}", stdin=b"one\ntwo words\n")
    finish("--retries", 2, "--shell", "echo try $TESSEL_ATTEMPT; test $TESSEL_ATTEMPT = 2")
    finish("--shell", "kill -KILL $$")
    finish("-t", "1s", "--warn", "CONT@500ms", "sleep", 60)
    finish("no-such-program")
    flaky = queue("--shell", "echo try $TESSEL_ATTEMPT; test $TESSEL_ATTEMPT = 2 || exit 3")
    finish("--after", flaky, "true")
    for job in submit("--hold", "true"), started(submit("--shell", "echo started; sleep 60")):
        tessel("cancel", job)
        tessel("wait", job)
    return good, flaky


def add_preempted_job() -> None:
    line = "echo started $TESSEL_ATTEMPT; test $TESSEL_ATTEMPT = 2 || sleep 60"
    borrower = started(submit("-P", "speech", "-g", 3, "--shell", line))
    finish("-P", "vision", "-g", 2, "true")
    tessel("wait", borrower)


def add_waiting_jobs(vision: list[str], good: str, uncollected: str) -> str:
    """Returns the one that is held."""
    tessel("drain", "--gpu", 1)
    tessel("drain")
    queue("--after", good, "--shell", "echo $COLOUR; umask; ulimit -n; pwd")
    held = queue("--hold", "--name", "held", "echo", "released")
    tasks = queue("--after", held, "--array", "7-8%1", "echo", "task {}")
    queue("--after-any", tasks, "--after-any", uncollected, "echo", "last")
    queue("--commands", "-", stdin=b"echo a line\n")
    queue("--retries", 1, "--shell", "test $TESSEL_ATTEMPT = 2")
    edited = queue(*vision, "-g", 1, "--shell", "echo $TESSEL_CPUS")
    tessel("edit", edited, "-c", 3, "--priority", 9)
    return held


def stop_daemon_before(job: str) -> None:
    """Lets the job end with no daemon to collect it."""
    tessel("daemon", "stop")
    (WORK / "gate").touch()
    eventually(lambda: '"outcome"' in (STATE / f"attempts/{job}.1").read_text())


def lasting(job: dict[str, Any]) -> dict[str, Any]:
    """Without what the daemon works out afresh, which a later release may do otherwise."""
    for key in ("advice", "over_quota"):
        job.pop(key, None)
    reason = job["reason"] and job["reason"]["code"]
    if job["state"] in ("pending", "held"):
        job["reason"] = {"code": reason}
    if reason == "lost":  # it ends when the folder is opened
        return {**only(job, "id", "state", "command", "started_at"), "reason": {"code": reason}}
    return job


def only(answer: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: answer[key] for key in keys}


def ask(*words: object, keep: Callable[[Any], Any] = lambda answer: answer) -> dict[str, Any]:
    answer = keep(json.loads(tessel(words[0], "--json", *words[1:])))
    return {"ask": [str(word) for word in words], "answer": answer}


def ask_about_the_past(measures: bool) -> Iterator[dict[str, Any]]:
    yield ask("ls", "--all", keep=lambda jobs: [only(job, "id", "state") for job in jobs])
    for job in json.loads(tessel("ls", "--all", "--json")):
        yield ask("show", job["id"], *(["--series"] if measures else []), keep=lasting)
        for attempt in job["attempts"]:
            if (attempt["log"] or "").startswith(str(STATE)):
                yield ask("logs", job["id"], "--attempt", attempt["attempt"])
    yield ask("ls", "--tag", "sweep", keep=lambda jobs: [only(job, "id") for job in jobs])
    yield ask("status", keep=lambda status: {
        **only(status, "drained", "counts"),
        "gpus": [only(card, "uuid", "drained") for card in status["gpus"]]})
    if measures:
        yield ask("report", "--since", "all", "--project", "vision", keep=lambda report: {
            "total": only(report["total"], "jobs", "run_seconds", "allocated", "used")})


def ask_to_go_on(held: str, flaky: str) -> Iterator[dict[str, Any]]:
    jobs = json.loads(tessel("ls", "--all", "--json"))
    waiting = [job["id"] for job in jobs if job["state"] in ("pending", "held")]
    yield ask("release", held, keep=lambda _: {})
    yield ask("retry", flaky, keep=lambda _: {})
    yield ask("resume", keep=lambda _: {})
    for job in (flaky, *waiting):
        yield ask("wait", job, keep=lambda ended: only(ended, "state", "exit_code", "attempt"))
        yield ask("logs", job)
    yield ask("submit", "--hold", "true", keep=lambda answer: only(answer, "id"))


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uname = entry.gname = ""
    return entry


def main(prefix: Path) -> None:
    disguise(prefix)
    measures = (PROGRAMS / "libexec/tessel/tessel-report").exists()  # it came with quotas
    vision = ["-P", "vision"] if measures else []
    (STATE / "config.yaml").write_text(MACHINE + (QUOTAS if measures else ""))

    good, flaky = add_ended_jobs(vision)
    if measures:
        add_preempted_job()
    started(submit("--name", "interrupted", "--shell", "echo started; sleep 600"))
    uncollected = started(submit("--name", "uncollected", "--shell", "echo started; "
                                 "until [ -e gate ]; do sleep 0.1; done; echo ended; exit 7"))
    held = add_waiting_jobs(vision, good, uncollected)
    version = json.loads(tessel("daemon", "status", "--json"))["version"]
    stop_daemon_before(uncollected)

    # Only the copy is opened again: the shim of the interrupted job still writes to the first.
    kept = STATE.with_name("state.tar.gz")
    with tarfile.open(kept, "w:gz") as archive:
        archive.add(STATE, ".", filter=anonymous)
    STATE.rename("/srv/first")
    subprocess.run(["tar", "-xf", kept, f"--one-top-level={STATE}"], check=True)
    with closing(sqlite3.connect(STATE / "tessel.db")) as db, db:
        db.execute("UPDATE progress SET stamp = 0")  # or the copy's waiting jobs would be held
        folder = FORMATS / f"{version}-format-{db.execute('PRAGMA user_version').fetchone()[0]}"
    BOOT_ID.write_text("00000000-0000-0000-0000-000000000002\n")
    steps = [*ask_about_the_past(measures), *ask_to_go_on(held, flaky)]

    if folder.exists():
        sys.exit(f"{folder} exists, and a released fixture never changes")
    os.umask(0o022)
    folder.mkdir(parents=True)
    shutil.copyfile(kept, folder / kept.name)
    (folder / "expected.json").write_text("[\n" + ",\n".join(map(json.dumps, steps)) + "\n]\n")
    print(folder)


if __name__ == "__main__":
    if len(sys.argv) != 2 or os.geteuid() != 0:
        sys.exit(__doc__)
    if os.getpid() != 1:  # as process 1, its end is that of every process that it leaves
        os.execvp("unshare", ["unshare", "--mount", "--uts", "--pid", "--fork", "--mount-proc",
                              sys.executable, *sys.argv])
    main(Path(sys.argv[1]).resolve())
