"""-H, through real sshds."""
import csv
import json
import os
import pwd
import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from harness import PATIENCE, eventually, is_alive, is_stopped, until
from lab import HOSTS, MACHINE, Member
from terminal import PROMPT

AWKWARD = [b"it's \"so\"\n$HOME `id` \\ !x", b"", b"\xff\xfe", b"-H", b"gpu3:1", b"x" * 100000,
           b"y" * 100000]
SLEEPER = "echo $$ >pid; exec sleep 600"


@pytest.fixture
def me(request):
    member = Member(pwd.getpwnam(getattr(request, "param", "u1")).pw_shell)
    yield member
    member.close()


@pytest.mark.parametrize("me", ["u1", "uzsh", "ufish", "utcsh"], indirect=True)
def test_words_and_streams_arrive_whole_whatever_the_login_does(me):
    for name in (".bashrc", ".zshenv", ".config/fish/config.fish", ".tcshrc"):
        me.write(name, "echo Welcome; printf 'no newline'\n")
    data = os.urandom(5 << 20)
    done = me("-H", "gpu2", "run", "sh", "-c", 'printf "%s\\0" "$@"; cat; hostname >&2; exit 255',
              "sh", *AWKWARD, input=data, text=False, status=255)
    assert done.stdout == b"".join(word + b"\0" for word in AWKWARD) + data
    assert done.stderr == b"gpu2\n"


def test_each_command_takes_a_host_or_an_id_with_one(me):
    name = "it's a \"name\"\nof two lines"
    assert me("submit", "-H", "gpu2", "--hold", "--name", name, "hostname").stdout == "gpu2:1\n"
    assert me.json("show", "gpu2:last")["name"] == name
    assert "`tessel release gpu2:1`" in me("why", "gpu2:1").stdout
    assert me("release", "1", env={"TESSEL_HOST": "gpu2"}).stdout == "released job gpu2:1\n"
    assert me("wait", "--any", "gpu2:1").stdout == "gpu2:1\n"
    assert me("logs", "-f", "gpu2:1").stdout == "gpu2\n"
    assert me("--host=gpu2").stdout.startswith("gpu2 is idle; try `tessel -H gpu2 run")
    sweep = json.loads(me("-Hgpu2", "submit", "--json", "--array", "1-2", "--after", "gpu2:1",
                          "sleep", "600").stdout)
    assert (sweep["host"], sweep["ref"], sweep["ids"]) == ("gpu2", "gpu2:2-3", [2, 3])
    eventually(lambda: me.states_on("gpu2") == ["done", "running", "running"])
    assert me("exec", "gpu2:2_2", "printenv", "TESSEL_JOB_ID").stdout == "3\n"
    me("signal", "gpu2:2_[1,2]", "KILL")
    me("wait", "gpu2:2", status=128 + signal.SIGKILL)
    assert json.loads(me("show", "gpu2:9", "--json", status=1).stderr)["error"]["code"] == \
        "not_found"
    assert me("-H", "gpu2", "--version").stdout == me("--version").stdout
    assert me("-H", "gpu2", "slurm", "sbatch", "--parsable", input="#!/bin/sh\n").stdout == "4\n"
    sbatch = me.rig / "prefix/libexec/tessel/slurm/sbatch"
    assert me.execute([sbatch], input="#!/bin/sh\n", env={"TESSEL_HOST": "gpu2"}).stdout == \
        "Submitted batch job 5\n"
    assert not me.state_of("desk").exists()


def test_the_users_ssh_configuration_holds(me):
    me.ssh_config("Host alias\nHostName gpu3\nRequestTTY force\nRemoteCommand tmux\n"
                  "ControlMaster auto\nControlPath ~/master\nControlPersist 60\n"
                  "Host inner\nHostName localhost\nProxyJump gpu1\n")
    assert me("-H", "inner", "run", "hostname").stdout == "gpu1\n"
    assert me("-H", "alias", "submit", "true").stdout == "alias:1\n"
    assert (me.dir / "master").is_socket()
    with me.terminal() as terminal:
        terminal.type("tessel -H alias run sh -c 'trap \"echo caught; exit 3\" INT; echo on; "
                      f"{until('never')}' </dev/null\n")
        terminal.expect("on\r\n")
        terminal.type("\x03")
        assert "caught" in terminal.expect(PROMPT)
        assert terminal.run("echo $?") == "3\n"
    me.execute(["ssh", "-O", "exit", "alias"])
    me.dir.chmod(0o755)
    assert me("-H", "u2@gpu1", "run", "sh", "-c", "echo $USER $HOME $PWD"
              ).stdout == f"u2 {me.rig}/home/u2 {me.dir}\n"


def test_a_job_takes_its_folder_environment_and_umask(me):
    me.write(".bashrc", "export TESSEL_HOST=gpu1 ONLY_THERE=1\n")
    folder = me.write("a b/seeds", "").parent
    env = {"SECRET": "hunter2\n'", "TESSEL_HOST": "gpu2", "DISPLAY": ":0", "TMUX": "x",
           "SSH_CONNECTION": "here", "XDG_RUNTIME_DIR": "/run/here", "TESSEL_HOME": "/nowhere",
           "CUDA_VISIBLE_DEVICES": "7", "TESSEL_PORT": "1", "TMPDIR": "/nowhere"}
    script = "pwd; umask; cat /proc/*/cmdline 2>&- | grep -ac 'hunter[2]'; env -0"
    job = me("submit", "sh", "-c", script, cwd=folder, env=env, umask=0o027).stdout.strip()
    for output in (me("logs", "-f", job).stdout,
                   me("run", "sh", "-c", script, cwd=folder, env=env, umask=0o027).stdout):
        *lines, variables = output.split("\n", 3)
        got = dict(variable.split("=", 1) for variable in variables.split("\0")[:-1])
        assert lines == [str(folder), "0027", "0"]
        assert [name for name in env if got.get(name) == env[name]] == ["SECRET"]
        assert not got.keys() & {"TESSEL_HOST", "ONLY_THERE"}
    assert me("run", "sh", "-c", "hostname; echo ${TESSEL_HOST-none}",
              env={"TESSEL_HOST": "desk"}).stdout == "desk\nnone\n"


def test_a_laptop_shares_nothing(me):
    me.write(".bashrc", "export THERE=1\n")
    me.write("project/list", "far\n")
    laptop = Path(f"/srv/laptop{me.uid}")
    laptop.mkdir()
    (laptop / "list").write_bytes(b"echo \xff\necho b\n")
    there = {"cwd": laptop, "env": {"HOME": str(laptop), "TESSEL_HOST": "gpu2", "HERE": "1",
                                    "TZ": "XXX-9"}}
    for how, status in (("submit", 2), ("run", 125)):
        assert re.search(f"no folder {laptop} on gpu2.*--chdir",
                         me(how, "true", status=status, **there).stderr)
    assert me("run", "--chdir", "project", "sh", "-c", "pwd; echo $THERE-$HERE", **there).stdout \
        == f"{me.dir}/project\n1-\n"
    held = ["submit", "--hold", "--chdir", "project"]
    assert me(*held, "--commands", laptop / "list", **there).stdout == "gpu2:2-3\n"
    me(*held, "--each", "list", "echo", "{}", **there)
    me(*held, "--each", "-", "--begin", "2099-01-01 9:00", "echo", "{}", input="piped\n", **there)
    jobs = me.json("ls", "2-5", **there)
    assert [job["item"] for job in jobs] == [{"base64": "ZWNobyD/"}, "echo b", "far", "piped"]
    assert jobs[0]["name"] == "list" and jobs[3]["begin_at"].startswith("2099-01-01T00:00")

    # Each machine has its own /srv, and all have the same inode.
    assert me.execute(["ssh", "gpu2", "stat -c %i /srv"]).stdout == f"{os.stat('/srv').st_ino}\n"
    for home, seen in ((laptop, "1-\n"), (me.dir, "-1\n")):
        done = me("run", "sh", "-c", "echo $THERE-$HERE", cwd="/srv",
                  env=there["env"] | {"HOME": str(home)})
        assert done.stdout == seen and "gpu2 has a /srv of its own" in done.stderr


def test_pipes_and_loops_work_as_here(me):
    me.write("lines", "a\nb\n")
    assert me.bash("tessel -H gpu2 run yes | head -1; echo ${PIPESTATUS[0]}").stdout == "y\n141\n"
    assert me.bash("tessel -H gpu2 run sh -c 'for i in 1 2 3; do echo o; echo e >&2; done' 2>&1"
                   ).stdout == "o\ne\n" * 3
    assert me.bash("cat lines | while read x; do tessel -H gpu2 submit echo $x; done; "
                   "loop() { while read x; do tessel -H gpu2 run echo $x; done; }; "
                   "loop <lines; cat lines | loop").stdout == "gpu2:3\ngpu2:4\n" + "a\nb\n" * 2
    assert "would be lost" in me.bash("tessel -H gpu2 submit sort <lines", status=2).stderr
    assert "cannot write" in me.bash("tessel -H gpu2 ls >/dev/full", status=1).stderr


def test_signals_reach_the_job_and_nothing_is_left_behind(me):
    client = me.spawn("-H", "gpu2", "run", "sh", "-c",
                      f"trap 'echo usr1' USR1; trap 'exit 7' TERM; echo on; {until('never')}")
    assert client.stdout.readline() == "on\n"
    client.send_signal(signal.SIGUSR1)
    assert client.stdout.readline() == "usr1\n"
    client.terminate()
    assert client.wait(PATIENCE) == 7
    for number in (signal.SIGINT, signal.SIGKILL):
        client = me.spawn("-H", "gpu2", "run", "sh", "-c", SLEEPER)
        pid = me.pid_in("pid")
        (me.dir / "pid").unlink()
        client.send_signal(number)
        assert client.wait(PATIENCE) == -number
        eventually(lambda: not is_alive(pid))
    job = me("-H", "gpu2", "submit", "sh", "-c", "echo on; exec sleep 600").stdout.strip()
    client = me.spawn("logs", "-f", job)
    assert client.stdout.readline() == "on\n"
    client.send_signal(signal.SIGINT)
    assert client.wait(PATIENCE) == -signal.SIGINT
    eventually(lambda: subprocess.run(["pgrep", "-u", str(me.uid), "-f", "far-end"]).returncode)
    eventually(lambda: me.states_on("gpu2") == ["failed"] * 3 + ["running"])


def test_a_terminal_is_the_commands_own(me):
    with me.terminal(columns=60) as terminal:
        assert terminal.run("tessel -H gpu2 run sh -c 'test -t 0 -a -t 1 && stty size; "
                            "echo apart >&2' 2>errors") == "24 60\n"
        assert (me.dir / "errors").read_text() == "apart\n"
        assert "\033[" not in terminal.run("tessel -H gpu2 ls | cat")
        table = terminal.run("tessel -H gpu2 ls")
        assert "\033[32m" in table
        assert max(map(len, re.sub("\033\\[[0-9]*m", "", table).splitlines())) <= 60

        terminal.type("tessel -H gpu2 run sh -c 'echo $$ >pid; echo on; while read x; do "
                      "stty size; done'\n")
        terminal.expect("on\r\n")
        terminal.resize(70)
        eventually(lambda: terminal.type("\n") or terminal.expect(r"24 \d0").endswith("70"))
        terminal.type("\x1a")
        assert "Stopped" in terminal.expect(PROMPT) and is_stopped(me.pid_in("pid"))
        terminal.type("fg\n")
        eventually(lambda: not is_stopped(me.pid_in("pid")))
        terminal.type("\x03")
        terminal.expect(PROMPT)
        assert terminal.run("echo $?") == "130\n"

        terminal.type("bash -c 'for i in 1 2; do tessel -H gpu2 run sh -c \"echo on; exec sleep "
                      "600\"; done'\n")
        terminal.expect("on\r\n")
        terminal.type("\x03")
        terminal.expect(PROMPT)
        assert "behind" in terminal.run("tessel -H gpu2 run echo behind & wait")
        terminal.type("tessel -H gpu2 run cat | tr a-z A-Z\nline\n\x04")
        assert terminal.expect(PROMPT) == "LINE\n" + PROMPT

        terminal.type("tessel -H gpu2 top\n")
        terminal.expect("3090")
        terminal.type("q")
        terminal.expect(PROMPT)
        (me.dir / "pid").unlink()
        terminal.type(f"tessel -H gpu2 run sh -c '{SLEEPER}'\n")
        pid = me.pid_in("pid")
    eventually(lambda: not is_alive(pid))


def test_a_shell_outlasts_its_connection(me):
    line = me.line_to("gpu2", "alias")
    me.configure("hosts: [alias]\n")
    with me.terminal(columns=150) as terminal:
        terminal.type("tessel -H any shell -g 1 --port env PS1=in: sh\n")
        terminal.expect("in:")
        terminal.type("x=$(hostname)-kept; echo $x\n")
        terminal.expect("gpu2-kept")
        eventually(lambda: re.search(r"ssh -N -L \S+ alias\n", me("logs", "alias:1").stdout))
        line.cut()
        assert "\033[?1049l" in terminal.expect("the shell goes on")
        terminal.expect(PROMPT)
        terminal.type("tessel attach alias:1\n")
        terminal.expect("gpu2-kept")
        terminal.type("exit ${#x}\n")
        assert "job alias:1 failed" in terminal.expect(PROMPT)
        assert terminal.run("echo $?") == "9\n"


def test_web_has_its_port_forwarded(me):
    client = me.spawn("-H", "gpu2", "web", "--json")
    url = json.loads(client.stdout.readline())["url"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=\w+", url)
    assert b"tessel_" in opener.open(url.replace("/?", "/metrics?")).read()
    with pytest.raises(urllib.error.HTTPError):
        opener.open(url.split("?")[0] + "metrics")
    me("-H", "gpu2", "submit", "--hold", "true")
    site, token = url.split("?token=")
    opener.open(urllib.request.Request(f"{site}api/own/1/cancel", b"",
                                       {"Authorization": f"Bearer {token}"}))
    assert me.states_on("gpu2") == ["cancelled"] and not me.state_of("desk").exists()
    client.terminate()
    eventually(lambda: subprocess.run(["pgrep", "-u", str(me.uid), "tessel-web"]).returncode)


def test_one_command_takes_the_jobs_of_several_hosts(me):
    ids = [me("submit", "-H", host, "sleep", "600").stdout.strip() for host in ("desk", "gpu1")]
    ids.append(me("submit", "-H", "gpu2", "sh", "-c", "exit 3").stdout.strip())
    assert ids == ["desk:1", "gpu1:1", "gpu2:1"]
    assert me("wait", "--any", *ids, status=3).stdout == "gpu2:1\n"
    me("wait", "--timeout", "1ms", "1,gpu2:1", status=75)
    assert me("ls", "--columns", "id", *ids).stdout.split() == ["ID", *ids]
    assert [job["ref"] for job in me.json("show", "1", "gpu2:1")] == ["desk:1", "gpu2:1"]
    assert me("cancel", "1", "gpu1:last").stdout == "cancelled job desk:1\ncancelled job gpu1:1\n"
    assert "gpu2: job 1 failed" in me("wait", *ids, status=1).stderr
    assert me("submit", "--after-any", "desk:1", "true").stdout == "2\n"
    assert me.json("-H", "desk", "book") == me.json("book")


def test_all_gives_one_status_ls_and_report(me):
    me.configure(f"hosts: {HOSTS}\nprices: {{cpu: 3600, currency: EUR}}\n")
    me("-H", "gpu1", "run", "-c", "1", "true")
    me("-H", "gpu3", "run", "-c", "2", "sleep", "0.1")
    own = [me.json("-H", host, "report", "--by", "user")["total"] for host in ("gpu1", "gpu3")]
    report = me.json("-H", "all", "report", "--by", "user,year")
    [row] = report["rows"]
    for total in (row, report["total"]):
        assert total["jobs"] == 2 and total["cost"] > 0
        assert total["cost"] == pytest.approx(sum(it["cost"] for it in own))
        assert total["used"]["mem_peak"] == max(it["used"]["mem_peak"] for it in own)
        assert total["efficiency"]["cpus"] == pytest.approx(
            sum(it["used"]["cpu_seconds"] for it in own) /
            sum(it["allocated"]["cpu_seconds"] for it in own), abs=2e-4)
    assert (row["host"], report["currency"], report["missing"]) == ("gpu1,gpu3", "EUR", [])
    rows = csv.DictReader(me("-H", "all", "report", "--csv").stdout.splitlines())
    assert sorted((it["host"], it["job"]) for it in rows) == [("gpu1", "gpu1:1"),
                                                              ("gpu3", "gpu3:1")]
    assert "1 row with less waste is left out" in me("-H", "all", "report", "-n", "1").stderr
    me.configure(f"hosts: {HOSTS}\nprices: {{cpu: 3600, currency: USD}}\n")
    me("-H", "gpu3", "config", "reload")
    mixed = me("-H", "all", "report", status=1)
    assert "gpu3 has another prices.currency" in mixed.stderr and not mixed.stdout

    me("-H", "gpu2", "submit", "-g", "1", "sleep", "600")
    assert [job["ref"] for job in me.json("ls", "-H", "all")] == ["gpu1:1", "gpu2:1", "gpu3:1"]
    text = me("-H", "all").stdout
    assert re.search(r"gpu2 +1 +0 .* 1 of 2: 1 RTX 3090", text) and "gpu2:1" in text


def test_a_host_that_is_down_or_hangs_is_named(me):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        me.ssh_config(f"Host mute\nHostName 127.0.0.1\nPort {mute.getsockname()[1]}\n"
                      "Host down\nHostName gpu1\nPort 23\n"
                      "Host stranger\nHostName gpu1\nGlobalKnownHostsFile none\n"
                      "Host behind\nProxyJump stranger\n")
        me.write(".bashrc", "[ $HOSTNAME != gpu3 ] || cat >/dev/null\n")
        failing = ["mute", "down", "stranger", "behind", "gpu2", "gpu3"]
        me.configure(f"hosts: {['desk', *failing]}\n")
        me("daemon", "start")
        stuck = me.json("-H", "gpu2", "daemon", "start")["pid"]
        os.kill(stuck, signal.SIGSTOP)

        def ask():
            """On a loaded machine, even the sound host may be too slow."""
            said = terminal.run("tessel -H all status --json >status; echo $?")
            status = json.loads((me.dir / "status").read_text())
            return status["hosts"] and (said, status)

        try:
            with me.terminal(TESSEL_HOST_TIMEOUT="") as terminal:
                said, status = eventually(ask)
        finally:
            os.kill(stuck, signal.SIGCONT)
        assert "mute does not answer" in me("-H", "mute", "ls", status=69,
                                            env={"TESSEL_HOST_TIMEOUT": "100ms"}).stderr
    assert [it["host"] for it in status["hosts"]] == ["desk"]
    assert [it["host"] for it in status["missing"]] == failing
    assert re.search(r'"unreachable".*\n69\n$', said)
    assert all(it["text"] in said for it in status["missing"])
    assert "Connection refused" in me("-H", "down", "run", "true", status=125).stderr
    with me.terminal() as terminal:
        terminal.type("tessel -H stranger run hostname\n")
        terminal.expect("yes/no")
        terminal.type("yes\n")
        terminal.expect("gpu1\r\n" + PROMPT)


def test_any_goes_where_the_job_would_start_first(me):
    me.configure(f"hosts: {[*HOSTS, 'gone']}\n")
    me.ssh_config("Host gone\nHostName gpu1\nPort 23\n")
    for host, limit in (("gpu1", "3h"), ("gpu2", "1h")):
        me("-H", host, "submit", "-g", "2", "-t", limit, "sleep", "600")
    done = me("submit", "-H", "any", "-g", "2", "-t", "2h", "--each", "-", "sleep", "{}",
              input="600\n")
    assert done.stdout == "gpu3:1\n"
    assert "chose gpu3" in done.stderr and "cannot reach gone" in done.stderr
    assert me("-H", "any", "submit", "-g", "1", "true").stdout == "gpu2:2\n"
    refusal = me("-H", "any", "submit", "-g", "3", "true", status=1).stderr
    assert all(re.search(f"{host}: .*3 GPUs", refusal) for host in HOSTS), refusal
    assert me("-H", "any", "run", "hostname").stdout == "gpu1\n"
    assert [len(me.jobs_on(host)) for host in HOSTS] == [2, 2, 1]


def test_a_cut_at_any_step_makes_one_job_or_says_that_it_made_none(me):
    line = me.line_to("gpu2")
    me("-H", "gpu2", "daemon", "start")
    made, repeats, step = [], [], 0
    for _ in range(300):
        line.plan(step)
        done = me("-H", "gpu2", "submit", "--hold", "--name", step, "true", status=None)
        if done.returncode == 0:
            made.append(str(step))
            assert done.stdout == f"gpu2:{len(made)}\n"
        else:
            assert done.returncode == 69 and "nothing was submitted" in done.stderr
        repeats += [step] * ("trying again" in done.stderr)
        if repeats and not line.was_cut:
            break
        # How the bytes fall into pieces varies, so a round may miss the submission itself.
        step = step + 1 if line.was_cut else 0
    assert [job["name"] for job in me.jobs_on("gpu2")] == made
    assert repeats and "0" not in made


def test_a_line_that_stays_down_leaves_a_way_to_be_sure(me):
    """The list is read from a pipe there, which holds the submission until the line is cut."""
    line = me.line_to("gpu2")
    me.execute(["mkfifo", "list"])
    words = ["--chdir", ".", "--each", "list", "echo", "{}"]
    client = me.spawn("-H", "gpu2", "submit", *words)
    with open(me.dir / "list", "w"):
        line.plan(None, stays_down=True)
        line.cut()
        assert client.wait(PATIENCE) == 69
    again = re.search("may have been submitted.*`(.*)`", client.stderr.read())[1].split()
    line.plan(None)
    (me.dir / "list").unlink()
    me.write("list", "a\n")
    first, second = (me("submit", *again, *words) for _ in range(2))
    assert first.stdout == second.stdout == "gpu2:1\n"
    assert "job gpu2:1 was already submitted" in second.stderr

    client = me.spawn("-H", "gpu2", "submit", "--wait", "sh", "-c", until("go"))
    assert client.stdout.readline() == "gpu2:2\n"
    line.cut()
    me.open("go")
    assert (client.wait(PATIENCE), client.stdout.read(), len(me.jobs_on("gpu2"))) == (0, "", 2)

    client = me.spawn("-H", "gpu2", "run", "sh", "-c", SLEEPER)
    pid = me.pid_in("pid")
    line.cut()
    assert client.wait(PATIENCE) == 125 and "which ends the job" in client.stderr.read()
    eventually(lambda: not is_alive(pid))


def test_a_host_with_another_release_or_none_says_so(me):
    """The stand-ins answer as 0.1.0 does, and as a release with another link would."""
    me.write(".bashrc", "PATH=~/path:/usr/bin:/bin\n")
    stand_in = me.write("path/tessel", '#!/bin/sh\n[ "$1" = --version ] && exec echo tessel 0.1.0\n'
                        "echo \"tessel: '$1' must come after a command\" >&2; exit 2\n")
    stand_in.chmod(0o755)
    assert me("-H", "gpu2", "ls", status=69).stderr.startswith(
        "tessel: gpu2 has tessel 0.1.0, which is too old")
    stand_in.write_text("#!/bin/sh\necho; echo tessel-far-end 2 9.0.0; cat\n")
    error = json.loads(me("-H", "gpu2", "ls", "--json", status=69).stderr)["error"]
    assert error["code"] == "unreachable" and "has tessel 9.0.0, whose -H" in error["text"]

    # This copy is on desk alone, and gpu3's is hidden from this user.
    alone = Path(f"/srv/alone{me.uid}")
    subprocess.run(["cp", "-a", me.rig / "prefix", alone], check=True)
    stand_in.unlink()
    folder = me.rig / "hosts/gpu3/bin"
    os.chown(folder, me.uid, 0)
    folder.chmod(0o055)
    try:
        assert me("-H", "gpu3", "run", "hostname").stdout == "gpu3\n"
        words = [alone / "bin/tessel", "-H", "gpu3", "ls"]
        assert "gpu3 has no tessel" in me.execute(words, status=69).stderr
        me.bash(f"mkdir -p .local/bin && ln -s {me.program} .local/bin")
        me.execute(words)
    finally:
        os.chown(folder, 0, 0)
        folder.chmod(0o755)


def test_what_cannot_work_is_refused_before_any_connection(me):
    no_ssh = {"PATH": "/nowhere"}
    for line, cause in (("-H -oProxyCommand=id ls", "no host's name"),
                        ("show a;b:1", "no host's name"),
                        ("-H all cancel --all", "name one host"),
                        ("-H all ls 4", "needs a host"),
                        ("-H any ls", "is for submit"),
                        ("-H any submit --key k true", "may choose another"),
                        ("-H any submit --after 4 true", "needs a host"),
                        ("submit --after gpu2:4 true", "add `-H gpu2`"),
                        ("-H gpu1 submit --after 3,gpu2:4 true", "own queue"),
                        ("logs -f gpu1:1 gpu2:1", "one host"),
                        ("-H gpu1 ls -H gpu2", "given twice"),
                        ("-H", "needs a value")):
        assert cause in me(*line.split(), env=no_ssh, status=2).stderr, line
    assert "install OpenSSH" in me("-H", "gpu2", "ls", env=no_ssh, status=69).stderr
    for words, offered in ((["-H", "g"], HOSTS), (["ls", "--host", "al"], ["all"]),
                           (["-H", "gpu2", "stat"], ["status"]),
                           (["-H", "gpu2", "ls", "--ta"], ["--tag"])):
        lines = me("completion", "words", "--", *words).stdout.splitlines()
        assert [line.split("\t")[0] for line in lines] == ["words", *offered]
    me.write(".config/tessel/config.yaml", MACHINE)
    assert "put `hosts: " in me("-H", "all", status=2).stderr
