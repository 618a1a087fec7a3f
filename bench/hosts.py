"""hosts.py: `tessel -H all status` over ten hosts and over one, each 50 ms away."""
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import TESSEL

ROOT = Path(__file__).resolve().parents[1]
RIG = ROOT / "tests/rigs/with-ssh"
HOSTS = [f"gpu{number}" for number in range(1, 11)]
ROUND_TRIP, ROUNDS = 0.05, 7
SETTINGS = {"OpenSSH's defaults": "",
            "`KexAlgorithms curve25519-sha256`": "KexAlgorithms curve25519-sha256",
            "`ControlMaster`": "ControlMaster auto\nControlPath ~/.ssh/%C\nControlPersist 10m"}


def seconds_for(*command: str) -> float:
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def status_over(hosts: list[str], home: Path) -> float:
    (home / "config.yaml").write_text(f"hosts: {hosts}")
    return seconds_for(TESSEL, "-H", "all", "status")


def bare_ssh_to(hosts: list[str]) -> float:
    return seconds_for("sh", "-c", "".join(f"ssh {host} true & " for host in hosts) + "wait")


def measure(home: Path, routes: str) -> None:
    print("| ssh with | one host, ms | ten, ms | ten ÷ one | the same for `ssh HOST true` |")
    print("| --- | --- | --- | --- | --- |")
    for title, settings in SETTINGS.items():
        Path("/etc/ssh/ssh_config").write_text(f"User u1\n{settings}\n{routes}")
        status_over(HOSTS, home)
        rounds = [[status_over(HOSTS[:1], home), status_over(HOSTS, home),
                   bare_ssh_to(HOSTS[:1]), bare_ssh_to(HOSTS)] for _ in range(ROUNDS)]
        one, ten, bare_one, bare_ten = (statistics.median(it[i] for it in rounds) for i in range(4))
        print(f"| {title} | {one * 1000:.0f} | {ten * 1000:.0f} | {ten / one:.2f} "
              f"| {bare_ten / bare_one:.2f} |")


def main() -> None:
    if sys.argv[1:] != ["--in-rig"]:
        os.execve(RIG, [str(RIG), sys.executable, __file__, "--in-rig"],
                  {**os.environ, "RIG_HOSTS": str(len(HOSTS))})
    home = Path(os.environ["RIG_DIR"]) / "home/root"
    os.environ |= {"TESSEL_HOME": str(home), "TESSEL_HOST_TIMEOUT": "1m"}
    lines = subprocess.Popen([sys.executable, ROOT / "tests/e2e/ssh/middle.py",
                              str(ROUND_TRIP / 2), *HOSTS], stdout=subprocess.PIPE, text=True)
    assert lines.stdout
    measure(home, "".join(f"Host {host}\nHostName 127.0.0.1\nPort {port}\n"
                          for host, port in zip(HOSTS, lines.stdout.readline().split())))
    print(f"\nThe client and all ten servers share {os.cpu_count()} CPUs here.")
    lines.kill()


if __name__ == "__main__":
    main()
