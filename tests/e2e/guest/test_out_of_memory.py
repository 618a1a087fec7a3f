"""When the guest's memory really runs out, or is taken by others."""
import subprocess
import sys
from pathlib import Path

from harness import eventually

HOG = """import os, sys, time
kept = [bytearray(b"x") * (10 << 20) for _ in range(int(sys.argv[1]) // 10)]
print(os.getpid(), file=open(sys.argv[2], "w"), flush=True)
while not os.path.exists("gate"):
    time.sleep(0.2)
"""


def available():
    line, = (it for it in Path("/proc/meminfo").read_text().splitlines() if "MemAvailable" in it)
    return int(line.split()[1]) >> 10


def hog(megabytes, name):
    return sys.executable, "-c", HOG, str(megabytes), name


def test_the_newcomer_goes_and_not_the_larger_job_that_ran_first(bare):
    bare("daemon", "start")
    room = available()
    colleague = bare.submit(*hog(room * 6 // 10, "old"))
    rank = Path(f"/proc/{bare.pid_in('old')}/oom_score_adj")
    eventually(lambda: int(rank.read_text()) < 550)
    newcomer = bare.submit(*hog(room, "new"))
    assert bare.outcome(newcomer)["state"] == "failed"
    bare.open("gate")
    bare("wait", colleague)


def test_nothing_starts_into_memory_that_an_outsider_uses(bare):
    most = available() * 6 // 10
    with subprocess.Popen(hog(most, "outsider"), cwd=bare.dir):
        try:
            bare.pid_in("outsider")
            job = bare.submit("-m", f"{most}M", "true")
            assert bare.reason(job) == "mem"
        finally:
            bare.open("gate")
    bare("wait", job)
