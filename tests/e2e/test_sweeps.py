"""Many jobs at once, and jobs that follow others."""
import json
import os
import signal

import pytest

from harness import PATIENCE, eventually, read_line, until


def outputs(tessel, ids):
    tessel("wait", ids)
    return [log["text"] for log in tessel.json("logs", ids)]


def test_array(t):
    ids = t.sweep("--array", "0-20:10,7", "sh", "-c", "echo n{}n $TESSEL_TASK $TESSEL_JOB_ID")
    assert ids == "1-4"
    assert outputs(t, ids) == ["n0n 0 1\n", "n10n 10 2\n", "n20n 20 3\n", "n7n 7 4\n"]
    assert (t.job(2)["task"], t.job(2)["command"][2][:9]) == (10, "echo n10n")
    assert t("run", "echo", "{}").stdout == "{}\n"
    assert json.loads(t("submit", "--json", "--array", "1-2", "true").stdout)["ids"] == [6, 7]


def test_an_array_keeps_to_its_limit_through_a_restart(t):
    t.sweep("--array", "1-5%2", "sleep", 600)
    t("hold", 3)
    t.end(1)
    t("release", 3)
    t.kill_daemon()
    assert t.states() == ["cancelled", "running", "pending", "running", "pending"]
    assert t.reason(3) == "array_limit"
    t.end(4)
    assert t.states()[2:] == ["running", "cancelled", "pending"]


@pytest.mark.parametrize("content", [
    b"a b\nc\n", b"a b\r\nc", b"\xef\xbb\xbfa b\nc\n", b"\n \ta b \n\n\nc\t\n\n", b"a b\rc\r"])
def test_each_reads_files_as_people_save_them(t, content):
    (t.dir / "list").write_bytes(content)
    assert outputs(t, t.sweep("--each", "list", "printf", "<%s>", "{}")) == ["<a b>", "<c>"]


@pytest.mark.parametrize("line", ["echo {}", 'echo "{}"', "echo $TESSEL_ITEM"])
def test_lines_stay_text_in_a_shell(t, line):
    items = ["$(touch ran)", "'; touch ran; '", '"; touch ran; " {}']
    ids = t.sweep("--each", "-", "--shell", line, input="\n".join(items))
    assert outputs(t, ids) == [item + "\n" for item in items]
    assert not (t.dir / "ran").exists()


def test_commands_and_output_patterns(t):
    ids = t.sweep("--commands", "-", "-o", "out/{task}-{id}",
                  input="# a comment\necho a | tr a b\n\nexit 3\n")
    t("wait", ids, status=1)
    assert (t.dir / "out/1-1").read_text() == "b\n" and t.job(2)["exit_code"] == 3
    assert t.json("retry", "--state", "failed")["changed"] == [2]


@pytest.mark.parametrize("words, content, part", [
    ("--array 5-1 true", b"", "lower first"),
    ("--array 1..5 true", b"", "1-100"),
    ("--array 1-9%0 true", b"", "after %"),
    ("--array 1-2000000 true", b"", "in parts"),
    ("--array 1-2 -o log true", b"", "{id} or {task}"),
    ("--array 1-2 --each list true", b"a", "only one"),
    ("--each missing true", b"", "No such file"),
    ("--each list true", b"\n\n", "no lines"),
    ("--each list true", "a\n".encode("utf-16"), "UTF-8"),
    ("--each /dev/zero true", b"", "/dev/zero:1: this is UTF-16, compressed or binary"),
    ("--commands list true", b"a", "--each"),
    ("--warn USR1@5m true", b"", "time limit"),
    ("--warn USR1 -t 1h true", b"", "USR1@5m"),
])
def test_bad_sweeps_queue_nothing(t, words, content, part):
    (t.dir / "list").write_bytes(content)
    assert part in t("submit", *words.split(), status=2).stderr
    assert t.jobs() == []


def test_a_chain_waits_through_a_restart(t):
    ids = t.sweep("--array", "1-2", "--shell", until("gate{}"))
    last = t.submit("--after", ids, "true")
    t.open("gate1")
    t("wait", 1)
    t.kill_daemon()
    assert t("why", last).stdout == "job 3 waits for job 2 to end\n"
    client = t.spawn("run", "--after", "last", "echo", "finally")
    t.await_job(4, "pending")
    t.open("gate2")
    assert client.communicate(timeout=PATIENCE)[0] == "finally\n"


def test_a_failure_cancels_what_needed_it_and_retry_mends_the_chain(t):
    t.submit("--hold", "test", "-e", "fixed")
    t.sweep("--after", 1, "--array", "1-2", "true")
    t.submit("--after", 3, "true")
    t.submit("--after-any", 4, "true")
    t("release", 1)
    t("wait", 5)
    assert t.states() == ["failed", "cancelled", "cancelled", "cancelled", "done"]
    assert "job 3, which did not succeed" in t("why", 4).stdout
    assert t.reason(t.submit("--after", 1, "true")) == "dependency_failed"
    assert "job 1" in t("run", "--after", 1, "true", status=125).stderr
    assert "no job 99" in t("submit", "--after", "1-99", "true", status=1).stderr
    assert "retry that too" in t("retry", 4, status=1).stderr
    t.open("fixed")
    t("retry", "1-4")
    t("wait", "1-4")


def test_a_retried_task_follows_a_retried_job_while_its_sibling_runs(t):
    t.finish("--shell", f"test $TESSEL_ATTEMPT = 1 || {{ {until('never')}; }}")
    t.sweep("--after", 1, "--array", "0,600", "sleep", "{}")
    t("wait", 2)
    t("retry", 1, 2)
    assert t.states() == ["running", "pending", "running"]


def test_retries(t):
    lucky = t.submit("--retries", 5, "--shell", "test $TESSEL_ATTEMPT = 3")
    follower = t.finish("--after", lucky, "true")
    assert (follower["state"], t.job(lucky)["attempt"]) == ("done", 3)
    assert t.finish("--retries", 1, "false")["attempt"] == 2
    job = t.occupy("--retries", 5)
    os.kill(t.shim_of(job), signal.SIGKILL)
    eventually(lambda: t.job(job)["attempt"] == 2)
    t.end(job)
    assert (t.state(job), t.job(job)["attempt"]) == ("cancelled", 2)


def test_the_warning_follows_an_edited_limit(t):
    job = t.submit("-t", "2h", "--warn", "USR1@1h", "--shell",
                   f"trap 'echo saving; exit 0' USR1; echo $$ > pid; {until('never')}")
    t.pid_in("pid")
    assert "--warn" in t("edit", job, "-t", "10m", status=1).stderr
    t("edit", job, "-t", "1h1s")
    t("wait", job)
    assert "saving" in t("logs", job).stdout


def test_scratch_is_private_booked_and_removed(bare):
    (bare.dir / "disk").mkdir()
    (bare.dir / "precious").write_text("kept")
    bare.configure(f"machine: {{cpus: 4, scratch: {{dir: '{bare.dir}/disk', size: 3G}}}}")
    bare.submit("--scratch", "2G", "--shell",
                f"mkdir -p $TMPDIR/a/b; ln -s $PWD $TMPDIR/a/link; chmod 500 $TMPDIR/a; "
                f"stat -c %a $TMPDIR > mode; {until('gate')}")
    assert read_line(bare.dir / "mode") == "700"
    lost = bare.occupy("--scratch", "2G")
    assert bare.reason(lost) == "scratch"
    assert "has 3G" in bare("submit", "--scratch", "4G", "true", status=1).stderr
    assert f"{bare.dir}/disk/" in bare("run", "--scratch", "1G", "printenv", "TMPDIR").stdout
    bare.open("gate")
    os.kill(bare.shim_of(lost), signal.SIGKILL)
    bare("wait", "--all", status=1)
    assert list((bare.dir / "disk").iterdir()) == [] and (bare.dir / "precious").exists()


def test_notify(t):
    notify = 'cat > job$TESSEL_JOB_ID; echo $TESSEL_STATE $TESSEL_EXIT_CODE $X > end$TESSEL_JOB_ID'
    t.submit("--notify", notify, "--retries", 1, "sh", "-c", "exit 3", env={"X": "mine"})
    t("cancel", t.sweep("--notify", notify, "--hold", "--array", "1-9", "true"))
    assert read_line(t.dir / "end1") == "failed 3 mine"
    assert json.loads((t.dir / "job1").read_text())["attempt"] == 2
    assert {read_line(t.dir / f"end{job}") for job in range(2, 11)} == {"cancelled"}


def test_a_warning_that_kills_a_shell_leaves_its_program_time_to_save(t):
    (t.dir / "train").write_text(
        f"trap 'trap \"\" TERM; sleep 2.5; touch saved; exit' TERM; echo $$ > pid; {until('no')}")
    job = t.submit("-t", "2h", "--warn", "TERM@1h", "--shell", "sh train; true")
    t.pid_in("pid")
    t("edit", job, "-t", "3601s")
    assert t.outcome(job)["state"] == "failed" and (t.dir / "saved").exists()
