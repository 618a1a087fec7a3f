"""How the daemon fares with a huge queue, beside an empty one."""
import json
import os
import signal
import socket
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common import TESSEL, medians, tessel, throwaway_home

PROJECTS = 10
# What blocks the queue borrows, so jobs within their quota look for victims, and find it too young.
MACHINE = ("machine: {cpus: 64, mem: 1T, gpus: []}\npreemption: {min_runtime: 1d}\n"
           "projects:\n  default: {quota: {cpus: 4}}\n"
           + "".join(f"  p{number}: {{quota: {{cpus: 6}}}}\n" for number in range(PROJECTS)))
GROUPS = 100
ROUNDS = 200
COMMANDS = {"submit": ["submit", "--hold", "true"], "status": ["status"], "ls": ["ls"],
            "ls --json": ["ls", "--json"]}


@contextmanager
def blocked_home(config: str, cpus: int) -> Iterator[Path]:
    """With a job that keeps the queue from moving, and a screenful of history."""
    with throwaway_home(MACHINE + config) as home:
        tessel(home, "wait", tessel(home, "submit", "--array", "1-40", "true").strip())
        blocker = tessel(home, "submit", "-c", str(cpus), "sleep", "3600").strip()
        try:
            yield home
        finally:
            tessel(home, "drain")
            tessel(home, "cancel", "--force", blocker)
            tessel(home, "drain", "--wait")


def peak_megabytes(home: Path) -> float:
    pid = json.loads(tessel(home, "daemon", "status", "--json"))["pid"]
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def fill(home: Path, jobs: int) -> float:
    began = time.monotonic()
    for group in range(GROUPS):
        lines = (f"./train --group {group} --seed {seed}\n" for seed in range(jobs // GROUPS))
        (home / "list").write_text("".join(lines))
        tessel(home, "submit", "-P", f"p{group % PROJECTS}", "-m", f"{group + 1}G", "--commands",
               str(home / "list"))
    return time.monotonic() - began


def restart(home: Path) -> float:
    tessel(home, "daemon", "stop")
    began = time.monotonic()
    tessel(home, "status")
    return time.monotonic() - began


def long_queue(jobs: int) -> dict[str, float]:
    with throwaway_home(MACHINE) as empty, blocked_home("", 64) as home:
        figures = {"queueing them, s": fill(home, jobs)}
        before_restart = peak_megabytes(home)
        figures["restart, s"] = statistics.median(restart(home) for _ in range(3))
        for name in ("status", "ls", "ls --json", "submit"):
            # In turns, each through env(1), whose own time is then taken off.
            runs = [["/usr/bin/env", f"TESSEL_HOME={folder}", TESSEL, *COMMANDS[name]]
                    for folder in (empty, home)]
            env, true, idle, full = medians(home, ROUNDS, ["/usr/bin/env", "/bin/true"],
                                            ["/bin/true"], *runs)
            figures[f"`{name}`, times an empty queue"] = (full - env + true) / (idle - env + true)
        figures["daemon's peak memory, MB"] = max(before_restart, peak_megabytes(home))
    return figures


class Wire:
    def __init__(self, home: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(home / "socket"))
        self.replies = self.socket.makefile("rb")

    def call(self, op: str, *batch: dict[str, Any]) -> list[Any]:
        lines = (json.dumps({"v": 1, "op": op, "params": params}) + "\n" for params in batch)
        self.socket.sendall("".join(lines).encode())
        return [json.loads(self.replies.readline())["result"] for _ in batch]


def end_among_distinct(jobs: int, patience: str) -> float:
    """Milliseconds from killing a running job to hearing of its end, after a pass and a commit."""
    def job(number: int) -> dict[str, Any]:
        needs = {"cpus": 2 + number % 60000 / 1000, "mem": (jobs - number) << 20,
                 "time_seconds": 60 + number * 7919 % 86400, "project": f"p{number % PROJECTS}"}
        return {"command": ["true"], "cwd": "/", "needs": needs}

    def end_one(wire: Wire, home: Path) -> float:
        (home / "pid").write_text("")
        job_id = int(tessel(home, "submit", "-P", "p0", "-t", "9s", "--priority", "1",
                            "--shell", f"echo $$ > '{home}/pid'; exec sleep 9"))
        wire.call("subscribe", {"first": job_id, "last": job_id})
        while not (pid := (home / "pid").read_text()):
            time.sleep(0.001)
        began = time.monotonic()
        os.kill(int(pid), signal.SIGKILL)
        wire.replies.readline()
        return 1000 * (time.monotonic() - began)

    with blocked_home(f"scheduling: {{patience: {patience}}}", 63) as home:
        wire = Wire(home)
        for first in range(0, jobs, 1000):
            wire.call("submit", *map(job, range(first, min(first + 1000, jobs))))
        return statistics.median(end_one(wire, home) for _ in range(ROUNDS))


def main() -> None:
    small, large = long_queue(100_000), long_queue(1_000_000)
    print(f"\n| distinct commands in {GROUPS} groups | 100,000 | 1,000,000 | growth |")
    print("| --- | --- | --- | --- |")
    for name in small:
        growth = large[name] / small[name]
        print(f"| {name} | {small[name]:.2f} | {large[name]:.2f} | {growth:.1f} |")

    print("\n| jobs that all differ in needs | none | 10,000 | 100,000 |")
    print("| --- | --- | --- | --- |")
    for label, patience in (("a job's end, ms", "1d"), ("the same under a reservation", "0")):
        times = [end_among_distinct(jobs, patience) for jobs in (0, 10_000, 100_000)]
        print(f"| {label} | " + " | ".join(f"{ms:.2f}" for ms in times) + " |")


if __name__ == "__main__":
    main()
