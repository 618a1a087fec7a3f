"""Jobs that run again: how soon, and how that shows."""
import uuid
from datetime import datetime

from harness import Tessel, eventually, until

LAB = """
machine: {cpus: 4, gpus: [{name: Card, mem: 8G, count: 2}]}
projects: {owner: {quota: {gpus: 1}}, guest: {quota: {gpus: 1}}}
"""
LENT = "echo $TESSEL_ATTEMPT >> starts; " + until("gate")


def starts(t):
    return len((t.dir / "starts").read_text().split()) if (t.dir / "starts").exists() else 0


def lend(t, backoff):
    """The guest has its own card in job 1, and the owner's in job 2."""
    t.configure(LAB + f"preemption: {{backoff: {backoff}}}" * bool(backoff))
    t.occupy("-P", "guest", "-g", 1, "--no-preempt")
    job = t.submit("-P", "guest", "-g", 1, "--shell", LENT)
    eventually(lambda: starts(t) == 1)
    return job


def take_back(t):
    t.finish("-P", "owner", "-g", 1, "true")


def test_twenty_brief_jobs_do_not_restart_a_borrower_twenty_times(bare):
    job = lend(bare, None)
    for _ in range(20):
        take_back(bare)
    assert bare.job(job)["attempt"] <= 4  # the fifth would come over two minutes later


def test_it_backs_off_across_a_restart_but_not_within_its_quota(bare):
    job = lend(bare, "30m")
    take_back(bare)
    bare("daemon", "stop")
    assert bare.reason(job) == "backoff" and starts(bare) == 1
    bare.end(1)
    eventually(lambda: starts(bare) == 2)


def test_each_eviction_doubles_the_wait_and_all_show_the_reruns(bare):
    job = lend(bare, "300ms")
    for attempt in (2, 3):
        take_back(bare)
        eventually(lambda: starts(bare) == attempt)
    bare.open("gate")
    assert f"job {job} succeeded (attempt 3)" in bare("wait", job).stderr
    assert "(attempt 3, after 2 preemptions)" in bare("why", job).stdout
    assert "done (3 attempts)" in bare("ls", job).stdout
    times = [(at(attempt["started_at"]), at(attempt["ended_at"]))
             for attempt in bare.job(job)["attempts"]]
    assert times[1][0] - times[0][1] >= 0.299 and times[2][0] - times[1][1] >= 0.599


def at(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def test_a_uuid_lasts_through_attempts_and_is_no_other_jobs(t, tmp_path_factory):
    line = "echo $TESSEL_JOB_UUID; test $TESSEL_ATTEMPT = 2"
    t("wait", t.sweep("--array", "1-2", "--retries", 1, "--shell", line))
    t("daemon", "stop")
    uuids = [job["uuid"] for job in t.jobs()]
    for job, own in enumerate(uuids, 1):
        assert [t("logs", job, "--attempt", n).stdout for n in (1, 2)] == [own + "\n"] * 2
    other = Tessel(tmp_path_factory.mktemp("other"))
    try:
        uuids.append(other.output("run", "printenv", "TESSEL_JOB_UUID").strip())
    finally:
        other.close()
    assert len(set(uuids)) == 3 and all(uuid.UUID(text).version == 4 for text in uuids)
