"""A program on a real terminal emulator: a tmux server of the test's own."""
import re

from harness import eventually


class Tmux:
    def __init__(self, tessel):
        self.tessel = tessel
        self.screen = ""

    def __call__(self, *words, **settings):
        # The socket's path is relative, since a test's folder may be too long for one.
        return self.tessel.execute(["tmux", "-u", "-S", "tmux.socket", "-f", "/dev/null", *words],
                                   **settings).stdout

    def start(self, line, columns=80, rows=24):
        self("new-session", "-d", "-x", columns, "-y", rows, line)

    def press(self, *keys):
        self("send-keys", *keys)

    def resize(self, columns, rows):
        self("resize-window", "-x", columns, "-y", rows)

    def capture(self, *flags):
        self.screen = self("capture-pane", "-p", *flags)
        return self.screen

    def expect(self, *patterns):
        """Waits until the screen matches them all, and returns it."""
        def matches(screen):
            return all(re.search(pattern, screen, re.MULTILINE) for pattern in patterns)

        try:
            eventually(lambda: matches(self.capture()))
        except AssertionError:
            raise AssertionError(f"no {patterns} in:\n{self.screen}") from None
        return self.screen

    def close(self):
        self("kill-server", status=None)
