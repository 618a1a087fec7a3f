"""Exclusive cores for CI jobs, by their requests and limits."""
from harness import read_line
from test_cores import EVERY_CPU, allowed, cpus_in

CPUS = {"KUBERNETES_CPU_REQUEST": "2", "KUBERNETES_CPU_LIMIT": "2000m"}
MEMORY = {"KUBERNETES_MEMORY_REQUEST": "256Mi", "KUBERNETES_MEMORY_LIMIT": "256Mi"}


def test_request_equal_to_limit_gives_exclusive_cpus(ci):
    ci.start(machine="", dropContainerResourceLimits=False)
    ci.t.submit("--shell", "echo $$ > sharer; exec sleep 600")
    sharer = read_line(ci.t.dir / "sharer")

    def run(gate, variables):
        """Returns the job, its CPUs, and those of the other job meanwhile."""
        job = ci.add(allowed(), ci.until(gate), variables=variables)
        ci.await_text(job, "^Cpus_allowed_list")
        others = ci.t.bash(allowed(sharer)).stdout
        ci.open(gate)
        assert ci.outcome(job)[0] == "success"
        return job, cpus_in(job.printed()[0]), cpus_in(others)

    job, own, others = run("first", {**CPUS, **MEMORY})
    assert len(own) == 2 and others == EVERY_CPU - own
    assert f"Exclusive CPUs: {min(own)},{max(own)}" in job.text

    job, own, others = run("second", CPUS)
    assert own == others == EVERY_CPU
    assert "No exclusive CPUs. For those, set KUBERNETES_MEMORY_REQUEST and" in job.text
