"""Each scheduler's own way to run /bin/true on two slots, behind one interface.

As a program, `peers.py NAME` is one of them inside its rig: it reads a measure's name on each line,
and prints the figure.
"""
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from common import BUILD, TESSEL, throwaway_home

TRUE, SLOTS = "/bin/true", 2
LONE_RUNS, PAUSE_SECONDS = 3, 1.5


@dataclass
class Peer:
    """Commands that it lacks are empty. Slow peers get fewer jobs."""
    env: dict[str, str]
    run: list[str]
    submit: list[str]
    array: list[str]
    await_all: Callable[["Peer"], object]
    runs: int = 200
    submissions: int = 1000
    tasks: int = 10000
    between_turns: list[str] = field(default_factory=list)

    def call(self, *words: str) -> str:
        return subprocess.run(words, env={**os.environ, **self.env}, check=True, text=True,
                              stdout=subprocess.PIPE).stdout

    def repeat(self, count: int, command: list[str]) -> float:
        return float(self.call(str(BUILD / "bench/bench-latency"), str(count), *command))

    def rate(self, jobs: int, repeats: int, command: list[str]) -> float:
        began = time.perf_counter()
        self.repeat(repeats, command)
        self.await_all(self)
        return jobs / (time.perf_counter() - began)

    def run_after_pause(self) -> float:
        time.sleep(PAUSE_SECONDS)
        return self.repeat(1, self.run)

    def measure(self, name: str) -> float | None:
        if self.between_turns:
            self.call(*self.between_turns)
        if name == "run":
            return self.repeat(self.runs, self.run)
        if name == "lone":
            return statistics.median(self.run_after_pause() for _ in range(LONE_RUNS))
        if name == "submit" and self.submit:
            return self.rate(self.submissions, self.submissions, self.submit)
        return self.rate(self.tasks, 1, self.array) if name == "array" and self.array else None


def shell(line: str) -> list[str]:
    return ["/bin/sh", "-c", line]


def poll(*words: str, busy: Callable[[str], object] = str.strip) -> Callable[[Peer], None]:
    """For those whose own way of waiting sleeps for seconds."""
    def wait(peer: Peer) -> None:
        while busy(peer.call(*words)):
            time.sleep(0.02)
    return wait


@contextmanager
def floor(folder: Path) -> Iterator[Peer]:
    yield Peer({}, [TRUE], [], shell(f"seq 10000 | xargs -P{SLOTS} -n1 {TRUE}"), lambda _: None)


@contextmanager
def tessel_at(level: str) -> Iterator[Peer]:
    def wait(peer: Peer) -> None:
        peer.call(TESSEL, "wait", "last")
        while any(json.loads(peer.call(TESSEL, "status", "--json"))["counts"].values()):
            pass

    with throwaway_home(f"machine: {{cpus: {SLOTS}}}\nenforcement: {level}") as home:
        peer = Peer({"TESSEL_HOME": str(home)}, [TESSEL, "run", TRUE], [TESSEL, "submit", TRUE],
                    [TESSEL, "submit", "--array", "1-10000", TRUE], wait)
        yield peer
        peer.call(TESSEL, "wait", "--all")  # which fails unless every job succeeded


@contextmanager
def task_spooler(folder: Path) -> Iterator[Peer]:
    tsp = "/usr/bin/tsp"
    env = {"TS_SOCKET": str(folder / "socket"), "TMPDIR": str(folder), "TS_SLOTS": str(SLOTS)}
    peer = Peer(env, [tsp, "-f", TRUE], [tsp, TRUE], [], lambda peer: peer.call(tsp, "-w"),
                between_turns=[tsp, "-C"])
    yield peer
    peer.call(tsp, "-K")


@contextmanager
def pueue(folder: Path) -> Iterator[Peer]:
    client = str(BUILD / "pueue/bin/pueue")
    env = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
                        str(folder))
    busy = f"{client} status | grep -E 'Queued|Running' >/dev/null"
    peer = Peer(env, shell(f"{client} add {TRUE}; while {busy}; do sleep 0.01; done"),
                [client, "add", TRUE], [], poll(*shell(f"! {busy} || echo busy")), 3, 10,
                between_turns=[client, "clean"])
    with subprocess.Popen([client + "d"], env={**os.environ, **env}) as daemon:
        peer.call(*shell(f"until {client} parallel {SLOTS} 2>/dev/null; do sleep 0.1; done"))
        yield peer
        daemon.terminate()


@contextmanager
def slurm(folder: Path) -> Iterator[Peer]:
    sbatch = ["/usr/bin/sbatch", "--mem=10", "-o", "/dev/null", "--wrap", TRUE]
    yield Peer({}, ["/usr/bin/srun", "--mem=10", TRUE], sbatch, [*sbatch, "--array=1-100"],
               poll("squeue", "-h"), 20, 100, 100)


@contextmanager
def htcondor(folder: Path) -> Iterator[Peer]:
    (folder / "job").write_text(f"executable = {TRUE}\nrequest_memory = 10\nlog = {folder}/log\n"
                                "keep_claim_idle = 20\n")
    submit = f"condor_submit {folder}/job -queue"
    yield Peer({}, shell(f"rm -f {folder}/log; {submit} 1 && condor_wait {folder}/log"),
               shell(f"exec {submit} 1"), shell(f"exec {submit} 50"),
               lambda peer: peer.call("condor_wait", f"{folder}/log"), 5, 30, 50)


@contextmanager
def start(name: str) -> Iterator[Peer]:
    starters = {"floor": floor, "tsp": task_spooler, "pueue": pueue, "slurm": slurm,
                "htcondor": htcondor}
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        with starters[name](Path(folder)) if name in starters else tessel_at(name) as peer:
            yield peer


if __name__ == "__main__":
    with start(sys.argv[1]) as own:
        for line in sys.stdin:
            print(json.dumps(own.measure(line.strip())), flush=True)
