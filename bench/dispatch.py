"""How long tessel takes to run a command that does nothing, beside that command alone."""
from common import TESSEL, medians, throwaway_home

ROUNDS = 1000


def main() -> None:
    with throwaway_home() as home:
        bare, run = medians(home, ROUNDS, ["/bin/true"], [TESSEL, "run", "true"])
    print(f"| command | median of {ROUNDS} | ratio |\n| --- | --- | --- |")
    print(f"| `/bin/true` | {bare:.2f} ms | 1 |")
    print(f"| `tessel run true` | {run:.2f} ms | {run / bare:.1f} |")


if __name__ == "__main__":
    main()
