"""Which of a job's processes are warned or asked to stop, and what becomes of the job."""
import os
import shlex
import signal
import sys

import pytest

from harness import PATIENCE, ROOT, eventually, is_alive, until
from occasions import CONFIG, OCCASIONS, REASONS, STOPS, bring_about, first_attempt, options_for

TRAINER = [sys.executable, str(ROOT / "tests/e2e/trainer.py")]
TRAIN = shlex.join([*TRAINER, "fork"])
READY = "touch ready0"


@pytest.fixture
def t(bare):
    bare.configure(CONFIG)
    return bare


def python(*lines):
    return [sys.executable, "-c", "\n".join(["import os, signal, subprocess, time", *lines])]


def ignorer(how="signal.signal(signal.SIGTERM, signal.SIG_IGN)", then="pass"):
    """It works on for a moment after the gate, since the order may still be on its way."""
    return python(how, then, "open('ready0', 'w')",
                  "while not os.path.exists('gate'): time.sleep(0.02)", "time.sleep(1)")


def start(t, occasion, *words, ranks=1):
    job = t.submit(*options_for(occasion), *words)
    eventually(lambda: len(list(t.dir.glob("ready*"))) == ranks)
    return job


def interrupt(t, occasion, *words, ranks=1):
    job = start(t, occasion, *words, ranks=ranks)
    bring_about(t, job, occasion)
    return first_attempt(t, job)


def saved(t):
    return [path.read_text() for path in t.dir.glob("saved*")]


def signal_of(occasion):
    return "SIGUSR1" if occasion == "warn-USR1" else "SIGTERM"


@pytest.mark.parametrize("occasion, method", [
    *((occasion, "fork") for occasion in OCCASIONS), ("cancel", "spawn"), ("warn-USR1", "spawn"),
    ("preempt", "forkserver"), ("warn-TERM", "forkserver")])
def test_a_program_saves_while_its_workers_go_on(t, occasion, method):
    attempt = interrupt(t, occasion, *TRAINER, method)
    assert saved(t) == [signal_of(occasion)] and attempt["exit_code"] == 3
    assert attempt["reason"]["code"] == REASONS.get(occasion, "exit_code")


@pytest.mark.parametrize("occasion", OCCASIONS)
def test_ranks_are_asked_in_place_of_their_launcher(t, occasion):
    attempt = interrupt(t, occasion, *TRAINER, "launch", "spawn", ranks=2)
    assert saved(t) == [signal_of(occasion)] * 2 and attempt["signal"] is None


def test_run_stays_in_the_foreground_while_ranks_save(t):
    job, client = t.begin("run", *TRAINER, "launch", "fork")
    eventually(lambda: len(list(t.dir.glob("ready*"))) == 2)
    t("cancel", job)
    assert os.WIFEXITED(os.waitpid(client.pid, os.WUNTRACED)[1]) and saved(t) == ["SIGTERM"] * 2


def test_ranks_are_asked_in_time_if_their_parent_passes_nothing_on(t):
    t.configure(CONFIG.replace("kill_after: 1h", "kill_after: 16s"))
    interrupt(t, "cancel", *TRAINER, "parent", "fork", ranks=2)
    assert saved(t) == ["SIGTERM"] * 2


@pytest.mark.parametrize("occasion", OCCASIONS)
def test_a_shell_around_one_command_gives_its_status(t, occasion):
    attempt = interrupt(t, occasion, "sh", "-c", f"{TRAIN} >out 2>&1")
    assert saved(t) == [signal_of(occasion)] and attempt["exit_code"] == 3


def test_run_gives_the_status_of_a_program_that_has_saved(t):
    job, client = t.begin("run", "--shell", f"{TRAIN} >out")
    eventually((t.dir / "ready0").exists)
    t("cancel", job)
    assert client.wait(PATIENCE) == 3 and saved(t) == ["SIGTERM"]


@pytest.mark.parametrize("occasion", [*STOPS, "warn-TERM"])
@pytest.mark.parametrize("shell, line", [
    ("sh", f"{TRAIN} | cat; touch after"),
    ("bash", f"trap 'echo bye' EXIT; sleep 600 & {TRAIN}; touch after")], ids=["pipe", "exit-trap"])
def test_a_script_starts_no_further_command_and_its_program_saves(t, occasion, shell, line):
    attempt = interrupt(t, occasion, shell, "-c", line)
    assert saved(t) == ["SIGTERM"] and not (t.dir / "after").exists()
    assert attempt["signal"] == signal.SIGTERM


@pytest.mark.parametrize("occasion", STOPS)
def test_a_stopped_chain_does_not_go_on_after_a_program_that_saves_and_succeeds(t, occasion):
    attempt = interrupt(t, occasion, "sh", "-c", f"{TRAIN} 0 && touch after")
    assert saved(t) == ["SIGTERM"] and not (t.dir / "after").exists()
    assert attempt["reason"]["code"] == REASONS[occasion]


@pytest.mark.parametrize("occasion", ["warn-TERM", "warn-USR1"])
def test_a_warned_chain_goes_on_after_a_program_that_succeeds(t, occasion):
    attempt = interrupt(t, occasion, "sh", "-c", f"{TRAIN} 0 && touch after")
    assert attempt["exit_code"] == 0 and (t.dir / "after").exists()


HIDING = {"pipe": "{} | tee log; touch after", "list": "{}; touch after",
          "or": "{} || true; touch after", "nested": "({} | cat; true) | cat; touch after",
          "captured": "x=$({}); touch after", "background": "{} & wait; touch after",
          "wrapped": "timeout 10h {} | cat; touch after"}


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("line", HIDING)
def test_no_shell_hides_that_a_warned_program_gave_up(t, shell, line):
    job = start(t, "warn-USR1", shell, "-c", HIDING[line].format(TRAIN))
    bring_about(t, job, "warn-USR1")
    assert t.outcome(job)["state"] == "failed"
    assert saved(t) == ["SIGUSR1"] and not (t.dir / "after").exists()


@pytest.mark.parametrize("line", ["pipe", "list", "nested", "background"])
def test_a_script_goes_on_after_a_warned_program_that_finishes(t, line):
    attempt = interrupt(t, "warn-USR1", "sh", "-c", HIDING[line].format(f"{TRAIN} 0"))
    assert attempt["exit_code"] == 0 and saved(t) == ["SIGUSR1"] and (t.dir / "after").exists()


GOES_ON = shlex.join(python(
    "signal.signal(signal.SIGUSR1, lambda *_: (print('x' * 200000), open('saved', 'w')))",
    "open('ready0', 'w')", "while True: time.sleep(0.02)"))


@pytest.mark.parametrize("line", [
    f"{GOES_ON} & {until('saved')}; touch after; wait",
    f"({until('saved')}; touch after) & x=$({GOES_ON}); true"], ids=["beside", "reading"])
def test_a_script_keeps_working_while_its_warned_program_does(t, line):
    job = start(t, "warn-USR1", "sh", "-c", line)
    bring_about(t, job, "warn-USR1")
    eventually((t.dir / "after").exists)
    t("cancel", job)
    assert first_attempt(t, job)["signal"] == signal.SIGTERM


def test_one_program_that_gives_up_leaves_another_the_time_to_save(t):
    slow = python("signal.signal(10, lambda *_: (time.sleep(5), open('saved', 'w'), os._exit(1)))",
                  "open('ready1', 'w')", "time.sleep(600)")
    attempt = interrupt(t, "warn-USR1", "sh", "-c", f"{TRAIN} & {shlex.join(slow)} & wait", ranks=2)
    assert len(saved(t)) == 2 and attempt["signal"] == signal.SIGUSR1


def test_run_stays_in_the_foreground_while_its_shell_is_held(t):
    job, client = t.begin("run", *options_for("warn-USR1"), "--shell", f"{TRAIN} | cat >out")
    eventually((t.dir / "ready0").exists)
    bring_about(t, job, "warn-USR1")
    assert os.waitpid(client.pid, os.WUNTRACED)[1] == signal.SIGUSR1 and saved(t) == ["SIGUSR1"]


@pytest.mark.parametrize("occasion", OCCASIONS)
def test_timeout_does_not_pass_the_signal_to_the_workers(t, occasion):
    attempt = interrupt(t, occasion, "timeout", "10h", *TRAINER, "fork")
    assert saved(t) == [signal_of(occasion)] and attempt["exit_code"] == 3


def test_a_warned_program_outlasts_a_wrapper_whose_shell_has_died(t):
    """As under `conda run`. It saves for longer than leftovers are given."""
    saver = python("signal.signal(15, lambda *_: (time.sleep(3), open('saved', 'w'), os._exit(1)))",
                   "open('ready0', 'w')", "time.sleep(600)")
    line = f"{shlex.join(saver)}; true"
    interrupt(t, "warn-TERM", *python(f"exit(bool(subprocess.call({line!r}, shell=True)))"))
    assert saved(t)


NAP = f"sh -c '{READY}; exec sleep 600'"


@pytest.mark.parametrize("command", [
    ["sh", "-c", f"{NAP}; touch after"], ["sh", "-c", f"{NAP} | cat | cat"], ["make", "-j3"],
    ["sh", "-c", f"trap 'exit 1' TERM; {NAP}; touch after"],
    ["bash", "-c", f"trap 'exit 1' TERM; ({NAP}; touch after) & wait"],
    ["bash", "-c", f"trap 'echo bye' EXIT; x=$({NAP}); touch after"],
    ["timeout", "600", "sh", "-c", f"{NAP}; touch after"],
    python("signal.signal(15, lambda *_: 0)", "subprocess.run(['sh', '-c', 'until grep -q do_wait "
           f"/proc/$PPID/wchan; do :; done; {READY}; exec sleep 600'])"),
    python("signal.signal(15, lambda *_: os._exit(1))", "subprocess.Popen(['sleep', '600'])",
           "open('ready0', 'w')", "time.sleep(600)")], ids=range(9))
def test_ordinary_jobs_stop_without_being_killed(t, command):
    nap = NAP.replace(READY, ": > ready$@")
    (t.dir / "Makefile").write_text(f"all: a b\n\ttouch after\na b:\n\t{nap}; touch after\n")
    attempt = interrupt(t, "cancel", *command, ranks=2 if command[0] == "make" else 1)
    assert attempt["signal"] != signal.SIGKILL and not (t.dir / "after").exists()


def test_what_a_trap_starts_is_left_to_finish(t):
    inner = f"trap 'exit' TERM; {READY}; {until('never')}"
    interrupt(t, "cancel", "sh", "-c", "trap 'sleep 1 && touch copied; exit' TERM; "
              f"sleep 600 & sh -c {shlex.quote(inner)}")
    assert (t.dir / "copied").exists()


def test_signal_reaches_every_process(t):
    job = start(t, "cancel", *TRAINER, "spawn")
    t("signal", "USR1", job)
    assert t.outcome(job)["exit_code"] == 1 and not saved(t)


def test_a_job_chooses_its_preemption_signal(t):
    attempt = interrupt(t, "preempt", "--preempt-signal", "USR1", *TRAINER, "fork")
    assert saved(t) == ["SIGUSR1"] and attempt["reason"]["code"] == "preempted"


def test_a_cancel_is_by_sigterm_whatever_the_preemption_signal(t):
    interrupt(t, "cancel", "--preempt-signal", "USR1", *TRAINER, "fork")
    assert saved(t) == ["SIGTERM"]


@pytest.mark.parametrize("occasion", OCCASIONS)
def test_only_the_first_process_is_signalled_if_the_job_says_so(t, occasion):
    child = f"trap 'touch child' TERM USR1; echo $$ > pid; {READY}; while :; do sleep 0.02; done"
    first = "trap 'sleep 0.5; test -e child; exit $((4 + $?))' TERM USR1"
    attempt = interrupt(t, occasion, "--signal-first", "sh", "-c",
                        f"{first}; sh -c {shlex.quote(child)} & wait")
    assert attempt["exit_code"] == 5 and not is_alive(t.pid_in("pid"))


def preempt(t, *words):
    job = start(t, "preempt", *words)
    bring_about(t, job, "preempt")
    eventually(lambda: t.reason(job) == "preempting" or t.state(job) == "pending")
    return job


BLOCK = "signal.pthread_sigmask(signal.SIG_BLOCK, [15])"
WORKER = "os.fork() or (signal.signal(15, lambda *_: os._exit(1)), time.sleep(600))"


@pytest.mark.parametrize("command", [
    ["sh", "-c", f"trap '' TERM; {READY}; {until('gate')}; sleep 1"],
    ignorer(), ignorer(BLOCK),
    ignorer(then=WORKER),
    ["sh", "-c", f"{shlex.join(ignorer())}; sleep 0.5"]],
    ids=["trap", "ignored", "blocked", "workers", "wrapped"])
def test_a_victim_that_ignores_the_signal_and_succeeds_is_done(t, command):
    job = preempt(t, *command)
    t.open("gate")
    attempt = first_attempt(t, job)
    assert (attempt["reason"], attempt["exit_code"], t.state(job)) == (None, 0, "done")


@pytest.mark.parametrize("command", [
    [*TRAINER, "fork", "0"], ["sh", "-c", f"{TRAIN} 0"],
    ["sh", "-c", f"trap '' TERM; {TRAIN}; true"],
    ["sh", "-c", f"trap '' TERM; env --default-signal {NAP}; true"],
    ["sh", "-c", f"trap '' TERM; {READY}; {until('gate')}; sleep 1; exit 1"],
    python(BLOCK, "open('ready0', 'w')", "signal.sigwait([15])"),
    python(BLOCK, "open('ready0', 'w')", "while not signal.sigtimedwait([15], 0): time.sleep(0.2)",
           "time.sleep(1)")],
    ids=["caught", "wrapped", "child-caught", "child-died", "failed", "awaited", "polled"])
def test_a_victim_that_was_cut_short_runs_again_whatever_its_status(t, command):
    job = preempt(t, *command)
    t.open("gate")
    assert first_attempt(t, job)["reason"]["code"] == "preempted" and t.state(job) == "pending"


def test_a_cancel_reaches_a_victim_that_ignores_its_preemption_signal(t):
    job = preempt(t, "--preempt-signal", "USR1", "sh", "-c", f"trap '' USR1; {NAP}")
    t("cancel", job)
    assert t.outcome(job)["state"] == "cancelled"
