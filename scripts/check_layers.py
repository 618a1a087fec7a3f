"""Checks the shape of src/, as docs/architecture.md gives it. Takes the build folder."""
import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"
DAEMON = SOURCE / "daemon"
FILES_IN_A_FOLDER, FILES_WITH_THE_DAEMONS_STRUCT = 25, 12

# tessel-init links no library.
MAY_SIGNAL = {SOURCE / "base/os/process.c", SOURCE / "host/container/init/main.c"}
SENDERS = "kill|killpg|tkill|tgkill|sigqueue|rt_sigqueueinfo|pidfd_send_signal"

# All that the scheduler may call, beyond itself, `model` and `match`.
PURE = re.compile(r"_GLOBAL_OFFSET_TABLE_|__(assert_fail|stack_chk_\w+|u?divti3|aarch64_\w+)"
                  r"|(__)?(v?snprintf|mem(cmp|cpy|move|set))(_chk)?|str(len|n?cmp|casecmp|tou?ll)"
                  r"|strstr|utf8_cut|free|qsort(_r)?|exp|log|sqrt|(ll)?round|floor|ceil"
                  r"|x(asprintf|calloc|malloc|memdup|strdup)|grow_array|error_format"
                  r"|(format|json(?!_print|_load|_dump)|map|strbuf|strv|suggestion)_\w+")

# For each library's folder: its name, and then those that it links.
LIBRARIES = {path.parent: found[1].split() for path in SOURCE.rglob("CMakeLists.txt")
             if (found := re.search(r"tessel_library\(([^)]*)\)", path.read_text()))}
INCLUDES = {path: [SOURCE / name for name in re.findall(r'^#include "(\w+/[^"]*)"',
                                                        path.read_text(), re.MULTILINE)]
            for path in sorted(SOURCE.rglob("*.[ch]"))}


def library_of(path: Path) -> Path:
    """An interface beside several libraries counts as part of the local one."""
    return next((it for it in path.parents if it in LIBRARIES), path.parent / "local")


def sub_folder(path: Path, library: Path) -> str | None:
    parts = path.relative_to(library).parts if path.is_relative_to(library) else ()
    return parts[0] if len(parts) > 1 else None


def check_arrow(path: Path, included: Path) -> Iterator[str]:
    library, other = library_of(path), library_of(included)
    if other not in LIBRARIES or LIBRARIES[other][0] not in ("base", *LIBRARIES[library]):
        yield f"{path}: its CMakeLists.txt does not link the library of {included}"
    if included.name == "private.h" and included.parent != path.parent:
        yield f"{path}: {included} is for its own folder alone"
    here, there = sub_folder(path, library), sub_folder(included, library)
    if here and there and here != there:
        lines = (line.split(":") for line in (library / "layers.txt").read_text().splitlines())
        if there not in dict(lines).get(here, "").split():
            yield f"{path}: layers.txt does not let {here} include {there}"


def check_layers_are_in_order() -> Iterator[str]:
    for path in SOURCE.rglob("layers.txt"):
        lines = (line.split(":") for line in path.read_text().splitlines())
        yield from find_cycle({name: set(below.split()) for name, below in lines}, path)


def find_cycle(graph: dict[str, set[str]], where: Path) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"{where}: these include each other: {', '.join(error.args[1])}"


def check_daemon() -> Iterator[str]:
    services = DAEMON / "services"

    def service_of(path: Path) -> str:
        return sub_folder(path, services) or path.stem

    graph: dict[str, set[str]] = {}
    for path in services.rglob("*.[ch]"):
        used = {service_of(it) for it in INCLUDES[path] if it.is_relative_to(services)}
        graph.setdefault(service_of(path), set()).update(used - {service_of(path)})
    yield from find_cycle(graph, services)

    seers = [path for path in INCLUDES if DAEMON / "core/state.h" in INCLUDES[path]]
    if len(seers) > FILES_WITH_THE_DAEMONS_STRUCT:
        yield f"{len(seers)} files see struct daemon; use daemon/core/daemon.h"
    yield from (f"{path}: only C files of the core may see struct daemon" for path in seers
                if path.parent != DAEMON / "core" or path.suffix != ".c")


def symbols(option: str, *archives: Path) -> set[str]:
    listing = subprocess.check_output(["nm", "--format=just-symbols", option, *archives], text=True)
    return set(listing.split())


def check_scheduler(build: Path) -> Iterator[str]:
    archives = [build / f"src/{name}/lib{name}.a" for name in ("sched", "model", "match")]
    for name in symbols("--undefined-only", archives[0]) - symbols("--defined-only", *archives):
        if not PURE.fullmatch(name):
            yield f"sched calls {name}(), but must do no I/O and read no clock"


def violations(build: Path) -> Iterator[str]:
    for path, includes in INCLUDES.items():
        for included in includes:
            yield from check_arrow(path, included)
        code = re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', "", path.read_text(), flags=re.DOTALL)
        if path not in MAY_SIGNAL and re.search(rf"\b({SENDERS})\(|\bSYS_({SENDERS})\b", code):
            yield f"{path}: send signals with process_kill() or process_kill_group()"
    for folder in {path.parent for path in INCLUDES}:
        if len(list(folder.glob("*.c"))) > FILES_IN_A_FOLDER:
            yield f"{folder} has over {FILES_IN_A_FOLDER} C files; give it sub-folders"
    yield from check_layers_are_in_order()
    yield from check_daemon()
    yield from check_scheduler(build)


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
