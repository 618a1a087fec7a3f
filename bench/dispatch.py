"""dispatch.py [PEER...]: how quickly tessel starts jobs, beside its peers and the floor."""
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from common import BUILD

HERE = Path(__file__).resolve().parent
TURNS = 5
PEERS = {"floor": "the floor", "advisory": "tessel, advisory", "auto": "tessel, cgroups",
         "tsp": "task-spooler", "pueue": "pueue", "slurm": "Slurm", "htcondor": "HTCondor"}
RIGS = {"slurm": "with-slurm", "htcondor": "with-condor"}
QUICK = ("advisory", "auto", "tsp")
# Each with the peer that it is compared to.
MEASURES = {"run": ("start to exit, ms", "tsp"), "submit": ("submissions, jobs/s", "tsp"),
            "array": ("an array, jobs/s", "floor")}


def start(name: str) -> "subprocess.Popen[str]":
    rig = [str(HERE.parent / "tests/rigs" / RIGS[name])] if name in RIGS else []
    return subprocess.Popen([*rig, sys.executable, str(HERE / "peers.py"), name], text=True,
                            env={**os.environ, "RIG_CPUS": "2"}, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE)


def ask(peer: "subprocess.Popen[str]", measure: str) -> float:
    """0 for what it cannot do."""
    assert peer.stdin and peer.stdout
    print(measure, file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline()) or 0


def cells(own: list[float], base: list[float]) -> str:
    """Ratios are taken turn by turn, since the machine's speed drifts."""
    if not own[0]:
        return "none | "
    figure, ratio = statistics.median(own), statistics.median(a / b for a, b in zip(own, base))
    return f"{figure:,.{2 if figure < 10 else 0}f} | {ratio:.{3 if ratio < 0.1 else 2}f}"


def main() -> None:
    chosen = [name for name in PEERS if name in (sys.argv[1:] or PEERS) or name in ("floor", "tsp")]
    if not (BUILD / "pueue").exists() and "pueue" in chosen:
        print("pueue is left out: installing it takes micromamba", file=sys.stderr)
        chosen.remove("pueue")
    peers = {name: start(name) for name in chosen}
    for peer in peers.values():
        ask(peer, "run")  # it has started, and is warm
    turns = [{(measure, name): ask(peers[name], measure) for measure in MEASURES for name in peers}
             for _ in range(int(os.environ.get("TURNS", TURNS)))]
    lone = [{name: ask(peers[name], "lone") for name in peers if name in QUICK} for _ in turns]
    for peer in peers.values():
        peer.communicate()
        assert peer.returncode == 0
    print("| |", " | ".join(f"{title} | × {PEERS[base]}" for title, base in MEASURES.values()), "|")
    print("| --- " * (1 + 2 * len(MEASURES)) + "|")
    for name in peers:
        row = (cells([it[measure, name] for it in turns], [it[measure, base] for it in turns])
               for measure, (_, base) in MEASURES.items())
        print(f"| {PEERS[name]} |", " | ".join(row), "|")
    print("\n| after a pause | start to exit, ms | × task-spooler |\n| --- | --- | --- |")
    for name in lone[0]:
        print(f"| {PEERS[name]} |", cells([it[name] for it in lone], [it["tsp"] for it in lone]),
              "|")


if __name__ == "__main__":
    main()
