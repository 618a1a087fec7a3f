"""The dashboard's search over a million jobs, and what it costs the daemon's other clients."""
import json
import sqlite3
import statistics
import threading
import time
import urllib.request
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from common import TESSEL, medians, tessel, throwaway_home
from usage import FINISHED_JOBS, KINDS, copy_rows

CONFIG = "machine: {cpus: 8, mem: 1T, gpus: []}\nweb: {listen: 0}"
ROUNDS, COMMANDS = 5, 300
SEARCHES = {"nothing, so all match": ("", "-id"), "one job's name": ("RUN-512345", "-id"),
            "a tag and a state": ("tag:paper done", "-id"), "all, by name": ("", "name")}


def fill(home: Path) -> None:
    """The worst case: each job is a submission of its own, with a name of its own."""
    for kind in range(KINDS):
        tessel(home, "run", "-m", f"{kind + 1}G", *["--tag", "paper"] * (kind % 10 == 0), "true")
    tessel(home, "daemon", "stop")
    with closing(sqlite3.connect(home / "tessel.db")) as database, database:
        copy_rows(database, "specs", "id", {"key": "NULL", "name": "'train-run-' || n"})
        copy_rows(database, "jobs", "id", {"spec": "n"})
        copy_rows(database, "attempts", "job", {})
        copy_rows(database, "tags", "spec", {})


class Dashboard:
    def __init__(self, home: Path) -> None:
        self.address = urlsplit(json.loads(tessel(home, "daemon", "start", "--json"))["dashboard"])
        self.asked = 0

    def search(self, words: str, sort: str) -> float:
        """In ms. Spaces at the end get each past the cache."""
        self.asked += 1
        query = urlencode({"q": words + " " * (self.asked % 500), "sort": sort, "fold": 1})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://{self.address.netloc}/api/jobs?{self.address.query}&{query}"
        began = time.perf_counter()
        with direct.open(url) as answer:
            assert json.load(answer)["jobs"]
        return (time.perf_counter() - began) * 1000


def plain_sql(home: Path) -> float:
    with closing(sqlite3.connect(home / "tessel.db")) as database:
        began = time.perf_counter()
        database.execute("SELECT count(*) FROM jobs JOIN specs ON specs.id = spec"
                         " WHERE coalesce(new_name, name) LIKE '%RUN-512345%'").fetchall()
        return (time.perf_counter() - began) * 1000


def dispatch_while_searching(home: Path, dashboard: Dashboard) -> float:
    done = threading.Event()

    def keep_searching() -> None:
        while not done.is_set():
            dashboard.search("", "-id")

    searcher = threading.Thread(target=keep_searching)
    searcher.start()
    [ms] = medians(home, COMMANDS, [TESSEL, "run", "true"])
    done.set()
    searcher.join()
    return ms


def main() -> None:
    with throwaway_home(CONFIG) as home:
        fill(home)
        dashboard = Dashboard(home)
        rounds = [[plain_sql(home), *(dashboard.search(*it) for it in SEARCHES.values())]
                  for _ in range(ROUNDS)]
        [alone] = medians(home, COMMANDS, [TESSEL, "run", "true"])
        beside = dispatch_while_searching(home, dashboard)
    peer, *own = (statistics.median(column) for column in zip(*rounds))
    print(f"| searching {FINISHED_JOBS:,} jobs for | time | beside SQL's `LIKE` on names |")
    print("| --- | --- | --- |")
    for title, ms in zip(SEARCHES, own):
        print(f"| {title} | {ms:.0f} ms | {ms / peer:.2f}× |")
    print(f"\nDuring one search after another, `tessel run true` takes {beside:.2f} ms, and "
          f"otherwise {alone:.2f} ms.")


if __name__ == "__main__":
    main()
