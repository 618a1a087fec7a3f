"""/metrics and the example rules, against the real Prometheus."""
import json
import os
import re
from urllib.parse import quote

import pytest

from harness import ROOT, eventually
from visitor import HOSTILE, Visitor

RULES = ROOT / "examples/alerts.yaml"


@pytest.fixture
def web(bare):
    bare.configure("machine: {cpus: 4}\nresources: {matlab: 1}\nweb: {listen: 0}\n"
                   "projects: {vision: {quota: {gpus: 1}}}")
    bare.install_driver("card 8192 8.6 NVIDIA A\nbusy 0 40\n")
    bare.occupy("-P", "vision", "-g", 1, "--name", HOSTILE)
    return Visitor(bare.json("daemon", "status")["dashboard"])


def tool(name):
    return f"{os.environ['TEST_WEB']}/{name}"


def test_promtool_accepts_metrics_and_rules(bare, web):
    text = web.get("/metrics")
    bare.execute([tool("promtool"), "check", "metrics"], input=text)
    bare.execute([tool("promtool"), "check", "rules", "--lint-fatal", RULES])
    known = set(re.findall(r"# TYPE (\w+)", text))
    used = re.findall(r"tessel_\w+?(?=(?:_sum|_count|_bucket)?\b)", RULES.read_text())
    assert used and set(used) <= known
    manual = (ROOT / "docs/dashboard.md").read_text()
    assert [name for name in known if f"`{name[len('tessel_'):]}`" not in manual] == []


def test_prometheus_scrapes_it(bare, web):
    (bare.dir / "prometheus.yml").write_text(json.dumps({
        "rule_files": [str(RULES)],
        "scrape_configs": [{
            "job_name": "tessel", "scrape_interval": "1s",
            "authorization": {"credentials_file": str(bare.home / "web.token")},
            "static_configs": [{"targets": [f"127.0.0.1:{web.port}"]}]}]}))
    server = bare.launch([tool("prometheus"), "--config.file=prometheus.yml",
                          "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"])
    address = next(filter(None, (re.search(r'"Listening on" address=(\S+)', line)
                                 for line in server.stderr)))[1]

    def query(expression):
        response = Visitor(f"http://{address}").ask(f"/api/v1/query?query={quote(expression)}")
        return response.status == 200 and json.loads(response.text)["data"]["result"]

    [holder] = eventually(lambda: query("tessel_gpu_job_ratio"))
    assert holder["metric"]["name"] == HOSTILE.replace("\x1b", r"\x1b")
    eventually(lambda: query("tessel_gpu_busy_ratio == 0.4"))
