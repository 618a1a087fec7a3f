"""Completion in the real shells, and the man pages."""
import re

import pytest

from harness import BUILD
from tmux import Tmux

SHARE = BUILD / "share"

# What is typed, and what Tab makes of its last word.
CASES = [
    ("tessel subm", "submit"),
    ("tessel submit -c 2 --gpu-wh", "--gpu-where"),
    ("tessel daemon sto", "stop"),
    ("tessel report --by dep", "department"),
    ("tessel ls --state=fa", "--state=failed"),
    ("tessel ls --state done,ca", "done,cancelled"),
    ("tessel submit --each see", "seeds.txt"),
    ("tessel submit --each=see", "--each=seeds.txt"),
    ("tessel release 1", "12"),
    ("tessel run -t 1:30:00 --name 'a b' sha256s", "sha256sum"),
    ("tessel run --gpus=1 cat see", "seeds.txt"),
]
NESTED = ("tessel run -c 1 tessel doc", "doctor")

SHELLS = {
    "bash": ("bash --norc", "source <(tessel completion bash)"),
    "bash-completion": ("bash --norc", f"XDG_DATA_DIRS={SHARE}; "
                        "source /usr/share/bash-completion/bash_completion"),
    "zsh": ("zsh -f", f"fpath+={SHARE}/zsh/site-functions; autoload compinit; compinit -u -D"),
}


@pytest.fixture
def queued(t):
    """Job 12 alone is held."""
    t("submit", "-c", 4, "--array", "1-11", "sleep", "600")
    t.submit("--hold", "--name", "odd:\x1b\tname", "true")
    t.open("seeds.txt")
    return t


def offered(t, line):
    kind, *lines = t("completion", "words", "--", *line.split(" ")).stdout.splitlines()
    return [line.split("\t")[0] for line in lines] if kind == "words" else kind


def commands(t):
    return re.findall(r"^  (\w+) ", t("--help").stdout.partition("Commands:")[2], re.MULTILINE)


@pytest.mark.parametrize("shell", SHELLS)
def test_tab(queued, shell):
    program, setup = SHELLS[shell]
    terminal = Tmux(queued)
    terminal.start(program, columns=200)
    try:
        terminal.press(f"{setup}; PS1='ready''> '", "Enter")
        terminal.expect("ready>")
        for typed, word in CASES + [NESTED] * (shell != "bash"):
            terminal.press("C-u", typed, "Tab")
            terminal.expect(re.escape(f"ready> {typed.rpartition(' ')[0]} {word}") + "$")
    finally:
        terminal.close()


def test_fish(queued):
    script = ("tessel completion fish | source; "
              "for line in $argv; echo (complete -C $line)[1]; end")
    cases = [*CASES, NESTED]
    done = queued.execute(["fish", "--no-config", "-c", script, *(typed for typed, _ in cases)])
    assert [line.split("\t")[0] for line in done.stdout.splitlines()] == [word for _, word in cases]
    assert "12\todd:\\x1b\\tname, held" in done.stdout and not done.stderr


def test_what_is_offered_with_no_daemon(bare):
    assert offered(bare, "") == offered(bare, "help ") == commands(bare)
    for line, expected in {
        "daemon ": ["start", "stop", "status", "run"],
        "daemon stop ": [],
        "config check ": "files",
        "config reload ": [],
        "gitlab import ": "files",
        "signal US": ["USR1", "USR2"],
        "signal USR1 ": ["last"],
        "cancel 3 4 --f": ["--force"],
        "submit -P ": [],
        "run -g 1 python --g": "command 3",
        "run -- -": "command 2",
        "exec 42 -- nvidia": "command 3",
        "nonsense --": [],
        "ls --nonsense ": [],
    }.items():
        assert offered(bare, line) == expected, line
    assert not bare.home.exists()


def test_names_come_from_the_daemon(bare):
    bare.configure("machine: {cpus: 4, mem: 8G, gpus: []}\nprojects: {vision: {}}\n"
                   "partitions: {fast: {cpus: 2, mem: 1G}}")
    bare("daemon", "start")
    assert offered(bare, "submit -P v") == ["vision"]
    assert offered(bare, "drain f") == offered(bare, "run --partition f") == ["fast"]


def test_man_pages_are_installed_clean_and_complete(bare):
    bare.execute(["cmake", "--install", BUILD, "--component", "manuals", "--prefix", "usr"])
    share = bare.dir / "usr/share"
    pages = sorted((share / "man/man1").iterdir())
    assert {page.stem for page in pages} == {"tessel", *(f"tessel-{c}" for c in commands(bare))}
    assert not bare.execute(["mandoc", "-Tlint", "-Wwarning", *pages]).stdout
    assert not bare.execute(["groff", "-man", "-ww", "-z", *pages]).stderr

    text = bare.execute(["mandoc", "-Tascii", "-Owidth=200", share / "man/man1/tessel-submit.1"])
    shown = " ".join(re.sub(".\b", "", text.stdout).split())
    examples, _, options = bare("submit", "--help").stdout.partition("Usage:")
    for line in examples.splitlines()[1:] + options.partition("Options:")[2].splitlines():
        assert " ".join(line.replace("`", "").split()) in shown
    fish = (share / "fish/vendor_completions.d/tessel.fish").read_text()
    assert fish == bare.json("completion", "fish")["script"]
