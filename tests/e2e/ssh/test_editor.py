"""The guide's recipe for an editor, which needs only ssh: examples/job-sshd."""
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import PATIENCE, ROOT, TEN_CARDS, eventually, is_alive


def test_what_ssh_starts_is_in_the_job(tmp_path):
    rig = Path(os.environ["RIG_DIR"])
    home = rig / "home/u2"
    programs = home / "bin"
    programs.mkdir(exist_ok=True)
    (programs / "tessel").symlink_to(rig / "prefix/bin/tessel")
    library = next((rig / "unpacked").rglob("libwrap.so.0")).parent
    (programs / "sshd").write_text(
        f'#!/bin/sh\nLD_LIBRARY_PATH={library} exec {rig}/unpacked/usr/sbin/sshd "$@"\n')
    (programs / "sshd").chmod(0o755)
    shutil.copy(ROOT / "examples/job-sshd", programs)
    shutil.copy(rig / "key.pub", home / ".ssh/authorized_keys")
    guide = (ROOT / "docs/guides/researcher.md").read_text()
    entry = re.search(r"(?ms)^Host gpu1-editor$.*?(?=^```)", guide)[0]
    (tmp_path / "config").write_text(
        entry.replace("gpu1", "gpu3").replace("alice", "u2")
        .replace("ssh gpu3", "ssh u2@gpu3 TESSEL_HOME=/srv/editor TESSEL_HOST=gpu1 PATH=/bin"))

    def ssh(*words, check=True, **settings):
        done = subprocess.run(["ssh", *map(str, words)], capture_output=True, text=True,
                              timeout=PATIENCE, **{"input": "", **settings})
        assert not check or done.returncode == 0, done.stderr
        return done

    def tessel(line):
        return ssh("u2@gpu3", f"TESSEL_HOME=/srv/editor tessel {line}").stdout

    editor = ["-F", tmp_path / "config", "-o", "StrictHostKeyChecking=accept-new", "-o",
              "GlobalKnownHostsFile=none", "gpu3-editor"]
    ssh("u2@gpu3", "mkdir /srv/editor && cat > /srv/editor/config.yaml", input=TEN_CARDS)
    try:
        assert "no job of yours named editor" in ssh(*editor, "true", check=False).stderr
        tessel("submit --name editor -g 2 sleep 600")
        eventually(lambda: "running" in tessel("why 1"))
        line = "printenv TESSEL_JOB_ID TESSEL_GPUS CUDA_VISIBLE_DEVICES TMUX_TMPDIR"
        assert ssh(*editor, line).stdout == tessel(f"exec 1 {line}")
        pid = int(ssh(*editor, "sleep 600 >/dev/null 2>&1 & echo $!").stdout)
        assert is_alive(pid)
        tessel("cancel 1")
        eventually(lambda: not is_alive(pid))
    finally:
        tessel("daemon stop")
