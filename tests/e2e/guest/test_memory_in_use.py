"""When others have taken most of the guest's memory."""
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOM = 600  # MiB
# In one call, since an emulated guest that is short of memory takes minutes to run Python.
HOG = """import mmap, os, sys, time
kept = mmap.mmap(-1, int(sys.argv[1]) << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
print(os.getpid(), file=open(sys.argv[2], "w"), flush=True)
while not os.path.exists("gate"):
    time.sleep(0.2)
"""


def megabytes_of(name):
    line, = (it for it in Path("/proc/meminfo").read_text().splitlines() if name in it)
    return int(line.split()[1]) >> 10


@pytest.fixture(autouse=True)
def little_room():
    """Takes the rest without writing to it."""
    ballast = os.memfd_create("ballast")
    os.posix_fallocate(ballast, 0, (megabytes_of("MemAvailable") - ROOM) << 20)
    yield
    os.close(ballast)


def hog(megabytes, name):
    return sys.executable, "-c", HOG, str(megabytes), name


def test_nothing_starts_into_memory_that_an_outsider_uses(bare):
    most = ROOM * 55 // 100
    bare.finish("-m", f"{most}M", "true")
    with subprocess.Popen(hog(most, "outsider"), cwd=bare.dir):
        try:
            bare.pid_in("outsider")
            job = bare.submit("-m", f"{most}M", "true")
            assert bare.reason(job) == "mem"
        finally:
            bare.open("gate")
    bare("wait", job)
