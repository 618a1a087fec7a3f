"""What 5,000 jobs that wait on the fake LSF cost a poll, and local jobs."""
import importlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from common import BUILD, TESSEL, medians, tessel, throwaway_home

sys.path.append(str(BUILD.parent / "tests/fakes"))
fake_lsf = importlib.import_module("fake_lsf")

JOBS, ROUNDS = 5000, 3000
CONFIG = "engines: {cluster: {kind: lsf}}"


def run_in(home: Path) -> list[str]:
    return ["/usr/bin/env", f"TESSEL_HOME={home}", TESSEL, "run", "true"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lsf = fake_lsf.LSF(Path(folder))
        lsf.slots = 0
        os.environ["PATH"] += f":{lsf.bin}"
        with throwaway_home(CONFIG) as busy, throwaway_home(CONFIG) as empty:
            tessel(busy, "submit", "--on", "cluster", "--array", f"1-{JOBS}", "true")
            while "scheduling" not in json.loads(
                    tessel(busy, "why", str(JOBS), "--json"))["reason"]["text"]:
                time.sleep(1)
            lsf.calls.clear()
            began = time.monotonic()
            beside, alone = medians(busy, ROUNDS, run_in(busy), run_in(empty))
            seconds, calls = time.monotonic() - began, [name for name, _ in lsf.calls]
        lsf.close()
    print(f"With {JOBS} jobs waiting there, `tessel run true` takes {beside / alone:.2f} times as "
          f"long as on an empty daemon. In {seconds:.0f} s, LSF was given: {' '.join(calls)}")


if __name__ == "__main__":
    main()
