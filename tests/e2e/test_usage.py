"""Help, mistakes, and what is printed where."""
import re

import pytest

from terminal import Terminal

COMMANDS = ("run submit ls show why logs wait cancel hold release retry signal status daemon "
            "config edit drain resume events simulate").split()


def test_help_leads_with_examples_and_starts_nothing(bare):
    overview = bare("--help").stdout
    assert overview.startswith("Examples:\n")
    for command in COMMANDS:
        text = bare(command, "--help").stdout
        assert text.startswith(f"Examples:\n  tessel {command}") and "--json" in text
        assert f"\n  {command} " in overview
        assert bare("help", command).stdout == text
    assert re.fullmatch(r"tessel \d+\.\d+\.\d+\n", bare("--version").stdout)
    assert not bare.home.exists()


def help_lines(t, command):
    """What a command's help says of each option."""
    return dict(re.findall(r"(?m)^  (?:-\w,|   ) (--[\w-]+) (.*)", t(command, "--help").stdout))


def test_help_fits_a_terminal_and_names_the_whole_lab_only_where_it_works(bare):
    overview = bare("--help").stdout
    takers = {"`all`": set(), "`any`": set()}
    for command in re.findall(r"(?m)^  (\w+) ", overview.partition("Commands:")[2]):
        text = bare(command, "--help").stdout
        assert not [line for line in (overview + text).splitlines() if len(line) > 80]
        for word in re.findall("`all`|`any`", re.search("--host HOST.*", text)[0]):
            takers[word].add(command)
    assert takers == {"`all`": {"status", "ls", "report"}, "`any`": {"run", "submit", "shell"}}


def test_help_says_whose_jobs_all_means(shared):
    shared.configure("machine: {cpus: 1, mem: 1G, gpus: []}\n")
    shared("config", "reload")
    ann, bob = shared.as_user(60101), shared.as_user(60102)
    anns, bobs = ann.submit("--hold", "true"), bob.submit("--hold", "true")
    assert "everybody's" in help_lines(shared, "ls")["--all"]
    assert [job["id"] for job in ann.json("ls", "--all")] == [anns, bobs]
    assert "your jobs" in help_lines(shared, "cancel")["--all"]
    assert ann.json("cancel", "--all")["changed"] == [anns]


def test_help_of_book_lists_just_the_needs_that_can_be_booked(bare):
    filters = help_lines(bare, "hold").keys()
    needs = help_lines(bare, "retry").keys() - filters
    refused = {"--cpu-limit": ["2"], "--exclusive-cores": [], "--mem-limit": ["2G"],
               "--booking": ["x"], "--on": ["local"], "--time": ["1h"], "--priority": ["1"],
               "--preemptible": [], "--no-preempt": []}
    assert needs - help_lines(bare, "book").keys() == refused.keys()
    bare.configure("machine: {cpus: 2, mem: 4G, gpus: []}\n")
    for option, value in refused.items():
        done = bare("book", "class", "-m", "1G", "--for", "1h", option, *value, status=2)
        assert "job" in done.stderr


@pytest.mark.parametrize("words, part", [
    ("sumbit true", "did you mean 'submit'"),
    ("kill 3", "did you mean 'cancel'"),
    ("python train.py", "tessel run python"),
    ("daemon stpo", "did you mean 'daemon stop'"),
    ("submit --gpu-modle x true", "did you mean '--gpu-model'"),
    ("submit --memory 1G true", "did you mean '--mem'"),
    ("submit -gpus 1 true", "did you mean '--gpus'"),
    ("submit -x true", "unknown option '-x'"),
    ("submit -m 16 true", "has no unit; write 16G"),
    ("submit -m 0 true", "more than 0"),
    ("submit -m 2G --mem-limit 1G true", "below --mem"),
    ("submit -t 30 true", "has no unit"),
    ("submit -t 1:30 true", "1h30m"),
    ("submit -c lots true", "not a number of CPUs"),
    ("submit -g 1.5 true", "neither whole cards nor part of one"),
    ("submit -g 0 --gpu-model x true", "contradicts"),
    ("submit -g 2 --gpu-share 1G true", "part of one card"),
    ("submit --gpu-share 6 true", "has no unit"),
    ("submit --gpu-where capability>= true", "a value is missing"),
    ("submit --use a=1 --use A=1 true", "twice"),
    ("submit --priority high true", "whole number"),
    ("submit -o . true", "is a folder"),
    ("submit -o /dev/stdout true", "will not be there"),
    ("--json ls", "must come after a command"),
    ("submit -c", "needs a value"),
    ("submit -c 1", "no command"),
    ("cancel", "say which jobs"),
    ("show train", "--name"),
    ("show 5-3", "lower first"),
    ("ls --state finished", "not a state"),
    ("signal BOOM 1", "not a signal"),
])
def test_bad_usage(t, words, part):
    done = t(*words.split(), status=2)
    assert done.stdout == "" and part in done.stderr, done.stderr
    assert t.jobs() == []


def test_run_keeps_2_for_the_command(t):
    assert "--gpus" in t("run", "--gpsu", "1", "true", status=125).stderr


def test_options_end_at_the_command(t):
    assert t("run", "-c1", "--time=1h", "echo", "--json", "-c", "--").stdout == "--json -c --\n"
    assert t("run", "--", "echo", "$HOME", "*").stdout == "$HOME *\n"
    assert t("run", "--shell", "echo $((1 + 2))", "| tr 3 4").stdout == "4\n"
    assert t.job("last")["name"] == "echo"


def test_text_cannot_act_on_the_terminal(t):
    name = b"\x1b[2J\xff\n'); DROP TABLE jobs; --"
    t.occupy("--name", name, "--tag", name, "--", "sh", "-c", "sleep 600", name)
    for command in (["ls"], ["show", 1], ["status"], ["logs", "--all"], ["ls", "--name", name]):
        text = t(*command).stdout
        assert r"\x1b[2J\xff\n" in text and "\x1b" not in text, text
    assert list(t.job(1)["name"]) == ["base64"]


def test_tables_fit_the_terminal_and_colour_stays_there(ten):
    ten.occupy("--gpu-where", "capability >= 8.0", "--", "sh", "-c", "sleep 600", "x" * 300)
    assert "\x1b" not in ten("ls").stdout + ten("status").stdout
    with Terminal(ten, columns=80) as terminal:
        assert "\x1b[" in terminal.run("tessel ls")
        for command in ("ls", "status"):
            text = terminal.run(f"NO_COLOR=1 tessel {command}")
            assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80, text


def test_a_failed_write_is_a_failure(t):
    with open("/dev/full", "w") as full:
        assert "cannot write" in t("status", "--json", stdout=full, status=1).stderr
