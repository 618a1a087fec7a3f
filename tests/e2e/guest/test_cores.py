"""Exclusive cores, on the guest's two NUMA nodes of two cores of two threads."""
import os
import subprocess
from pathlib import Path

import pytest

from harness import read_line

NODES = [{0, 1, 2, 3}, {4, 5, 6, 7}]
EVERY_CPU = NODES[0] | NODES[1]
ALONE = ["--exclusive-cores", "-m", "64M"]


def cpus_in(text):
    spans = [[int(end) for end in span.split("-")] for span in text.split()[-1].split(",")]
    return {cpu for span in spans for cpu in range(span[0], span[-1] + 1)}


def core_of(cpu):
    topology = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
    return cpus_in((topology / "thread_siblings_list").read_text())


def allowed(pid="self"):
    return f"grep Cpus_allowed_list /proc/{pid}/status"


def test_four_exclusive_cpus_are_two_cores_that_nobody_can_reach(bare, how):
    sharer, _ = bare.begin(how, "--shell", "echo $$ > sharer; exec sleep 600")
    pid = bare.pid_in("sharer")
    # Its very first look already finds the other job gone from its cores.
    job, _ = bare.begin(how, "-c", 4, *ALONE, "--shell",
                        f"{allowed(pid)} > seen; echo $$ > own; exec sleep 600")
    own = os.sched_getaffinity(bare.pid_in("own"))
    assert own in NODES and all(core_of(cpu) <= own for cpu in own)
    assert cpus_in(read_line(bare.dir / "seen")) == EVERY_CPU - own

    theirs = ",".join(map(str, own))
    assert "Invalid" in bare("exec", sharer, "taskset", "-pc", theirs, pid, status=1).stderr
    assert cpus_in(bare.output(how, "--shell", f"taskset -c 0-7 {allowed()}")) == EVERY_CPU - own
    assert cpus_in(bare("exec", job, "taskset", "-c", "0-7", *allowed().split()).stdout) == own
    assert os.sched_getaffinity(pid) == EVERY_CPU - own
    bare.end(job)
    bare("status")
    assert os.sched_getaffinity(pid) == EVERY_CPU


def test_cores_are_near_the_card(bare):
    bare.install_driver("card 8192 8.6 Far\nslot 11 01\n")
    assert bare.json("status")["gpus"][0]["numa"] == 1
    first = bare.occupy("-c", 4, *ALONE)
    second = bare.occupy("-c", 2, *ALONE)
    assert set(bare.job(second)["granted"]["cpus"]) < NODES[0]
    bare.end(first)
    assert cpus_in(bare("run", "-c", 2, *ALONE, "--shell", allowed()).stdout) < NODES[0]
    assert cpus_in(bare("run", "-c", 2, "-g", 1, *ALONE, "--shell", allowed()).stdout) < NODES[1]


@pytest.fixture
def swap():
    subprocess.run("modprobe zram && echo 1G > /sys/block/zram0/disksize && mkswap /dev/zram0 && "
                   "swapon /dev/zram0", shell=True, check=True, capture_output=True)
    yield
    subprocess.run(["swapoff", "/dev/zram0"], check=True)


def test_swap_is_no_way_past_the_cap(bare, swap):
    job = bare.finish("-m", "32M", "dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1")
    assert job["reason"]["code"] == "out_of_memory"
