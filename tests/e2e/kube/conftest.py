"""These run only under tests/rigs/with-kube: `./dev test --rigs`."""
from sites import KIND

collect_ignore_glob = [] if KIND == "kubernetes" else ["test_*.py"]
