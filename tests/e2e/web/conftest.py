"""These run only under tests/rigs/with-web: `./dev test --rigs`."""
import os

collect_ignore_glob = [] if os.environ.get("TEST_WEB") else ["test_*.py"]
