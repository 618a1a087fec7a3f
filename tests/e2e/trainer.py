"""Stands in for a program that saves a checkpoint, and for its launcher; tests/e2e/torch has the
real ones.

    trainer.py METHOD [STATUS]   with two workers that start so; fails if one of them has died
    trainer.py launch METHOD     two of those, in sessions of their own; ends both when one fails
    trainer.py parent METHOD     two of those, under a handler that passes nothing on
"""
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def work(pipe):
    signal.signal(signal.SIGTERM, lambda *_: os._exit(1))
    while True:
        pipe.send(pipe.recv())


def train(method, status="3"):
    asked = []
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda number, _: asked.append(number))
    context = multiprocessing.get_context(method)
    pipes = []
    for _ in range(2):
        ours, theirs = context.Pipe()
        context.Process(target=work, args=[theirs], daemon=True).start()
        theirs.close()
        pipes.append(ours)

    def step():
        for pipe in pipes:
            pipe.send(0)
            pipe.recv()
        print("step", flush=True)
        time.sleep(0.02)

    rank = os.environ.get("RANK", "0")
    step()
    Path(f"ready{rank}").touch()
    while not asked:
        step()
    for _ in range(0 if rank != "0" else 75 if "RANK" in os.environ else 20):
        step()
    Path(f"saved{rank}").write_text(" ".join(signal.Signals(number).name for number in asked))
    if rank != "0":  # as long as a large program takes to exit
        signal.signal(asked[0], signal.SIG_DFL)
        time.sleep(0.3)
    sys.exit(int(status))


def launch(method, apart):
    ranks = []

    def pass_on(number, _):
        for rank in ranks if apart else []:
            os.killpg(rank.pid, number)

    signal.signal(signal.SIGTERM, pass_on)
    for rank in "01":
        ranks.append(subprocess.Popen([sys.executable, __file__, method], start_new_session=apart,
                                      env={**os.environ, "RANK": rank}))
    status = os.waitstatus_to_exitcode(os.wait()[1])
    with suppress(ProcessLookupError):
        pass_on(signal.SIGTERM, None)
    os.wait()
    sys.exit(status)


if __name__ == "__main__":
    if sys.argv[1] in ("launch", "parent"):
        launch(sys.argv[2], sys.argv[1] == "launch")
    train(*sys.argv[1:])
