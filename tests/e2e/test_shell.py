"""`tessel shell` and `attach`; tmux and screen within jobs; --port."""
import json
import os
import re
import shutil
import signal
import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest

from harness import TEN_CARDS, eventually, is_alive, read_line, until
from terminal import PROMPT, Terminal
from tmux import Tmux

SMALL = "machine: {cpus: 4, mem: 8G, gpus: []}\n"
BASH = {"SHELL": "/bin/bash"}


@pytest.fixture
def desk(bare):
    """The user's own tmux, as their terminal. The server gets its environment when it starts."""
    (bare.dir / ".bashrc").write_text("PS1='in$TESSEL_JOB_ID> '\n")
    bare.env.update(BASH)
    with closing(Tmux(bare)) as tmux:
        yield tmux


def sit_down(desk):
    desk.start("bash")
    desk.expect("^in>")


def enter(desk, line, *patterns):
    desk.press("-l", line)
    desk.press("Enter")
    return desk.expect(*patterns)


def is_within(t, job, pid):
    """In its cgroups, where there are any, and beneath its shim."""
    procs = [folder / "cgroup.procs" for folder in cgroups_of(t, job)]
    return (all(str(pid) in file.read_text().split() for file in procs)
            and f"TESSEL_JOB_ID={job}\0" in Path(f"/proc/{pid}/environ").read_text())


def cgroups_of(t, job):
    t.shim_of(job)
    has_any = '"cgroup"' in (t.home / "attempts" / f"{job}.1").read_text()
    return [folder for folder in t.cgroups_of(job).values() if folder] if has_any else []


def test_a_shell_outlasts_its_connection_and_the_daemon(ten, desk):
    t = ten
    (t.dir / ".tmux.conf").write_text("set -g remain-on-exit on\nset -g destroy-unattached on\n")
    with Terminal(t) as first:
        first.type("tessel shell -g 2 -t 1h\n")
        first.expect("in1> ")
        first.type("kept=$TESSEL_GPUS; echo cards $kept; echo $TMUX_TMPDIR > folder\n")
        folder = Path(read_line(t.dir / "folder"))
    assert eventually((folder / "attached").exists)  # so it is not given up as forgotten
    cards = ",".join(map(str, t.cards(1)))
    server = int(re.search(r"\d+", os.readlink(folder / "tmux"))[0])
    assert is_within(t, 1, server)
    assert re.search(r"running .* shell, 1 CPU", t("ls").stdout)
    assert "tessel attach 1" in t("show", 1).stdout and not t.job(1)["preemptible"]
    t.kill_daemon()
    # As a cleaner of /tmp that heeds no lock would, a month from now.
    t.execute(["find", folder, "(", "-type", "s", "-o", "-type", "l", ")", "!", "-newermt",
               "next month", "-delete"])

    sit_down(desk)
    enter(desk, "tessel attach 1", f"^cards {cards}$", "job 1, until .* Ctrl-] d detaches")
    assert not t.daemon_pid()
    enter(desk, "echo still $kept; tessel attach 1", f"^still {cards}$", "in job 1 already")
    desk.resize(100, 30)
    eventually(lambda: "29 100" in enter(desk, "stty size"))
    enter(desk, "sh -c 'echo asleep; sleep 600'", "^asleep")
    desk.press("C-c")
    enter(desk, "echo status $?", "^status 130")

    enter(desk, "seq 1000 1100 | less", "^1000$", "^:")
    desk.press("NPage")
    desk.expect("^1040$")
    desk.press("PPage")
    desk.expect("^1000$")
    desk.press("q")
    enter(desk, "seq 200", "^200$")
    desk.press("PPage")
    desk.expect("^160$")
    desk.press("q")
    desk.expect("^200$")

    t("signal", 1, "WINCH")  # which also brings a daemon back
    enter(desk, "tmux -f /dev/null new 'cat -v'", r"\[0\] 0:")
    desk.press("C-b", "C-b", "C-]", "C-]", "Enter")
    desk.expect(r"^\^B\^\]$")
    desk.press("C-]", "d")
    desk.expect("`tessel attach 1` comes back", "^in>")
    enter(desk, "clear; TERM=nosuch tessel attach 1; echo status $?", "set TERM", "^status 125")
    enter(desk, "tessel attach last; echo status $?", r"^\^B\^\]$")
    desk.press("C-d")
    desk.expect("^in1> *$")
    enter(desk, "exit 7", "job 1 failed: exited with status 7", "^status 7")
    assert not is_alive(server) and not folder.exists()
    log = t("logs", 1).stdout
    assert f"\nstill {cards}\n" in log and "\033" not in log and "1040" not in log


def test_a_job_that_ends_as_one_attaches_overwrites_nothing(t, desk):
    t("daemon", "start")
    script = f"echo $TMUX_TMPDIR > folder; {until('gate')}; echo last words"
    t.ask("submit", command=["sh", "-c", script], cwd=str(t.dir), terminal=True,
          context={"env": [f"PATH={t.env['PATH']}"]})
    tmux = Path(read_line(t.dir / "folder").strip()) / "tmux"
    tmux.unlink()
    tmux.write_text(f"#!/bin/sh\ntouch {t.dir}/gate; exit 1\n")
    tmux.chmod(0o755)
    sit_down(desk)
    enter(desk, "seq 3; tessel attach 1; echo status $?", "^1\n2\n3\n+last words\nstatus 0")


def test_the_command_gets_its_arguments_and_its_last_words_stay(t, desk):
    words = [";", "a;", "#{pid}", "#(true)", "", "x\ny", "\udcff", "~", "z" * 50000]
    (t.dir / "words").write_bytes(b"".join(os.fsencode(word) + b"\0" for word in words))
    sit_down(desk)
    enter(desk, r"""mapfile -d '' w < words; tessel shell sh -c 'printf "%s\0" "$@" > got; """
                """echo last words; exit 3' - "${w[@]}"; echo status $?""",
          "^last words\ntessel: job 1 failed: exited with status 3\nstatus 3")
    assert (t.dir / "got").read_bytes() == (t.dir / "words").read_bytes()
    assert t("logs", 1).stdout == "last words\n"
    enter(desk, "clear; tessel shell nosuch; echo status $?", "command not found", "^status 127")

    enter(desk, "clear; stty -g > before; tessel shell; echo status $?; stty -g > after", "^in3>")
    enter(desk, "echo some work", "^some work")
    eventually(lambda: "\nsome work" in t("logs", 3).stdout)
    t("cancel", "--force", 3)
    desk.expect("^some work", "job 3 was cancelled", "^status 137")
    assert read_line(t.dir / "after") == read_line(t.dir / "before")
    assert desk("display", "-p", "#{alternate_on}#{mouse_any_flag}") == "00\n"


def test_ctrl_c_cancels_a_wait_and_a_hang_up_does_not(bare):
    t = bare
    t.configure(SMALL)
    t.occupy("-c", 4)
    with Terminal(t) as terminal:
        terminal.type("tessel shell\n")
        terminal.expect("job 2 waits for .*\n.*Ctrl-C cancels it")
        terminal.type("\x03")
        terminal.expect(PROMPT)
        assert t.state(2) == "cancelled"
        terminal.type("tessel shell\n")
        terminal.expect("job 3 waits")
    with Terminal(t) as terminal:
        terminal.type("tessel attach 3\n")
        terminal.expect("job 3 waits")
        terminal.type("\x03")
        terminal.expect(PROMPT)
        terminal.type("tessel attach 3; echo status $?\n")
        terminal.expect("job 3 waits")
        t.kill_daemon()
        t.end(1)
        terminal.expect("detaches")
        terminal.type("exit\n")
        terminal.expect("status 0")
    assert t.state(3) == "done" and t.job(3)["attach_seconds"] == 1800


def test_a_shell_that_nobody_attaches_to_gives_its_grant_back(t):
    t("status")
    env = [f"{name}={value}" for name, value in t.env.items()]
    t.ask("submit", command=["bash"], cwd=str(t.dir), context={"env": env}, terminal=True,
          attach_seconds=0.5)
    job = t.outcome(1)
    assert job["state"] == "cancelled" and "nobody attached" in job["reason"]["text"]


def test_a_shell_warns_before_it_ends_and_its_programs_can_save(bare, desk):
    t = bare
    t.configure(SMALL + "projects: {guest: {quota: {cpus: 0, mem: 0}}, host: {quota: {cpus: 4}}}\n"
                "preemption: {grace: 1h}\nscheduling: {kill_after: 1h}\n")
    (t.dir / "train.py").write_text(f"""import os, signal, sys, time
def save(*_):
    print("saving")
    os.system({until("saved")!r})
    sys.exit("saved")
signal.signal(signal.SIGTERM, save)
print("training")
time.sleep(600)
""")
    sit_down(desk)
    enter(desk, "tessel shell -P guest --preemptible -c 4 -m 6G; echo status $?", "^in1>")
    short = t.occupy("-P", "host", "-m", "1G")
    desk.expect("this job is being paused")
    with Terminal(t) as terminal:
        terminal.type("tessel attach 1\n")
        terminal.expect("job 1 .*paused")
    t.end(short)
    t.await_job(1, "running")
    enter(desk, f"{sys.executable} train.py", "^training")
    t.occupy("-P", "host", "-m", "4G")
    desk.expect("this job ends within 1h: it was preempted", "^saving")
    t.open("saved")
    desk.expect("^saved\nin1>")
    t("cancel", 1)
    desk.expect("^saved$", "^status 129")
    assert t("logs", 1).stdout.count("this job ends") == 1

    enter(desk, "clear; tessel shell -P host -t 1h; echo status $?", "^in4>")
    t("edit", 4, "-t", "3s")
    desk.expect("time limit in .s; `tessel edit 4 -t", "ends within 1h: it reached its time",
                "job 4 failed.* time limit", "^status 124")


def test_what_a_shell_refuses(t):
    (t.dir / "job.sh").write_text("#!/bin/sh\n#TESSEL -o out\n")
    (t.dir / "bin").mkdir()
    (t.dir / "bin/podman").touch()
    plain = t.occupy()
    assert "needs a terminal" in t("shell", status=125).stderr
    assert "starts at once" in t("shell", "--dry-run").stdout
    with Terminal(t, PATH=f"{t.env['PATH']}:{t.dir}/bin") as terminal:
        for line, answer in [(f"PATH=bin {t.program} shell", "install tmux"),
                             ("TERM=dumb tessel shell", "TERM names no terminal"),
                             ("tessel shell --image x", "tessel run --image"),
                             ("tessel shell --array 1-2", "--array"),
                             ("tessel shell --json", "no --json"),
                             ("tessel shell ./job.sh", "--no-directives"),
                             ("tessel attach", "name one job"),
                             ("tessel attach 99", "99"),
                             (f"tessel attach {plain}", f"tessel exec {plain}"),
                             ("tessel run --port 8888 true", "{port}"),
                             ("tessel run --port --image x --service y true", "drop one")]:
            said = terminal.run(f"{line}; echo status $?")
            assert answer in said and "status 125" in said, said
    assert len(t.jobs()) == 1


def test_only_its_owner_can_attach(shared):
    shared.configure(TEN_CARDS)
    owner, other = shared.as_user(1001), shared.as_user(1002)
    shared("status")

    def become(user):
        uid = user.identity["user"]
        return f"cd {user.dir}; setpriv --reuid {uid} --regid {uid} --clear-groups"

    with Terminal(shared) as terminal:
        terminal.type(f"{become(owner)} tessel shell -g 1\n")
        terminal.expect("detaches")
        terminal.type("echo $TMUX_TMPDIR > folder; id -u > uid\n")
        assert read_line(owner.dir / "uid") == "1001"
    folder = Path(read_line(owner.dir / "folder"))
    assert (folder.stat().st_uid, folder.stat().st_mode & 0o777) == (1001, 0o700)
    with Terminal(shared) as terminal:
        for who in become(other), "":
            assert "only its owner can attach" in terminal.run(f"{who} tessel attach 1")
    assert "/dev/null" in shared("exec", 1, "printenv", "TMUX_TMPDIR").stdout
    os.kill(shared.shim_of(1), signal.SIGKILL)
    assert shared.outcome(1)["reason"]["code"] == "lost" and not folder.exists()


@pytest.mark.parametrize("start", ["tmux new -d", "screen -dm sh -c"])
def test_a_multiplexer_in_a_job_stays_in_it(t, start):
    if not shutil.which(start.split()[0]):
        pytest.skip("it is not installed")
    t.env.update(TMUX_TMPDIR=str(t.dir), SCREENDIR=str(t.dir / "screens"))
    (t.dir / "inner").write_text(f"echo $PPID > $1; {until('gate')}\n")
    (t.dir / "job").write_text(f"""{start} "exec sh inner $1"; {until('gate')}\n""")
    (t.dir / "outer").write_text(
        "echo $PPID > own; tessel submit sh job submit; tessel submit sleep 600\n"
        f"tessel exec 2 sh job exec & tessel run sh job run; {until('gate')}\n")
    t("status")
    try:
        t.bash(f"{start} 'exec sh outer'")
        servers = [t.pid_in(name) for name in ("submit", "exec", "run")]
        assert len({t.pid_in("own"), *servers}) == 4
        assert all(is_within(t, job, pid) for job, pid in enumerate(servers, 1))
        listed = t.bash("tmux ls; screen -ls", status=None).stdout
        assert len(re.findall("windows|Detached", listed)) == 1
        folders = [t("exec", job, "printenv", "TMUX_TMPDIR").stdout.strip() for job in (1, 2, 3)]
        t.end("1-3")
        assert not any(map(is_alive, servers)) and not any(map(os.path.exists, folders))
    finally:
        t.open("gate")


def test_tiny_jobs_share_a_folder_for_sockets_that_goes_with_their_shim(bare):
    bare.configure("machine: {cpus: 1, mem: 8G, gpus: []}\n")
    jobs = bare.sweep("--array", "1-20", "--shell", "echo $TMUX_TMPDIR >> folders")
    bare("wait", jobs)
    folders = set((bare.dir / "folders").read_text().split())
    assert len(folders) < 20
    eventually(lambda: not any(map(os.path.exists, folders)))


def test_a_read_only_tmp_stops_only_shells_and_tmux(bare):
    if os.geteuid():
        pytest.skip("only root can mount")
    bare.configure(SMALL)
    bare.execute(["unshare", "--mount", "sh", "-ec",
                  'mount --bind "$0" "$0"; mount --rbind /tmp /tmp; mount -o remount,bind,ro /tmp; '
                  "tessel daemon start", bare.dir])
    assert bare.finish("sh", "-c", "! tmux new -d")["state"] == "done"
    with Terminal(bare) as terminal:
        assert re.fullmatch("tessel: job 2 failed: .* /tmp, which is full or read-only\n",
                            terminal.run("tessel shell"))


def test_each_job_has_a_port_of_its_own(bare):
    t = bare
    t.configure(SMALL)
    t.sweep("--port", "--array", "1-2", "--shell",
            "port=own; echo {port} $TESSEL_PORT ${port} > {}; sleep 600")
    ports = [int(read_line(t.dir / name).split()[0]) for name in "12"]
    assert read_line(t.dir / "1") == f"{ports[0]} {ports[0]} own" and ports[0] != ports[1]
    t.kill_daemon()
    server = t.json("show", 1)["server"]
    assert (server["port"], server["address"]) == (ports[0], f"127.0.0.1:{ports[0]}")
    assert re.fullmatch(rf"ssh -N -L {ports[0]}:{server['address']} \S+@\S+", server["ssh"])
    assert server["ssh"] in t("show", 1).stdout
    assert t("exec", 1, "printenv", "TESSEL_PORT").stdout == f"{ports[0]}\n"
    with socket.socket(socket.AF_UNIX) as claim, pytest.raises(OSError, match="in use"):
        claim.bind(f"\0tessel-port-{ports[0]}".ljust(108, "\0"))

    # Its next attempt has the same, unless somebody listens there.
    t.end(1)
    assert t.job(1)["server"] is None
    for taken in False, True:
        with socket.socket() as listener:
            if taken:
                listener.bind(("127.0.0.1", ports[0]))
            t("retry", 1)
            assert (eventually(lambda: t.job(1)["server"])["port"] != ports[0]) == taken
            t.end(1)

    done = t("run", "--port", "sh", "-c",
             'echo {port} $TESSEL_PORT; tessel run --port echo "$0"port}', "{")
    outer, variable, inner = done.stdout.split()
    assert outer == variable != inner and f"ssh -N -L {outer}:" in done.stderr and int(inner)
    assert t("run", "echo", "{port}").stdout == "{port}\n"
    nested = t("run", "--port", "tessel", "submit", "--json", "--shell", "echo ${TESSEL_PORT-none}")
    t("wait", json.loads(nested.stdout)["id"])
    assert t("logs", "last").stdout == "none\n"


def test_other_engines_refuse_ports_and_shells(site):
    for words in ["submit", "--port"], ["shell", "--dry-run"]:
        done = site.t(*words, "--on", "cluster", "true", status=None)
        assert done.returncode and "only on this machine" in done.stderr
