"""What lies between ssh and an sshd of the rig: a line that is slow, or breaks.

`middle.py DELAY HOST...` prints the port of a line to each, and serves them."""
import socket
import sys
import threading
import time
from contextlib import suppress
from queue import SimpleQueue


class Line:
    """Listens on loopback, and leads to a host's sshd. `delay` is each way's, in seconds.

    Once `cut_at` pieces have passed, in either direction, the next breaks the connection. With
    `stays_down`, so does any later one. `was_cut` says whether that happened."""

    def __init__(self, host, delay=0.0):
        self.host, self.delay = host, delay
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.ends = []
        self.plan(None)
        threading.Thread(target=self._accept, daemon=True).start()

    def plan(self, cut_at, stays_down=False):
        self.cut_at, self.stays_down, self.passed, self.was_cut = cut_at, stays_down, 0, False

    def cut(self):
        self.was_cut = True
        while self.ends:
            with suppress(OSError, IndexError):
                self.ends.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            near, _ = self.listener.accept()
            far = socket.create_connection((self.host, 22))
            self.ends += [near, far]
            if self.delay:  # what TCP's own handshake would take
                threading.Timer(2 * self.delay, self._join, (near, far)).start()
            else:
                self._join(near, far)

    def _join(self, near, far):
        for source, sink in ((near, far), (far, near)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pieces = SimpleQueue()
            threading.Thread(target=self._read, args=(source, pieces), daemon=True).start()
            threading.Thread(target=self._write, args=(sink, pieces), daemon=True).start()

    def _read(self, source, pieces):
        with suppress(OSError):
            while piece := source.recv(65536):
                if self.stays_down if self.was_cut else self.passed == self.cut_at:
                    self.cut()
                    break
                self.passed += 1
                pieces.put((time.monotonic() + self.delay, piece))
        pieces.put(None)

    def _write(self, sink, pieces):
        with suppress(OSError):
            for due, piece in iter(pieces.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    print(*(Line(host, float(sys.argv[1])).port for host in sys.argv[2:]), flush=True)
    threading.Event().wait()
