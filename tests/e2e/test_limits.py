"""`limits`, which hold for any daemon's users."""
import pytest

from harness import until

MACHINE = """machine: {cpus: 8, mem: 8G, scratch: {size: 1G}, gpus: [{name: A, mem: 8G, count: 4}]}
resources: {matlab: 4}
"""


def limit(tessel, text):
    tessel.configure(f"{MACHINE}limits: {text}")
    tessel("config", "reload")


@pytest.mark.parametrize("key, value, each, too_much", [
    ("cpus", 4, "-c 2", "-c 5"),
    ("mem", "2G", "-m 1G", "-m 3G"),
    ("gpus", 2, "-g 1", "-g 3"),
    ("gpus", 1, "--gpu-share 4G", "-g 2"),
    ("scratch", "2M", "--scratch 1M", "--scratch 3M"),
    ("resources", "{matlab: 2}", "--use matlab", "--use matlab=3"),
    ("running_jobs", 2, "-c 0.1", None),
])
def test_a_users_jobs_wait_at_a_limit(bare, key, value, each, too_much):
    limit(bare, f"{{per_user: {{{key}: {value}}}}}")
    jobs = [bare.occupy(*each.split()) for _ in range(3)]
    assert bare.states() == ["running", "running", "pending"]
    reason = bare.job(jobs[2])["reason"]
    assert reason["code"] == "user_limit" and f"limits.per_user.{key}" in reason["text"]
    if too_much:
        assert f"per_user.{key}" in bare("submit", *too_much.split(), "true", status=1).stderr
    bare.kill_daemon()
    assert bare.state(jobs[2]) == "pending"
    bare.end(jobs[0])
    assert bare.state(jobs[2]) == "running"


@pytest.mark.parametrize("needs", [[], ["-m", "10M", "--mem-limit", "4G"]])
def test_no_job_outgrows_its_owners_memory(bare, needs):
    limit(bare, "{per_user: {mem: 64M}}")
    job = bare.finish(*needs, "dd", "if=/dev/zero", "of=/dev/null", "bs=200M")
    assert job["reason"]["code"] == "out_of_memory" and "per_user.mem" in job["reason"]["text"]


def test_queued_jobs(bare):
    limit(bare, "{per_user: {queued_jobs: 3}}")
    failed = bare.finish("false")["id"]
    bare.sweep("--hold", "--array", "1-2", "true")
    assert "queued_jobs" in bare("submit", "--hold", "--array", "1-2", "true", status=1).stderr
    last = bare.submit("--hold", "true")
    assert "queued_jobs" in bare("retry", failed, status=1).stderr
    assert "queued_jobs" in bare("run", "true", status=125).stderr
    bare("cancel", last)
    bare("run", "true")


def test_max_time(bare):
    limit(bare, "{}")
    old = bare.finish("false")["id"]
    limit(bare, "{max_time: 1h}")
    job = bare.occupy()
    assert bare.job(job)["needs"]["time_seconds"] == 3600
    assert "limits.max_time" in bare("submit", "-t", "61m", "true", status=1).stderr
    assert "limits.max_time" in bare("edit", job, "-t", "2h", status=1).stderr
    bare("retry", old)
    assert bare.job(old)["needs"]["time_seconds"] == 3600


def test_running_jobs_share_the_log_space_and_go_on(bare):
    limit(bare, "{per_user: {log_space: 100K}}")
    script = f"head -c 1M /dev/zero; echo last words; touch $TESSEL_TASK; {until('gate')}"
    jobs = bare.sweep("--array", "1-3", "--shell", script)
    bare.bash("; ".join(until(task) for task in "123"))
    assert 0 < sum(log.stat().st_size for log in bare.home.glob("logs/*/*")) <= 100 << 10
    bare.open("gate")
    bare("wait", jobs)
    texts = [log.read_text() for log in bare.home.glob("logs/*/*")]
    assert texts and all("log_space" in text and text.endswith("last words\n") for text in texts)


def test_the_oldest_logs_make_room(bare):
    limit(bare, "{per_user: {log_space: 100K}}")
    for _ in range(3):
        bare.finish("head", "-c", "40K", "/dev/zero")
        bare.kill_daemon()
    assert "log_space" in bare("logs", 1, status=1).stderr
    assert [len(bare("logs", job).stdout) for job in (2, 3)] == [40 << 10] * 2


def test_a_log_that_is_cut_spares_the_small_ones(bare):
    limit(bare, "{per_user: {log_space: 100K}}")
    for words in (["echo", "before"], ["head", "-c", "1M", "/dev/zero"], ["echo", "after"]):
        bare.finish(*words)
    assert bare("logs", 1).stdout == "before\n" and "log_space" in bare("logs", 2).stdout


@pytest.mark.parametrize("text, part", [
    ("limits: {per_user: {gpus: 0}}", "gpus"),
    ("limits: {per_user: {resources: {matlab: 1}}}", "no resource 'matlab'"),
    ("limits: {per_user: {gpu: 1}}", "gpus"),
    ("admin_group: no-such-group", "no group"),
])
def test_mistakes(bare, text, part):
    bare.configure(text)
    assert part in bare("config", "check", status=1).stderr
