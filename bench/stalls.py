"""How long another user waits during one command over a million jobs. Needs root."""
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import BUILD

JOBS = 1_000_000
OTHER_USER = 65534
PROBES = (["status"], ["run", "true"])
PAUSE_SECONDS = 0.02

# In order: each finds the jobs as the last has left them. None starts, as the licence is taken.
COMMANDS = {
    "`submit --array`": f"submit --hold --name many --use licence=1 --array 1-{JOBS} true",
    "`release`": "release --name many",
    "`edit`": "edit --name many -t 1h",
    "`ls --all`": "ls --all",
    "`ls`, of a name that none has": "ls --name none",
    "`hold`": "hold --name many",
    "`cancel`": "cancel --name many",
    "`retry`": "retry --all",
    "`cancel` of a job that all follow": "cancel {first}",
    "`submit --commands`": "submit --hold --commands list",
}


class Machine:
    def __init__(self, folder: Path) -> None:
        self.folder, self.program = folder, str(folder / "bin/tessel")
        self.env = {"PATH": "/usr/bin:/bin", "TESSEL_HOME": str(folder / "home")}

    def start(self, line: str) -> "subprocess.Popen[bytes]":
        return subprocess.Popen([self.program, *line.split()], env=self.env, cwd=self.folder,
                                stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def do(self, line: str) -> str:
        return subprocess.run([self.program, *line.split()], env=self.env, cwd=self.folder,
                              check=True, text=True, capture_output=True).stdout.strip()

    def probe(self) -> list[float]:
        """Milliseconds for each of PROBES, as the other user."""
        times = []
        for words in PROBES:
            time.sleep(PAUSE_SECONDS)
            began = time.monotonic()
            subprocess.run([self.program, *words], env=self.env, cwd="/", user=OTHER_USER,
                           group=OTHER_USER, extra_groups=[], check=True,
                           stdout=subprocess.DEVNULL)
            times.append(1000 * (time.monotonic() - began))
        return times

    def probe_during(self, line: str) -> tuple[float, list[float]]:
        """The command's seconds, and the longest of each probe."""
        began = time.monotonic()
        command = self.start(line)
        rounds = [self.probe()]
        while command.poll() is None:
            rounds.append(self.probe())
        assert command.returncode == 0, line
        return time.monotonic() - began, [max(times) for times in zip(*rounds)]


def measure(machine: Machine) -> None:
    machine.do("submit --use licence=1 sleep 3600")
    idle = [statistics.median(times) for times in zip(*(machine.probe() for _ in range(50)))]
    print(f"| during, over {JOBS:,} jobs | which takes, s | `status`, longest | `run true` |")
    print("| --- | --- | --- | --- |")
    print(f"| nothing, the median | | {idle[0]:.1f} ms | {idle[1]:.1f} ms |")
    for name, line in COMMANDS.items():
        if "{first}" in line:
            first = machine.do("submit --hold true")
            last = machine.do(f"submit --after {first} --array 1-{JOBS} true").split("-")[1]
            machine.do(f"cancel {first}")
            line = f"wait {machine.do(f'submit --after-any {last} true')}"
        seconds, longest = machine.probe_during(line)
        ratios = " | ".join(f"{ms / usual:.0f}×" for ms, usual in zip(longest, idle))
        print(f"| {name} | {seconds:.1f} | {ratios} |", flush=True)


def main() -> None:
    # Where the other user can reach it, and on a disk.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        os.umask(0o022)
        folder.chmod(0o755)
        for part in ("bin", "libexec"):
            shutil.copytree(BUILD / part, folder / part)
        (folder / "home").mkdir()
        (folder / "home/config.yaml").write_text("machine: {gpus: []}\nresources: {licence: 1}\n")
        (folder / "list").write_text("".join(f"echo {number}\n" for number in range(JOBS)))
        machine = Machine(folder)
        try:
            measure(machine)
        finally:
            for line in ("drain", "cancel --force 1", "drain --wait", "daemon stop"):
                machine.start(line).wait()


if __name__ == "__main__":
    main()
