"""What tessel itself holds in memory, idle and with many jobs running."""
import json
import re
import time
from pathlib import Path

from common import tessel, throwaway_home

JOBS, IDLE_SECONDS = 1000, 20


def total(pid: int, file: str, field: str) -> int:
    text = Path(f"/proc/{pid}/{file}").read_text()
    return sum(map(int, re.findall(rf"^{field}:\s*(\d+)", text, re.M)))


def children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def main() -> None:
    with throwaway_home(f"machine: {{cpus: {JOBS}, gpus: []}}") as home:
        daemon = json.loads(tessel(home, "daemon", "status", "--json"))["pid"]
        tessel(home, "wait", tessel(home, "submit", "--array", "1-100", "true").strip())
        time.sleep(2)
        before = total(daemon, "status", r"\w+_ctxt_switches")
        time.sleep(IDLE_SECONDS)
        wakeups = total(daemon, "status", r"\w+_ctxt_switches") - before
        resident, helpers = total(daemon, "status", "VmRSS"), len(children(daemon))

        tessel(home, "submit", "--array", f"1-{JOBS}", "sleep", "600")
        time.sleep(20)
        own = [daemon, *children(daemon)]
        assert len(own) == JOBS + 1
        each = sum(total(pid, "smaps_rollup", "Pss") for pid in own) / JOBS
        tessel(home, "cancel", "--force", "--all")
        tessel(home, "drain", "--wait")
    print("| | figure |\n| --- | --- |")
    print(f"| idle after 100 jobs: resident | {resident * 1024 / 1e6:.1f} MB |")
    print(f"| its other processes, and its wake-ups in {IDLE_SECONDS} s | {helpers}, {wakeups} |")
    print(f"| {JOBS:,} running jobs: PSS of daemon and shims, each | {each * 1.024:.0f} KB |")


if __name__ == "__main__":
    main()
