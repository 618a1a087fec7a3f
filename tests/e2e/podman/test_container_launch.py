"""A job's files and script, in a container."""
import os

import pytest

from launches import check_files, check_script
from rig import IMAGE, MACHINE


@pytest.mark.parametrize("uid", [0, 60101])
def test_files_and_a_script(shared, uid):
    shared.configure(MACHINE)
    shared("daemon", "start")
    user = shared.as_user(uid) if uid else shared
    check_files(user, image=IMAGE)
    check_script(user, image=IMAGE)


def test_a_port_is_the_hosts(t, how):
    t.configure(MACHINE)
    line = "echo {port} $TESSEL_PORT $(readlink /proc/self/ns/net) ${TMUX_TMPDIR-none}"
    port, *rest = t.output(how, "--port", "--image", IMAGE, "--shell", line).split()[-4:]
    assert int(port) and rest == [port, os.readlink("/proc/self/ns/net"), "none"]
