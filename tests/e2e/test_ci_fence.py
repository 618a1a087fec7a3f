"""What a host script can reach under a personal daemon, whose user it runs as."""
import os

import pytest

from harness import eventually
from runner_rig import Rig, archive, gives_user_namespaces

ANN = 1001


class OwnRig(Rig):
    def save_token(self, name, token):
        saved = super().save_token(name, token)
        os.chown(self.t.home / saved, ANN, ANN)
        return saved


def start_daemon(rig, *mounts, wrapper=""):
    """As Ann, in a mount namespace where she has an account."""
    script = [f"mount --bind {rig.users} /etc/passwd", *mounts,
              f"{wrapper} setpriv --reuid {ANN} --regid {ANN} --clear-groups tessel daemon start"]
    rig.t.execute(["unshare", "--mount", "sh", "-ec", "\n".join(script)],
                  user=None, group=None, extra_groups=None)


@pytest.fixture
def own(shared):
    """Ann's daemon, with a home folder that holds tessel's."""
    if not gives_user_namespaces(user=ANN, group=ANN):
        pytest.skip("this machine gives users no namespaces")
    ann = shared.as_user(ANN)
    ann.home = ann.dir / "tessel"
    ann.env["TESSEL_HOME"] = str(ann.home)
    ann.execute(["mkdir", ann.home])
    ann.configure("")
    rig = OwnRig(ann)
    rig.open_to_all = shared.dir / "open"
    rig.open_to_all.mkdir()
    rig.open_to_all.chmod(0o777)
    rig.users = shared.dir / "passwd"
    rig.users.write_text(f"root:x:0:0::/root:/bin/sh\nann:x:{ANN}:{ANN}::{ann.dir}:/bin/sh\n")
    yield rig
    rig.close()


def test_a_script_cannot_reach_the_tokens_or_the_account(own):
    start_daemon(own)
    elsewhere = own.open_to_all / "variables"
    own.t.bash(f"echo A=1 >{elsewhere}; echo key >.key; echo true >.profile")
    own.gitlab.add_project(files={"a": "source\n"})
    own.start([], {"tags": ["other"], "environment_file": str(elsewhere)})
    pids = [own.t.daemon_pid(), *eventually(lambda: len(own.processes()) == 3 and own.processes())]
    token = own.t.home / "r0.token"
    places = [token, own.t.home / "config.yaml", own.t.home / "socket", own.t.home / "gitlab",
              own.t.dir / ".key", own.t.dir / ".profile",
              *(f"/proc/{pid}/root{token}" for pid in pids)]
    job = own.succeed("id -un", "cat a", f"cat {elsewhere}", "touch ~/kept",
                      *(f"test ! -e {place}" for place in places),
                      "grep -q 'CapEff:.0*$' /proc/self/status", artifacts=[archive("a")])
    assert job.printed() == ["ann", "source"] and job.archive().namelist() == ["a"]
    own.succeed("test -e ~/kept")


def test_naming_the_user_gives_scripts_the_account(own):
    start_daemon(own)
    own.t.bash("echo key >.key")
    own.start(user="ann")
    assert own.succeed("cat ~/.key").printed() == ["key"]


def test_no_script_runs_where_it_cannot_be_fenced(own):
    """The kernel gives no user namespace to a process in a chroot."""
    root = own.open_to_all / "root"
    root.mkdir()
    start_daemon(own, f"mount --rbind / {root}", wrapper=f"unshare --root={root}")
    own.start()
    job = own.finish("echo ran")
    assert job.failure_reason == "runner_system_failure" and job.section("step_script") is None
    assert "name yourself as the runner's `user`" in job.text


def test_a_machine_without_git_lfs(own):
    own.gitlab.add_project(files={".gitattributes": "*.bin filter=lfs -text\n", "a.bin": b"data"})
    mask = own.open_to_all / "mask"
    start_daemon(own, f"mkdir {mask}; mknod {mask}/git-lfs c 0 0",  # a whiteout
                 f"mount -t overlay -o lowerdir={mask}:/usr/bin overlay /usr/bin",
                 "test ! -e /etc/gitconfig || mount --bind /dev/null /etc/gitconfig")
    own.start()
    job = own.finish("cat a.bin")
    assert job.state == "failed" and "lacks git-lfs; install it" in job.text
    own.succeed("true", variables={"GIT_LFS_SKIP_SMUDGE": "1"})
