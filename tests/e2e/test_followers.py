"""Dependencies between large submissions."""
from pathlib import Path

import pytest

from harness import SANITIZED


def resident_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) // 1024


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory would count")
def test_many_followers_of_one_sweep_take_little_memory(t):
    ids = t.sweep("--hold", "--array", "1-20000", "true")
    t.submit("--after", ids, "true")
    before = resident_mib(t.daemon_pid())
    for _ in range(100):
        last = t.submit("--after", ids, "true")
    assert resident_mib(t.daemon_pid()) - before < 20
    assert "waits for jobs 1, 2, 3, 4, 5, 6, 7, 8 and 19992 more to end" in t("why", last).stdout


def test_a_failure_cancels_more_jobs_than_one_pass_does(t):
    t.submit("--hold", "false")
    ids = t.sweep("--after", 1, "--array", "1-5000", "true")
    last = t.submit("--after-any", ids, "true")
    t("release", 1)
    t("wait", last)
    assert t.reason(5001) == "dependency_failed"
