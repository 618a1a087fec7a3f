"""Fails if a folder of src/ includes one that its CMakeLists.txt does not link, or
sends a signal without the checks of base/process.h."""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"
# tessel-init links no library.
MAY_SIGNAL = {SOURCE / "base/process.c", SOURCE / "container/init/main.c"}
SENDERS = "kill|killpg|tkill|tgkill|sigqueue|rt_sigqueueinfo|pidfd_send_signal"


def allowed_in(folder: Path) -> set[str]:
    links = re.findall(r"tessel_library\(([^)]*)\)", (folder / "CMakeLists.txt").read_text())
    return {"base", *links[0].split()}


def violations(folder: Path) -> Iterator[str]:
    allowed = allowed_in(folder)
    for path in sorted(folder.rglob("*.[ch]")):
        for included in re.findall(r'^#include "([^"]*)"', path.read_text(), re.MULTILINE):
            if included.split("/")[0] not in allowed:
                yield f"{path}: {folder.name} may not include {included}"
        code = re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', "", path.read_text(), flags=re.DOTALL)
        if path not in MAY_SIGNAL and re.search(rf"\b({SENDERS})\(|\bSYS_({SENDERS})\b", code):
            yield f"{path}: send signals with process_kill() or process_kill_group()"


if __name__ == "__main__":
    sys.exit("\n".join(line for folder in SOURCE.iterdir() for line in violations(folder)) or None)
