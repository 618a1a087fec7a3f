"""What the benchmarks share."""
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"
TESSEL = str(BUILD / "bin" / "tessel")


def tessel(home: Path, *words: str) -> str:
    env = {**os.environ, "TESSEL_HOME": str(home)}
    done = subprocess.run([TESSEL, *words], env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def throwaway_home(config: str = "") -> Iterator[Path]:
    """In the build folder, because /tmp may be in memory, where a commit costs nothing."""
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        home = Path(folder)
        (home / "config.yaml").write_text(config)
        tessel(home, "daemon", "start")
        try:
            yield home
        finally:
            tessel(home, "daemon", "stop")


def medians(home: Path, rounds: int, *commands: list[str]) -> list[float]:
    """Each command's median time in ms, measured in turns."""
    words = [word for command in commands for word in [",", *command]][1:]
    output = subprocess.run([str(BUILD / "bench" / "bench-latency"), str(rounds), *words],
                            env={**os.environ, "TESSEL_HOME": str(home)}, check=True,
                            stdout=subprocess.PIPE).stdout
    return [float(line) for line in output.split()]
