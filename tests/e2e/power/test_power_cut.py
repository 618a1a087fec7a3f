"""A guest keeps its state folder on ext4, and boots three times: before a clean power-off, before
its power is cut, and after that. boots.py says what it does each time."""
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE, ROOT

POWER_CUT = 123  # with-vm's status
FLAG = "may be incomplete"


def boot(folder, name, status=0):
    report = folder / "seen" / name
    done = subprocess.run(
        [ROOT / "tests/rigs/with-vm", "env", f"TESSEL_BUILD={BUILD}", f"TESSEL_PATIENCE={PATIENCE}",
         f"PYTHONPATH={ROOT / 'tests/e2e'}", sys.executable, Path(__file__).with_name("boots.py"),
         name, report],
        env={**os.environ, "VM_DISK": str(folder / "disk"), "VM_SHARE": str(report.parent),
             "VM_TIMEOUT": "600"})
    assert done.returncode == status
    return json.loads(report.read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("power")
    (folder / "seen").mkdir()
    # The block size of a real disk, which a small image would not get.
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-b", "4096", folder / "disk", "256M"], check=True)
    return folder


@pytest.fixture(scope="module")
def after_power_off(folder):
    boot(folder, "first")
    return boot(folder, "second", POWER_CUT)


@pytest.fixture(scope="module")
def after_cut(folder, after_power_off):
    seen = boot(folder, "third")
    jobs = sorted(seen["jobs"], key=lambda job: job["id"])
    assert len(jobs) == 3 + 1 + 31
    return {**seen, "earlier": jobs[:3], "running": jobs[3], "done": jobs[4:]}


def with_broken_logs(jobs):
    """Their ids, and how much of each log there is."""
    return {job["id"]: len(job["printed"]) for job in jobs
            if job["printed"] != "".join(f"{line}\n" for line in range(job["id"], 2001))}


def test_a_clean_power_off_casts_doubt_on_no_job(after_power_off):
    jobs = after_power_off["jobs"]
    assert [job["state"] for job in jobs] == ["done"] * 3 and with_broken_logs(jobs) == {}
    assert [job["why"] for job in jobs if FLAG in job["why"]] == []


def test_jobs_that_were_done_still_are(after_cut):
    assert {(job["state"], job["attempt"]) for job in after_cut["done"]} == {("done", 1)}


def test_their_logs_are_whole(after_cut):
    assert with_broken_logs(after_cut["done"]) == {}


def test_why_says_that_their_own_files_may_not_be(after_cut):
    assert [job["why"] for job in after_cut["done"] if FLAG not in job["why"]] == []


def test_jobs_of_an_earlier_boot_stay_above_doubt(after_cut):
    assert [job["why"] for job in after_cut["earlier"] if FLAG in job["why"]] == []


def test_a_job_that_was_running_is_lost(after_cut):
    assert after_cut["running"]["reason"]["code"] == "lost"


def test_its_scratch_folder_is_removed(after_cut):
    assert (after_cut["scratch_before"], after_cut["scratch"]) == (["file"], [])
