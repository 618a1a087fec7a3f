"""The dashboard's server: who may look, its routes, and /metrics."""
import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import ROOT, Wire, eventually, is_alive, until
from visitor import HOSTILE, Visitor

DATA = ["/api/scene", "/api/timeline", "/api/job/1", "/metrics", "/api/jobs", "/api/usage",
        "/api/usage.csv"]
SMALL = "machine: {cpus: 4, mem: 8G, gpus: []}\n"


@pytest.fixture
def web(t):
    return Visitor.start(t)


def daemons_own(t):
    return Visitor(t.json("daemon", "start")["dashboard"])


def server_of(t):
    pid = t.daemon_pid()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(it) for it in children if Path(f"/proc/{it}/comm").read_text() == "tessel-web\n"]


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_personal_daemon_needs_the_token(t, web):
    t.finish("true")
    assert web.url.startswith("http://127.0.0.1:") and len(web.token) == 32
    for path in DATA:
        assert web.ask(path).status == 401
        assert web.ask(f"{path}?token={web.token[:-1]}").status == 401
        assert web.ask(path, Authorization=f"Bearer {'0' * 32}").status == 401
        assert web.ask(f"{path}?token={web.token}").status == 200
    page = web.ask("/")
    assert page.status == 200 and "default-src 'self'" in page.headers["Content-Security-Policy"]
    web.server.send_signal(signal.SIGINT)
    assert web.server.wait() == 0


def test_the_host_is_checked(web):
    for host, status in [("localhost:9", 200), ("LOCALHOST", 200), ("[::1]:9", 200), ("", 403),
                         ("evil.example", 403), ("localhost.evil.example", 403),
                         ("127.0.0.1.evil.example", 403), ("10.0.0.1", 403)]:
        for path in ("/", f"/api/scene?token={web.token}"):
            assert web.ask(path, Host=host).status == status, host


def test_bad_requests(web):
    for path, status in [("/api/job/7", 404), ("/api/job/x", 404), ("/../../etc/passwd", 404),
                         ("/api/timeline?period=1y", 400), ("/api/scene?%", 400),
                         ("/api/jobs?sort=size", 400), ("/api/jobs?limit=201", 400),
                         ("/api/jobs?offset=x", 400), ("/api/jobs?q=state:busy", 400),
                         ("/api/jobs?q=%ff", 400), (f"/api/jobs?q={'a+' * 17}", 400),
                         (f"/api/jobs?q={'a' * 1001}", 400), ("/api/usage?by=colour", 400),
                         ("/api/usage?since=soon", 400), ("/api/usage?zone=/etc/passwd", 400),
                         ("/api/own/7", 404), ("/api/own/x", 404), ("/api/own/1/hold", 400)]:
        assert web.ask(path, Authorization=f"bearer {web.token}").status == status, path
    assert web.ask("/api/scene", "POST").status == 405
    assert web.ask("/", Padding="x" * 40000).status in (400, 413)
    assert web.ask("/", "HEAD").status == 200


def test_bad_addresses(t, web):
    for address in ("example.com:80", "127.0.0.1", "1.2.3.4:70000", "::1:80", ":"):
        assert "write 127.0.0.1:7878" in t("web", "--listen", address, status=2).stderr
    assert "already in use" in t("web", "--listen", web.port, status=1).stderr
    t.configure("web:\n  listen: nowhere\n")
    assert "config.yaml:2" in t("config", "check", status=None).stderr
    t.configure("web: {hosts: ['proxy.example:8443']}")
    assert "not a host's name" in t("config", "check", status=None).stderr
    t.configure(SMALL)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs namespaces")
def test_tessel_web_needs_its_token_under_the_service_too(bare):
    ask = ("import sys, urllib.request as r\ntry: print(r.urlopen(r.Request(sys.argv[1],"
           " headers={'Host': sys.argv[2]})).status)\nexcept r.HTTPError as e: print(e.code)")
    script = """
        mount -t tmpfs none /run && mount -t tmpfs none /var/lib && mkdir /run/tessel
        python3 -c 'import fcntl, socket; fcntl.ioctl(socket.socket(), 0x8914, b"lo".ljust(16, b"\\0") + b"A".ljust(24, b"\\0"))'
        unset TESSEL_HOME
        tessel daemon run 2>/dev/null &
        until tessel daemon status >/dev/null; do sleep 0.01; done
        read -r near < <(tessel web --listen 81)
        read -r far < <(tessel web --listen 0.0.0.0:82)
        echo "${near%=*}" "${far%=*}"
        python3 -c "$0" http://127.0.0.1:81/metrics localhost
        python3 -c "$0" http://127.0.0.1:82/metrics localhost
        python3 -c "$0" "http://127.0.0.1:82/metrics?${far#*\\?}" "$HOSTNAME.example.com:82"
        python3 -c "$0" "http://127.0.0.1:82/metrics?${far#*\\?}" evil.example
        tessel daemon stop >/dev/null"""  # noqa: E501
    done = bare.execute(["unshare", "-mnpf", "--mount-proc", "bash", "-ec", script, ask])
    assert done.stdout.split() == ["http://127.0.0.1:81/?token",
                                   f"http://{os.uname()[1]}:82/?token", "401", "401", "200", "403"]


def test_it_shows_no_secret_even_to_the_owner(t, web):
    (t.dir / "list").write_text("SECRET\n")
    (t.dir / "SECRET").mkdir()
    t.finish("--name", "a", "--each", "../list", "--notify", ": SECRET", "-o", "SECRET.out",
             "./SECRET", "{}", cwd=t.dir / "SECRET", env={"A": "SECRET"})
    t.submit("--name", "b", "--shell", "sleep 600 # SECRET")
    t.submit("--name", "c", "--hold", "echo", "SECRET")
    texts = [web.get(path) for path in DATA + ["/api/job/2", "/api/job/3"]]
    assert web.find("secret")["total"] == 0
    assert json.loads(texts[2])["reason"]["code"] == "start_failed"
    assert not any("SECRET" in text for text in texts)


def test_the_queue_is_in_order_and_no_sweep_hides_a_job(t):
    t.configure(SMALL + "scheduling: {patience: 0s}")
    t.occupy("-c", 4, "-t", "1h")
    t.sweep("--array", "1-2000", "true")
    urgent = t.submit("--priority", 5, "-c", 3, "true")
    held = t.submit("--hold", "true")
    final = t.submit("--name", "final", "true")
    scene = Visitor.start(t).json("scene")
    assert [(job["id"], job["more"]) for job in scene["waiting"]] == [
        (urgent, 0), (2, 1999), (final, 0), (held, 0)]
    assert scene["waiting"][0]["reason"]["code"] == "cpus"
    assert scene["reservations"][0]["id"] == urgent
    assert scene["reservations"][0]["due_at"] == t.job(urgent)["reason"]["expected_start"]


def test_use_is_beside_allocation(t, web):
    job = t.submit("-c", 2, "-m", "1G", "python3", "-c", "x = b'x' * (100 << 20)\nwhile 1: pass")
    used = 'project_memory_used_bytes{project="default"}'
    eventually(lambda: 100 << 20 < web.metrics().get(used, 0) < 150 << 20)
    eventually(lambda: 0 < (web.json(f"job/{job}")["using"]["cpus"] or 0) < 1.5)
    t.end(job)
    with ThreadPoolExecutor(8) as pool:
        timeline, *_ = pool.map(web.json, ["timeline?period=10m", "timeline?period=7d"] * 4)
    total = t.json("report")["total"]
    for kind, key in [("allocated", "cpu_seconds"), ("used", "cpu_seconds")]:
        area = sum(value or 0 for value in timeline["cpus"][kind]) * timeline["step_seconds"]
        assert area == pytest.approx(total[kind][key], abs=0.02)
    assert [(it["id"], it["ended_by"]) for it in timeline["attempts"]] == [(job, "cancelled")]
    assert timeline["report"]["rows"][0]["job"] == job


def test_metrics(bare):
    bare.configure((ROOT / "examples/quotas.yaml").read_text())
    web = Visitor.start(bare)
    bare.occupy("-P", "lattice", "-g", 5, "--name", HOSTILE)
    victim = bare.occupy("-P", "lattice", "-g", 4)
    bare.finish("-P", "vision", "-g", 4, "--gpu-model", 3090, "false")
    bare.await_job(victim, "running")
    bare.submit("-P", "speech", "--hold", "true")
    expected = {
        "cpus": 40, 'jobs{state="running"}': 2, 'jobs_ended_total{state="failed"}': 1,
        'project_gpus_allocated{project="lattice"}': 9, 'project_jobs_waiting{project="speech"}': 1,
        'project_evictions_total{project="lattice"}': 1,
        'project_wait_seconds_count{project="lattice"}': 3,
        'project_wait_seconds_bucket{project="vision",le="+Inf"}': 1,
        'quota_gpus_borrowed{kind="department",name="physics",department=""}': 5}
    eventually(lambda: expected.items() <= web.metrics().items())
    assert web.metrics()["scheduler_pass_seconds_sum"] > 0
    text = web.get("/metrics")
    assert "\x1b" not in text and "gpu_busy_ratio{" not in text  # stand-ins are not measured
    assert r'name="<script>alert(\"x\")</script><img src=x onerror=alert(1)>\\x1b[31m\\"' in text
    assert "\x1b" not in bare("ls").stdout


def test_it_waits_for_a_stopped_daemon(t, web):
    t("daemon", "stop")
    for path in ("/metrics", "/api/timeline"):
        assert web.ask(f"{path}?token={web.token}").status == 503
    assert t.daemon_pid() is None
    t.submit("--shell", until("gate"))
    assert web.json("job/1")["state"] == "running"


def test_the_daemon_keeps_its_own(t):
    t.configure(SMALL + "web: {listen: 0, hosts: [Tessel.Example]}")
    web = daemons_own(t)
    assert web.url in t("daemon", "status").stdout
    assert web.ask("/", Host="tessel.example:443").status == 200
    assert web.ask("/metrics").status == 401 and web.json("timeline")["attempts"] == []
    [pid] = server_of(t)
    assert Path(f"/proc/{pid}/status").read_text().split("Uid:")[1].split()[0] != "0"
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid))
    assert web.json("scene")["cpus"]["total"] == 4

    [pid] = server_of(t)
    t.kill_daemon()
    eventually(lambda: not is_alive(pid))
    again = daemons_own(t)
    assert again.token == web.token and again.metrics()["cpus"] == 4
    t.configure(SMALL)
    t("config", "reload")
    eventually(lambda: refuses(again.port))


def test_a_taken_port_stops_no_job(t):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        t.configure(SMALL + f"web: {{listen: 127.0.0.1:{taken.getsockname()[1]}}}")
        assert t.finish("true")["state"] == "done"
        assert "there is no dashboard: cannot listen" in t("status").stdout
    assert Visitor(eventually(lambda: t.json("daemon", "status").get("dashboard"))).json("scene")


def test_the_token_file_may_be_edited(t):
    t.configure(SMALL + "web: {listen: 0}")
    (t.home / "web.token").write_bytes(b"\xef\xbb\xbf my-own-token-0123456789\r\n\r\n")
    assert daemons_own(t).token == "my-own-token-0123456789"
    (t.home / "web.token").write_text("short")
    for command in (["config", "reload"], ["daemon", "status"]):
        assert "remove it to get a new token" in t(*command).stderr


def test_a_pause_is_no_run_time_and_a_retry_waits_anew(bare):
    bare.configure((ROOT / "examples/quotas.yaml").read_text())
    failed = bare.finish("false")
    borrower = bare.occupy("-P", "speech", "-c", 38)
    bare.occupy("-P", "vision", "-c", 16)
    bare.await_job(borrower, "paused")
    with Wire(bare.home) as wire:
        before = wire.call("job", id=borrower)["result"]["run_seconds"]
        bare("drain")
        retried_at = time.time()
        bare("retry", failed["id"])
        waited = wire.call("job", id=failed["id"])["result"]["waited_seconds"]
        assert waited <= time.time() - retried_at + 0.002
        assert wire.call("job", id=borrower)["result"]["run_seconds"] == before


def test_the_longest_wait_is_not_the_first_jobs(t, web):
    t.occupy("-c", 4)
    held = t.submit("--hold", "true")
    t.submit("true")
    name = 'project_longest_wait_seconds{project="default"}'
    eventually(lambda: web.metrics()[name] > 0.3)
    t("release", held)
    eventually(lambda: web.metrics()['jobs{state="held"}'] == 0)
    assert web.metrics()[name] > 0.3


def test_the_job_with_a_reservation_is_listed_however_far_down(t):
    t.configure(SMALL + "scheduling: {patience: 0s}")
    t.occupy("-c", 1, "-m", "8G", "-t", "1h")
    large = t.submit("-c", 4, "-t", "1h", "true")
    for megabytes in range(1, 5):
        t.submit("-m", f"{megabytes}M", "-t", "1m", "true")
    scene = t.ask("scene", limit=2)
    assert [job["id"] for job in scene["reservations"] if job["id"] == large]
    assert [job["id"] for job in scene["waiting"]].index(large) >= 2


def test_searching(bare):
    bare.configure(SMALL + "projects: {Vision: {}}")
    web = Visitor.start(bare)
    (bare.dir / "rates").write_text("0.1\n0.25\n0.3\n")
    bare.finish("--name", "Größe 12", "--tag", "paper", "-P", "vision", "false")
    bare("submit", "--hold", "--each", "rates", "--name", "lr-{}", "echo", "{}")
    bare("submit", "--hold", "--array", "1-10", "--name", "seeds", "--tag", "paper2", "true")
    bare.ask("edit", select={"ids": [7]}, name="FINAL")
    bare("cancel", 8)

    def ids(words, **fields):
        return [job["id"] for job in web.find(words, **fields)["jobs"]]

    me = bare.job(1)["user"]
    for words, found in [("GRÖ", [1]), ('"ße 1"', [1]), ("r-0.2", [3]), ("final", [7]), ("{}", []),
                         ("12", [12, 1]), ("name:12", [1]), ("id:3,1", [3, 1]), ("#2", [2]),
                         ("failed", [1]), ("STATE:failed,cancelled", [8, 1]), ("visi", [1]),
                         ("tag:PAPER", [1]), ("aper cancelled", [8]), ("project:visi", []),
                         ("default", []), ("lr project:default", [4, 3, 2]), ("%", []), (".*", []),
                         (f"user:{me} failed tag:", [1]), ("user:nobody-here", [])]:
        assert ids(words) == found, words
    assert ids("", sort="name", offset=1, limit=3) == [1, 2, 3] and web.find()["total"] == 14
    assert ids("", sort="ended", limit=2) == [1, 8] and ids("", sort="-state", limit=2) == [8, 1]
    assert ids("", fold=1) == [7, 5, 2, 1] and ids("", sweep=2, sort="id") == [2, 3, 4]
    [seeds] = web.find("seeds held", fold=1)["jobs"]
    assert (seeds["sweep"]["matched"], seeds["sweep"]["last_id"]) == (8, 14)
    assert {state: n for state, n in seeds["sweep"]["counts"].items() if n} == {
        "held": 9, "cancelled": 1}
    assert seeds["reason"] == bare.job(5)["reason"]


def test_each_visitor_gets_their_own_answer_though_others_leave(t, web):
    t("submit", "--hold", "--array", "1-70", "true")  # more questions than are cached

    def search(job):
        with socket.create_connection(("127.0.0.1", web.port)) as impatient:
            impatient.sendall(f"GET /api/jobs?q=id:{job}&token={web.token} HTTP/1.1\r\n"
                              "Host: localhost\r\n\r\n".encode())
        return [it["id"] for it in web.find(f"id:{job}")["jobs"]]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(search, range(1, 71))) == [[job] for job in range(1, 71)]


def test_only_tessel_web_acts_and_only_on_its_users_jobs(shared):
    shared.configure(SMALL + "web: {listen: 0}")
    daemons = daemons_own(shared)
    one, other = shared.as_user(60101), shared.as_user(60102)
    mine, theirs = one.submit("--hold", "echo", "a b"), other.submit("--hold", "true")
    web, roots = Visitor.start(one), Visitor.start(shared)
    assert web.json(f"own/{mine}")["command"] == "echo 'a b'" and daemons.json("own") is None
    for visitor, job, status in [(web, theirs, 403), (roots, mine, 403), (daemons, mine, 404)]:
        assert visitor.ask(f"/api/own/{job}?token={visitor.token}").status == status
        assert visitor.act(f"{job}/cancel").status in (403, 405)
    assert web.ask(f"/api/own/{mine}/cancel?token={web.token}", "POST").status == 403
    assert web.ask(f"/api/own/{mine}/cancel?token={web.token}").status == 400
    assert web.act(f"{mine}/cancel", **{"Sec-Fetch-Site": "same-site"}).status == 403
    assert web.act(f"{mine}/stop").status == 404
    assert shared.states() == ["held", "held"]
    assert json.loads(web.act(f"{mine}/release").text)["changed"] == [mine]
    shared.await_job(mine, "done")
    assert web.json(f"own/{mine}")["log"]["text"] == "a b\n"


def test_a_long_log_is_cut_and_a_pipe_is_left_alone(t, web):
    t.finish("-e", "errors", "--shell", "seq 100000; echo oh >&2")
    own = web.json("own/1")
    assert own["log"]["text"].endswith("\n100000\n") and own["error_log"]["text"] == "oh\n"
    assert own["log"]["omitted"] + len(own["log"]["text"]) == 588895
    assert web.ask(f"/api/own/1?attempt=2&token={web.token}").status == 404
    (t.dir / "errors").unlink()
    os.mkfifo(t.dir / "errors")
    assert web.json("own/1")["error_log"]["problem"] == "It is not a file"
