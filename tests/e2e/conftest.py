import signal

import pytest

from harness import TEN_CARDS, Tessel


@pytest.fixture(autouse=True, scope="session")
def plain_signals():
    """Jobs inherit ignored signals, as from nohup or `&`; a handler is not inherited."""
    for number in signal.valid_signals():
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


@pytest.fixture
def bare(tmp_path):
    """tessel on the real machine, with no configuration."""
    tessel = Tessel(tmp_path)
    yield tessel
    tessel.close()


@pytest.fixture
def t(bare):
    """A declared machine, so that tests do not depend on this one."""
    bare.configure("machine: {cpus: 4, mem: 8G, gpus: []}\nscheduling: {kill_after: 1s}\n")
    return bare


@pytest.fixture
def ten(bare):
    """The ten-card machine."""
    bare.configure(TEN_CARDS)
    return bare
