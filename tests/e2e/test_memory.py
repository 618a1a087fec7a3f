"""Memory that is in use counts, whether or not anybody reserved it."""
import sys
from pathlib import Path

import pytest

from harness import eventually, until

M = 1 << 20
HOG = """import os, sys, time
data = bytearray(b"x") * (int(sys.argv[1]) << 20)
open(f"full{os.environ.get('TESSEL_JOB_ID')}", "w")
while not os.path.exists("gate"):
    time.sleep(0.05)
"""


@pytest.fixture
def small(bare):
    bare.configure("machine: {cpus: 4, mem: 400M, gpus: []}")
    (bare.dir / "hog.py").write_text(HOG)
    return bare


def hog(megabytes, *more):
    return sys.executable, "hog.py", megabytes, *more


def held(t):
    return t.json("status")["mem"]["allocated"]


@pytest.mark.parametrize("needs", [(), ("-m", "50M", "--mem-limit", "350M")], ids=["none", "burst"])
def test_a_job_is_booked_at_what_it_uses(small, needs):
    first = small.submit(*needs, *hog(300))
    eventually(lambda: 300 * M <= held(small) < 350 * M)
    second = small.submit("-m", "200M", "true")
    assert small.finish("-m", "40M", "true")["state"] == "done"
    assert small.reason(second) == "mem" and f"job {first} holds" in small("why", second).stdout
    small.open("gate")
    small("wait", first, second)
    assert held(small) == 0


def test_memory_that_a_job_gives_back_is_handed_out(small):
    small.submit("--shell", f"{sys.executable} hog.py 300; {until('end')}")
    eventually(lambda: held(small) >= 300 * M)
    second = small.submit("-m", "200M", "true")
    assert small.reason(second) == "mem"
    small.open("gate")
    small("wait", second)
    assert small.state(1) == "running"


def test_until_it_is_measured_a_job_is_booked_at_what_its_like_used(small):
    small.open("gate")
    small.finish(*hog(250, "--seed", 1))
    (small.dir / "gate").unlink()
    small("daemon", "stop")
    small("drain")
    jobs = [small.submit(*hog(250, "--seed", seed)) for seed in (2, 3)]
    small("resume")
    assert [small.state(job) for job in jobs] == ["running", "pending"]
    assert "which jobs like it have used" in small("why", jobs[1]).stdout
    assert small.finish("true")["state"] == "done"
    small.open("gate")
    small("wait", *jobs)


def test_a_sweep_learns_from_its_first_jobs(small):
    small.submit("-c", 3, "--shell", until("room"))
    ids = small.sweep("--array", "1-3", *hog(250))
    eventually(lambda: held(small) >= 250 * M)
    small.open("room")
    small("wait", 1)
    assert small.states() == ["done", "running", "pending", "pending"]
    small.open("gate")
    small("wait", ids)


def test_nothing_starts_on_a_machine_that_is_full(small):
    small.submit(*hog(400))
    eventually(lambda: held(small) >= 400 * M)
    job = small.submit("true")
    assert small.reason(job) == "mem"
    small.open("gate")
    small("wait", job)


def test_an_expectation_never_keeps_a_job_from_an_empty_machine(small):
    small.open("gate")
    assert [small.finish(*hog(450))["state"] for _ in range(2)] == ["done", "done"]


def test_a_job_that_asks_for_all_the_memory_starts_beside_the_system(bare):
    bare.configure("machine: {gpus: []}")
    mem = bare.json("status")["mem"]
    if mem["outside"] > mem["total"] // 10:
        pytest.skip("other programs use much of this machine's memory")
    assert bare.finish("-m", f"{mem['total'] // M}M", "true")["state"] == "done"


def test_a_job_that_was_killed_for_memory_is_retried_with_more(small):
    small.open("gate")
    job = small.finish("-m", "30M", "-t", "1h", "--shell",
                       f"{sys.executable} -c 'import time; x = bytearray(b\"x\") * (100 << 20); "
                       "time.sleep(int(__import__(\"os\").environ[\"TESSEL_ATTEMPT\"]) % 2 * 600)'")
    assert job["reason"]["code"] == "out_of_memory"
    assert "`tessel retry` takes the same" in small("edit", 1, "-m", "300M", status=1).stderr
    assert "400M" in small("retry", 1, "-m", "1G", status=1).stderr
    small("retry", 1, "-m", "300M", "-c", 2, "--priority", 3)
    job = small.outcome(1)
    assert (job["state"], job["attempt"], job["priority"]) == ("done", 2, 3)
    assert [job["needs"][key] for key in ("mem", "mem_limit", "cpus", "time_seconds")] == \
        [300 * M, 300 * M, 2, 3600]


def test_the_kernel_would_kill_the_newcomer_and_not_the_larger_job_that_ran_first(bare):
    (bare.dir / "hog.py").write_text(HOG)

    def begin(megabytes):
        job = bare.submit("--shell", f"echo $$ > pid$TESSEL_JOB_ID; exec {sys.executable} hog.py "
                                     f"{megabytes}")
        eventually((bare.dir / f"full{job}").exists)
        return Path(f"/proc/{bare.pid_in(f'pid{job}')}")

    def read(process, name):
        return int((process / name).read_text())

    bare.configure("machine: {cpus: 2, gpus: []}")
    colleague = begin(300)
    eventually(lambda: read(colleague, "oom_score_adj") < 950)
    newcomer = begin(20)
    eventually(lambda: read(newcomer, "oom_score") > read(colleague, "oom_score"))
