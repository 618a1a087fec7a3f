"""These run only in the guest of tests/rigs/with-vm: `./dev test --rigs`."""
import os

collect_ignore_glob = [] if os.environ.get("TESSEL_IN_GUEST") else ["test_*.py"]
