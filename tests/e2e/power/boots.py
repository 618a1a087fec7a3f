"""usage: boots.py first|second|third FILE
What test_power_cut.py has a guest do at each boot. What it sees goes to FILE, as JSON."""
import fcntl
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from harness import Tessel, eventually, is_alive, read_line
from rigs import IN_GUEST

DISK = Path("/run/disk")
SCRATCH = DISK / "scratch"


def run_printers(t, count):
    """All start first, so that they print and end together however slow the guest is."""
    with open("/run/gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        ids = t.sweep("--array", f"1-{count}", "-m", "32M", "--shell",
                      "echo >> /run/begun; exec flock -s /run/gate seq $TESSEL_JOB_ID 2000")
        begun = Path("/run/begun")
        for so_far in range(count):
            eventually(lambda: begun.exists() and len(begun.read_text()) > so_far)
    t("wait", ids)


def look_at_jobs(t):
    return [{**job, "why": t("why", job["id"]).stdout,
             "printed": t("logs", job["id"], status=None).stdout} for job in t.jobs()]


def first(t, report):
    """Ends with a clean unmount."""
    SCRATCH.mkdir()
    t.configure(f"machine: {{cpus: 32, mem: 2G, gpus: [], scratch: {{dir: {SCRATCH}}}}}\n")
    run_printers(t, 3)
    daemon = t.daemon_pid()
    t("daemon", "stop")
    eventually(lambda: not is_alive(daemon))
    eventually(lambda: t.execute(["umount", DISK], cwd="/", status=None).returncode == 0)
    report({})


def second(t, report):
    """Ends with the cut."""
    report({"jobs": look_at_jobs(t)})
    t.submit("--scratch", "1M", "--shell", "echo data > $TMPDIR/file; echo > up; exec sleep 600")
    read_line(DISK / "up")
    os.sync()
    # Or the kernel's timer would save some of the logs by chance.
    Path("/proc/sys/vm/dirty_writeback_centisecs").write_text("0")
    run_printers(t, 31)
    os.execl("/run/vm/cut-power", "cut-power")


def third(t, report):
    before = [path.name for path in SCRATCH.rglob("file")]
    t("daemon", "start")
    with suppress(AssertionError):
        eventually(lambda: not os.listdir(SCRATCH))
    report({"scratch_before": before, "scratch": os.listdir(SCRATCH), "jobs": look_at_jobs(t)})


if __name__ == "__main__":
    assert IN_GUEST
    DISK.mkdir()
    subprocess.run(f"modprobe ext4 && mount /dev/vda {DISK}", shell=True, check=True)
    boot = {"first": first, "second": second, "third": third}[sys.argv[1]]
    boot(Tessel(DISK), lambda seen: Path(sys.argv[2]).write_text(json.dumps(seen)))
