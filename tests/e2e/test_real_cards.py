"""Sampling, shares, outsiders, faults, MIG and links, against the stand-in for NVML."""
import os
import pwd
import shlex
import shutil
import signal

import pytest

from harness import PATIENCE, eventually, is_alive, until
from terminal import Terminal

CARD = "card 8192 8.6 NVIDIA A\n"
THREE = CARD * 3
MIG = ("card 40960 8.0 NVIDIA A100-SXM4-40GB\n"
       "mig 0 4864 NVIDIA A100-SXM4-40GB MIG 1g.5gb\n"
       "mig 2 20096 NVIDIA A100-SXM4-40GB MIG 3g.20gb\n")


@pytest.fixture
def g(bare):
    bare.configure("machine: {cpus: 16, mem: 8G}\nscheduling: {kill_after: 1s}")
    bare.install_driver(THREE)
    return bare


def start(g, *needs, then="exec sleep 600"):
    """Returns a job and its process."""
    job = g.submit(*needs, "--shell", f"echo $$ > pid$TESSEL_JOB_ID; {then}")
    return job, g.pid_in(f"pid{job}")


def on(index):
    return ["--gpu-where", f"index == {index}"]


def card(g, position):
    return g.json("status")["gpus"][position]


def why(g, job):
    return g.job(job)["reason"]["text"]


def test_use_is_sampled_and_kept(g):
    job, pid = start(g, "-g", 2, then=until("gate"))
    g.tell_driver(f"{THREE}busy 0 80\nbusy 1 40\nprocess 0 {pid} 1000 compute 80\n"
                  f"process 1 {pid} 24 graphics 0\n")
    eventually(lambda: card(g, 1)["util"] == 0.4 and g.job(job)["used"]["gpu_util"])
    assert card(g, 0)["mem_used"] == (1000 + 128) << 20 and "80% busy" in g("status").stdout
    g("daemon", "stop")
    g.tell_driver(THREE)
    g.open("gate")
    used = g.outcome(job)["used"]
    assert used["gpu_mem_peak"] == 1024 << 20 and 0 < used["gpu_util"] <= 0.6
    assert "1G of GPU memory" in g("show", job).stdout


def test_an_idle_card_is_zero_and_an_unmeasured_one_is_null(g):
    g.tell_driver(THREE + "fault nvmlDeviceGetUtilizationRates 1 3\n")
    idle, unknown = g.occupy(*on(0)), g.occupy(*on(1))
    eventually(lambda: g.job(idle)["used"]["gpu_util"] == 0)
    eventually(lambda: g.job(unknown)["used"]["gpu_mem_peak"] == 0)
    assert g.job(unknown)["used"]["gpu_util"] is None is card(g, 1)["util"]
    assert g.json("status")["notes"] == []


@pytest.mark.parametrize("growing", [0, 3])
def test_a_job_over_its_share_is_stopped_and_its_neighbour_is_not(g, how, growing):
    modest, modest_pid = start(g, "--gpu-share", "4G")
    greedy, client = g.begin(how, "--gpu-share", "2G",
                             "--shell", "sleep 600 & echo $! > a; echo $$ > b; wait")
    lines = (f"{THREE}growing {growing}\nbusy 0 90\nprocess 0 {modest_pid} 4096 compute 30\n"
             f"process 0 {g.pid_in('a')} 1024 compute 60\nprocess 0 {g.pid_in('b')} %d compute 0\n")
    g.tell_driver(lines % 1024)
    eventually(lambda: g.job(greedy)["used"]["gpu_mem_peak"] == 2 << 30)
    assert g.state(greedy) == "running"
    g.tell_driver(lines % 2048)
    ended = g.outcome(greedy)
    assert ended["reason"]["code"] == "out_of_gpu_memory"
    assert "used 3G of GPU 0, over its share of 2G" in ended["reason"]["text"]
    assert client.wait(PATIENCE) == (-signal.SIGKILL if how == "run" else 0)
    assert 0 < eventually(lambda: g.job(modest)["used"]["gpu_util"]) <= 0.3
    assert g.state(modest) == "running" and card(g, 0)["outside"] == []


def test_a_job_that_holds_an_idle_card_is_warned_and_stopped(g):
    g.configure("machine: {cpus: 4}\nprojects: {strict: {idle_gpu: {warn: 1s, stop: 2s}}, lax: {}}")
    g.tell_driver(THREE + "busy 1 50\n")
    lax = g.occupy("-P", "lax", *on(2))
    busy = g.occupy("-P", "strict", *on(1))
    idle = g.finish("-P", "strict", *on(0), "sleep", 600)
    assert (idle["reason"]["code"], idle["signal"]) == ("idle_gpu", signal.SIGTERM)
    assert "idle for 1s; the project strict stops such jobs after 2s" in g("logs", 3).stdout
    assert [g.state(job) for job in (lax, busy)] == ["running", "running"]
    g.end(busy)
    series = g.json("show", busy, "--series")["series"]
    assert {value for value in series["gpu_util"]["values"] if value is not None} == {0.5}
    assert g.json("report", "-P", "strict")["total"]["used"]["gpu_seconds"] > 0
    with Terminal(g) as terminal:
        said = terminal.run(f"tessel shell -P strict {shlex.join(map(str, on(0)))} sleep 600")
    assert "stops such jobs after 2s" in said and g.reason(4) == "idle_gpu"


def test_a_card_that_is_used_outside_is_not_handed_out(g):
    outsider = g.launch(["sleep", 600])
    lines = f"{THREE}process 0 {outsider.pid} 500 compute 50\n"
    g.tell_driver(lines)
    assert card(g, 0)["state"] == "outside" and "is idle" not in g("status").stdout
    assert g.cards(g.occupy("-g", 1)) == [1]
    waiting, three = g.occupy(*on(0)), g.occupy("-g", 2)
    culprit = f"sleep (pid {outsider.pid}, user {pwd.getpwuid(os.getuid()).pw_name})"
    assert culprit in g("status").stdout and culprit in why(g, waiting) and culprit in why(g, three)
    assert g.reason(waiting) == "gpus" and card(g, 0)["outside"][0]["mem"] == 500 << 20
    g.end(three)
    g.tell_driver(THREE)
    g.await_job(waiting, "running")


def test_outside_use_can_be_ignored(g):
    g.tell_driver(f"{THREE}process 0 {os.getpid()} 500 compute 50\n")
    job = g.occupy(*on(0))
    g.configure("machine: {outside_gpu_use: ignore}")
    g("config", "reload")
    assert g.state(job) == "running" and len(card(g, 0)["outside"]) == 1


def test_a_display_server_does_not_count(g):
    shutil.copy(shutil.which("sleep"), g.dir / "Xorg")
    server = g.launch([g.dir / "Xorg", 600])
    g.tell_driver(f"{THREE}process 0 {server.pid} 50 compute 1\n"
                  f"process 0 {os.getpid()} 50 graphics 1\n")
    assert g.cards(g.occupy("-g", 1)) == [0]


def test_a_job_on_a_card_that_is_not_its_own_is_an_outsider(g):
    _, pid = start(g, *on(0))
    g.tell_driver(f"{THREE}process 1 {pid} 500 compute 50\n")
    eventually(lambda: card(g, 1)["outside"])


def test_what_entered_a_job_is_no_outsider(g):
    job = g.occupy("-g", 1)
    guest = g.spawn("exec", job, "sh", "-c", "echo in; exec sleep 600")
    guest.stdout.readline()
    g.tell_driver(f"{THREE}process 0 {guest.pid} 500 compute 50\n")
    eventually(lambda: g.job(job)["used"]["gpu_mem_peak"])
    assert card(g, 0)["outside"] == []


@pytest.mark.parametrize("fault, cause", [
    ("fault all 1 15", "lost contact"), ("fault all 1 16", "reset"), ("xid 1 95", "Xid 95")])
def test_a_dead_card_is_drained_and_its_job_says_why(g, fault, cause):
    victim, bystander = g.occupy(*on(1)), g.occupy(*on(0))
    g.tell_driver(f"{THREE}{fault}\n")
    ended = g.outcome(victim)
    assert ended["reason"]["code"] == "gpu_failed" and cause in ended["reason"]["text"]
    waiting = g.occupy(*on(1))
    assert g.state(bystander) == "running" and g.reason(waiting) == "drained"
    assert cause in why(g, waiting) and "tessel resume --gpu 1" in g("status").stdout

    g.tell_driver(THREE)
    g.kill_daemon()
    assert cause in card(g, 1)["problem"] and g.state(waiting) == "pending"
    g("resume", "--gpu", 1)
    g.await_job(waiting, "running")


def test_an_xid_that_follows_another_error_is_seen(g):
    job = g.occupy(*on(1))
    error = THREE + "fault nvmlDeviceGetMemoryInfo 1 999\n"
    g.tell_driver(error)
    eventually(lambda: card(g, 1)["problem"])
    g.tell_driver(error + "xid 1 48\n")
    assert "Xid 48" in g.outcome(job)["reason"]["text"]


def test_a_card_that_is_lost_while_the_daemon_is_down(g):
    victim, bystander = g.occupy(*on(1)), g.occupy(*on(0))
    g("daemon", "stop")
    g.tell_driver(THREE + "fault all 1 15\n")
    assert g.outcome(victim)["reason"]["code"] == "gpu_failed" and g.state(bystander) == "running"
    g("daemon", "stop")
    g.tell_driver(THREE)
    assert card(g, 1)["drained"] and "lost it" in card(g, 1)["problem"]


def test_a_job_that_dies_before_its_card_is_sampled_retries_on_another(g):
    (g.dir / "driver/lost").write_text(THREE + "fault all 0 15\n")
    script = "[ $TESSEL_GPUS != 0 ] || { mv driver/lost driver/fake-nvml.conf; exit 1; }"
    job = g.finish("-g", 1, "--retries", 1, "--shell", script)
    assert job["state"] == "done" and job["attempts"][0]["reason"]["code"] == "gpu_failed"
    assert g.finish("-g", 1, "false")["reason"]["code"] == "exit_code"


def test_lesser_errors_spare_running_jobs(g):
    careless, unlucky = g.occupy(*on(0)), g.occupy(*on(1))
    g.tell_driver(THREE + "xid 0 13\nxid 1 64\nbusy 0 5\n")
    eventually(lambda: card(g, 1)["drained"] and card(g, 0)["util"])
    assert not card(g, 0)["drained"] and g.state(careless) == g.state(unlucky) == "running"
    g("resume")
    eventually(lambda: card(g, 1)["problem"] is None)
    assert not card(g, 1)["drained"]


@pytest.mark.parametrize("fault, cause", [
    ("nvmlDeviceGetMemoryInfo 1 hang", "does not answer"),
    ("nvmlDeviceGetComputeRunningProcesses_v2 1 crash", "died"),
    ("nvmlDeviceGetComputeRunningProcesses_v2 1 999", "NVML error 999"),
])
def test_a_card_that_cannot_be_sampled_waits_and_stalls_nothing(g, fault, cause):
    running = g.occupy("--gpu-share", "1G", *on(1))
    g.tell_driver(f"{THREE}fault {fault}\nbusy 0 7\n")
    eventually(lambda: g.finish(*on(2), "true") and card(g, 1)["problem"])
    waiting = g.occupy("--gpu-share", "1G", *on(1))
    assert cause in why(g, waiting) and cause in g("status").stdout
    assert g.state(running) == "running"
    eventually(lambda: card(g, 0)["util"] == 0.07)
    g.tell_driver(THREE)
    g.await_job(waiting, "running")


@pytest.mark.parametrize("code, cause", [(9, "not loaded"), (18, "differ in version")])
def test_a_driver_that_stops_opening(g, code, cause):
    g("drain")
    g.tell_driver(f"{THREE}fault nvmlInit_v2 all {code}\n")
    g("resume")
    job = g.occupy("-g", 1)
    eventually(lambda: cause in why(g, job))
    g("run", "true")
    g.tell_driver(THREE)
    g.await_job(job, "running")


def test_a_library_that_lists_no_processes(g):
    g.install_driver(THREE + "busy 0 50\n", "nvml-without-processes")
    job = g.occupy("-g", 1)
    assert "lacks nvmlDeviceGetComputeRunningProcesses_v2" in g("status").stdout
    eventually(lambda: g.job(job)["used"]["gpu_util"] == 0.5)
    assert g.job(job)["used"]["gpu_mem_peak"] is None


def watchers(g):
    daemon = g.daemon_pid()
    children = open(f"/proc/{daemon}/task/{daemon}/children").read().split()
    return [int(pid) for pid in children if is_alive(pid)]


def test_a_drained_card_is_let_go_and_no_watcher_outlives_the_daemon(g):
    g("drain", "--gpu", 2)
    eventually(lambda: len(watchers(g)) == 2)
    left = watchers(g)
    g.kill_daemon()
    eventually(lambda: not any(map(is_alive, left)))


def test_cards_are_known_by_uuid_when_their_numbers_change(g):
    job = g.occupy(*on(0))
    g("drain", "--gpu", 1)
    g("daemon", "stop")
    g.tell_driver("".join(f"{CARD}serial {serial}\n" for serial in (2, 0, 1)))
    assert [holder["id"] for holder in card(g, 1)["jobs"]] == [job] and card(g, 2)["drained"]
    assert g.cards(g.occupy("-g", 1)) == [0] and g.state(g.occupy("-g", 1)) == "pending"


def test_mig_instances_are_cards(g):
    g.configure("machine: {cpus: 8, gpu_ids: index}")
    g.tell_driver(MIG + CARD)
    cards = g.json("status")["gpus"]
    assert [(it["index"], it["mem"] >> 20, it["capability"]) for it in cards] == [
        (0, 4864, 8.0), (0, 20096, 8.0), (1, 8192, 8.6)]
    assert "GPU 0:2" in g("status").stdout
    visible = g("run", "--gpu-mem", "16G", "printenv", "CUDA_VISIBLE_DEVICES").stdout
    assert visible == cards[1]["uuid"] + "\n" and visible.startswith("MIG-")

    small, pid = start(g, "--gpu-model", "1g.5gb")
    large = g.occupy("--gpu-model", "3g.20gb")
    g.tell_driver(f"{MIG}{CARD}process 0:0 {pid} 100 compute 0\nxid 0 48 2\n")
    assert "GPU 0:2 failed" in g.outcome(large)["reason"]["text"]
    eventually(lambda: g.job(small)["used"]["gpu_mem_peak"] == 100 << 20)
    assert g.state(small) == "running" and g.job(small)["used"]["gpu_util"] is None
    assert g.json("drain", "--gpu", 0) == {"drained": True, "running": 1, "warnings": []}


def test_mig_with_no_instances_is_said(g):
    g.tell_driver(f"{CARD}mig\n")
    assert "MIG is on, with no instances" in g("submit", "-g", 1, "true", status=1).stderr


@pytest.mark.parametrize("links, count, chosen", [
    ("", 2, [0, 1]),
    ("near 1 4 10\nnear 0 2 30", 2, [1, 4]),
    ("near 0 1 0\nlink 2 5 1\nlink 3 4 2", 2, [3, 4]),
    ("link 0 1 18\nlink 2 3 36", 2, [2, 3]),
    ("link 0 1 4\nlink 2 switch 2\nlink 3 switch 2\nlink 5 switch 2", 3, [2, 3, 5]),
])
def test_several_cards_are_the_best_connected(g, links, count, chosen):
    g.tell_driver(f"{CARD * 6}{links}\n")
    assert g.cards(g.occupy("-g", count)) == chosen


def test_only_free_cards_count(g):
    g.tell_driver(f"{CARD * 5}link 0 1 4\nlink 2 4 1\n")
    g.occupy(*on(1))
    assert g.cards(g.occupy("-g", 2)) == [2, 4]
