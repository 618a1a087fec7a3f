"""The scheduler and its baselines on public traces: the tables of docs/simulate.md."""
import argparse
import json
import random
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import TESSEL

LOG = "KTH-SP2.swf"
NODES = "openb_node_list_gpu_node.csv"
SEEDS = range(42, 52)
PUBLISHED_SLOWDOWN = {"default": "", "easy": "92.58", "fcfs": ""}
PACKERS = ["default", "first-fit", "best-fit", "fgd"]
PUBLISHED_ALLOCATION = {
    "default": {"best-fit": "92.86/93.08", "fgd": "95.23/95.39"},
    "gpuspec33": {"best-fit": "80.40/93.09", "fgd": "87.84/94.55"},
    "multigpu40": {"best-fit": "95.10/95.23", "fgd": "96.91/96.99"},
    "gpushare100": {"best-fit": "84.62/85.01", "fgd": "86.64/86.90"},
    "cpu250": {"best-fit": "91.21/91.45", "fgd": "93.20/93.41"},
}

Jobs = list[list[int]]
SUBMIT, LIMIT, USER = 1, 8, 11  # fields of a log, from 0


def changed(field: int, change: Callable[[int], float]) -> Callable[[Jobs], Jobs]:
    return lambda jobs: [[*job[:field], int(change(job[field])), *job[field + 1:]] for job in jobs]


def thinned(jobs: Jobs) -> Jobs:
    rng = random.Random(1)
    return [job for job in jobs if rng.random() > 0.02]


VARIANTS: dict[str, Callable[[Jobs], Jobs]] = {
    "first half": lambda jobs: jobs[:len(jobs) // 2],
    "second half": lambda jobs: jobs[len(jobs) // 2:],
    "2% of the jobs left out": thinned,
    "arrivals 20% slower": changed(SUBMIT, lambda time: time / 0.8),
    "arrivals 20% faster": changed(SUBMIT, lambda time: time / 1.2),
    "users merged into 8": changed(USER, lambda user: user % 8),
    "one user": changed(USER, lambda user: 1),
    "every limit 60 hours": changed(LIMIT, lambda limit: 60 * 3600),
}


def simulate(*words: str) -> Any:
    return json.loads(subprocess.run([TESSEL, "simulate", "--json", *words], check=True,
                                     stdout=subprocess.PIPE).stdout)


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_replays(folder: Path) -> None:
    print_head("Policy", "Slowdown", "Published", "Mean wait, s", "Longest wait, s", "Utilisation")
    for policy, published in PUBLISHED_SLOWDOWN.items():
        result = simulate(f"--swf={folder / LOG}", f"--policy={policy}")
        print_row(f"`{policy}`", f"{result['mean_bounded_slowdown']:.2f}", published,
                  f"{result['mean_wait_seconds']:,.0f}", f"{result['max_wait_seconds']:,.0f}",
                  f"{result['utilisation']:.3f}")


def replay_briefly(log: Path, policy: str) -> str:
    result = simulate(f"--swf={log}", f"--policy={policy}")
    return f"{result['mean_bounded_slowdown']:.1f} / {result['max_wait_seconds'] / 86400:.1f}"


def print_variants(folder: Path) -> None:
    lines = (folder / LOG).read_text().splitlines()
    header = [line for line in lines if line.startswith(";")]
    jobs = [[int(float(field)) for field in line.split()]
            for line in lines if line.strip() and not line.startswith(";")]
    print_head("The log, changed", "`default`", "`easy`")
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch) / "variant.swf"
        for name, vary in VARIANTS.items():
            log.write_text("\n".join(header + [" ".join(map(str, job)) for job in vary(jobs)]))
            print_row(name, replay_briefly(log, "default"), replay_briefly(log, "easy"))


def lab_waits(logs: list[Path], *words: str) -> str:
    results = [simulate(f"--swf={log}", *words) for log in logs]
    waits = [(it["mean_wait_seconds"] / 3600, it["large"]["mean_wait_seconds"] / 3600,
              it["max_wait_seconds"] / 86400) for it in results]
    return " / ".join(f"{statistics.mean(column):.1f}" for column in zip(*waits))


def print_labs(folder: Path) -> None:
    print_head("Options", "50% load", "70% load")
    for words in ("--no-limits --as=gpus", "", "--policy=greedy", "--policy=easy", "--policy=fcfs"):
        print_row(f"`{words}`" if words else "none", *(
            lab_waits(sorted(folder.glob(f"lab/lab-8-{load}-*.swf")), *words.split())
            for load in (50, 70)))


def allocation(folder: Path, tasks: str, policy: str) -> str:
    results = [simulate(f"--nodes={folder / NODES}", f"--pods={folder}/openb_pod_list_{tasks}.csv",
                        f"--policy={policy}", f"--seed={seed}") for seed in SEEDS]
    return "/".join(f"{statistics.mean(result[member] for result in results):.2f}"
                    for member in ("allocated_at_100", "allocated_at_130"))


def print_packings(folder: Path, policies: list[str]) -> None:
    def cells(policy: str, own: str, published: str) -> list[str]:
        return [own, published] if policy in PUBLISHED_ALLOCATION["default"] else [own]

    print_head("List", *(cell for it in policies for cell in cells(it, f"`{it}`", "Published")))
    for tasks, published in PUBLISHED_ALLOCATION.items():
        print_row(tasks, *(cell for it in policies for cell in
                           cells(it, allocation(folder, tasks, it), published.get(it, ""))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"with {LOG}, lab/ and the openb_*.csv lists")
    parser.add_argument("--only", choices=["lab", "replay", "packing"])
    parser.add_argument("--packer", choices=PACKERS, action="append", help="default: all")
    args = parser.parse_args()
    if args.only in (None, "lab"):
        print_labs(args.folder)
    if args.only in (None, "replay"):
        print_replays(args.folder)
        print_variants(args.folder)
    if args.only in (None, "packing"):
        print_packings(args.folder, args.packer or PACKERS)


if __name__ == "__main__":
    main()
