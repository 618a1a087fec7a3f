"""A CI job that runs out of memory."""
import pytest

from runner_rig import MACHINE, archive

HOG = "python3 -c 'import time; a = b\"x\" * (400 << 20); time.sleep(600)'"


@pytest.mark.parametrize("script", [HOG, f"{HOG} & sleep 600"], ids=["waited for", "unnoticed"])
@pytest.mark.parametrize("level", [pytest.param("auto", marks=pytest.mark.on_v2), "advisory"])
def test_after_script_and_uploads_follow(ci, script, level):
    ci.start(["mem=200M"], machine=f"{MACHINE}enforcement: {level}\n")
    job = ci.finish("echo so far >log", script, after_script=["echo $CI_JOB_STATUS"],
                    artifacts=[archive("log", when="on_failure")])
    assert ci.outcome(job) == ("failed", "script_failure", 137) and "out of memory" in job.text
    assert job.printed("after_script") == ["failed"] and job.archive().read("log") == b"so far\n"
    assert ci.t.job(1)["reason"]["code"] == "out_of_memory"


@pytest.mark.on_v2
def test_a_script_that_ignores_the_kill_fails(ci):
    ci.start(["mem=200M"])
    assert ci.outcome(ci.finish(f"{HOG} || true")) == ("failed", "script_failure", 137)
