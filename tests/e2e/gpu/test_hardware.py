"""Real CUDA work on a real card that nobody else is using."""
import os
import shutil
import subprocess

import pytest

from harness import BUILD, eventually

WORK = str(BUILD / "tests/cuda-work")
MIB = 1 << 20


def ask_nvidia_smi(fields):
    done = shutil.which("nvidia-smi") and subprocess.run(
        ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"],
        capture_output=True, text=True)
    lines = done.stdout.splitlines() if done and not done.returncode else []
    return [line.split(", ") for line in lines]


pytestmark = pytest.mark.skipif(not ask_nvidia_smi("uuid"), reason="there is no NVIDIA card")


@pytest.fixture
def real(bare):
    bare.env["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
    if all(card["problem"] for card in bare.json("status")["gpus"]) and bare.json("status")["gpus"]:
        pytest.skip("every card is in use")
    return bare


def work(real, mib, *needs):
    """Returns the job once it is at work or has ended, and the lines that it has printed."""
    job = real.submit(*needs, WORK, mib)
    eventually(lambda: "working" in real("logs", job).stdout or real.job(job)["ended_at"])
    return job, real("logs", job).stdout.splitlines()


def test_discovery_agrees_with_nvidia_smi(real):
    cards = real.json("status")["gpus"]
    listed = ask_nvidia_smi("index,uuid,name,memory.total")
    boards = {(card["mig"] or {}).get("parent", card["uuid"]) for card in cards}
    assert boards == {row[1] for row in listed}
    for card in (card for card in cards if not card["mig"]):
        assert [str(card["index"]), card["uuid"], card["name"], str(card["mem"] // MIB)] in listed
        assert card["capability"] >= 3 and os.path.exists(f"/dev/nvidia{card['minor']}")


def test_cuda_shows_only_the_granted_card(real):
    job, lines = work(real, 1, "-g", 1)
    assert lines == [real.job(job)["granted"]["gpus"][0]["uuid"][4:].replace("-", ""), "working"]
    assert work(real, 1)[1][0].startswith("cuInit failed")


def test_other_cards_cannot_be_reached(real):
    if real.json("status")["enforcement"]["gpus"] != "devices":
        pytest.skip("only root can fence cards")
    assert work(real, 1, "env", "-u", "CUDA_VISIBLE_DEVICES")[1][0].startswith("cuInit failed")
    assert work(real, 1, "-g", 1, "env", "-u", "CUDA_VISIBLE_DEVICES")[1][1:] == ["working"]


def test_use_is_measured(real):
    job, _ = work(real, 1024, "-g", 1)
    eventually(lambda: (real.job(job)["used"]["gpu_mem_peak"] or 0) >= 1024 * MIB)
    if real.job(job)["granted"]["gpus"][0]["uuid"].startswith("GPU-"):
        eventually(lambda: (real.job(job)["used"]["gpu_util"] or 0) > 0.5)
    real.end(job)
    assert real.job(job)["used"]["gpu_mem_peak"] < 2560 * MIB


def test_a_share_is_capped_and_its_neighbour_goes_on(real):
    modest, _ = work(real, 64, "--gpu-share", "1536M")
    greedy, _ = work(real, 2048, "--gpu-share", "1536M")
    assert real.outcome(greedy)["reason"]["code"] == "out_of_gpu_memory"
    assert real.state(modest) == "running" and real.cards(modest) == real.cards(greedy)


def test_an_outsider_is_named(real):
    free = next(card for card in real.json("status")["gpus"] if not card["problem"])
    outsider = real.launch([WORK, 1], env={"CUDA_VISIBLE_DEVICES": free["uuid"]})
    eventually(lambda: f"cuda-work (pid {outsider.pid}," in real("status").stdout)
    job = real.submit("--gpu-where", f'uuid == "{free["uuid"]}"', "true")
    assert real.reason(job) == "gpus"
    outsider.kill()
    real("wait", job)
