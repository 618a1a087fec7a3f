"""--notify commands run once, whatever becomes of the daemon."""
import pytest

from harness import eventually, preloading, until

COUNT = 40


def lines_of(path):
    return sorted(map(int, path.read_text().split())) if path.exists() else []


def step_the_clock(t):
    (t.dir / "clock").write_text("86400")
    t("status")


@pytest.mark.parametrize("blow", [lambda t: t("daemon", "stop"), lambda t: t.kill_daemon(),
                                  step_the_clock], ids=["stop", "crash", "clock"])
def test_those_that_are_due_outlast_the_daemon(t, blow):
    t.foreground_daemon(**preloading("clock"), FAKE_CLOCK=str(t.dir / "clock"))
    line = f"echo $TESSEL_JOB_ID >> begun; {until('gate')}; echo said; echo $TESSEL_JOB_ID >> told"
    t("wait", t.sweep("--array", f"1-{COUNT}", "--notify", line, "true"))
    eventually(lambda: len(lines_of(t.dir / "begun")) == 4)
    blow(t)
    t("daemon", "start")
    t.open("gate")
    t.finish("--notify", "touch last", "true")
    eventually(lambda: (t.dir / "last").exists() and not list((t.home / "notices").iterdir()))
    assert lines_of(t.dir / "told") == lines_of(t.dir / "begun") == list(range(1, COUNT + 1))


def test_one_that_fails_is_logged_with_its_job(t):
    t.finish("true")
    t.finish("--notify", "echo no mail here >&2; exit 7", "true")
    eventually(lambda: "job 2: its --notify command exited with status 7: no mail here"
               in (t.home / "daemon.log").read_text())


def test_one_may_submit_the_next_job(t):
    t.finish("--notify", "tessel submit touch chained", "true", env={"SHELL": "/bin/bash"})
    eventually((t.dir / "chained").exists)
