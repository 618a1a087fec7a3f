"""The system service's own dashboard, on its open loopback and behind nginx."""
import os
import socket
import subprocess
from pathlib import Path

import pytest

from harness import eventually, read_line
from visitor import Visitor

# It has folders of its own, but this machine's loopback, where the browser is.
SERVICE = """
    mount -t tmpfs none /run && mount -t tmpfs none /var/lib && mkdir /run/tessel
    mkdir upper work && mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work none /etc
    mkdir -p /etc/tessel && cp "$TESSEL_HOME/config.yaml" /etc/tessel
    unset TESSEL_HOME
    tessel daemon run 2>/dev/null &
    until tessel daemon status >/dev/null; do sleep 0.01; done
    tessel submit --hold --name visible echo SECRET
    tessel daemon status | grep -o 'http://[^ ]*' > address
    read -r _ || tessel daemon stop"""

NGINX = """
daemon off; master_process off; error_log stderr; pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        location /lab/ { proxy_pass http://127.0.0.1:%d/; proxy_set_header Host $http_host; }
    }
}"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start_nginx(tessel, behind):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tessel.dir / "nginx.conf").write_text(NGINX % (port, behind))
    program = Path(os.environ["TEST_WEB"]).with_name("sbin") / "nginx"
    tessel.launch([program, "-e", "stderr", "-p", tessel.dir, "-c", tessel.dir / "nginx.conf"])
    eventually(lambda: is_listening(port))
    return port


@pytest.mark.skipif(os.geteuid() != 0, reason="needs namespaces")
def test_it_is_open_and_read_only_and_works_behind_a_proxy(shared, page):
    shared.configure("machine: {cpus: 4, mem: 8G, gpus: []}\nenforcement: advisory\n"
                     "web: {listen: 0, hosts: [lab.localhost]}")
    service = shared.launch(["unshare", "-m", "bash", "-ec", SERVICE], stdin=subprocess.PIPE)
    try:
        web = Visitor(read_line(shared.dir / "address").strip())
        port = start_nginx(shared, web.port)
        assert web.token is None and web.act("1/cancel").status == 405
        for address in (web.url, f"http://lab.localhost:{port}/lab/"):
            page.open(address)
            page.type("[name=q]", "VISI\ue007")
            page.click(".jobs a.job")
            eventually(lambda: "visible" in page.text("h1"))
            assert not page.count("button, .log") and "SECRET" not in page.text()
            assert not page.complaints()
        page.open(f"http://other.localhost:{port}/lab/")
        assert "add it to web.hosts" in page.text()
    finally:
        service.communicate()


def test_tessel_web_acts_through_a_proxy(t, page):
    job = t.submit("--hold", "true")
    web = Visitor.start(t)
    page.open(f"http://localhost:{start_nginx(t, web.port)}/lab/?token={web.token}#/job/{job}")
    page.click("[data-action=release]")
    t.await_job(job, "done")
