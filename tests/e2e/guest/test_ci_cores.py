"""Exclusive cores for CI jobs, by their requests and limits."""
from harness import read_line
from test_cores import EVERY_CPU, allowed, cpus_in

CPUS = {"KUBERNETES_CPU_REQUEST": "2", "KUBERNETES_CPU_LIMIT": "2000m"}
MEMORY = {"KUBERNETES_MEMORY_REQUEST": "256Mi", "KUBERNETES_MEMORY_LIMIT": "256Mi"}


def test_request_equal_to_limit_gives_exclusive_cpus(ci):
    ci.start(machine="", dropContainerResourceLimits=False)
    ci.t.submit("--shell", "echo $$ > sharer; exec sleep 600")
    script = allowed(), allowed(read_line(ci.t.dir / "sharer"))
    job = ci.succeed(*script, variables={**CPUS, **MEMORY})
    own, others = map(cpus_in, job.printed())
    assert len(own) == 2 and others == EVERY_CPU - own
    assert f"Exclusive CPUs: {min(own)},{max(own)}" in job.text

    job = ci.succeed(*script, variables=CPUS)
    assert list(map(cpus_in, job.printed())) == [EVERY_CPU, EVERY_CPU]
    assert "No exclusive CPUs. For those, set KUBERNETES_MEMORY_REQUEST and" in job.text
