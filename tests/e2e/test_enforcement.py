"""What cgroups guarantee. These run on this machine's cgroups, and again in the guest."""
import glob
import os
import signal
import stat
import sys
from pathlib import Path

import pytest

from harness import PATIENCE, eventually, is_alive, read_line, until
from rigs import IN_GUEST

MACHINE = """enforcement: auto
machine: {cpus: 8, mem: 8G, gpus: [{name: A, mem: 8G, count: 3}]}
scheduling: {kill_after: 1s}
limits: {processes: 24}
"""
HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1"
# Each of its processes leaves its session and its environment, and ignores SIGTERM.
SWARM = ("trap '' TERM; (for _ in $(seq 100); do setsid env -i sleep 600 & done) 2> refused; "
         "echo full > full; exec sleep 600")


@pytest.fixture
def c(bare):
    bare.configure(MACHINE)
    enforcement = bare.json("status")["enforcement"]
    if enforcement["shortfall"] and not IN_GUEST:
        pytest.skip(enforcement["shortfall"])
    return bare


def setting(folders, control, v2_file, v1_file):
    path = folders[control] / v2_file
    return (path if path.exists() else folders[control] / v1_file).read_text().strip()


def members(folders):
    return [int(pid) for pid in (folders["pids"] / "cgroup.procs").read_text().split()]


def assert_nothing_left(folders, pids):
    assert not any(map(is_alive, pids))
    assert not any(folder and folder.exists() for folder in folders.values())


def test_a_job_past_its_memory_dies_whole_and_alone(c, how):
    neighbour = c.submit("-m", "64M", "--shell", f"{until('gate')}; echo fine")
    job, client = c.begin(how, "-m", "64M", "--shell", f"{HOG}; sleep 600")
    ended = c.outcome(job)
    assert (ended["state"], ended["reason"]["code"]) == ("failed", "out_of_memory")
    assert "peak of 64M and a cap of 64M" in ended["reason"]["text"]
    assert 60 << 20 <= ended["used"]["mem_peak"] <= 65 << 20
    assert client.wait(PATIENCE) == (-signal.SIGKILL if how == "run" else 0)
    c.open("gate")
    assert c.outcome(neighbour)["state"] == "done"


def test_a_shell_that_hides_the_kill_is_no_success(c):
    assert c("run", "-m", "64M", "--shell", f"{HOG}; exit 0", status=None).returncode != 0
    assert c.reason(1) == "out_of_memory"


def test_file_cache_is_no_excess(c):
    """Writing makes cache of the job's own, but on a file system in memory it cannot be dropped."""
    if c.bash("stat -fc %T .").stdout.strip() in ("tmpfs", "overlayfs"):
        pytest.skip("the temporary folder may be in memory")
    job = c.finish("-m", "32M", "dd", "if=/dev/zero", "of=big", "bs=1M", "count=96", "oflag=dsync")
    assert job["state"] == "done"


def test_weights_and_caps_follow_the_needs(c, how):
    heavy = c.cgroups_of(c.begin(how, "-c", 3, "--cpu-limit", "3.5", "sleep", 600)[0])
    light = c.cgroups_of(c.begin(how, "-m", "1G", "--mem-limit", "2G", "sleep", 600)[0])
    weights = [int(setting(job, "cpu", "cpu.weight", "cpu.shares")) for job in (heavy, light)]
    assert weights in ([300, 100], [3072, 1024])
    quotas = [setting(job, "cpu", "cpu.max", "cpu.cfs_quota_us") for job in (heavy, light)]
    assert quotas in (["350000 100000", "max 100000"], ["350000", "-1"])
    assert int(setting(light, "memory", "memory.max", "memory.limit_in_bytes")) == 2 << 30
    no_swap = setting(light, "memory", "memory.swap.max", "memory.memsw.limit_in_bytes")
    assert no_swap in ("0", str(2 << 30))


@pytest.fixture
def nodes(c):
    """Made-up device nodes, for minors 0 to 2 and the driver's control node."""
    if Path("/proc/driver/nvidia").exists():
        pytest.skip("those nodes would be real cards")
    if os.statvfs(c.dir).f_flag & os.ST_NODEV:
        pytest.skip("the temporary folder is mounted nodev")
    for minor in (0, 1, 2, 255):
        os.mknod(c.dir / f"node{minor}", stat.S_IFCHR | 0o666, os.makedev(195, minor))
    return "for node in node*; do CUDA_VISIBLE_DEVICES=0,1,2 cat $node 2>&1; done; true"


def openable(text):
    """ENXIO means that the kernel let it through to a driver, which is not there."""
    errors = dict(line.split(": ")[1:] for line in text.splitlines())
    assert set(errors.values()) <= {"No such device or address", "Operation not permitted"}
    return {int(node[4:]) for node, error in errors.items() if error.startswith("No such")}


def test_a_job_opens_only_its_own_cards(c, nodes, how):
    holder = c.occupy("-g", 1)
    assert openable(c.output(how, "-g", 2, "--shell", nodes)) == {1, 2, 255}
    assert openable(c.output(how, "--gpu-share", "1G", "--shell", nodes)) == {1, 255}
    assert openable(c.output(how, "--shell", nodes)) == {255}
    assert openable(c("exec", holder, "sh", "-c", nodes).stdout) == {0, 255}


def test_cards_are_fenced_by_minor_even_if_not_configured(c, nodes):
    c("daemon", "stop")
    c.install_driver("card 8192 8.6 A\n" * 3)  # minors 1, 2 and 0
    c.configure("enforcement: auto\nmachine: {gpus: [{uuid: GPU-fa4e0001}]}")
    assert openable(c("run", "-g", 1, "--shell", nodes).stdout) == {2, 255}


def swarm(c, how, *needs):
    job, client = c.begin(how, *needs, "--shell", SWARM)
    read_line(c.dir / "full")
    folders = c.cgroups_of(job)
    pids = members(folders)
    assert 20 <= len(pids) <= 24 and "fork" in (c.dir / "refused").read_text().lower()
    return job, client, folders, pids


def test_a_job_at_its_process_cap_leaves_nothing(c, how):
    job, _, folders, pids = swarm(c, how)
    assert c("run", "echo", "others go on").stdout == "others go on\n"
    c("cancel", job)
    assert c.outcome(job)["state"] == "cancelled"
    assert_nothing_left(folders, pids)


def test_a_killed_shim_leaves_nothing(c, how):
    job, _, folders, pids = swarm(c, how)
    os.kill(c.shim_of(job), signal.SIGKILL)
    assert c.outcome(job)["reason"]["code"] == "lost"
    assert_nothing_left(folders, pids)


def test_a_killed_client_leaves_nothing(c):
    job, client, folders, pids = swarm(c, "run")
    client.kill()
    assert c.outcome(job)["reason"]["code"] == "client_gone"
    assert_nothing_left(folders, pids)


def test_stopping_its_keepers_does_not_stop_the_clock(c, how):
    job, client, folders, pids = swarm(c, how, "-t", "1h")
    os.kill(c.shim_of(job), signal.SIGSTOP)
    if how == "run":
        client.send_signal(signal.SIGSTOP)
    c("edit", job, "-t", "1s")
    c("daemon", "stop")
    eventually(lambda: not any(map(is_alive, pids)))
    assert c.outcome(job)["reason"]["code"] == "time_limit"
    assert_nothing_left(folders, pids)


@pytest.mark.parametrize("step", ["shim-unmarked", "shim-marked", "shim-ended"])
def test_a_shim_that_dies_at_any_step_leaves_no_cgroup(c, step):
    trees = {folder.parent for folder in c.cgroups_of(c.occupy()).values() if folder}
    c("daemon", "stop")
    c.foreground_daemon(TESSEL_CRASH_AT=step)
    job = c.submit("true")
    eventually(lambda: c.reason(job) in ("lost", "cannot_start"))
    c.end(job)
    assert not [left for tree in trees for left in tree.glob(f"job-{job}.*")]


def test_the_last_to_leave_removes_the_tree(c):
    job = c.submit("--shell", until("gate"))
    trees = {folder.parent for folder in c.cgroups_of(job).values() if folder}
    c("daemon", "stop")
    c.open("gate")
    eventually(lambda: not any(tree.exists() for tree in trees))
    assert c.outcome(job)["state"] == "done"


def test_cpu_time_of_orphans_is_counted(c):
    spin = "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; cat /proc/$$/schedstat > spent"
    c("run", "--shell", f"(setsid sh -c '{spin}' &); {until('spent')}")
    spent = int((c.dir / "spent").read_text().split()[0]) / 1e9
    assert c.job(1)["used"]["cpu_seconds"] >= spent * 0.9


def test_exec_is_in_the_jobs_cgroup(c, how):
    job, _ = c.begin(how, "-m", "64M", "--shell", "cat /proc/self/cgroup > inside; sleep 600")
    assert c("exec", job, "cat", "/proc/self/cgroup").stdout.strip() == read_line(c.dir / "inside")
    c("exec", job, *HOG.split(), status=-signal.SIGKILL)
    assert c.outcome(job)["reason"]["code"] == "out_of_memory"


def test_doctor_finds_that_all_of_it_holds(c):
    tree = c.cgroups_of(c.occupy())["memory"].parent
    checks = {check["name"]: check for check in c.json("doctor")["checks"]}
    assert [check for check in checks.values() if not check["holds"]] == [checks["many users"]]
    assert len(checks) == 12 and "killed at" in checks["memory cap"]["text"]
    assert not list(tree.glob("doctor-*"))


def test_advisory_is_said_and_can_be_switched(c):
    c.configure("enforcement: advisory")
    c("config", "reload")
    assert "Enforcement: advisory" in c("status").stdout
    assert "tessel config reload" in c("doctor").stdout
    done = c("run", "--cpu-limit", 1, "cat", "/proc/self/cgroup")
    assert "job-" not in done.stdout and "not enforced" in done.stderr
    c.configure("enforcement: auto")
    c("config", "reload")
    assert "job-" in c("run", "cat", "/proc/self/cgroup").stdout


# Linux 6.1 leaves huge pages out of smaps while they are closed, as by its NUMA balancing.
HIDER = """import ctypes, mmap, os, sys, time
kept = []
def take(megabytes):
    for _ in range(megabytes // 10):
        kept.append(mmap.mmap(-1, 12 << 20, mmap.MAP_PRIVATE))
        kept[-1].madvise(mmap.MADV_HUGEPAGE)
        start = -(-ctypes.addressof(ctypes.c_char.from_buffer(kept[-1])) >> 21) << 21
        ctypes.memset(start, 1, 10 << 20)
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), 10 << 20, 0)
before, forks, after = map(int, sys.argv[1:])
take(before)
if not all(os.fork() for _ in range(forks)):
    take(after)
    time.sleep(600)
open("full", "w")
time.sleep(600)
"""


def hide(t, *amounts):
    t.configure("enforcement: advisory\nmachine: {cpus: 2, mem: 8G, gpus: []}")
    (t.dir / "hider.py").write_text(HIDER)
    return t.submit("-m", "200M", "sh", "-c", '"$@"; true', "-", sys.executable, "hider.py",
                    *amounts)


@pytest.mark.parametrize("amounts", [(300, 0, 0), (0, 3, 120)], ids=["alone", "forks"])
def test_samples_count_huge_pages_that_the_kernel_has_closed(bare, amounts):
    assert bare.outcome(hide(bare, *amounts))["reason"]["code"] == "out_of_memory"


def test_such_pages_count_once_if_forks_share_them(bare):
    job = hide(bare, 120, 3, 0)
    eventually((bare.dir / "full").exists)
    samples, seen = bare.home / f"logs/0/{job}.1.use", set()
    eventually(lambda: samples.exists() and seen.add(samples.read_text()) or len(seen) > 3)
    assert bare.state(job) == "running"
    bare.end(job)
    assert 120 << 20 <= bare.job(job)["used"]["mem_peak"] < 200 << 20


def test_the_first_process_is_in_every_folder_from_the_start(c, how):
    job, _ = c.begin(how, "--shell", "echo $$ > pid; exec sleep 600")
    pid = str(c.pid_in("pid"))
    for folder in filter(None, c.cgroups_of(job).values()):
        assert (folder / "cgroup.procs").read_text().split() == [pid]


@pytest.mark.parametrize("cap", ["4K", "16K"])
def test_a_cap_too_small_to_start_in_ends_as_out_of_memory(c, how, cap):
    job, client = c.begin(how, "-m", cap, *HOG.split())
    assert c.outcome(job)["reason"]["code"] == "out_of_memory"
    assert client.wait(PATIENCE) == (-signal.SIGKILL if how == "run" else 0)


def test_what_root_changes_in_a_jobs_cgroup_is_not_passed_on(c, how):
    holder = c.occupy("-c", 8)
    tree = c.cgroups_of(holder)["pids"].parent
    script = f"cd {tree}/job-$TESSEL_JOB_ID.*; cat pids.max >> {c.dir}/caps; echo 77 > pids.max"
    jobs = [c.begin(how, "-c", 8, "--shell", script)[0] for _ in range(6)]
    c.end(holder)
    assert {c.outcome(job)["state"] for job in jobs} == {"done"}
    caps = (c.dir / "caps").read_text().split()
    assert len(caps) == 6 and "77" not in caps
    eventually(lambda: not any(it.is_dir() for it in tree.iterdir()))


def test_the_cgroup_of_a_run_goes_even_if_the_daemon_never_hears_of_its_end(c):
    job, client = c.begin("run", "--shell", until("gate"))
    trees = {folder.parent for folder in c.cgroups_of(job).values() if folder}
    daemon = c.daemon_pid()
    os.kill(daemon, signal.SIGSTOP)
    c.open("gate")
    assert client.wait(PATIENCE) == 0
    os.kill(daemon, signal.SIGKILL)
    eventually(lambda: not any(glob.glob(f"{tree}/[js]*-*") for tree in trees))
    assert c.outcome(job)["state"] == "done"
