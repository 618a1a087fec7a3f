"""Gives the same lines of bash to real Slurm and to tessel, and records what each does with them.

A case is an entry of CASES in a file of cases/. It runs in an empty folder, with one side's
commands on the PATH. Once it and all its jobs have ended, these are compared:

- what it printed, on stdout and on stderr, and its exit status;
- the name and text of each file in its folder;
- the state and exit code of each job that was submitted from there, as sacct gives them.

Job ids, the folder and dates are replaced by words first. Both machines have 16 CPUs, 64G, the
same ten cards, and one partition. Cases share the real Slurm, so a case looks only at its own jobs,
by id or by the name $NAME, unless it is wrapped in alone(). It cancels any job that would not end.

    sudo tests/rigs/with-slurm python3 -m pytest tests/e2e/slurm/test_differential.py -k NAME

With TEST_SHOW=1 and -s, that prints what each side did. It takes RIG_CPUS=16."""
import fcntl
import os
import re
import runpy
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from harness import BUILD, PATIENCE

FIRST_ID = 7_000_001  # as in the rig: ids of one width, and like no other number
ID = re.compile(r"(?<!\d)700\d{4}(?!\d)")
DATE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
UNFINISHED = re.compile("PENDING|RUNNING|REQUEUED|COMPLETING|SUSPENDED")

MACHINE = """
machine:
  cpus: 16
  mem: 64G
  reserve: {cpus: 0, mem: 0}
  gpus:
    - {name: GeForce RTX 3090, capability: 8.6, mem: 24G, count: 4}
    - {name: GeForce RTX 2080 Ti, capability: 7.5, mem: 11G, count: 5}
    - {name: TITAN Xp, capability: 6.1, mem: 12G}
defaults: {mem: 100M}
scheduling: {kill_after: 30s}
"""

# What every case may call.
PRELUDE = r"""
# await COMMAND...: until it succeeds.
await() { until "$@" >/dev/null 2>&1; do sleep 0.05; done; }
# in_queue ID STATE; accounted ID STATE: whether squeue, or sacct, says so of all its rows.
in_queue() { [ "$(squeue -h -t all -j "$1" -o %T | sort -u)" = "$2" ]; }
accounted() { [ "$(sacct -nPX -j "$1" -o State | cut -d' ' -f1 | sort -u)" = "$2" ]; }
"""


class alone(str):
    """A case that looks at the whole machine, or fills it."""


def load_cases():
    return {f"{path.stem}-{name}": lines
            for path in sorted(Path(__file__).with_name("cases").glob("*.py"))
            for name, lines in runpy.run_path(str(path))["CASES"].items()}


def start_at_first_id(tessel):
    tessel("daemon", "start")
    tessel.kill_daemon()
    with closing(sqlite3.connect(tessel.home / "tessel.db")) as database, database:
        database.execute("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", [FIRST_ID - 1])
    tessel("daemon", "start")


def job_of(row):
    """Its job or task; for tasks that are folded into one row, their array."""
    return re.match(r"\d+(_\d+)?", row)[0]


class Side:
    def __init__(self, tessel, folder, path, name):
        self.tessel, self.folder = tessel, tessel.dir / folder
        self.folder.mkdir()
        self.env = {"PATH": path, "NAME": name, "TZ": "UTC", "USER": "root",
                    "SLURM_CONF": os.environ["SLURM_CONF"]}

    def execute(self, argv, **settings):
        return self.tessel.execute(argv, cwd=self.folder, env=self.env, errors="replace",
                                   **settings)

    def own(self, *command):
        """Of rows that end with a job's folder, this case's, without that."""
        rows = [row.rsplit("|", 1) for row in self.execute(command).stdout.splitlines()]
        return [row[0] for row in rows if Path(row[-1]).is_relative_to(self.folder)]

    def final_states(self):
        """The controller hears of a job before the accounts do, and forgets it after them."""
        sacct = ("sacct", "-nPX", "-o", "JobID,State,ExitCode,WorkDir")
        known, deadline = set(), time.monotonic() + PATIENCE
        while True:
            queued = self.own("squeue", "-h", "-t", "all", "-o", "%i|%T|%Z")
            known.update(map(job_of, queued))
            if not any(map(UNFINISHED.search, queued)):
                rows = set(self.own(*sacct, "-S", "now-1hour"))
                if known:  # Slurm lists a job that was never eligible only by its id
                    rows.update(self.own(*sacct, "-j", ",".join({ID.match(it)[0] for it in known})))
                accounted = {*map(job_of, rows), *(ID.match(row)[0] for row in rows)}
                if known <= accounted and not any(map(UNFINISHED.search, rows)):
                    return sorted(rows)
            assert time.monotonic() < deadline, f"these have not ended: {queued}"
            time.sleep(0.2)

    def play(self, lines):
        done = self.execute(["bash", "-c", PRELUDE + lines], status=None)
        parts = {"stdout": done.stdout, "stderr": done.stderr, "status": f"{done.returncode}\n",
                 "jobs": "".join(f"{row}\n" for row in self.final_states())}
        for path in sorted(self.folder.rglob("*")):
            if path.is_file():
                parts[f"file {path.relative_to(self.folder)}"] = path.read_text(errors="replace")
        text = "".join(f"--- {name}\n{text}" for name, text in parts.items())
        ids = sorted(set(ID.findall(text)))
        text = ID.sub(lambda found: f"<id {ids.index(found[0]) + 1:2}>", text)
        return DATE.sub("<date>", text.replace(str(self.folder), "<folder>"))


def play_both(tessel, lines):
    """Returns Slurm's record, and tessel's."""
    tessel.configure(MACHINE)
    start_at_first_id(tessel)
    name = f"n{os.urandom(3).hex()}"
    sides = [Side(tessel, "real", "/usr/bin:/bin", name),
             Side(tessel, "ours", f"{BUILD}/libexec/tessel/slurm:{BUILD}/bin:/usr/bin:/bin", name)]
    with open(Path(os.environ["RIG_DIR"], "machine.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if isinstance(lines, alone) else fcntl.LOCK_SH)
        with ThreadPoolExecutor() as pool:
            records = list(pool.map(lambda side: side.play(lines), sides))
    return [record.replace(name, "<name>") for record in records]
