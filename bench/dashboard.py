"""The dashboard over a long queue: how soon it is drawn, and what open pages cost dispatch."""
import http.client
import importlib
import json
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from common import BUILD, TESSEL, medians, tessel, throwaway_home

QUEUED, GROUPS, RUNNING, PAGES, TURNS, RUNS = 100_000, 100, 20, 50, 8, 400
CONFIG = "machine: {cpus: 32, mem: 64G, gpus: []}\nresources: {gate: 1}\nweb: {listen: 0}"
DRAWN = """new Promise((resolve) => {
    const look = () => document.querySelector('[data-key=Waiting] tbody tr')
        ? requestAnimationFrame(() => resolve(performance.now())) : setTimeout(look, 1);
    look();
})"""


def fill(home: Path) -> None:
    tessel(home, "submit", "--use", "gate=1", "sleep", "3600")
    tessel(home, "submit", "--array", f"2-{RUNNING}", "sleep", "3600")
    for group in range(GROUPS):
        tessel(home, "submit", "--use", "gate=1", "-m", f"{group + 1}M", "--array",
               f"1-{QUEUED // GROUPS}", "true")


def load_time(url: str) -> float:
    """In ms, from the start of navigation, with nothing cached on either side."""
    sys.path += [str(BUILD.parent / "tests/e2e"), str(BUILD.parent / "tests/e2e/web")]
    browser = importlib.import_module("browser").Browser()
    times = []
    for _ in range(9):
        browser.open("about:blank")
        time.sleep(1)
        browser.open(url)
        times.append(browser.evaluate(DRAWN))
    browser.close()
    return float(statistics.median(times))


def watch(url: str, number: int, closed: threading.Event) -> None:
    """Asks what a page does. One in five shows the timeline."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    closed.wait(number / PAGES)
    while not closed.is_set():
        for route in ["scene", "timeline"][:1 + (number % 5 == 0)]:
            connection.request("GET", f"/api/{route}?{parts.query}")
            response = connection.getresponse()
            assert response.read() and response.status == 200
        closed.wait(1)


@contextmanager
def open_pages(url: str, count: int) -> Iterator[None]:
    closed = threading.Event()
    pages = [threading.Thread(target=watch, args=(url, n, closed)) for n in range(count)]
    for page in pages:
        page.start()
    time.sleep(1)
    yield
    closed.set()
    for page in pages:
        page.join()


def mean_dispatch(home: Path, url: str, pages: int) -> float:
    """A median would hide the few that meet a page's request."""
    with open_pages(url, pages):
        began = time.perf_counter()
        medians(home, RUNS, [TESSEL, "run", "true"])
        return (time.perf_counter() - began) * 1000 / RUNS


def main() -> None:
    with throwaway_home(CONFIG) as home:
        url = json.loads(tessel(home, "daemon", "status", "--json"))["dashboard"]
        fill(home)
        drawn = load_time(url)
        turns = [[mean_dispatch(home, url, n) for n in (0, PAGES)] for _ in range(TURNS)]
        tessel(home, "cancel", "--force", "--all")
    alone, watched = (statistics.median(column) for column in zip(*turns))
    print(f"| with {QUEUED:,} jobs queued | figure |\n| --- | --- |")
    print(f"| the page is drawn after | {drawn:.0f} ms |")
    print(f"| `tessel run true`, no page open | {alone:.2f} ms |")
    print(f"| the same, {PAGES} open | {watched:.2f} ms, {watched / alone - 1:+.1%} |")


if __name__ == "__main__":
    main()
