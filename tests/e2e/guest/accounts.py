"""Real accounts and real logins, in a guest with systemd."""
import os
import pty
import pwd
import shutil
import subprocess
from pathlib import Path

from harness import PATIENCE, Tessel, eventually, read_line
from rigs import IN_GUEST


def system(line, check=True):
    assert IN_GUEST
    return subprocess.run(line, shell=True, check=check, text=True, capture_output=True,
                          timeout=PATIENCE)


def state_of(unit):
    return system(f"systemctl show --value -p SubState {unit}").stdout.strip()


def add_user(name, prefix):
    """With tessel installed in /usr/local. What is run as them is part of no login."""
    system(f"useradd --create-home --no-log-init --shell /bin/sh {name}")
    if not Path("/usr/local/bin/tessel").exists():
        shutil.copytree(prefix, "/usr/local", dirs_exist_ok=True)
    entry = pwd.getpwnam(name)
    user = Tessel(Path(entry.pw_dir))
    user.name = name
    user.program = "/usr/local/bin/tessel"
    user.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": entry.pw_dir}
    user.identity = {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
    return user


class Login:
    """login(1) on a terminal, and so through PAM and logind."""

    def __init__(self, user):
        self.user = user
        self.terminal, far_end = pty.openpty()
        self.login = subprocess.Popen(["setsid", "--ctty", "login", "-f", user.name], env={},
                                      stdin=far_end, stdout=far_end, stderr=far_end)
        os.close(far_end)
        shown = b""
        while not shown.endswith(b"$ "):  # login discards what is typed ahead
            shown += os.read(self.terminal, 4096)
        self.session = self.type("echo $XDG_SESSION_ID").strip()
        assert self.session, shown

    def type(self, line):
        """Returns the stdout and stderr of a command that succeeds."""
        status = self.user.dir / "status"
        status.unlink(missing_ok=True)
        os.write(self.terminal, f"{line} > said 2>&1; echo $? > status\n".encode())
        outcome, said = read_line(status), (self.user.dir / "said").read_text()
        assert outcome == "0", said
        return said

    def has_been_dealt_with(self):
        """Whether logind has killed all that it is going to."""
        user = system(f"loginctl show-user --value -p State {self.user.name}", check=False).stdout
        if user == "closing\n":
            return state_of(f"session-{self.session}.scope") == "abandoned"
        if not user:
            return state_of(f"user@{self.user.identity['user']}.service") in ("dead", "failed")
        return user == "lingering\n"

    def log_out(self):
        os.write(self.terminal, b"exit\n")
        self.login.wait(PATIENCE)
        os.close(self.terminal)
        eventually(self.has_been_dealt_with)
