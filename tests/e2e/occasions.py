"""The ways in which a job is warned or asked to stop."""
from harness import eventually

# The grace is longer than a test's patience, so whatever ends has not been killed.
CONFIG = """
machine: {cpus: 4, mem: 8G, gpus: [{name: Stand-in, mem: 8G}]}
projects: {borrower: {quota: {gpus: 0}}, owner: {quota: {gpus: 1}}}
scheduling: {kill_after: 1h}
preemption: {grace: 1h}
"""
STOPS = ["preempt", "limit", "cancel"]
OCCASIONS = [*STOPS, "warn-TERM", "warn-USR1"]
REASONS = {"preempt": "preempted", "limit": "time_limit", "cancel": "cancelled"}


def options_for(occasion):
    warning = ["--warn", f"{occasion[5:]}@1h"] if occasion.startswith("warn-") else []
    return ["-P", "borrower" if occasion == "preempt" else "owner", "-g", 1, "-t", "2h", *warning]


def bring_about(t, job, occasion):
    """After a preemption the card stays taken, until the job that this returns is ended."""
    if occasion == "preempt":
        return t.occupy("-P", "owner", "-g", 1)
    if occasion == "cancel":
        t("cancel", job)
    else:
        t("edit", job, "-t", "1s" if occasion == "limit" else "3601s")
    return None


def first_attempt(t, job):
    """Waits until it has ended."""
    return eventually(lambda: (attempt := t.job(job)["attempts"][0])["ended_at"] and attempt)
