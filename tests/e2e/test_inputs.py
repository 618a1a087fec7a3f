"""Files as people save them, and the limits in docs/limits.md under a cap on memory and time."""
import gzip
import json
import resource
import socket
import sys
from contextlib import suppress

import pytest

from harness import SANITIZED, Wire

MIB = 1 << 20
CPU_SECONDS = 20  # unlike time on the clock, it does not grow on a busy machine
CONFIG = "machine:\n  cpus: 3\n  gpus: []\ndefaults:\n  mem: 4g\nenforcement: advisory\n"
needs_tomllib = pytest.mark.skipif(sys.version_info < (3, 11), reason="needs tomllib")


def cap(pid, memory):
    resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    if not SANITIZED:  # ASan reserves terabytes
        resource.prlimit(pid, resource.RLIMIT_AS, (memory, memory))


def refusal(tessel, line, memory=256 * MIB):
    """What a line of shell says as it fails, without having been killed."""
    done = tessel.bash(line, status=None, preexec_fn=lambda: cap(0, memory))
    assert done.returncode in (1, 2), (done.returncode, done.stderr)
    return done.stderr


def test_a_configuration_as_it_is_saved(bare):
    bare.configure(CONFIG)
    clean = bare.json("config", "show")
    for content in (("\ufeff" + CONFIG.replace("\n", "\r\n")).encode(),
                    CONFIG.replace("\n", " \t\n\t\n\n").encode(), CONFIG.upper().encode(),
                    CONFIG.replace(": ", ":\t").encode(), CONFIG.replace("\n", "\r").encode()):
        (bare.home / "config.yaml").write_bytes(content)
        shown = bare.json("config", "show")
        assert shown["machine"]["cpus"] == 3, content
        assert {**shown, "machine": None} == {**clean, "machine": None}, content
    (bare.home / "config.yaml").write_text(CONFIG.replace("  ", "\t"))
    assert "config.yaml:2: YAML does not allow a tab" in bare("config", "check", status=1).stderr


@pytest.mark.parametrize("content, line", [
    ("a\r\nb\r\n".encode("utf-16"), 1), ("я".encode("utf-16"), 1), (b"a\r\nb\rc\0", 3),
    (gzip.compress(b"a", mtime=0), 1)], ids=["UTF-16", "UTF-16 with no NUL", "NUL", "gzip"])
def test_every_file_is_refused_in_the_same_words(t, content, line):
    (t.dir / "file").write_bytes(content)
    for words in ("config check file", "submit --each file echo {}", "submit --commands file",
                  "simulate --swf file", "simulate --nodes file --pods file", "gitlab import file"):
        assert refusal(t, f"tessel {words}").endswith(
            f" file:{line}: this is UTF-16, compressed or binary; save it as UTF-8, with "
            "`iconv -f UTF-16 -t UTF-8` or `gunzip` if need be\n"), words


def test_lists_that_were_joined(t):
    (t.dir / "list").write_bytes("\ufeffa\r\n\ufeffb\r".encode() + b"caf\xe9")
    t("wait", t.sweep("--each", "list", "printf", "<%s>", "{}"))
    assert [t("logs", job, text=False).stdout for job in (1, 2, 3)] == [
        b"<a>", b"<b>", b"<caf\xe9>"]


def test_models_in_two_encodings(t):
    (t.dir / "nodes").write_bytes("cpu_milli,memory_mib,gpu,model\n1,1,1,é\n".encode())
    (t.dir / "pods").write_bytes(b"cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n1,1,1,1,\xe9\n")
    assert "pods:2: this is not UTF-8" in refusal(t, "tessel simulate --nodes nodes --pods pods")


def test_a_submission_beyond_its_limits(t):
    t("daemon", "start")
    (t.dir / "long").write_text("x" * 100000)
    for line, part in [
        ("yes | tessel submit --commands -", "over 48M"),
        ("seq 1000001 | tessel submit --each - echo {}", "over 1000000 lines"),
        ("(cat long; echo x) | tessel submit --each - echo {}", "over 100000 bytes"),
        (f"tessel submit --each long echo '{'{}' * 50000}'", "over 8M"),
        ("tessel submit --array 0-1000000000000 true", "over 1000000 jobs"),
        (f"tessel submit --gpu-where '{'(' * 16000}' true", "64"),
        (f"tessel submit --gpu-where {'x' * 16385} true", "over 16384 bytes"),
        (f"tessel submit --name {'x' * 257} true", "over 256 bytes"),
        ("tessel submit --tag={0..64} true", "64 tags"),
        ("tessel cancel {1..100001}", "over 100000 ids"),
    ]:
        assert part in refusal(t, line), line[:60]
    assert t.jobs() == []


def test_a_configuration_beyond_its_limits(t):
    laughs = "- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28))
    for content, part in [("#" * (MIB + 1), "over 1M"), ("[" * MIB, "over 32 levels"),
                          (laughs, "over 100000 keys")]:
        (t.dir / "big.yaml").write_text(content)
        assert part in refusal(t, "tessel config check big.yaml")
    assert "a pipe or a device" in refusal(t, "tessel config check /dev/zero")


def test_a_trace_beyond_its_limits(t):
    assert "binary" in refusal(t, "tessel simulate --swf /dev/zero")
    assert "over 512M" in refusal(t, "truncate -s 1G huge.swf; tessel simulate --swf huge.swf")
    (t.dir / "wide.csv").write_text("a," * MIB)
    assert "256 columns" in refusal(t, "tessel simulate --nodes wide.csv --pods wide.csv")


def answer_to(tessel, line):
    with Wire(tessel.home) as wire:
        with suppress(ConnectionError):  # the daemon need not wait for the rest
            wire.socket.sendall(line + b"\n")
        return wire.receive()["error"]["text"]


def test_a_request_beyond_its_limits(t):
    t("daemon", "start")
    pid = t.daemon_pid()
    cap(pid, 512 * MIB)
    assert "over 64M" in answer_to(t, b" " * (65 * MIB))
    assert "over 64M" in answer_to(t, b"[" + b"{}," * (10 * MIB) + b"{}]")
    assert "one line of JSON" in answer_to(t, b"[" * MIB)
    params = {"command": ["{}" * 500000], "cwd": "/", "items": ["x" * 100000]}
    request = {"v": 1, "id": 1, "op": "submit", "params": params}
    assert "over 8M" in answer_to(t, json.dumps(request).encode())
    assert t.daemon_pid() == pid


def test_stdin_with_no_token_is_given_up(t):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        for source in ("cat /dev/zero", "yes ''"):
            assert "on stdin" in refusal(t, f"{source} | tessel gitlab register {url}")


@needs_tomllib
@pytest.mark.parametrize("rest, part", [
    (b"#" * MIB, "over 1M"),
    (b"limit = inf", "inf, nan"),
    (b"limit = " + b"[" * 100000, "nested too deeply"),
    (b"name = 'caf\xe9'", "config.toml:3: this is not UTF-8"),
], ids=["size", "number", "depth", "encoding"])
def test_config_toml_is_refused_without_showing_a_token(t, rest, part):
    (t.dir / "config.toml").write_bytes(b"[[runners]]\ntoken = 'glrt-secret'\n" + rest)
    said = refusal(t, "tessel gitlab import config.toml")
    assert part in said and "secret" not in said


@needs_tomllib
def test_a_number_in_quotes_is_listed_as_left_out(t):
    (t.dir / "config.toml").write_bytes('\ufeffcheck_interval = "3"\r\n[[runners]]\r\n'.encode())
    assert "left out: check_interval" in t("gitlab", "import", "config.toml", status=1).stdout
