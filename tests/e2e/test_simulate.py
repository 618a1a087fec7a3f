"""The simulator, on traces small enough to work out by hand or by brute force."""
import json
import math
import random
from collections import Counter

import pytest

from harness import BUILD, TESSEL, Tessel

SIMULATE = str(BUILD / "libexec" / "tessel" / "tessel-simulate")
REPLAY = ["--swf=log.swf"]
PACK = ["--nodes=nodes.csv", "--pods=pods.csv"]
NODES = "sn,cpu_milli,memory_mib,gpu,model\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"


def job(submit, run, size, estimate, given=None, user=1):
    return (f"1 {submit} -1 {run} {size if given is None else given} -1 -1 {size} {estimate} "
            f"-1 1 {user} 1 -1 -1 -1 -1 -1\n")


def table(header, rows):
    return header + "".join(",".join(map(str, [f"row{i}", *row])) + "\n"
                            for i, row in enumerate(rows))


# The second job waits for the first. The third ends before then even by its estimate; the fourth
# would too, but only its estimate is known.
FOUR_JOBS = ("; MaxProcs: 4\n" + job(0, 100, 3, 100) + job(10, 50, 4, 50) + job(20, 30, 1, 60)
             + job(30, 5, 1, 200))
TEN_GPUS = table(NODES, [(8000, 1000, 2, "A10")] * 2 + [(8000, 1000, 2, "A10 G")] * 3)
HALVES = table(PODS, [(1000, 100, 1, 500, "A10")] * 2)


class Simulator:
    def __init__(self, folder):
        self.tessel = Tessel(folder)
        self.write(log=FOUR_JOBS, nodes=TEN_GPUS, pods=HALVES)

    def write(self, **files):
        for name, text in files.items():
            path = self.tessel.dir / (name + (".swf" if name == "log" else ".csv"))
            path.write_bytes(text.encode() if isinstance(text, str) else text)

    def __call__(self, *words, status=0):
        return self.tessel.execute([SIMULATE, *words], status=status)

    def replay(self, policy="easy", **files):
        self.write(**files)
        return json.loads(self(*REPLAY, f"--policy={policy}", "--json").stdout)

    def pack(self, policy="first-fit", seed=42, **files):
        self.write(**files)
        return json.loads(self(*PACK, f"--policy={policy}", f"--seed={seed}", "--json").stdout)

    def error(self, *words, status):
        done = self(*words, status=status)
        assert done.stdout == "" and done.stderr.startswith("tessel: ")
        return done.stderr


@pytest.fixture
def sim(tmp_path):
    return Simulator(tmp_path)


@pytest.mark.parametrize("policy, waits, slowdowns, last_end", [
    ("fcfs", [0, 90, 130, 120], [1, 140 / 50, 160 / 30, 125 / 10], 180),
    ("easy", [0, 90, 0, 120], [1, 140 / 50, 1, 125 / 10], 155),
    ("greedy", [0, 90, 0, 20], [1, 140 / 50, 1, 25 / 10], 150),
    ("default", [0, 90, 0, 20], [1, 140 / 50, 1, 25 / 10], 150),
])
def test_replay(sim, policy, waits, slowdowns, last_end):
    assert sim.replay(policy) == {
        "policy": policy, "jobs": 4, "dropped": 0, "dropped_for": {},
        "large": {"jobs": 1, "mean_wait_seconds": 90, "max_wait_seconds": 90},
        "users": [{"user": 1, "jobs": 4, "mean_wait_seconds": sum(waits) / 4,
                   "max_wait_seconds": max(waits)}],
        "mean_bounded_slowdown": pytest.approx(sum(slowdowns) / 4),
        "mean_wait_seconds": sum(waits) / 4, "max_wait_seconds": max(waits),
        "utilisation": pytest.approx(535 / (4 * last_end))}


def test_easy_lends_what_the_reservation_leaves_spare(sim):
    log = "; MaxProcs: 4\n" + job(0, 100, 2, 100) + job(0, 10, 3, 10) + job(0, 500, 1, 500) * 2
    assert sim.replay(log=log)["mean_wait_seconds"] == (0 + 100 + 0 + 110) / 4


def test_jobs_end_in_order_of_time(sim):
    runs = [70, 20, 50, 10, 80, 30, 60, 40]
    log = "; MaxProcs: 8\n" + "".join(job(0, run, 1, 100) for run in runs)
    assert sim.replay(log=log + job(0, 999, 1, 999) * 5)["mean_wait_seconds"] == pytest.approx(
        (10 + 20 + 30 + 40 + 50) / 13)


@pytest.mark.parametrize("unit", ["cpus", "gpus"])
def test_a_log_without_limits_in_fractions_of_seconds(sim, unit):
    sim.write(log="; MaxProcs: 4\n" + job(0, 90.25, 4, 10) + job(0.5, "1e1", 1, -1, user=7))
    assert "--no-limits" in sim(*REPLAY).stdout
    result = json.loads(sim.tessel("simulate", "--swf", "log.swf", "--no-limits", "--as", unit,
                                   "--json").stdout)
    assert result["dropped"] == 0 and result["large"]["max_wait_seconds"] == 0
    assert [(it["user"], it["mean_wait_seconds"]) for it in result["users"]] == [(1, 0), (7, 89.75)]


@pytest.mark.parametrize("words, status, said", [
    ([*REPLAY, "--as=tpus"], 2, "cpus or gpus"),
    ([*PACK, "--no-limits"], 2, "goes with --swf"),
    ([*REPLAY, "--as=gpus"], 1, "at most 1024 GPUs"),
])
def test_what_does_not_go_with_cards_or_no_limits(sim, words, status, said):
    sim.write(log=FOUR_JOBS.replace("MaxProcs: 4", "MaxProcs: 2000"))
    assert said in sim.error(*words, status=status)


def test_cleaning(sim):
    dropped = (job(0, 0, 1, 9) + job(0, 9, 1, -1) + job(0, 9, -1, 9) + job(-1, 9, 1, 9)
               + job(0, 9, 5, 9, given=1) + job(0, 9, 1, 9, given=5))
    kept = job(0, 900, -1, 100, given=4, user=-1) + job(0, 100, 2, 10**10, given=4)
    result = sim.replay(log="; MaxNodes: 1\n; MaxProcs: 4\n" + dropped + kept)
    assert (result["jobs"], result["dropped"]) == (2, 6)
    assert result["dropped_for"] == {"no_run_time": 1, "no_time_limit": 1, "no_processors": 1,
                                     "no_submit_time": 1, "too_many_processors": 2}
    assert "2 with more processors than MaxProcs" in sim(*REPLAY).stdout
    assert (result["max_wait_seconds"], result["utilisation"]) == (100, 600 / 800)


@pytest.mark.parametrize("change", [
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: text.replace("\n", " \n\n  ").replace(" ", "\t"),
    lambda text: text.upper().rstrip(),
    lambda text: text.replace("; MaxProcs: 4", ";MaxProcs: -1\n;MaxNodes : 4 (1 3)"),
    lambda text: text.replace("-1\n", "-1 ; a remark\n").replace(" 100 ", " 100.00 "),
    lambda text: "".join(reversed(text.splitlines(keepends=True))),
])
def test_log_as_people_save_it(sim, change):
    assert sim.replay() == sim.replay(log=change(FOUR_JOBS))


@pytest.mark.parametrize("policy", ["default", "first-fit", "best-fit", "fgd"])
@pytest.mark.parametrize("task, tasks, placed, at_100, at_130", [
    ((1000, 100, 1, 1000, ""), 13, 10, 100, 100),
    ((0, 0, 1, 500, ""), 26, 20, 100, 100),
    ((1000, 100, 1, 650, ""), 20, 10, None, 65),  # the demand steps from 97.5% to 104%
    ((1000, 100, 2, 1000, ""), 6, 5, 100, None),
    ((5000, 100, 1, 1000, ""), 13, 5, 50, 50),
    ((1000, 400, 1, 250, ""), 52, 10, 25, 25),
    ((1000, 100, 1, 1000, "A10|A10|T4"), 13, 4, 40, 40),  # and not "A10 G"
    ((1000, 100, 1, 1000, "A10 G|A10"), 13, 10, 100, 100),
    ((1000, 100, 1, 1000, "A1"), 13, 0, 0, 0),
    ((9000, 100, 1, 1000, ""), 13, 0, 0, 0),
])
def test_packing_like_tasks(sim, policy, task, tasks, placed, at_100, at_130):
    assert sim.pack(policy, pods=table(PODS, [task])) == {
        "policy": policy, "seed": 42, "tasks": tasks, "placed": placed,
        "allocated_at_100": at_100, "allocated_at_130": at_130}


def test_a_model_may_hold_any_character(sim):
    model = '"a\\ ""b"", c"'
    result = sim.pack(nodes=TEN_GPUS.replace("A10 G", model), pods=HALVES.replace("A10", model))
    assert result["allocated_at_130"] == 60


class Protocol:
    """The packing protocol and its baselines, spelt out with no regard for speed."""

    def __init__(self, nodes, tasks, seed):
        self.state = seed
        self.nodes = self.shuffled([(cpu, mem, [1000] * gpus, model)
                                    for cpu, mem, gpus, model in nodes])
        self.capacity = 1000 * sum(node[2] for node in nodes)
        self.arrivals = self.shuffled(list(tasks))
        if not self.too_much(self.arrivals):
            while not self.too_much(self.arrivals + [task := tasks[self.below(len(tasks))]]):
                self.arrivals.append(task)
        while self.too_much(self.arrivals):
            del self.arrivals[self.below(len(self.arrivals))]
        self.shapes = Counter()
        for shape, count in Counter((task[0], 0, *task[2:]) for task in tasks).most_common():
            if sum(self.shapes.values()) < 0.95 * len(tasks):
                self.shapes[shape] = count

    def below(self, bound):
        bits = self.state = (self.state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return (bits ^ bits >> 31) % bound

    def shuffled(self, items):
        for i in range(len(items) - 1, 0, -1):
            j = self.below(i + 1)
            items[i], items[j] = items[j], items[i]
        return items

    def too_much(self, tasks):
        return sum(task[2] * task[3] for task in tasks) * 100 > self.capacity * 130

    @staticmethod
    def ways(node, task):
        """What the node may have left once it runs the task, the tightest GPU first."""
        cpu, mem, gpus, milli, spec = task
        free = sorted(node[2])
        if cpu <= node[0] and mem <= node[1] and spec in ("", node[3]):
            for first in range(len(free) - gpus + 1):
                left = [room - milli * (first <= i < first + gpus) for i, room in enumerate(free)]
                if min(left, default=0) >= 0:
                    yield node[0] - cpu, node[1] - mem, left, node[3]

    def fragment(self, node):
        return sum(count * sum(room for room in node[2] if room < shape[3] or not shape[2]
                               or not any(self.ways(node, shape)))
                   for shape, count in self.shapes.items())

    def score(self, policy, before, after):
        if policy == "fgd":
            fall = (self.fragment(before) - self.fragment(after)) / sum(self.shapes.values())
            return math.floor(100 / (1 + math.exp(-fall / 1000)))
        return (256000 - after[0] - 16 * sum(after[2])) // 2560 if policy == "best-fit" else 0

    def run(self, policy):
        arrived = allocated = placed = 0
        notes = {100: [], 130: []}
        for task in self.arrivals:
            ways = [(i, way) for i, node in enumerate(self.nodes) for way in self.ways(node, task)]
            arrived += task[2] * task[3]
            if ways:
                i, way = max(ways, key=lambda it: self.score(policy, self.nodes[it[0]], it[1]))
                self.nodes[i] = way
                allocated += task[2] * task[3]
                placed += 1
            notes.get(int(100 * arrived / self.capacity + 0.5), []).append(allocated)
        return {"tasks": len(self.arrivals), "placed": placed, **{
            f"allocated_at_{percent}": pytest.approx(100 * sum(seen) / len(seen) / self.capacity)
            if seen else None for percent, seen in notes.items()}}


@pytest.mark.parametrize("policy", ["first-fit", "best-fit", "fgd"])
@pytest.mark.parametrize("seed, copies", [(1, 1), (2, 5)], ids=["filled up", "thinned out"])
def test_baselines_follow_the_protocol(sim, policy, seed, copies):
    nodes = [(32000, 900, 2, "T4"), (48000, 2000, 4, "V100"), (96000, 3000, 8, "G2"),
             (16000, 500, 0, "")] * 5
    # No two shapes are equally common, so those that FGD keeps are beyond doubt.
    shapes = [(4000, 1, 470, ""), (12000, 1, 1000, ""), (3000, 1, 810, ""), (9000, 0, 0, ""),
              (2000, 1, 230, "T4"), (6000, 1, 320, "G2"), (20000, 2, 1000, ""),
              (30000, 4, 1000, "V100"), (1000, 1, 50, "")]
    rng = random.Random(seed)
    tasks = [(cpu, rng.randrange(400), *rest) for rank, (cpu, *rest) in enumerate(shapes)
             for _ in range((len(shapes) - rank) * copies)]
    assert sim.pack(policy, seed, nodes=table(NODES, nodes), pods=table(PODS, tasks)) == {
        "policy": policy, "seed": seed, **Protocol(nodes, tasks, seed).run(policy)}


def each_row(change):
    return lambda text: "".join(",".join(change(line.split(","))) + "\n"
                                for line in text.splitlines())


@pytest.mark.parametrize("change", [
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: "\n" + text.replace("\n", "\n\n,,,\n").rstrip(),
    lambda text: text.replace(",", "\t"),
    lambda text: text.replace(",", " ; "),
    lambda text: text.title().replace("_", " ").replace("00,", "00.0,"),
    each_row(reversed),
    each_row(lambda fields: [f'"{field}"' for field in fields]),
    each_row(lambda fields: ['"a ""note"",\non two lines"', *fields, ""]),
])
def test_lists_as_people_save_them(sim, change):
    assert sim.pack() == sim.pack(nodes=change(TEN_GPUS), pods=change(HALVES))


def test_a_whole_number_with_an_exponent(sim):
    clean = sim.pack()
    assert sim.pack(pods=HALVES.replace("1000", "1e+03").replace("500", "5.00E+02")) == clean
    sim.write(pods=HALVES.replace("1000", "1.5e0"))
    assert "pods.csv:2: cpu_milli: '1.5e0'" in sim.error(*PACK, status=1)


def test_a_model_that_no_node_has_is_pointed_out(sim):
    sim.write(pods=HALVES + "a,1,1,1,500,A1O\n" * 2)
    assert "pods.csv:4: no node has a model that gpu_spec names, so 2 such" in sim(*PACK).stderr


def test_gpu_spec_is_optional(sim):
    assert sim.pack(pods=each_row(lambda fields: fields[:-1])(HALVES))["allocated_at_130"] == 100


def test_text(sim):
    replayed, packed = sim(*REPLAY, "--policy=EASY"), sim(*PACK)
    assert "4 replayed, 0 dropped" in replayed.stdout and "86.3%" in replayed.stdout
    assert "8 placed of 26" in packed.stdout and "40.00% of the GPUs" in packed.stdout
    assert replayed.stderr == packed.stderr == ""


def test_the_command_runs_the_simulator(sim):
    done = sim.tessel.execute([TESSEL, "simulate", "--swf", "log.swf", "--json"])
    assert json.loads(done.stdout) == sim.replay("default")


@pytest.mark.parametrize("words, message", [
    ([], "name a trace"),
    ([*REPLAY, *PACK], "not both"),
    ([*REPLAY, "--seed=1"], "leave out --seed"),
    (PACK[:1], "add --pods"),
    (PACK[1:], "add --nodes"),
    (["--swf="], "--swf is empty"),
    ([*REPLAY, "--fast"], "'--fast'"),
    ([*PACK, "--seed=-1"], "--seed: '-1' is not a whole number"),
    ([*PACK, "--policy=bestfit"], "did you mean 'best-fit'?"),
    ([*PACK, "--policy=easy"], "goes with --swf"),
    ([*REPLAY, "--policy=lottery"], "default, fcfs, easy"),
])
def test_bad_usage(sim, words, message):
    assert message in sim.error(*words, status=2)


BAD_FILES = [
    ("log", "", "log.swf has no jobs"),
    ("log", job(0, 1, 1, 1), "add a line like '; MaxProcs: 128'"),
    ("log", "; MaxProcs: many\n", "log.swf:1: MaxProcs: 'many'"),
    ("log", "; MaxProcs: 1\n" + job(0, 1, 2, 1), "no usable job"),
    ("log", FOUR_JOBS + "\n5 40 -1\n", "log.swf:7: the line has 3 fields"),
    ("log", FOUR_JOBS + job(0, "1h", 1, 1), "log.swf:6: field 4 (run time): '1h'"),
    ("log", FOUR_JOBS + job(2**63 - 1, 1, 1, 1), "log.swf:6: field 2"),
    ("log", b"\x1f\x8b\x08\x00", "gunzip"),
    ("nodes", TEN_GPUS.encode("utf-16"), "nodes.csv:1: this is UTF-16"),
    ("nodes", HALVES, "nodes.csv:1: there is no column 'gpu'"),
    ("nodes", "GPU," + TEN_GPUS, "two columns are called 'gpu'"),
    ("nodes", NODES + "a,1,1,0,\n", "no node with a GPU"),
    ("nodes", TEN_GPUS + "Total,40000,5000,10,\n", "nodes.csv:7: the node has GPUs but no model"),
    ("nodes", NODES + "a,1,1,65,T4\n", "nodes.csv:2: gpu: '65'"),
    ("nodes", NODES + "a,1,1,1," + "x" * 96, "over 95 bytes"),
    ("nodes", table(NODES, [(1, 1, 1, i) for i in range(65)]), "nodes.csv:66: there are over 64"),
    ("nodes", NODES + "a,1,1,1,T4\n" * 10001, "over 10000 nodes"),
    ("pods", "", "pods.csv:1: there is no column 'cpu_milli'"),
    ("pods", "," * 300, "over 256 columns"),
    ("pods", PODS + "a,1,1,0,0,\n", "no task that wants a GPU"),
    ("pods", PODS + '"a\nb",1,1,1,1,\n\nc,1.000,1,1,1,\n', "pods.csv:5: cpu_milli: '1.000'"),
    ("pods", PODS + "a,1,1,2,500,\n", "pods.csv:2: num_gpu is 2 but gpu_milli is 500"),
    ("pods", PODS + "a,1,1,1,0,\n", "num_gpu is 1 but gpu_milli is 0"),
    ("pods", PODS + "a,1,1,1\n", "the row has 4 fields, but the header has 6"),
    ("pods", PODS + "a,1,1,1,1,T4,A10\n", "the row has 7 fields"),
    ("pods", PODS + '"a,1,1,1,1,\n', "pods.csv:2: a quote is never closed"),
    ("pods", PODS + '"a"b,1,1,1,1,\n', "text follows a closing quote"),
    ("pods", PODS + "a,1,1,1,1,\n" * 200001, "over 200000 tasks"),
    ("pods", PODS + "a,1,1,1,1,\n" + "b,1,1,0,0,\n" * 999, "use fewer nodes"),
]


@pytest.mark.parametrize("name, text, message", BAD_FILES, ids=[case[2] for case in BAD_FILES])
def test_bad_file(sim, name, text, message):
    sim.write(**{name: text})
    assert message in sim.error(*(REPLAY if name == "log" else PACK), status=1)


def test_unreadable_file(sim):
    assert "cannot read gone.swf: No such file" in sim.error("--swf=gone.swf", status=1)
    assert "Is a directory" in sim.error("--swf=.", status=1)
