"""A busy lab: five users, over 500 waiting jobs, bookings, a budget and a preemption."""
from harness import eventually

LONG_NAME = "protein-folding-with-equivariant-diffusion-models"
CONFIG = f"""
machine:
  cpus: 40
  mem: 188G
  gpus:
    - {{name: GeForce RTX 3090, capability: 8.6, mem: 24G, count: 4}}
    - {{name: GeForce RTX 2080 Ti, capability: 7.5, mem: 11G, count: 6}}
scheduling: {{patience: 0s, kill_after: 1s}}
preemption: {{grace: 1s}}
prices: {{currency: EUR, cpu: 20, gib: 2, gpus: {{3090: 900, 2080: 400}}}}
projects:
  vision: {{quota: {{gpus: 5}}, budget: {{amount: 90000, per: month}}}}
  speech: {{quota: {{gpus: 3}}}}
  {LONG_NAME}: {{quota: {{gpus: 3}}}}
"""
FIRST_UID = 60101


class Lab:
    def __init__(self, root):
        root.configure(CONFIG)
        root("daemon", "start")
        self.root = root
        self.users = one, two, three, four, five = [root.as_user(FIRST_UID + n) for n in range(5)]
        self.long_ended = one.finish("-P", "vision", "--name", "Große-Prüfung", "--tag", "paper",
                                     "--shell", "echo loss 0.25; exit 3")["id"]
        two("submit", "--wait", "-P", "speech", "--name", "prepare", "--array", "1-60", "true")
        root("book", "class", "-g", 2, "--from", "+10h", "--for", "3h", "--every", "week",
             "--users", FIRST_UID, "--reason", "the practical")
        root("drain", "--from", "+30h", "--for", "2h", "--reason", "new driver")
        one.occupy("-P", "vision", "--name", "pretrain", "-g", 3, "-c", 8, "-m", "40G", "-t", "9h")
        three.occupy("-P", LONG_NAME, "--name", "fold", "-g", 1, "-c", 4, "-m", "16G", "-t", "6h")
        three.occupy("-P", LONG_NAME, "--name", "align", "-c", 6, "-m", "8G", "-t", "20m")
        borrowers = [two.occupy("-P", "speech", "--name", f"asr-{n}", "-g", 1, "-c", 2, "-t", "5h")
                     for n in range(6)]
        eventually(lambda: root.state(borrowers[-1]) == "running")
        four.occupy("-P", "vision", "--name", "finetune", "-g", 1, "-c", 2, "-m", "12G", "-t", "2h")
        self.preempted = eventually(lambda: [job for job in borrowers
                                             if root.state(job) == "pending"])[0]
        needs = ["-P", "speech", "-g", 1, "-t", "1h"]
        self.sweep = int(five.sweep(*needs, "--name", "lr-sweep", "--array", "1-500",
                                    "sleep", "600").partition("-")[0])
        self.final = five.occupy(*needs, "--name", "FINAL-paper-run")
        self.large = four.occupy("-P", "vision", "--name", "ablation", "-g", 4, "-t", "3h")
        self.held = one.occupy("-P", "vision", "--name", "evaluate", "--hold")
