"""The checkpoint recipe of the researcher's guide, on real PyTorch."""
import os
import re

import pytest

from harness import ROOT, eventually
from occasions import CONFIG, REASONS, bring_about, first_attempt, options_for

GUIDE = (ROOT / "docs/guides/researcher.md").read_text()
RECIPE = re.search(r"```python\n(.*?)```", GUIDE, re.S)[1]
# A step is longer than a worker takes to die, and both workers have delivered before it is ready.
STEP = ("print('from', first); step > first + 2 and "
        "open('ready' + os.environ.get('RANK', '0'), 'w').close(); time.sleep(0.3)")
TORCHRUN = "torchrun --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint localhost:0 train.py"
COMMANDS = {"python": ["python", "train.py"], "torchrun": TORCHRUN.split(),
            "sh": ["sh", "-c", "python train.py"],
            "script": ["sh", "-c", "python train.py | cat; echo after"],
            "timeout": ["timeout", "10h", "python", "train.py"],
            "sh-torchrun": ["sh", "-c", f"true && {TORCHRUN}"]}


def start(t, occasion, command, method, recipe=RECIPE):
    t.configure(CONFIG)
    assert "...    # train one step" in RECIPE
    (t.dir / "train.py").write_text(
        f"import multiprocessing, time\nmultiprocessing.set_start_method('{method}', force=True)\n"
        + recipe.replace("...    # train one step", STEP))
    env = {"PATH": f"{os.environ['TEST_TORCH']}:{t.env['PATH']}", "TESSEL_JOB_UUID": "u"}
    job = t.submit(*options_for(occasion), *COMMANDS[command], env=env)
    eventually(lambda: len(list(t.dir.glob("ready*"))) == (2 if "torchrun" in command else 1))
    return job


@pytest.mark.parametrize("occasion, command, method", [
    ("limit", "python", "spawn"), ("cancel", "python", "forkserver"),
    ("warn-TERM", "python", "fork"), ("warn-USR1", "python", "spawn"),
    ("preempt", "torchrun", "fork"), ("limit", "sh-torchrun", "fork"),
    ("warn-TERM", "torchrun", "fork"), ("warn-USR1", "torchrun", "forkserver"),
    ("warn-TERM", "sh", "fork"), ("warn-USR1", "sh", "fork"), ("cancel", "script", "fork"),
    ("warn-USR1", "script", "fork"), ("warn-TERM", "timeout", "fork")])
def test_it_saves(bare, occasion, command, method):
    job = start(bare, occasion, command, method)
    bring_about(bare, job, occasion)
    attempt = first_attempt(bare, job)
    log = bare("logs", job).stdout
    assert len(list(bare.dir.glob("checkpoint-*.pt"))) == 1, log
    assert "DataLoader worker" not in log and "\nafter" not in log
    if occasion in REASONS:
        assert attempt["reason"]["code"] == REASONS[occasion]
    if command == "script":
        assert attempt["signal"]
    elif command in ("python", "sh") or occasion not in REASONS:
        assert attempt["exit_code"] == 1


def test_a_rank_that_is_slow_to_save_outlasts_the_others(bare):
    slow = RECIPE.replace("new = f", "int(os.environ['RANK']) and sys.exit(1); "
                                     "time.sleep(6); new = f")
    job = start(bare, "cancel", "torchrun", "fork", slow)
    bring_about(bare, job, "cancel")
    first_attempt(bare, job)
    assert list(bare.dir.glob("checkpoint-*.pt")), bare("logs", job).stdout


def test_it_goes_on_from_its_checkpoint_after_a_preemption(bare):
    job = start(bare, "preempt", "python", "fork")
    owner = bring_about(bare, job, "preempt")
    bare.await_job(owner, "running")
    bare.end(owner)
    eventually(lambda: re.search("from [1-9]", bare("logs", job).stdout))
