#!/usr/bin/env python3
"""A policy script: counts cores by tags such as `cpu=4`, and picks the oldest jobs that fit.

Put it beside config.yaml, and add:

    policy: {command: [./pick-by-tags.py]}

On 24 cores, with jobs tagged 4, 4 and 10 running and 4, 4 and 10 waiting, it picks the first.
"""
import json
import sys
from typing import Any

Job = dict[str, Any]


def cores(job: Job) -> int:
    for tag in job["tag"].split(",") if isinstance(job["tag"], str) else []:
        name, _, value = tag.strip().partition("=")
        if name == "cpu" and value.isdecimal():
            return int(value)
    return 1


def main() -> None:
    state = json.load(sys.stdin)
    free = state["total"]["cpus"] - sum(map(cores, state["running_jobs"]))
    answers = []
    for job in state["jobs"]:
        if cores(job) <= free:
            free -= cores(job)
            answers.append({"job_id": job["job_id"], "action": "pick"})
        else:
            reason = f"its tag asks for {cores(job)} cores, and {free} are free"
            answers.append({"job_id": job["job_id"], "action": "none", "reason": reason})
    json.dump({"jobs": answers}, sys.stdout)


if __name__ == "__main__":
    main()
