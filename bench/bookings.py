"""bookings.py: what 1,000 bookings add to a job's start."""
import random
import time
from pathlib import Path

from common import TESSEL, medians, tessel, throwaway_home

BOOKINGS = 1_000
WEEKLY = 20
CONFIG = """
enforcement: advisory
machine: {cpus: 64, mem: 256G, gpus: [{name: RTX 3090, mem: 24G, count: 16}]}
"""
JOBS: dict[str, list[str]] = {
    "no time limit": [], "`-t 1h`": ["-t", "1h"], "`-t 30d`": ["-t", "30d"]}


def book(home: Path) -> None:
    """Each begins at a time of its own. At most eight overlap, so none clashes, and every job has
    room."""
    chance = random.Random(1)
    for number in range(BOOKINGS):
        weekly = number < WEEKLY
        minutes = 120 + number * (480 if weekly else 61)
        start = time.strftime("%Y-%m-%dT%H:%MZ", time.gmtime(time.time() + 60 * minutes))
        tessel(home, "book", f"b{number}", "-g", str(chance.randint(1, 2)),
               "-c", str(chance.randint(1, 7)), "-m", f"{chance.randint(1, 30)}G",
               "--from", start, "--for", f"{chance.randint(30, 300)}m",
               *(["--every", "week"] if weekly else []))


def main() -> None:
    with throwaway_home(CONFIG) as empty, throwaway_home(CONFIG) as booked:
        book(booked)
        commands = [
            ["/usr/bin/env", f"TESSEL_HOME={home}", TESSEL, "run", "-g", "1", *limit, "true"]
            for limit in JOBS.values() for home in (empty, booked)]
        times = medians(empty, 201, *commands)
    print(f"| `tessel run -g 1 true` with | no bookings, ms | {BOOKINGS:,} bookings, ms | × |")
    print("| --- | --- | --- | --- |")
    for job, without, beside in zip(JOBS, times[::2], times[1::2]):
        print(f"| {job} | {without:.2f} | {beside:.2f} | {beside / without:.2f} |")


if __name__ == "__main__":
    main()
