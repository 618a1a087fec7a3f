"""How long tessel takes to run a command that does nothing, beside that command alone."""
import json

from common import TESSEL, medians, tessel, throwaway_home

ROUNDS = 1000


def main() -> None:
    print(f"| median of {ROUNDS} | `/bin/true` | `tessel run true` | ratio |")
    print("| --- | --- | --- | --- |")
    for config in ("enforcement: advisory", ""):
        with throwaway_home(config) as home:
            level = json.loads(tessel(home, "status", "--json"))["enforcement"]["level"]
            bare, run = medians(home, ROUNDS, ["/bin/true"], [TESSEL, "run", "true"])
        print(f"| {level} | {bare:.2f} ms | {run:.2f} ms | {run / bare:.1f} |")


if __name__ == "__main__":
    main()
