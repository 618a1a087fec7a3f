"""These run only under tests/rigs/with-torch: `./dev test --rigs`."""
import os

collect_ignore_glob = [] if os.environ.get("TEST_TORCH") else ["test_*.py"]
