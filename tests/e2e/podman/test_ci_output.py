"""What a CI job in a container leaves to be collected."""
import gzip

from rig import IMAGE
from runner_rig import report

SHARED = "machine: {cpus: 8, mem: 8G, gpus: []}\ncontainers: {shared_images: ['localhost/*']}\n"


def test_a_filtered_log_and_a_linked_report(ci):
    ci.start([], machine=SHARED, image=IMAGE)
    job = ci.succeed("echo a > a; ln -s $PWD/a a.xml; mkfifo /tmp/pipe",
                     "(sleep 0.3; cat) < /tmp/pipe & exec > /tmp/pipe", "seq 500",
                     after_script=["echo after"], artifacts=[report("junit", "gzip", "a.xml")])
    assert job.printed() == [str(n) for n in range(1, 501)]
    assert job.printed("after_script") == ["after"]
    assert gzip.decompress(job.artifacts["junit"]) == b"a\n"
