"""These run only under tests/rigs/with-kube: `./dev test --rigs`. Anywhere else, kubectl could
reach somebody's real cluster."""
import os
import shutil

import pytest

from sites import KIND

IN_RIG = KIND == "kubernetes" and os.environ["KUBECONFIG"] == f"{os.environ['RIG_DIR']}/kubeconfig"

collect_ignore_glob = [] if IN_RIG else ["test_*.py"]


def pytest_runtest_setup():
    """A file that is named on the command line is collected all the same."""
    if not IN_RIG:
        pytest.fail("run this under tests/rigs/with-kube", pytrace=False)


@pytest.fixture
def kube(site):
    """`kubectl logs` would need a kubelet, so it reads the file "pod.log"."""
    real = shutil.which("kubectl")
    wrapper = site.lsf.bin / "kubectl"
    wrapper.write_text(f'#!/bin/sh\n[ "$1" != logs ] || exec cat {site.t.dir}/pod.log\n'
                       f'exec {real} "$@"\n')
    wrapper.chmod(0o755)
    (site.t.dir / "pod.log").touch()
    site.configure(image="debian")
    return site
