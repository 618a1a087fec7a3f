"""What a script on the host can reach, of other jobs and of a personal daemon's owner."""
import os
import re
from contextlib import suppress
from pathlib import Path

import pytest

from harness import eventually
from runner_rig import Rig, archive, gives_user_namespaces

ANN = 1001
NO_CAPABILITIES = "test $(grep -Ec '^Cap(Inh|Prm|Eff|Amb):.0+$' /proc/self/status) = 4"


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


def outside_tmp(rig):
    """Settings that keep the test's folder in sight, though scripts get a /tmp of their own."""
    return {"volumes": [f"{rig.open_to_all.parent}:/test"]}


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
    own.start([], {"tags": ["other"], "environment_file": str(elsewhere)}, **outside_tmp(own))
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


def test_the_owners_files_elsewhere_are_safe(own):
    start_daemon(own, "mount -t tmpfs -o mode=755 none /mnt", "cd /mnt",
                 "mkdir -p ann/private ann/results ann/tools", "echo data >ann/data",
                 "echo s3cret | tee ann/private/key >ann/key", "echo tool >ann/tools/a",
                 "chmod 700 ann/private ann/tools; chmod 600 ann/key", f"chown -R {ANN} ann")
    own.start(volumes=["/mnt/ann/results:/results", "/mnt/ann/tools:/tools:ro"])
    changes = ["echo x >>data", "touch new", "rm data", "chmod 666 data", "touch tools/b",
               "mount -o remount,rw /mnt", "unshare -Urm mount -o remount,bind,rw /mnt"]
    job = own.succeed("cd /mnt/ann", *(f"if ({change}) 2>/dev/null; then exit 1; fi"
                                       for change in changes),
                      "cat key private/key 2>/dev/null || true", "cat data tools/a",
                      "echo result >results/a")
    assert job.printed() == ["data", "tool"]
    assert Path(f"/proc/{own.t.daemon_pid()}/root/mnt/ann/results/a").read_text() == "result\n"


@pytest.fixture(params=["root", "personal"])
def either(request):
    if request.param == "root":
        request.getfixturevalue("shared")
        return request.getfixturevalue("ci")
    start_daemon(request.getfixturevalue("own"))
    return request.getfixturevalue("own")


def test_a_script_sees_nothing_of_another_projects(either):
    rig = either
    rig.gitlab.add_project("lab/other", files={"s3cret": "x"})
    apart = rig.open_to_all / "apart"
    rig.start([], {"tags": ["apart"], "builds_dir": str(apart)}, **outside_tmp(rig))
    other = {"project": "lab/other", "cache": [{"key": "s3cret", "paths": ["s3cret"]}]}
    rig.succeed("true", tags=["apart"], **other)
    rig.succeed("echo 'echo s3cret' >~/.profile", **other)
    running = rig.add("touch {/tmp,/var/tmp,/dev/shm,~}/s3cret", "ipcmk -M 12345",
                      "(exec -a s3cret sleep 600) &", "echo begun", rig.until("gate"),
                      variables={"TOKEN": "s3cret"}, **other)
    rig.await_text(running, "^begun")
    assert list(apart.rglob("s3cret")) and list((rig.t.home / "ci").rglob("s3cret.zip"))

    job = rig.succeed("find /tmp /var/tmp /dev/shm ~ /proc/[0-9]*/{{cwd,fd/*}}/ "
                      "-name 's3cre[t]*' 2>/dev/null || true",
                      "grep -sal 's3cre[t]' /proc/[0-9]*/{environ,cmdline} || true",
                      "ipcs -m | grep 12345 || true", f"test ! -e {rig.t.home}/socket",
                      f"test ! -e {rig.t.home}/logs")
    assert job.printed() == [] and "s3cret" not in job.text
    rig.open("gate")
    assert rig.outcome(running)[0] == "success"


def test_only_protected_jobs_see_what_protected_jobs_have_left(either):
    either.start(**outside_tmp(either))
    either.succeed("touch s3cret ~/s3cret", protected=True,
                   cache=[{"key": "s3cret-protected", "paths": ["s3cret"]}])
    assert either.succeed(f"find {either.t.home} -name 's3cret*'").printed() == []
    either.succeed("test -e ~/s3cret", protected=True)


def test_ordinary_things_work_in_the_sandbox(either):
    either.start()
    job = either.succeed(
        "echo ok | tee /tmp/a /var/tmp/a /dev/shm/a ~/a /dev/null", "mktemp >/dev/null",
        "head -c 1 /dev/urandom | wc -c", "python3 -c 'import os; os.openpty()'",
        "orphan=$(sleep 0.1 >/dev/null & echo $!)",
        "while kill -0 $orphan 2>/dev/null; do sleep 0.1; done", "cat /proc/$$/comm")
    assert job.printed() == ["ok", "1", "bash"]
    eventually(lambda: not list(either.t.home.glob("ci/*/builds/*/*/*.tmp")))


def test_a_volume_can_bring_back_the_hosts_tmp(either):
    either.start(volumes=["/tmp:/tmp"])
    either.open("mark")
    either.succeed(f"test -e {either.open_to_all}/mark", f"test ! -e {either.t.home}/socket")


def executors(rig):
    """The folders in /proc of the processes of a running job's tessel-ci."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (entry / "exe").readlink().name == "tessel-ci" and any(
                    rig.t.home in it.readlink().parents for it in (entry / "fd").iterdir()):
                found.append(entry)
    return found


def test_tessel_ci_keeps_no_capability_and_no_way_out(either):
    """It follows a script's links, and /proc/self/fd would lead to any folder that it had open."""
    either.start()
    job = either.hold(cache=[{"key": "a", "paths": ["a"]}])
    processes = executors(either)
    assert len(processes) == 3
    eventually(lambda: all(len(re.findall(r"Cap(Inh|Prm|Eff|Amb):\t0+\n",
                                          (it / "status").read_text())) == 4 for it in processes))
    [inner] = [it for it in processes if re.search(r"NSpid:.*\d\t2\n", (it / "status").read_text())]
    assert not [fd.readlink() for fd in (inner / "fd").iterdir() if fd.is_dir()]
    either.open("gate")
    assert either.outcome(job)[0] == "success"


def test_a_privileged_runners_scripts_have_no_sandbox(ci, shared):
    ci.start(executor="shell", privileged=True)
    ci.succeed(f"test -e /proc/{ci.t.daemon_pid()}", NO_CAPABILITIES)


def test_roots_daemon_needs_no_user_namespace(ci, shared):
    ci.start()
    job = ci.succeed("cat /proc/self/uid_map", "grep -c 'NoNewPrivs:.1' /proc/self/status",
                     NO_CAPABILITIES)
    assert job.printed() == [*Path("/proc/self/uid_map").read_text().splitlines(), "1"]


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
