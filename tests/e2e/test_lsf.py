"""LSF's faults, overflow and lent identities, against the fake."""
import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from harness import eventually, read_line, until
from sites import LSF, Site

COUNTED = ["--shell", "echo ran >> runs"]


def runs(site):
    site.await_cleared()
    return (site.t.dir / "runs").read_text().count("ran")


def await_polls(lsf, count=3):
    before = lsf.count("bjobs")
    eventually(lambda: lsf.count("bjobs") >= before + count)


@pytest.mark.parametrize("unit", ["KB", "GB"])
def test_what_bsub_is_given(site, unit):
    site.lsf.unit, site.lsf.banner = unit, "Welcome! Job <1> is old.\n[notice] {maintenance}\n"
    site.finish("-g", 2, "-m", "1.5G", "true", env={"BSUB_QUIET": "1", "BSUB_STDERR": "1"})
    assert site.finish("true")["state"] == "done"
    with_gpus, plain = site.lsf.jobs
    assert with_gpus.words[-2:] == ["-gpu", "num=2:j_exclusive=yes"] and "-gpu" not in plain.words
    assert with_gpus.mem_limit == 1536 << 20 and site.t.job(1)["remote"]["id"] == "4711"


@pytest.mark.parametrize("per_task", [False, True])
def test_a_job_reserves_what_it_asked_for(site, per_task):
    site.lsf.reserves_per_task = per_task
    jobs = site.t.sweep("--on", "cluster", "--array", "1-3", "-c", 16, "-m", "64G", "--scratch",
                        "16G", "--use", "matlab=2", "true")
    site.id_of(3)
    for job in site.lsf.jobs:
        assert job.reserved == {"mem": 64 << 30, "tmp": 16 << 30, "matlab": 2}
        assert job.mem_limit == 64 << 30
    site.t("wait", jobs)


def test_how_memory_is_reserved_is_never_guessed(site):
    lsf, needs = site.lsf, ["-c", 16, "-m", "64G", "true"]
    lsf.reserves_per_task = True
    site.configure(timeout="300ms")
    lsf.up.clear()
    job = site.submit(*needs)
    site.await_why(job, "bparams gave no answer")
    site.configure()
    lsf.up.set()
    site.t("wait", job)
    (lsf.bin / "bparams").unlink()
    reason = site.finish(*needs)["reason"]
    assert reason["code"] == "start_failed" and "`rusage_per`" in reason["text"]
    assert site.finish("-m", "1G", "true")["state"] == "done"
    site.configure(rusage_per="task")
    assert site.finish(*needs)["state"] == "done"
    assert {it.reserved["mem"] for it in lsf.jobs} == {64 << 30, 1 << 30}


def test_the_overhead_gives_way_to_a_queues_limit(site):
    site.configure(extra_arguments=["-q", "short"])
    assert [site.finish("-t", time, *COUNTED)["state"] for time in ("50m", "1h")] == ["done"] * 2
    reason = site.finish("-t", "61m", *COUNTED)["reason"]
    assert reason["code"] == "start_failed" and "RUNLIMIT" in reason["text"]
    assert [job.options["-W"] for job in site.lsf.jobs] == ["55", "60"] and runs(site) == 2


def test_a_lost_reply_is_adopted(site):
    site.configure(settle="1m")
    site.lsf.lost_replies = 1
    assert site.finish(*COUNTED)["state"] == "done" and runs(site) == len(site.lsf.jobs) == 1


def test_a_copy_that_shows_late_does_not_run_too(site):
    lsf = site.lsf
    lsf.slots, lsf.lost_replies, lsf.hides_new_jobs = 0, 1, True
    job = site.submit(*COUNTED)
    eventually(lambda: len(lsf.jobs) == 2)
    for copy in lsf.jobs:
        copy.visible = True
    lsf.dispatch(8)
    site.t("wait", job)
    eventually(lambda: all(copy.ended_at for copy in lsf.jobs))
    assert runs(site) == 1


def test_a_job_that_shows_late_is_not_lost(site):
    site.configure(settle="1m")
    site.lsf.slots, site.lsf.hides_new_jobs = 0, True
    job = site.submit(*COUNTED)
    await_polls(site.lsf)
    site.lsf.jobs[0].visible = True
    site.lsf.dispatch(8)
    site.t("wait", job)
    assert runs(site) == 1


@pytest.mark.parametrize("accepted", [False, True])
def test_a_submission_that_hangs(site, accepted):
    site.configure(timeout="1s")
    site.lsf.accepts_for_the_dead = accepted
    site.lsf.up.clear()
    job = site.submit(*COUNTED)
    site.await_why(job, "no answer within 1s")
    assert site.t.finish("true")["state"] == "done" and "cluster" in site.t("status").stdout
    site.lsf.up.set()
    site.t("wait", job)
    assert runs(site) == 1


def test_an_outage_changes_no_state_and_hides_no_end(site):
    site.configure(timeout="300ms")
    job = site.hold("exit 5")
    site.lsf.up.clear()
    await_polls(site.lsf)
    assert site.t.state(job) == "running"
    site.t.open("gate")
    site.t("wait", job, status=5)


def test_a_full_queue_is_tried_again(site):
    site.lsf.thresholds = 2
    assert site.finish(*COUNTED)["state"] == "done" and runs(site) == 1


def test_a_passing_refusal_is_quoted_until_the_next_try_and_is_no_outage(site):
    site.configure(settle="1h")
    site.lsf.thresholds = 1
    refused = site.submit("true")
    site.await_why(refused, "threshold reached")
    await_polls(site.lsf)
    assert "threshold reached" in site.t("why", refused).stdout
    site.configure(poll_interval="1h")
    site.lsf.thresholds = 1000
    site.await_why(site.submit("true"), "threshold reached")
    assert "cluster holds up the jobs of" in site.t("status").stdout
    site.configure()


@pytest.mark.parametrize("switch", [{"clean_period": 0}, {"drops_exit_codes": True}])
@pytest.mark.parametrize("status", [9, 137])
def test_the_true_status_is_kept(site, switch, status):
    vars(site.lsf).update(switch)
    assert site.finish("sh", "-c", f"exit {status}")["exit_code"] == status


@pytest.mark.parametrize("switch", [{"clean_period": 0}, {"drops_exit_codes": True}])
def test_a_job_that_vanishes_is_lost(site, switch):
    job = site.hold()
    vars(site.lsf).update(switch)
    site.lsf.jobs[0].signal(signal.SIGKILL)
    ended = site.t.outcome(job)
    assert (ended["state"], ended["exit_code"], ended["reason"]["code"]) == ("failed", None, "lost")
    assert len(site.lsf.jobs) == 1


@pytest.mark.parametrize("reason, code", [("TERM_MEMLIMIT", "out_of_memory"),
                                          ("TERM_RUNLIMIT", "time_limit"),
                                          ("TERM_PREEMPT", "lost")])
def test_the_engines_verdict(site, reason, code):
    job = site.hold()
    site.lsf.kill(site.lsf.jobs[0], f"{reason}: job killed")
    assert site.t.outcome(job)["reason"]["code"] == code and reason in site.t("why", job).stdout


@pytest.mark.parametrize("slots", [8, 0])
def test_a_requeued_job_is_lost(site, slots):
    job = site.hold()
    site.lsf.slots = slots
    site.lsf.requeue(site.lsf.jobs[0])
    ended = site.t.outcome(job)
    assert (ended["exit_code"], ended["reason"]["code"]) == (None, "lost")
    assert "was restarted" in ended["reason"]["text"] and site.t("logs", job).stdout == "begun\n"
    eventually(lambda: site.lsf.jobs[0].state == "EXIT")


def test_states_that_are_not_an_end(site):
    job = site.hold()
    for there, here in [("SSUSP", "paused"), ("UNKWN", "running"), ("ZOMBI", "running")]:
        site.lsf.jobs[0].state = there
        await_polls(site.lsf)
        assert site.t.state(job) == here


def test_a_reused_id_is_neither_believed_nor_killed(site):
    lsf = site.lsf
    lsf.slots = 0
    job = site.submit("true")
    lsf.next_id = int(site.id_of(job))
    lsf.jobs.clear()
    site.ask("bsub", "-J", "other", input="sleep 600")
    site.t("cancel", job)
    site.t.outcome(job)
    site.await_cleared()
    assert [it.state for it in lsf.jobs] == ["PEND"]


def test_a_slow_kill_is_repeated_across_a_restart(site):
    job = site.hold()
    site.lsf.kills_slowly = True
    site.t("cancel", job)
    eventually(lambda: site.lsf.count("bkill") > 1)
    site.t.kill_daemon()
    assert (site.t.state(job), site.t.reason(job)) == ("running", "stopping")
    site.lsf.kills_slowly = False
    assert site.t.outcome(job)["state"] == "cancelled"


def test_retries_and_output_files(site):
    job = site.finish("--retries", 1, "-o", "out/{id}.txt", "--shell",
                      "echo $TESSEL_ATTEMPT; [ $TESSEL_ATTEMPT = 2 ]")
    assert (job["state"], job["attempt"]) == ("done", 2)
    assert (site.t.dir / "out/1.txt").read_text() == site.t("logs", 1).stdout == "1\n2\n"
    site.t("retry", 1)
    site.t.outcome(1)
    assert len(site.lsf.jobs) > 2


def test_a_missing_command_is_named(site):
    job = site.finish("true", env={"PATH": "/usr/bin:/bin"})
    assert job["reason"]["code"] == "start_failed" and "cannot run bsub" in job["reason"]["text"]
    assert site.finish("true")["state"] == "done" and "not answer" not in site.t("status").stdout
    assert len(os.listdir(site.t.home / "spool")) == 1


def test_each_job_is_followed_where_it_was_sent(site):
    first = site.hold()
    with closing(LSF(site.t.dir / "other")) as other:
        second = site.submit("--shell", until("gate"), env={"PATH": f"{other.bin}:/usr/bin:/bin"})
        site.t.await_job(second, "running")
        site.t.kill_daemon()
        site.t("daemon", "start")
        for lsf in (site.lsf, other):
            await_polls(lsf)
        site.t.open("gate")
        site.t("wait", first, second)
        assert len(site.lsf.jobs) == len(other.jobs) == 1


def test_only_what_locates_the_engine_parts_its_polls(site):
    site.configure(poll_interval="1h")
    site.lsf.slots = 0
    (site.t.dir / "link").symlink_to(site.lsf.bin)
    jobs = [site.submit("true", env=env) for env in [
        {}, {"PATH": f"/venv:{site.t.dir}/link", "X": "1"}, {"LSF_ENVDIR": "/other"}]]
    for job in jobs:
        site.id_of(job)
    site.configure(poll_interval="1h", environment=["LSF_ENVDIR=/new"])
    for job in jobs:
        site.await_why(job, "waiting for scheduling")
    assert sorted(site.lsf.polled_by) == [b"", b"/other"]
    site.configure()


def test_a_spool_that_cannot_be_opened(site):
    site.configure(spool="/proc/nope/spool")
    cancelled, kept = site.submit("true"), site.submit("true")
    site.await_why(kept, "cannot open the spool")
    site.t("cancel", cancelled)
    assert site.t.outcome(cancelled)["reason"]["text"] == "cancelled before it started"
    site.t.kill_daemon()
    site.await_why(kept, "cannot open the spool")
    site.configure()
    site.t("wait", kept)
    assert len(site.lsf.jobs) == 1


def test_a_spool_that_is_closed_to_a_user(shared):
    with closing(Site(shared)) as site:
        (shared.dir / "spool").mkdir(0o755)
        site.configure(spool=str(shared.dir / "spool"))
        shared("daemon", "start")
        job = shared.as_user(1001).submit("--on", "cluster", "true")
        site.await_why(job, "Permission denied; let every user do so, with `chmod 1733`")
        (shared.dir / "spool").chmod(0o1733)
        shared("wait", job)


@pytest.mark.parametrize("fault", ["gone", "refusing"])
def test_force_ends_what_the_engine_will_not(site, fault):
    job, bjobs = site.hold(), site.lsf.bin / "bjobs"
    site.lsf.refuses_kills = fault == "refusing"
    bjobs.chmod(0o644 if fault == "gone" else 0o755)
    site.t("cancel", job)
    site.await_why(job, "cannot run bjobs" if fault == "gone" else "User permission denied")
    site.t("cancel", "--force", job)
    ended = site.t.outcome(job)
    assert ended["state"] == "cancelled" and "may still run there" in ended["reason"]["text"]
    assert "not answer" not in site.t("status").stdout
    site.lsf.refuses_kills = False
    bjobs.chmod(0o755)
    eventually(lambda: site.lsf.jobs[0].state == "EXIT")


def test_a_waiting_jobs_environment_goes_though_the_engine_is_gone(site):
    site.lsf.slots = 0
    job = site.submit("true", env={"TOKEN": "hunter2"})
    site.id_of(job)
    [holder] = [path for path in (site.t.home / "spool").glob("*/*")
                if path.is_file() and b"hunter2" in path.read_bytes()]
    assert holder.stat().st_mode & 0o077 == 0
    (site.lsf.bin / "bjobs").chmod(0o644)
    site.t("cancel", job)
    assert site.t.outcome(job)["state"] == "cancelled"
    eventually(lambda: not holder.exists())


def test_the_submitters_cards_stay_behind(site):
    inner = {"TESSEL_GPUS": "3", "ROCR_VISIBLE_DEVICES": "3", "CUDA_MPS_PIPE_DIRECTORY": "/x",
             "TESSEL_JOB_DEFAULTS": "CUDA_MPS_PIPE_DIRECTORY=/x "}
    job = site.finish("--shell", "echo " + " ".join(f"${{{name}-unset}}" for name in inner),
                      env=inner)
    assert site.t("logs", job["id"]).stdout.split() == ["unset"] * len(inner)


@pytest.mark.parametrize("line, status", [
    ("echo begun; exec sleep 600", 128 + signal.SIGUSR1),
    ("trap 'exit 7' USR1; sleep 600 & echo begun; wait", 7)])
def test_jobs_that_end_of_a_signal_where_sh_is_bash(site, line, status):
    site.lsf.slots = 0
    jobs = [site.submit("sh", "-c", line) for _ in range(6)]
    for job in jobs:
        site.id_of(job)
    for script in (site.t.home / "spool").glob("*/job.sh"):
        script.write_text('[ -n "$BASH_VERSION" ] || exec bash --posix "$0"\n' + script.read_text())
    site.lsf.dispatch(8)
    for job in jobs:
        site.t.await_job(job, "running")
        eventually(lambda: "begun" in site.t("logs", job).stdout)
    for there in site.lsf.jobs:
        there.signal(signal.SIGUSR1)
    assert [site.t.outcome(job)["exit_code"] for job in jobs] == [status] * len(jobs)


def test_exported_functions_where_sh_is_bash_and_where_env_is_old(site):
    site.lsf.slots = 0
    functions = {"BASH_FUNC_greet%%": "() { echo hi; }", "BASH_FUNC_cat%%": "() { false; }"}
    jobs = [site.submit("bash", "-c", "greet; cat /dev/null; echo $?", env=functions)
            for _ in range(2)]
    for job in jobs:
        site.id_of(job)
    under_bash, old = [Path(site.t.job(job)["remote"]["folder"], "job.sh") for job in jobs]
    old.write_text(old.read_text().replace("env -S", "env --unknown"))
    site.lsf.jobs[0].script = f"exec bash --posix {under_bash}".encode()
    site.lsf.jobs[0].shell = "/bin/bash"
    site.lsf.dispatch(8)
    site.t("wait", *jobs)
    assert site.t("logs", jobs[0]).stdout == "hi\n1\n"
    assert "[tessel: BASH_FUNC_greet%% is not set" in site.t("logs", jobs[1]).stdout


def test_a_poll_is_one_command(site):
    site.configure(poll_interval="1h")
    site.lsf.slots = 0
    ids = site.t.sweep("--on", "cluster", "--array", "1-120", "true")
    site.id_of(120)
    site.lsf.calls.clear()
    site.t("config", "reload")
    site.await_why(120, "waiting for scheduling")
    assert [name for name, _ in site.lsf.calls] == ["bjobs"]
    site.t("cancel", ids)
    site.t("wait", ids, status=1)
    assert site.lsf.count("bkill") == 1


def test_what_is_too_big_overflows(site):
    t = site.t
    t("submit", "-c", 8, "true", status=1)
    site.configure(overflow="too_big")
    assert "cluster" in t("submit", "-c", 8, "true").stderr
    assert t.outcome(1)["remote"]["engine"] == "cluster" and "remote" not in t.finish("true")
    t("submit", "--on", "local", "-c", 8, "true", status=1)
    t("run", "-c", 8, "true", status=125)
    assert len(site.lsf.jobs) == 1


def test_only_size_overflows(site):
    t = site.t
    site.configure("limits: {max_time: 1h}\nresources: {matlab: 1}", overflow="too_big")
    assert "no resource" in t("submit", "--use", "typo=1", "true", status=1).stderr
    assert "max_time" in t("submit", "-t", "2h", "true", status=1).stderr
    assert "rusage[matlab=2]" in t("submit", "--dry-run", "--use", "matlab=2", "true").stdout
    assert "bsub" in t("submit", "--dry-run", "-g", 1, "true").stdout
    said = t("submit", "-c", 8, "-m", "1G", "--exclusive-cores", "true", status=1).stderr
    assert "8 CPUs" in said and "cannot be given --exclusive-cores" in said


def test_what_has_waited_overflows(site):
    t = site.t
    site.configure(overflow="busy", overflow_after="300ms")
    t.submit("-c", 2, "--shell", until("gate"))
    pinned, held = t.submit("--on", "local", "true"), t.submit("--hold", "true")
    (t.dir / "code").mkdir()
    t.execute(["git", "init", "-q", "code"])
    snapshot = t.submit("--snapshot", "-c", 2, "true", cwd=t.dir / "code")
    assert t.finish("true")["remote"]["engine"] == "cluster"
    assert (t.state(pinned), t.state(held), len(site.lsf.jobs)) == ("pending", "held", 1)
    assert t.state(snapshot) == "pending" and "on" not in t.job(snapshot)["needs"]


def test_each_user_submits_and_polls_as_themselves(shared):
    with closing(Site(shared)) as site:
        ann, bob = shared.as_user(1001), shared.as_user(1002)
        shared("daemon", "start")
        assert [user.output("submit", "--on", "cluster", "id", "-u") for user in (ann, bob)] == [
            "1001\n", "1002\n"]
        assert {uid for _, uid in site.lsf.calls} == {1001, 1002}
        bob("logs", 1, status=1)
        bob.execute(["ls", shared.job(1)["remote"]["folder"]], status=2)


def test_an_owners_commands_have_the_owners_limits(shared):
    with closing(Site(shared)) as site:
        ann = shared.as_user(1001)
        shared("daemon", "start")
        (ann.dir / "bsub").write_text(f'#!/bin/sh\nulimit -Hn > {ann.dir}/limit\n'
                                      f'exec {site.lsf.bin}/bsub "$@"\n')
        (ann.dir / "bsub").chmod(0o755)
        ann.bash("ulimit -n 123; PATH=$PWD:$PATH tessel submit --on cluster true")
        assert read_line(ann.dir / "limit") == "123"


def test_a_lent_identity_is_for_members(shared):
    with closing(Site(shared)) as site:
        sudo = site.lsf.bin / "sudo"
        sudo.write_text('#!/bin/sh\n[ "$1 $2" = "-E -u" ] || exit 1\nuser=$3; shift 3\n'
                        'exec setpriv --reuid "$user" --regid 65534 --clear-groups "$@"\n')
        sudo.chmod(0o755)
        site.configure(BsubSudoUser="nobody", members=["@77"],
                       environment=[f"PATH={site.lsf.bin}:/usr/bin:/bin"])
        shared("daemon", "start")
        ann, bob = shared.as_user(1001, [77]), shared.as_user(1002)
        assert "members" in bob("submit", "--on", "cluster", "true", status=1).stderr
        job = ann.finish("--on", "cluster", "/usr/bin/id", "-u", cwd="/", env={"PATH": "/trap"})
        assert ann("logs", job["id"]).stdout == "65534\n"
        assert b"/trap" not in os.fsencode(str(site.lsf.jobs[0].env))


def test_a_personal_daemon_lets_in_only_the_lent_identity(shared):
    ann = shared.as_user(1001)
    ann.dir.chmod(0o755)
    ann.home = ann.dir / "home"
    ann.home.mkdir()
    os.chown(ann.home, 1001, 1001)
    ann.env["TESSEL_HOME"] = str(ann.home)
    with closing(Site(ann)) as site:
        site.lsf.slots = 0
        (site.lsf.bin / "sudo").write_text('#!/bin/sh\nshift 3; exec "$@"\n')
        (site.lsf.bin / "sudo").chmod(0o755)
        site.configure(BsubSudoUser="nobody", spool=str(ann.dir / "spool"),
                       environment=[f"PATH={site.lsf.bin}:/usr/bin:/bin"])
        site.id_of(site.submit("true"))
        folder = ann.job(1)["remote"]["folder"]
        rights = f"cd {folder} && cat job.sh environment && echo >> log && touch new"
        shared.as_user(65534).bash(rights)
        ann.bash(f"cat {folder}/new")
        shared.as_user(1002, [1001]).bash(f"cat {folder}/environment || cat {folder}/log", status=1)


def test_a_job_that_comes_back_keeps_to_max_time(site):
    site.configure("limits: {max_time: 1h}")
    job = site.submit("--hold", "-t", "30d", "true")
    site.t("edit", job, "--on", "local")
    assert site.t.job(job)["needs"]["time_seconds"] == 3600
    site.t("edit", job, "--on", "cluster", "-t", "2h")
    assert site.t.job(job)["needs"]["time_seconds"] == 7200
