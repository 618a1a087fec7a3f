"""These use real cards, so they run only when asked for: `./dev test --gpu`."""
import os

collect_ignore_glob = [] if os.environ.get("TESSEL_ON_GPU") else ["test_*.py"]
