"""These run only under tests/rigs/with-podman: `./dev test --rigs`."""
import os

collect_ignore_glob = [] if os.environ.get("TEST_IMAGE") else ["test_*.py"]
