"""Which folders' tests need a rig, and whether this process is in it.

Those tests set the clock, add users or rewrite /run and /etc. So where they could do harm, a rig is
known by something that it has really done, and not by a variable, which a shell may still hold."""
import os
from contextlib import suppress
from pathlib import Path


def holds(path, text):
    with suppress(OSError):
        return text in Path(path).read_bytes()
    return False


IN_GUEST = holds("/sys/class/dmi/id/product_name", b"tessel-guest\n")

# For each folder: whether this is its rig, and how to get that.
RIGS = {
    "guest": (IN_GUEST, "tests/rigs/with-vm"),
    "podman": (os.path.ismount("/run") and os.path.exists("/run/with-podman"),
               "tests/rigs/with-podman"),
    "kube": (holds("/proc/1/cmdline", b"with-kube\0") and
             os.environ.get("KUBECONFIG") == f"{os.environ.get('RIG_DIR')}/kubeconfig",
             "tests/rigs/with-kube"),
    "slurm": (holds("/proc/1/cmdline", b"with-slurm\0") and
              os.environ.get("SLURM_CONF") == f"{os.environ.get('RIG_DIR')}/slurm.conf",
              "tests/rigs/with-slurm"),
    "ssh": (holds("/proc/1/cmdline", b"with-ssh\0"), "tests/rigs/with-ssh"),
    "torch": ("TEST_TORCH" in os.environ, "tests/rigs/with-torch"),
    "workflows": ("TEST_WORKFLOWS" in os.environ, "tests/rigs/with-workflows"),
    "web": ("TEST_WEB" in os.environ, "tests/rigs/with-web"),
    "s3": ("TEST_S3" in os.environ, "tests/rigs/with-s3"),
    "power": ("TEST_POWER_CUT" in os.environ, "./dev test --rigs"),  # it boots its own guests
}


def missing_rig(path):
    """The rig that the tests at this path need, unless they are in it."""
    here = Path(__file__).resolve().parent
    for folder, (inside, rig) in RIGS.items():
        if not inside and path.resolve().is_relative_to(here / folder):
            return rig
    return None
