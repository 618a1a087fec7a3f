"""The real clock, which only a guest's tests may set."""
import time

from harness import eventually, until


def test_an_idle_daemon_notices_a_step(t):
    job = t.submit("-t", "1h", "--shell", until("gate"))
    t.shim_of(job)
    time.clock_settime(time.CLOCK_REALTIME, time.time() + 86400)
    try:
        eventually(lambda: "the clock has been set" in (t.home / "daemon.log").read_text())
        t.open("gate")
        assert t.outcome(job)["state"] == "done"
        assert t.json("report")["total"]["run_seconds"] < 3600
    finally:
        time.clock_settime(time.CLOCK_REALTIME, time.time() - 86400)
