"""An interactive bash on a pseudo-terminal."""
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

from harness import PATIENCE

PROMPT = "ready> "


class Terminal:
    def __init__(self, tessel, columns=100, **env):
        self.master, slave = os.openpty()
        self.resize(columns)
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            stdin=slave, stdout=slave, stderr=slave, cwd=tessel.dir,
            env={**tessel.env, "PS1": PROMPT, "TERM": "xterm", **env})
        os.close(slave)
        self.unread = b""
        self.expect(PROMPT)
        self.run("stty -echo")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()

    def hang_up(self):
        if self.shell.poll() is None:
            os.close(self.master)
            self.shell.wait(PATIENCE)

    def resize(self, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        """Returns the output up to the end of the first match."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.search(pattern.encode(), self.unread)):
            assert time.monotonic() < deadline, (pattern, self.unread)
            if select.select([self.master], [], [], 1)[0]:
                self.unread += os.read(self.master, 65536)
        seen, self.unread = self.unread[:match.end()], self.unread[match.end():]
        return seen.decode().replace("\r\n", "\n")

    def run(self, line):
        """Types a line, and returns what it prints."""
        self.type(line + "\n")
        return self.expect(PROMPT).removesuffix(PROMPT)
