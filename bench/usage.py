"""What measuring costs: sampling many jobs, and a report over many."""
import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from common import TESSEL, medians, tessel, throwaway_home

SAMPLED_JOBS = 200
SETTLING_SECONDS = 20
MEASURED_SECONDS = 30
FINISHED_JOBS = 1_000_000
KINDS = 100
SPREAD_MS = 360 * 86400 * 1000


def cpu_seconds(pids: list[int]) -> float:
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids) / 1e9


def sampling(enforcement: str) -> tuple[str, float]:
    """The part of a core that the daemon and the shims take, once the jobs have settled."""
    config = f"machine: {{cpus: {SAMPLED_JOBS}, mem: 1T}}\nenforcement: {enforcement}"
    with throwaway_home(config) as home:
        tessel(home, "submit", "--array", f"1-{SAMPLED_JOBS}", "-m", "1G", "sleep", "600")
        time.sleep(SETTLING_SECONDS)
        level = json.loads(tessel(home, "status", "--json"))["enforcement"]["level"]
        daemon = json.loads(tessel(home, "daemon", "status", "--json"))["pid"]
        shims = Path(f"/proc/{daemon}/task/{daemon}/children").read_text().split()
        assert len(shims) >= SAMPLED_JOBS
        pids = [daemon, *map(int, shims)]
        before = cpu_seconds(pids)
        time.sleep(MEASURED_SECONDS)
        spent = cpu_seconds(pids) - before
        tessel(home, "cancel", "--force", "--all")
        tessel(home, "drain", "--wait")
    return level, spent / MEASURED_SECONDS


def copy_rows(database: sqlite3.Connection, table: str, key: str, changes: dict[str, str]) -> None:
    names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
    values = ", ".join({key: "n", **changes}.get(name, name) for name in names)
    database.execute(f"""
        WITH RECURSIVE numbers(n) AS
            (SELECT {KINDS + 1} UNION ALL SELECT n + 1 FROM numbers WHERE n < {FINISHED_JOBS})
        INSERT INTO {table} SELECT {values} FROM numbers JOIN {table} ON {key} = 1 + n % {KINDS}""")


def fill_history(home: Path) -> None:
    """A hundred real jobs, copied with other figures, and spread over a year."""
    for kind in range(KINDS):
        needs = ["-P", f"p{kind % 10}", "-g", str(kind % 3), "-m", f"{kind + 1}G"]
        tessel(home, "run", *needs, "true", str(kind))
    tessel(home, "daemon", "stop")
    with closing(sqlite3.connect(home / "tessel.db")) as database, database:
        copy_rows(database, "jobs", "id", {})
        ended = f"ended_at - ({FINISHED_JOBS} - n) * {SPREAD_MS // FINISHED_JOBS}"
        copy_rows(database, "attempts", "job", {"started_at": f"{ended} - abs(random() % 3600000)",
                                                "ended_at": ended,
                                                "cpu_ms": "abs(random() % 600000)",
                                                "mem_mean": "abs(random() % 1000000000)"})


def reports() -> None:
    projects = ", ".join(f"p{number}: {{}}" for number in range(10))
    config = ("machine: {cpus: 8, mem: 1T, gpus: [{name: A100, count: 2}]}\n"
              "prices: {cpu: 0.02, gib: 0.005, gpus: {a100: 1.20}}\n"
              f"departments: {{d: {{projects: {{{projects}}}}}}}")
    with throwaway_home(config) as home:
        fill_history(home)
        bill = json.loads(tessel(home, "report", "--json", "--by", "month", "--since", "all"))
        assert bill["total"]["jobs"] == FINISHED_JOBS and len(bill["rows"]) >= 12
        query = ("import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('SELECT label, "
                 "sum(cpu_ms), sum(ended_at - started_at) FROM attempts GROUP BY 1').fetchall()")
        groupings = ["job", "user", "project", "department", "model", "month,project"]
        peer, *own = medians(home, 5, [sys.executable, "-c", query, str(home / "tessel.db")],
                             *([TESSEL, "report", "--by", by, "--since", "all"]
                               for by in groupings))
    print(f"\n| over {FINISHED_JOBS:,} jobs | time | beside two sums by SQL's `GROUP BY` |")
    print("| --- | --- | --- |")
    for by, ms in zip(groupings, own):
        print(f"| `report --by {by}` | {ms:.0f} ms | {ms / peer:.2f}× |")


def main() -> None:
    print(f"| sampling {SAMPLED_JOBS} jobs | of one core |\n| --- | --- |")
    for enforcement in ("auto", "advisory"):
        level, part = sampling(enforcement)
        print(f"| {level} | {part:.2%} |")
    reports()


if __name__ == "__main__":
    main()
