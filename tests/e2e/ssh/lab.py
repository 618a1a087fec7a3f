"""A user of the rig's machines, with an account, a home and daemons of their own."""
import fcntl
import json
import os
import shutil
from pathlib import Path

from harness import FAULTS, PATIENCE, Tessel
from middle import Line
from terminal import Terminal

HOSTS = ["gpu1", "gpu2", "gpu3"]
MACHINE = ("machine: {cpus: 4, mem: 8G, gpus: [{name: RTX 3090, mem: 24G, count: 2}]}\n"
           "scheduling: {kill_after: 1s}\n")


def add_account(rig, shell):
    with open("/etc/passwd", "r+") as passwd:
        fcntl.flock(passwd, fcntl.LOCK_EX)
        uid = 62000 + len(passwd.readlines())
        passwd.write(f"t{uid}:*:{uid}:{uid}::{rig}/home/t{uid}:{shell}\n")
    return uid


class Member(Tessel):
    """Calls are made on desk, in the shared home."""

    def __init__(self, shell="/bin/bash"):
        self.rig = Path(os.environ["RIG_DIR"])
        self.uid = add_account(self.rig, shell)
        super().__init__(self.rig / f"home/t{self.uid}")
        self.program = str(self.rig / "prefix/bin/tessel")
        self.identity = {"user": self.uid, "group": self.uid, "extra_groups": []}
        del self.env["TESSEL_HOME"]
        self.env |= {"PATH": f"{self.rig}/prefix/bin:/usr/bin:/bin", "USER": f"t{self.uid}",
                     "TESSEL_HOST_TIMEOUT": f"{PATIENCE}s"}
        self.write(".ssh/id_ed25519", (self.rig / "key").read_text()).chmod(0o600)
        self.ssh_config("")
        self.configure(f"hosts: {HOSTS}\n")

    def write(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        for made in (path, *path.parents):
            if made.is_relative_to(self.dir):
                shutil.chown(made, self.uid, self.uid)
        return path

    def configure(self, text):
        self.write(".config/tessel/config.yaml", MACHINE + text)

    def ssh_config(self, text):
        """The usual key exchange would take most of the tests' time."""
        self.write(".ssh/config", f"{text}\nHost *\nKexAlgorithms curve25519-sha256\n")

    def line_to(self, host, alias=None):
        line = Line(host)
        self.ssh_config(f"Host {alias or host}\nHostName 127.0.0.1\nPort {line.port}\n")
        return line

    def state_of(self, host):
        return self.dir / ".local/state/tessel" / host

    def jobs_on(self, host):
        """Without ssh: the shared home has each daemon's socket."""
        if not (self.state_of(host) / "socket").exists():
            return []
        return json.loads(self("ls", "--all", "--json",
                               env={"TESSEL_HOME": str(self.state_of(host))}).stdout)

    def states_on(self, host):
        return [job["state"] for job in self.jobs_on(host)]

    def terminal(self, **settings):
        terminal = Terminal(self, **settings)
        terminal.run(f"exec setpriv --reuid={self.uid} --regid={self.uid} --clear-groups "
                     "bash --norc --noediting -i")
        return terminal

    def close(self):
        for child in self.children:
            child.kill()
            child.wait()
        for state in self.dir.glob(".local/state/tessel/*"):
            if (state / "socket").exists():
                env = {"TESSEL_HOME": str(state)}
                self("cancel", "--force", "--all", env=env, status=None)
                self("daemon", "stop", env=env)
            text = (state / "daemon.log").read_text(errors="replace")
            assert not any(fault in text for fault in FAULTS), text
