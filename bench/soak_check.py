"""What a soak's jobs write down, and whether tessel's account agrees with it."""
from collections import Counter
from typing import Any, NamedTuple


class Order(NamedTuple):
    name: str
    jobs: int
    status: int
    attempts: int


def script(status: int, pause: float, shares: bool) -> str:
    """It locks a file for each of its cards. The kernel keeps those locks until it is dead."""
    return f"""echo begin $TESSEL_JOB_ID >> ledger; fd=3; IFS=,
for card in $CUDA_VISIBLE_DEVICES; do
    fd=$((fd + 1)); eval "exec $fd< card$card"
    flock {'-s' if shares else '-x'} -n -E 99 $fd
    [ $? != 99 ] || echo clash $TESSEL_JOB_ID >> ledger
done
{f'sleep {pause}' if pause else ''}
echo end $TESSEL_JOB_ID >> ledger; exit {status}"""


def is_truthful(job: Any, order: Order, ended: int, cancelled: set[int]) -> bool:
    code = (job["reason"] or {}).get("code")
    if job["state"] == "cancelled":
        return job["id"] in cancelled
    if job["state"] not in ("done", "failed"):
        return False
    return bool(code == "lost" or (ended and job["exit_code"] == order.status))


def check(orders: list[Order], jobs: list[Any], ledger: str, cancelled: set[int],
          shims_killed: int) -> dict[str, list[Any]]:
    """The offenders, for each kind of fault."""
    notes = Counter((word, int(job)) for word, job in map(str.split, ledger.splitlines()))
    named, known = {order.name: order for order in orders}, {job["id"] for job in jobs}
    stored = Counter(job["name"] for job in jobs)
    lost = [job["id"] for job in jobs if (job["reason"] or {}).get("code") == "lost"]
    return {
        "jobs forgotten or made up": [
            *(order.name for order in orders if stored[order.name] != order.jobs),
            *(job for _, job in notes if job not in known)],
        "jobs run twice unasked": [job["id"] for job in jobs if notes["begin", job["id"]] >
                                   min(job["attempt"], named[job["name"]].attempts)],
        "cards held twice": [job for word, job in notes if word == "clash"],
        "outcomes that are wrong": [
            *(job["id"] for job in jobs
              if not is_truthful(job, named[job["name"]], notes["end", job["id"]], cancelled)),
            *lost[shims_killed:]],
    }
