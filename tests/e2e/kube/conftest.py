import shutil

import pytest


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
