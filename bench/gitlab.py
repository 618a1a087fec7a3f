"""CI jobs of 20, 4 and 1 cores on two machines of 24, through the runner and a fake GitLab.

A second stands for a minute: for the jobs, which sleep, and for the runner's settings."""
import importlib
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from common import BUILD, tessel, throwaway_home

sys.path.append(str(BUILD.parent / "tests/fakes"))
GitLab = importlib.import_module("fake_gitlab").GitLab

Work = list[tuple[int, float]]
Layout = list[list[dict[str, Any]]]

CORES = 24
PATIENCE = 10
MIX = {20: (10, 5, 15), 4: (60, 2, 6), 1: (120, 1, 3)}  # cores: how many, shortest, longest
ALL_SIZES: Layout = [[{"tags": [f"cpu={cores}"]} for cores in MIX]] * 2
NO_LARGE = [classes[1:] for classes in ALL_SIZES]
# gitlab-runner counts only jobs, so six of up to four cores are all that is safe.
SPLIT: Layout = [[{"tags": ["cpu=20"], "limit": 1}],
                 [{"tags": ["cpu=4", "cpu=1"], "limit": CORES // 4}]]


def draw(seed: int, sizes: dict[int, tuple[int, int, int]]) -> Work:
    chance = random.Random(seed)
    work = [(cores, round(chance.uniform(shortest, longest), 2))
            for cores, (count, shortest, longest) in sizes.items() for _ in range(count)]
    chance.shuffle(work)
    return work


def lower_bound(work: Work) -> float:
    """By the cores, or by the large jobs, of which a machine holds one."""
    return max(sum(cores * seconds for cores, seconds in work) / (2 * CORES),
               sum(seconds for cores, seconds in work if 2 * cores > CORES) / 2)


def save_token(home: Path, name: str, token: str) -> str:
    (home / name).touch(0o600)
    (home / name).write_text(token)
    return name


@contextmanager
def machine(gitlab: Any, classes: list[dict[str, Any]], watching: bool) -> Iterator[None]:
    with throwaway_home() as home, tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        runners = [{**entry, "token_file": save_token(home, f"r{number}",
                                                      gitlab.add_runner(*entry["tags"]).token)}
                   for number, entry in enumerate(classes)]
        server = {"url": gitlab.url, "check_interval": "50ms", "runners": runners}
        if watching:
            server.update(api_token_file=save_token(home, "api", gitlab.access_token),
                          projects=list(gitlab.projects))
        (home / "config.yaml").write_text(json.dumps({
            "machine": {"cpus": CORES, "mem": "64G", "gpus": [], "scratch": {"dir": scratch}},
            "scheduling": {"patience": f"{PATIENCE}s"}, "gitlab": [server]}))
        tessel(home, "config", "reload")
        yield


def play(work: Work, layout: Layout,
         watching: bool = False) -> tuple[float, dict[int, list[float]]]:
    """The makespan, and by size how long each job waited until its script began."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as machines:
        gitlab = GitLab(Path(folder))
        gitlab.interval = 60
        gitlab.add_project()
        for classes in layout:
            machines.enter_context(machine(gitlab, classes, watching))
        time.sleep(1)
        with gitlab.lock:
            jobs = [gitlab.add_job("date +%s.%N", f"sleep {seconds}", tags=[f"cpu={cores}"])
                    for cores, seconds in work]
        while any(job.state in ("pending", "running") for job in jobs):
            time.sleep(0.2)
        assert all(job.state == "success" for job in jobs) and not gitlab.all_faults()
        machines.close()
        gitlab.stop()
    waits: dict[int, list[float]] = {}
    for job, (cores, _) in zip(jobs, work):
        waits.setdefault(cores, []).append(float(job.printed()[0]) - job.queued_at)
    return max(job.ended_at for job in jobs) - jobs[0].queued_at, waits


def mixed(seed: int) -> None:
    work = draw(seed, MIX)
    bound = lower_bound(work)
    print(f"| lower bound {bound:.1f} s | makespan, s | of the bound | "
          + " | ".join(f"mean wait, {cores}" for cores in MIX) + " |\n" + "| --- " * 6 + "|")
    for name, layout, watching in [("the usual split", SPLIT, False), ("tessel", ALL_SIZES, False),
                                   ("tessel with `api_token_file`", ALL_SIZES, True)]:
        makespan, waits = play(work, layout, watching)
        print(f"| {name} | {makespan:.1f} | {makespan / bound:.3f} | "
              + " | ".join(f"{statistics.mean(waits[cores]):.1f}" for cores in MIX) + " |")


def large_class(seed: int) -> None:
    mice = draw(seed, {4: (120, 2, 6), 1: (240, 1, 3)})
    without, empty = (play(mice, layout)[0] for layout in (NO_LARGE, ALL_SIZES))
    print(f"\nSmall jobs alone take {without:.1f} s, and beside an empty large class "
          f"{empty:.1f} s: {empty / without - 1:+.1%}.")
    waits = play(mice + [(20, 2.0)] * 4, ALL_SIZES)[1]
    print(f"Four large jobs behind those start after {', '.join(f'{s:.0f}' for s in waits[20])} s; "
          f"the last small one after {max(waits[4] + waits[1]):.0f} s.")


if __name__ == "__main__":
    mixed(int(sys.argv[1]) if sys.argv[1:] else 1)
    large_class(1)
