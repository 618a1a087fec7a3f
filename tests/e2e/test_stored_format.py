"""State folders that releases have written, kept in tests/formats by scripts/make_fixture.py."""
import json
import os
import sqlite3
import time
from contextlib import closing

import pytest

from harness import ROOT

FIXTURES = sorted((ROOT / "tests/formats").iterdir())
WRITTEN_IN = "/srv/state"


def narrowed(answer, expected):
    """Without the members that were added since `expected` was written."""
    if isinstance(answer, dict) and isinstance(expected, dict):
        return {key: narrowed(answer[key], expected[key]) for key in answer if key in expected}
    if isinstance(answer, list) and isinstance(expected, list) and len(answer) == len(expected):
        return list(map(narrowed, answer, expected))
    return answer


def take_over(database):
    """Makes root's jobs this user's."""
    identity = json.dumps({"uid": os.geteuid(), "gid": os.getegid(), "groups": os.getgroups()})
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("UPDATE jobs SET uid = ?", [os.geteuid()])
        db.execute("""UPDATE texts SET body = ? WHERE body LIKE '{"uid":0,%'""", [identity])


def disguise_the_copy(home):
    """As if it had lain there all along; the waiting jobs of a copy are held."""
    if any(home.glob("stamp-*")):
        with closing(sqlite3.connect(home / "tessel.db")) as db, db:
            db.execute("UPDATE progress SET stamp = 0")
    else:
        (home / "stamp-0").touch()


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_released_state_folder_opens_whole_and_its_jobs_run(bare, fixture):
    bare.home.mkdir()
    bare.execute(["tar", "-xf", fixture / "state.tar.gz", "-C", bare.home])
    database = bare.home / "tessel.db"
    from_the_future = database.stat().st_mtime > time.time()
    disguise_the_copy(bare.home)
    if os.geteuid() != 0:
        take_over(database)

    for step in json.loads((fixture / "expected.json").read_text()):
        command, *words = step["ask"]
        if command == "report" and from_the_future:  # a report ends at the present
            continue
        text = bare(command, "--json", *words).stdout.replace(str(bare.home), WRITTEN_IN)
        assert narrowed(json.loads(text), step["answer"]) == step["answer"], step["ask"]


def test_the_present_format_has_a_fixture(t):
    t("daemon", "start")
    with closing(sqlite3.connect(t.home / "tessel.db")) as db:
        version, = db.execute("PRAGMA user_version").fetchone()
    assert any(path.name.endswith(f"-format-{version}") for path in FIXTURES), \
        "add one: sudo scripts/make_fixture.py build"
