"""`tessel top`, as tmux shows it."""
import os
import re
import signal
from contextlib import suppress

import pytest

from harness import FAULTS, ROOT, TEN_CARDS, eventually, is_alive, read_line, until
from terminal import Terminal
from tmux import Tmux

PROJECTS = "projects: {vision: {quota: {gpus: 6}}, speech: {quota: {gpus: 4}}}\n"


class Top(Tmux):
    pid = None

    def open(self, env="", **size):
        self.start(f"sh -c 'echo $$ > top.pid; exec env {env} tessel top 2> top.errors'; "
                   "echo status $?; stty -a; exec sleep 600", **size)
        self.pid = self.tessel.pid_in("top.pid")

    def refresh(self, *patterns):
        self.press("r")
        return self.expect(*patterns)

    def children(self):
        with open(f"/proc/{self.pid}/task/{self.pid}/children") as listing:
            return [int(pid) for pid in listing.read().split()]


@pytest.fixture
def top(bare):
    top = Top(bare)
    yield top
    if is_alive(top.pid):  # first, since a hang-up's SIGCONT can stall the leak check for ever
        with suppress(ProcessLookupError):
            os.kill(top.pid, signal.SIGTERM)
    eventually(lambda: not is_alive(top.pid))
    top.close()
    errors = (bare.dir / "top.errors").read_text()
    assert not any(fault in errors for fault in FAULTS), errors


@pytest.fixture
def busy(bare):
    bare.configure(TEN_CARDS + PROJECTS)
    bare.occupy("-P", "vision", "--gpu-model", 3090, "-g", 4, "-c", 8, "-t", "2h", "--name", "big")
    bare.occupy("-P", "speech", "--gpu-share", 0.5, "-c", 4, "--name", "half")
    bare.sweep("-P", "vision", "--gpu-model", 3090, "--array", "1-50", "--name", "sweep", "true")
    bare("drain", "--gpu", 9)
    return bare


def test_an_empty_machine_invites_and_then_shows_a_job_by_itself(t, top):
    top.open()
    top.expect(r"^CPUs +·{40} +4 free of 4$", "tessel submit sleep 60")
    t.occupy("-c", 3, "--name", "first")
    assert "tessel submit" not in top.expect(r"^> +1  first", r"^CPUs +▒{30}·{10} +1 free of 4")
    top.press("?")
    top.expect("follow its log")
    top.press("q", "q")
    assert "CPUs" not in top.expect("status 0", " icanon", " echo ")


def test_one_glance_at_80_columns_and_other_sizes(busy, top):
    top.open("TERM=xterm-256color")
    top.expect("2 running, 50 waiting", r"^CPUs +▒{12}·{28} +28 free of 40", " 4 free of 10",
               "^0 RTX 3090 24G +▒{8} 1 big", "▒{4}·{4} 2 half 50%", "9!TITAN Xp 12G +×{8} drained",
               r"sweep +vision .*\+4\d .*for 1 GPU", "■ vision  ■ speech")
    cpus = next(line for line in top.capture("-e").splitlines() if "CPUs" in line)
    colours = re.search(r"38;5;(\d+)m▒{8}\x1b\[38;5;(\d+)m▒{4}\x1b", cpus)
    assert colours[1] != colours[2]

    top.resize(40, 18)
    top.expect(r"^0 ▒{4}  ", "28 free", "^> +1  big", "^WAITING", "^q quit")
    top.resize(1, 1)
    top.press("j", "Enter", "q", "?", "q")
    top.resize(150, 40)
    top.expect("NEEDS", r"^> +2  half")
    top.press("j", "Enter")
    top.expect(r"Job 3 waits for 1 GPU \(model 3090\): none free; job 1 holds")


def test_use_shows_inside_allocation_without_colour_or_utf8(bare, top):
    bare.configure("machine: {cpus: 4, mem: 8G}\n" + PROJECTS)
    bare.install_driver("card 40960 8.0 NVIDIA A100\nbusy 0 50\n")
    bare.occupy("-P", "vision", "-g", 1, "--name", "é訓")
    bare.occupy("-P", "speech", "-c", 2)
    top.open("NO_COLOR=1 LANG=C")
    screen = top.expect(r"^0 A100 40G V{4}v{4} 1 \?\?", r"^CPUs +v{10}s{20}\.{10} ",
                        "v vision  s speech +A in use")
    assert screen.isascii() and not re.search(r"\x1b\[(\d+;)*3[0-8]", top.capture("-e"))


def test_names_are_plain_text_and_keep_their_columns(t, top):
    for name in ("<script>\x1b[2J", "訓練" * 10, "e\u0301e\u0301"):
        t.occupy("--name", name)
    top.open()
    top.expect(r"1  <script>\\x1b\[2J {15}[ \d]\ds", r"2  (訓練){6}訓… {3}[ \d]\ds",
               "3  e\u0301e\u0301 {28}[ 0-9][0-9]s")


def test_following_a_log(t, top):
    t.submit("--shell", r"printf '\033]2;title\a\033[2Jred\n10%%\r99%%\r\n'; "
             f"{until('go')}; seq 5000; sleep 600")
    top.open()
    top.expect("^> +1 ")
    top.press("l")
    assert "10%" not in top.expect(r"^\\x1b]2;title\\x07\\x1b\[2Jred\n99%$")
    t.open("go")
    top.expect("^5000\nq back")
    top.press("Home")
    top.expect("\n\n4001$")
    top.press("Escape")
    top.expect("^CPUs")
    assert not top.children()


def test_cancelling_asks_first_and_means_the_job_that_it_named(t, top):
    for _ in range(3):
        t.occupy()
    top.open()
    top.expect("^> +1 ")
    top.press("c")
    top.expect(r"Cancel job 1\? y/n")
    top.press("n", "Down", "c")
    top.expect(r"Cancel job 2\? y/n")
    top.press("y")
    top.expect("cancelled job 2")
    t.await_job(2, "cancelled")
    assert t.states() == ["running", "cancelled", "running"]
    top.refresh("^> +2 .*was cancelled")
    top.press("c")
    top.expect("job 2 has already ended")


def test_it_outlasts_the_daemon_and_never_starts_it_again(t, top):
    t.occupy()
    top.open()
    top.expect("1 running")
    t("daemon", "stop")
    top.expect("the daemon is not running", "^> +1 ")
    top.press("r", "l")
    top.expect("that needs the daemon")
    assert t.daemon_pid() is None
    t.occupy()
    top.refresh("2 running")

    daemon = t.daemon_pid()
    os.kill(daemon, signal.SIGSTOP)
    try:
        top.press("r", "?")
        top.expect("follow its log")
        top.press("C-c")
        eventually(lambda: not is_alive(top.pid))
    finally:
        os.kill(daemon, signal.SIGCONT)


def test_it_ends_with_its_terminal_and_takes_the_log_reader_along(t, top):
    t.occupy()
    top.open("setsid --wait")  # so that no signal tells it
    top.expect("^> +1 ")
    top.press("l")
    reader, = eventually(top.children)
    top.close()
    eventually(lambda: not is_alive(top.pid) and not is_alive(reader))


def test_a_huge_machine_fits(bare, top):
    bare.configure("machine: {cpus: 256, mem: 2T, gpus: [{name: H100, mem: 80G, count: 56}]}")
    bare.occupy("-g", 8)
    top.open()
    screen = top.expect("^CPUs +▒·{39} +255 free of 256", "48 free of 56", "^> +1 ")
    assert len(re.findall(r"\d ▒{4}", screen)) == 8 and len(re.findall(r"\d ·{4}", screen)) == 48


def test_partitions_and_notes_leave_room_for_the_jobs(bare, top):
    bare.configure((ROOT / "examples/partitions.yaml").read_text())
    bare.occupy("--partition", "turing", "-c", 4)
    bare("drain", "pascal")
    top.open()
    top.expect("^ampere CPUs +·+ +16 free of 16", "^turing CPUs +▒+·+ +16 free of 20",
               "^Note: partition pascal is drained", "^> +1  sleep")


def test_reserved_booked_and_drained_cards_are_not_free_here_or_in_status(bare, top):
    bare.configure((ROOT / "examples/partitions.yaml").read_text()
                   + "scheduling: {patience: 0s, max_drain: 1d}")
    bare.occupy("--partition", "ampere", "-g", 3, "-t", "2h")
    bare("edit", bare.occupy("--partition", "ampere", "-g", 4, "-t", "1h"), "--next")
    bare("book", "class", "--gpu-model", 2080, "-g", 2, "--for", "1h")
    bare("drain", "pascal")
    top.open(columns=160, rows=40)
    screen = top.expect(" 3 free of 10", r"\d!RTX 3090 24G +×{8} reserved", "9!TITAN.*×{8} drained",
                        "^pascal CPUs +×+ +0 free of 4")
    assert len(re.findall(r"\d!RTX 2080 Ti 11G +×{8} booked for class", screen)) == 2
    with Terminal(bare, columns=160) as terminal:
        lines = terminal.run("tessel status").splitlines()
    green = [line for line in lines if "\x1b[32m" in line and re.match("GPU|pascal", line)]
    assert [line.split()[-1] for line in green] == ["free"] * 3


def test_a_terminal_that_cannot_be_drawn_on(t, top):
    top.open("TERM=dumb")
    top.expect("status 1")
    assert "tessel status" in read_line(t.dir / "top.errors")


def test_without_a_terminal(t):
    assert "`tessel status`" in t("top", status=1).stderr
    assert t.daemon_pid() is None
    job = t.occupy()
    assert [tile["id"] for tile in t.json("top")["running"]] == [job]
