"""Holds every Markdown page to the product. Pages and blocks are found, not registered.

A command in an `sh` block is run if may_run() knows it to be harmless. Each page gets a state
folder, the ten stand-in cards, the settings that it has shown so far, and a PATH on which a job's
program is a stand-in. Every other command, in a block, a transcript or backticks, is only compared
with `--help`. The made-up ids 42, a running job, and 12-111 exist where a page's blocks use them.
"""
import functools
import json
import re
import shlex
import shutil
import subprocess
from collections import namedtuple

import pytest

from harness import BUILD, ROOT, TEN_CARDS, TESSEL, Tessel, eventually

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SHELLS = {"sh", "bash", "shell"}
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"`([^`]+)`")
LINK = re.compile(r"\]\(([^)\s]+)\)")

REAL = {"bash", "sh", "cat", "echo", "env", "printf", "seq", "sleep", "sort", "true", "uniq"}
STAND_INS = {"conda", "jupyter", "mail", "podman", "python", "torchrun"}
WRAPPERS = {"run", "submit", "exec", "slurm"}
HARMLESS = {"tessel", "conda", "echo", "printf", "seq", "for", "done"}
# Programs that pages may show, though this machine lacks them.
ELSEWHERE = {"apt", "apt-get", "debootstrap", "dpkg", "hyperfine", "journalctl", "lintian",
             "loginctl", "man", "nvidia-ctk", "nvidia-smi", "podman", "reboot", "ssh", "sudo",
             "sbatch", "squeue", "srun", "systemctl", "useradd", "cd", "export", "source", "wait"}
# These never end, or need a terminal, a server or a trace.
ONLY_CHECKED = re.compile(r"top|web|shell|attach|events|daemon (run|anchor)"
                          r"|gitlab (register|import)|simulate (?!--history)")
# A page's other settings name hosts, accounts, programs or hardware.
APPLIED = {"defaults", "departments", "limits", "partitions", "preemption", "projects",
           "resources", "retention", "scheduling"}

Block = namedtuple("Block", "language text start")
Call = namedtuple("Call", "command options words")


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks_of(page):
    return [Block(found[2], re.sub(f"(?m)^{found[1]}", "", found[3]), found.start())
            for found in FENCE.finditer(page.read_text())]


def prose_of(page):
    return FENCE.sub("", page.read_text())


each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def statements_of(block):
    """Its lines of shell, with continued ones and loops kept whole. In a transcript, those
    after a prompt."""
    text = block.text.replace("\\\n", " ")
    if block.language not in SHELLS:
        return re.findall(r"(?m)^\$ (.*)", text)
    statements, pending = [], ""
    for line in text.splitlines():
        pending += line + "\n"
        words = split(pending)
        if words.count("do") == words.count("done"):
            statements += [pending] if words else []
            pending = ""
    assert not pending, f"this loop does not end: {pending}"
    return statements


def split(text):
    words = []
    for line in text.splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words += [*lexer, ";"]
    return words if set(words) != {";"} else []


def commands_of(statement):
    """The words of each simple command, without redirections and the variables set for it."""
    commands, words = [[]], iter(split(statement))
    for word in words:
        if re.fullmatch(r"<?\(|[);|&]+|do", word):
            commands.append([])
        elif re.fullmatch(r"[<>&]+", word):
            next(words)
        elif commands[-1] or not re.match(r"\w+=", word):
            commands[-1].append(word)
    return [command for command in commands if command]


def without_sudo(words):
    return words[1:] if words[0] == "sudo" and words[1:] else words


@functools.cache
def help_of(*words):
    done = subprocess.run([*words, "--help"], capture_output=True, text=True, env={})
    assert done.returncode == 0, done.stderr
    return done.stdout


@functools.cache
def options_of(command):
    """Whether each spelling takes a value."""
    rows = re.findall(r"(?m)^  (?:(-\w), |    )(--[\w-]+)( [A-Z])?", help_of(TESSEL, command))
    return {name: bool(value) for *names, value in rows for name in names if name}


def parse(words, whole=True):
    """Checks what follows `tessel`. A mention in prose need not be whole."""
    if words and words[0] in ("-H", "--host"):
        words = words[2:]
    if not words or words[0] in ("--help", "…", "--version", "--json") or words[0].isupper():
        return Call("", {}, [])
    call, rest = Call(words[0], {}, []), iter(words[1:])
    known = options_of(call.command)
    for word in rest:
        name, equals, value = word.partition("=")
        if word == "--" or (not word.startswith("-") and call.command in WRAPPERS):
            call.words.extend([word, *rest][word == "--":])
        elif word.startswith("-") and word != "-":
            assert name in known, f"tessel {call.command} has no option {name}"
            call.options[name] = next(rest, None) if known[name] and not equals else value
            assert not whole or call.options[name] is not None, f"{name} needs a value"
        else:
            call.words.append(word)
    usage = re.search(r"Usage: tessel \w+ \[OPTIONS\](.*)", help_of(TESSEL, call.command))[1]
    actions = re.findall(r"\b[a-z]+\b", usage)
    if call.command == "slurm":
        actions += [path.name for path in (BUILD / "libexec/tessel/slurm").iterdir()]
    if actions and call.words:
        assert call.words[0] in [*actions, "anchor", "…"], f"tessel {call.command} takes{usage}"
    return call


def check(words, whole=True):
    """Runs nothing but `--help`."""
    program, *rest = without_sudo(words)
    if program.split("/")[-1] == "tessel":
        parse(rest, whole)
    elif program == "./dev" and rest:
        known = re.findall(r"(?m)^  (\w+)", help_of(ROOT / "dev"))
        assert rest[0] in known, f"./dev has no command {rest[0]}"
    elif program in ("systemctl", "journalctl"):
        for unit in (word for word in rest if word.startswith("tessel")):
            assert list(ROOT.glob(f"packaging/**/{unit.removesuffix('.service')}.service")), unit
    elif whole and "/" not in program:
        assert program in HARMLESS | ELSEWHERE or shutil.which(program), f"what is {program}?"


def calls_of(statement):
    return [parse(words[1:]) for words in commands_of(statement) if words[0] == "tessel"]


def may_run(statement):
    """Only if it keeps to the test's own folder, daemon and PATH."""
    text = " ".join(split(statement))
    leaves = re.search(r"(^|[\s=<>])/|\.\./|://|`|\b(TESSEL_|XDG_|LD_|PATH|HOME)\w*=", text)
    goes_by_ssh = re.search(r"\s(-H|--host)\b|\s[a-z][\w@.-]*:(\d|last)", text)
    return (not leaves and not goes_by_ssh
            and all(words[0] in HARMLESS for words in commands_of(statement))
            and not any(ONLY_CHECKED.match(" ".join([call.command, *call.options, *call.words]))
                        or "--on" in call.options for call in calls_of(statement)))


def runnable_in(block):
    return list(filter(may_run, statements_of(block))) if block.language in SHELLS else []


def is_configuration(block):
    """The others are for Prometheus and for GitLab."""
    return block.language == "yaml" and not re.search(r"\b(scrape_configs|script):", block.text)


def sections_of(text):
    return {found[1]: found[0] for found in re.finditer(r"(?m)^(\w+):.*\n(?: .*\n|\n)*", text)}


MACHINE = sections_of(TEN_CARDS)["machine"]


def configuration_before(page, block):
    """The ten cards, under what the page has shown or linked to. A linked file starts afresh."""
    shown = [(other.start, other.text) for other in blocks_of(page) if is_configuration(other)]
    linked = [(link.start(), (page.parent / link[1]).read_text())
              for link in LINK.finditer(page.read_text()) if link[1].endswith(".yaml")]
    sections = {}
    for start, text in sorted(shown + linked):
        if start < block.start:
            sections = {} if (start, text) in linked else sections
            sections.update({key: it for key, it in sections_of(text).items() if key in APPLIED})
    return "".join({**sections_of(TEN_CARDS), **sections}.values())


class Reader:
    """Somebody who types a page's commands."""

    def __init__(self, tessel):
        self.t, self.bin, self.configuration = tessel, tessel.dir / "bin", None
        self.bin.mkdir()
        (self.bin / "tessel").symlink_to(TESSEL)
        for name in REAL:
            (self.bin / name).symlink_to(shutil.which(name))
        for name in STAND_INS:
            self.stand_in(self.bin / name)
        tessel.env["PATH"] = str(self.bin)

    @staticmethod
    def stand_in(path):
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text('#!/bin/sh\necho "$0" "$@"\n')
            path.chmod(0o755)

    def configure(self, text):
        self.t.configure(text + "enforcement: advisory\n")  # the same on every machine
        if self.configuration not in (None, text):
            self.t("config", "reload")
        self.configuration = text

    def make_up_ids(self):
        self.t("submit", "--hold", "--tag", "sweep", "--array", "1-111", "sleep", "600")
        self.t("cancel", "1-41", "43-111")
        self.t("release", 42)
        eventually(lambda: self.t.state(42) == "running")

    def prepare(self, statement):
        """Provides its programs and lists. A job in a container gets only a dry run."""
        for call in calls_of(statement):
            words = call.words[call.command == "exec":]
            if call.command in ("run", "submit", "exec") and words:
                program = words[0].split()[0]
                self.stand_in((self.t.dir if "/" in program else self.bin) / program)
            for name in filter(None, map(call.options.get, ("--each", "--commands"))):
                if not (self.t.dir / name).exists():
                    (self.t.dir / name).write_text("true\ntrue\n")
            if "--image" in call.options:
                statement = re.sub("tessel (run|submit)", "tessel submit --dry-run", statement)
        return statement

    def type(self, statements):
        """Stops at the first that fails. `set -e` would miss a failure before `&&`."""
        lines = [f"{{ {self.prepare(statement)}}} || exit" for statement in statements]
        self.t.bash("\n".join(["set -uxo pipefail", *lines]))

    def await_jobs(self):
        """All must succeed, but for those that only hold room and those that the page stopped."""
        ids = [job["id"] for job in self.t.jobs()
               if job["command"][0] != "sleep" and job["state"] not in ("held", "cancelled")]
        if ids and self.t("wait", *ids, status=None).returncode:
            assert not self.t.json("ls", "--state", "failed")


@each_page
def test_blocks_run(page, request):
    scripts = [(block, statements) for block in blocks_of(page)
               if (statements := runnable_in(block))]
    if not scripts:
        return
    reader = Reader(request.getfixturevalue("bare"))
    for number, (block, statements) in enumerate(scripts):
        reader.configure(configuration_before(page, block))
        if not number and re.search(r"\b(42|12-111)\b", str([it for _, it in scripts])):
            reader.make_up_ids()
        reader.type(statements)
    reader.await_jobs()


@each_page
def test_commands_and_options_exist(page):
    for block in blocks_of(page):
        for statement in statements_of(block):
            for words in commands_of(statement):
                check(words)
    for code in CODE.findall(prose_of(page)):
        if re.search(r"(^|[ (])(tessel|\./dev|systemctl) ", code):
            for words in commands_of(code.replace("\\|", "|").replace("\n", " ")):
                check(words, whole=False)


def options_in_tables(page):
    """What stands in backticks, from a dash on, in columns headed "tessel" or "option". On the
    page of Slurm's commands, those are Slurm's options."""
    prose = "" if name_of(page) == "docs/slurm.md" else prose_of(page)
    for table in re.findall(r"(?m)(?:^\|.*\n)+", prose):
        head, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)]
                          for line in table.splitlines())
        for column in (at for at, title in enumerate(head) if title in ("tessel", "option")):
            yield from (code for row in rows for code in CODE.findall(row[column])
                        if code.startswith("-"))


def test_options_in_tables(ten):
    """Those with real values, and not placeholders, get a dry run."""
    examples = set()
    for page, code in ((page, code) for page in PAGES for code in options_in_tables(page)):
        command = {"bookings.md": "book", "reports.md": "report"}.get(page.name, "submit")
        words = shlex.split(re.sub(r"^-\w, ", "", code))
        values = parse([command, *words], whole=False).options.values()
        if command == "submit" and all(it and not re.match(r"[A-Z]", it) for it in values):
            examples.add(tuple(words))
    ten("submit", "--hold", "--array", "1-42", "true")
    for words in examples:
        ten("submit", "--dry-run", *words, "true")


@each_page
def test_examples_parse(page, tmp_path):
    for block in blocks_of(page):
        if is_configuration(block):
            cards = "" if "machine" in sections_of(block.text) else MACHINE
            (tmp_path / "example.yaml").write_text(block.text + cards)
            Tessel(tmp_path)("config", "check", "example.yaml")
        elif block.language == "json":
            json.loads(block.text)
        elif block.language == "python":
            compile(block.text, name_of(page), "exec")


def anchors_of(page):
    """As GitHub and GitLab make them."""
    anchors = set()
    for title in re.findall(r"(?m)^#+ (.*)", prose_of(page)):
        stem = re.sub(r"[^\w -]", "", LINK.sub("", title).lower()).replace(" ", "-")
        anchors.add(next(name for name in (stem + f"-{count}" * bool(count) for count in range(99))
                         if name not in anchors))
    return anchors


def test_links_resolve():
    broken = []
    for page in PAGES:
        for link in LINK.findall(CODE.sub("code", prose_of(page))):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if ":" not in path and not (target.exists() and (not anchor
                                                             or anchor in anchors_of(target))):
                broken.append(f"{name_of(page)}: {link}")
    assert not broken


def test_named_files_exist():
    """Capitals, as in src/backend/engine/NAME.c, stand for a file that the reader makes."""
    pattern = re.compile(r"(src|tests|docs|examples|scripts|bench|packaging|cmake)/[a-z0-9_./*-]+")
    assert not [f"{name_of(page)}: {code}" for page in PAGES
                for code in CODE.findall(prose_of(page))
                if pattern.fullmatch(code) and not list(ROOT.glob(code.rstrip("/")))]


@pytest.mark.parametrize("statement", [
    "sudo tessel config reload", "tessel drain --wait && sudo reboot", "ssh gpu1", "./dev test",
    "tessel config show > /etc/tessel/config.yaml", "TESSEL_HOME=other tessel status",
    "tessel gitlab register URL", "tessel run curl https://example.com", "tessel web",
    "tessel submit --on cluster true", "x=$(podman pull debian)", "tessel run /sbin/reboot",
    "tessel -H gpu2 status", "tessel ls --host=all", "tessel wait 1 gpu2:42"])
def test_what_is_never_run(statement):
    assert not may_run(statement)


@pytest.mark.parametrize("statement", [
    "tessel sumbit true", "sudo tessel drain --card 3", "tessel config apply", "./dev tset",
    "id=$(tessel submit --gpu 1 true)", "tessel edit 42 -t", "systemctl start tesseld", "tesel ls"])
def test_mistakes_are_noticed(statement):
    with pytest.raises(AssertionError):
        for words in commands_of(statement):
            check(words)


def test_the_map_matches_the_tree():
    drawn = re.search(r"```\nsrc/\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)[1]
    mapped = set()
    for indent, name in re.findall(r"^( +)(\w+)/", drawn, re.M):
        if len(indent) == 2:
            top = name
        mapped.add(name if len(indent) == 2 else f"{top}/{name}")
    folders = {str(path.relative_to(ROOT / "src")) for pattern in ("*", "*/*")
               for path in (ROOT / "src").glob(pattern) if path.is_dir()}
    assert mapped == {name for name in folders if not name.startswith("sched/")}
