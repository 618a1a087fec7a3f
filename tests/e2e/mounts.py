"""Mounts that only this process and its children see."""
import ctypes
import subprocess
from contextlib import contextmanager

import pytest

CLONE_NEWNS = 0x20000


def mount(*words):
    subprocess.run(["mount", *map(str, words)], check=True)


@contextmanager
def mounted(target, *words):
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        pytest.skip("only root can mount")
    mount("--make-rslave", "/")
    mount(*words, target)
    try:
        yield target
    finally:
        subprocess.run(["umount", "--lazy", target], check=True)
