"""The CPU time that two busy jobs get when they contend, beside the CPUs that they asked for."""
import json
import os
import subprocess
from pathlib import Path

from common import TESSEL, tessel, throwaway_home

SECONDS = 5


def contend(home: Path, how: str) -> float:
    """Both jobs have a busy process for every CPU, and start together."""
    spin = f"for i in $(seq {os.cpu_count()}); do (while :; do :; done) & done; wait"
    tessel(home, "drain")
    env = {**os.environ, "TESSEL_HOME": str(home)}
    clients = [subprocess.Popen([TESSEL, how, "-c", cpus, "-t", f"{SECONDS}s", "--name", how + cpus,
                                 "--shell", spin],
                                env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
               for cpus in ("3", "1")]
    while json.loads(tessel(home, "status", "--json"))["counts"]["pending"] < 2:
        pass
    tessel(home, "resume")
    tessel(home, "drain", "--wait")
    for client in clients:
        client.wait()
    heavy, light = (json.loads(tessel(home, "ls", "--json", "--name", how + cpus))[0]
                    for cpus in ("3", "1"))
    return float(heavy["used"]["cpu_seconds"] / light["used"]["cpu_seconds"])


def main() -> None:
    with throwaway_home(f"machine: {{cpus: {max(4, os.cpu_count() or 0)}}}") as home:
        level = json.loads(tessel(home, "status", "--json"))["enforcement"]["level"]
        print(f"| `-c 3` against `-c 1`, {level} | CPU time |\n| --- | --- |")
        for how in ("submit", "run"):
            print(f"| `{how}` | {contend(home, how):.2f} : 1 |")


if __name__ == "__main__":
    main()
