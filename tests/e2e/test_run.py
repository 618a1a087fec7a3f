"""`tessel run` is transparent: to pipes, to signals and to the terminal."""
import os
import signal
import subprocess
import sys

import pytest

from harness import PATIENCE, eventually, is_alive, process_stat, process_state, until
from terminal import PROMPT, Terminal

SLEEPER = ["sh", "-c", "echo $$ > pid; exec sleep 600"]


def test_status_and_death_are_the_commands(t):
    t("run", "sh", "-c", "exit 2", status=2)
    assert t("run", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1).stderr == ""
    assert [(job["exit_code"], job["signal"]) for job in t.jobs()] == [(2, None), (None, 10)]


def test_the_command_is_the_clients_child(t):
    client = t.spawn("run", "sh", "-c", "echo $PPID")
    assert int(client.communicate(timeout=PATIENCE)[0]) == client.pid


def test_closed_descriptors_stay_closed(t):
    t.bash("tessel run sh -c '! test -e /proc/$$/fd/0 -o -e /proc/$$/fd/1' <&- >&-")


def test_a_pipe_ends_when_the_command_closes_it(t):
    client = t.spawn("run", "--shell", f"echo bye; exec >&-; {until('gate')}")
    assert client.stdout.read() == "bye\n"
    t.open("gate")
    assert client.wait(PATIENCE) == 0


def test_signals_to_the_client_reach_the_command(t):
    client = t.spawn("run", "--shell", f"trap 'exit 9' TERM; echo $$ > pid; {until('never')}")
    t.pid_in("pid")
    client.terminate()
    assert client.wait(PATIENCE) == 9


def test_a_waiting_run_whose_client_dies_is_cancelled(t):
    t.occupy("-c", 4)
    client = t.spawn("run", "touch", "ran")
    t.await_job(2, "pending")
    client.kill()
    t.await_job(2, "cancelled")
    assert t.reason(2) == "client_gone"


def test_killing_the_client_ends_the_job(t):
    client = t.spawn("run", "--shell", "(setsid sleep 600 & echo $! > far); echo $$ > pid; "
                                       "exec env -i sleep 600")
    pids = [t.pid_in("far"), t.pid_in("pid")]
    client.kill()
    t.await_job(1, "cancelled")
    assert not any(map(is_alive, pids))


def test_cancel(t):
    running = t.spawn("run", "-c", 4, *SLEEPER)
    t.pid_in("pid")
    waiting = t.spawn("run", "true")
    t.await_job(2, "pending")
    t("cancel", "--all")
    assert "cancelled before it started" in waiting.communicate(timeout=PATIENCE)[1]
    assert "cancelled while it ran" in running.communicate(timeout=PATIENCE)[1]
    assert (waiting.returncode, running.returncode) == (125, -signal.SIGTERM)


def test_a_suspended_client_does_not_hold_its_turn(t):
    t.occupy("-c", 4)
    client = t.spawn("run", "-c", 4, "echo", "late")
    t.await_job(2, "pending")
    client.send_signal(signal.SIGSTOP)
    t.end(1)
    assert t.finish("-c", 4, "true")["state"] == "done"
    assert t.reason(2) == "client_away"
    client.send_signal(signal.SIGCONT)
    assert client.communicate(timeout=PATIENCE)[0] == "late\n"
    assert t.job(2)["attempt"] == 1


def test_stop_and_continue_from_elsewhere(t):
    client = t.spawn("run", *SLEEPER)
    pid = t.pid_in("pid")
    t("signal", "STOP", 1)
    eventually(lambda: process_state(client.pid) == "T")
    t("signal", "CONT", 1)
    eventually(lambda: "T" not in (process_state(client.pid), process_state(pid)))
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: process_state(client.pid) == "T")
    t("cancel", 1)
    assert client.wait(PATIENCE) == -signal.SIGTERM


@pytest.fixture
def terminal(t):
    with Terminal(t) as opened:
        yield opened


def test_an_interactive_shell(t, terminal):
    terminal.type("PS1='inner> ' tessel run bash --norc --noediting -i; echo status $?\n")
    terminal.expect("inner> ")
    terminal.type("sh -c 'echo job $TESSEL_JOB_ID; exec sleep 600'\n")
    terminal.expect("job 1")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("kill -KILL %1; wait; exec sh -c 'exit 4'\n")
    terminal.expect("status 4")
    terminal.expect(PROMPT)
    assert terminal.run("echo outer $TESSEL_JOB_ID") == "outer\n"


def test_ctrl_c_ends_a_shell_loop(t, terminal):
    (t.dir / "loop").write_text("for i in 1 2 3; do\n"
                                "  tessel run sh -c 'echo going; exec sleep 600'\ndone\n")
    terminal.type("bash loop\n")
    terminal.expect("going")
    terminal.type("\x03")
    terminal.expect(PROMPT)
    assert terminal.run("echo $?") == "130\n"
    assert [job["signal"] for job in t.jobs()] == [signal.SIGINT]


COUNT_INTERRUPTS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR1})
print("listening", flush=True)
while signal.sigwait({signal.SIGINT, signal.SIGUSR1}) == signal.SIGINT:
    print("interrupt", flush=True)
"""


def test_ctrl_c_arrives_once_and_may_be_caught(t, terminal):
    (t.dir / "count.py").write_text(COUNT_INTERRUPTS)
    terminal.type(f"tessel run {sys.executable} count.py; echo status $?\n")
    terminal.expect("listening")
    terminal.type("\x03")
    terminal.expect("interrupt")
    t("signal", "USR1", 1)
    assert "interrupt" not in terminal.expect("status 0")


def test_a_missing_program_in_the_background_under_tostop(t, terminal):
    terminal.type("stty tostop; tessel run nosuch &\n")
    t.await_job(1, "failed")
    assert t.job(1)["exit_code"] == 127


def test_ctrl_c_while_waiting(t, terminal):
    t.occupy("-c", 4)
    terminal.type("tessel run true\n")
    terminal.expect("job 2 waits for 1 CPU")
    terminal.type("\x03")
    terminal.expect(PROMPT)
    assert terminal.run("echo $?") == "130\n"
    t.await_job(2, "cancelled")


def is_at_rest(pid, shell):
    """Whether the process and its ancestors below the shell are all asleep."""
    state, parent = process_stat(pid)[:2]
    return state == "S" and (int(parent) == shell or is_at_rest(parent, shell))


@pytest.mark.parametrize("redirection", ["", "> >(cat)"])
def test_ctrl_z_and_fg(t, terminal, redirection):
    terminal.type(f"tessel run sh -c 'echo $$ > pid; read x; echo got $x; exit 3' {redirection}\n")
    pid = t.pid_in("pid")
    for _ in range(2):
        terminal.type("\x1a")
        terminal.expect("Stopped")
        assert process_state(pid) == "T" and t.state(1) == "running"
        terminal.type("fg; echo status $?\n")
        eventually(lambda: is_at_rest(pid, terminal.shell.pid))
    terminal.type("input\n")
    eventually(lambda: t.job(1)["exit_code"] == 3)
    terminal.expect("got input")


def test_a_background_run_stops_for_input(t, terminal):
    terminal.type("tessel run sh -c 'read x; echo got $x' & wait $!; jobs\n")
    terminal.expect("Stopped")
    terminal.type("fg\ninput\n")
    terminal.expect("got input")


def test_the_time_limit_reaches_a_suspended_run(t, terminal):
    terminal.type("tessel run -t 1s sh -c 'kill -TSTP 0; sleep 600'\n")
    t.await_job(1, "failed")
    assert t.reason(1) == "time_limit"


def test_pipes_and_substitutions(t, terminal):
    assert terminal.run("echo abc | tessel run tr a-c x-z | tessel run cat") == "xyz\n"
    assert terminal.run("tessel run yes | head -1; echo ${PIPESTATUS[0]}") == "y\n141\n"
    assert terminal.run("tessel run cat <(echo one) <(echo two)") == "one\ntwo\n"
    assert terminal.run("tessel run sh -c 'cat <&7' 7<<<seven") == "seven\n"
    terminal.run("echo data | tessel run tee >(cat > copy) > /dev/null")
    eventually(lambda: (t.dir / "copy").exists() and (t.dir / "copy").read_text() == "data\n")


def test_processes_that_predate_the_job_are_spared(t, terminal):
    terminal.run(f"tessel run echo kept > >(read x; ({until('gate')}; echo $x > late) &)")
    assert t.state(1) == "done"
    t.open("gate")
    eventually(lambda: (t.dir / "late").exists() and (t.dir / "late").read_text() == "kept\n")


def test_resizing_and_hanging_up(t, terminal):
    terminal.type(f"tessel run sh -c 'trap \"stty size\" WINCH; echo $$ > pid; {until('never')}'\n")
    pid = t.pid_in("pid")
    terminal.resize(77)
    terminal.expect("24 77")
    terminal.hang_up()
    t.await_job(1, "failed")
    assert t.job(1)["signal"] == signal.SIGHUP and not is_alive(pid)


def test_the_daemon_does_not_hold_the_first_callers_pipe(t):
    done = t.bash("tessel run echo hi 7>&1 | cat", stderr=subprocess.STDOUT)
    assert done.stdout == "hi\n"


def test_a_cancelled_run_is_no_success(t):
    client = t.spawn("run", "--shell", f"trap 'exit 0' TERM; echo $$ > pid; {until('never')}")
    t.pid_in("pid")
    t("cancel", 1)
    assert client.wait(PATIENCE) == 125
