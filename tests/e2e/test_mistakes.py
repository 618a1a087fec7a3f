"""Nothing that a user typed is dropped without a word."""
import re

import pytest


def test_a_card_must_pass_every_gpu_where(ten):
    job = ten.finish("--gpu-where", "capability >= 8 || false", "--gpu-where", "mem > 1G", "true")
    assert job["granted"]["gpus"][0]["name"].endswith("3090")
    ten("submit", "--gpu-where", "capability >= 8", "--gpu-where", "capability < 8", "true",
        status=1)


@pytest.mark.parametrize("words", [
    "submit --gpu-model 3090 --gpu-model 2080 true", "submit --gpu-mem 20G --gpu-mem 1G true",
    "submit -g 0.5 -g 1 true",
    "submit -t 1h --time 2h true", "submit -m 1G -m 2G true", "submit -g 0.5 --gpu-share 1G true",
    "submit --gpu-share 0.25 -g 0.5 true", "submit --image a --service b,mem=1G,mem=2G true",
    "cancel --name a --name b", "ls -u a -u b", "edit 1 -c 1 -c 2"])
def test_an_option_with_two_values_is_refused(ten, words):
    assert re.search("twice|drop one", ten(*words.split(), status=2).stderr) and ten.jobs() == []


def test_the_same_value_twice_is_no_mistake(t):
    assert t.finish("-c", 2, "-c", 2, "true")["needs"]["cpus"] == 2


@pytest.mark.parametrize("line", [
    "tessel submit bash <job.sh", "cat job.sh | tessel submit /bin/sh", "tessel submit python3 -",
    "tessel submit bash -e <job.sh", "tessel submit sort <job.sh", "echo b | tessel submit sort",
    "timeout 5 tessel submit bash -s a <job.sh", "tessel submit bash -l",
    "tessel submit --shell 'wc -l' <<END\nline\nEND"])
def test_input_that_the_job_would_not_get_is_refused(t, line):
    (t.dir / "job.sh").write_text("touch ran\n")
    assert "stdin is empty" in t.bash(line + "\nexit $?", status=2).stderr and t.jobs() == []


@pytest.mark.parametrize("line", [
    "while read x; do tessel submit echo $x; done <list",
    "cat list | while read x; do id=$(tessel submit echo $x); done",
    "tessel submit --each - echo {} <list", "xargs -n 1 tessel submit echo <list",
    "tessel submit --each /dev/stdin echo {} <list",
    "cp /bin/echo node2vec; PATH=$PATH:$PWD; tessel submit node2vec a; tessel submit ./node2vec b",
    "{ tessel submit echo a; tessel submit echo b; } <list"])
def test_input_that_is_not_the_jobs_is_left_alone(t, line):
    (t.dir / "list").write_text("a\nb\n")
    assert t.bash(line).stderr == ""
    t("wait", "--all")
    assert [t("logs", job).stdout for job in (1, 2)] == ["a\n", "b\n"]


def test_a_script_in_the_folder_is_named_at_once(t):
    (t.dir / "job.sh").write_text("#!/bin/sh\n")
    assert "`bash job.sh`" in t("submit", "job.sh", status=2).stderr
    (t.dir / "job.sh").chmod(0o755)
    assert "write ./job.sh" in t("submit", "job.sh", status=2).stderr and t.jobs() == []
    t.open("true")  # the one on the PATH is meant
    assert t.finish("true")["state"] == t.finish("./job.sh")["state"] == "done"
