"""Under root's daemon, an ordinary user gains nothing through a container."""
import os
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import Wire
from rig import IMAGE, MACHINE, REGISTRY, build_image, declare_card, declare_cards, podman

ANN, STAFF = 60101, 60201


@pytest.fixture
def ann(shared):
    shared.configure(MACHINE.replace("count: 4", "count: 10") +
                     "containers: {shared_images: ['localhost/open-*']}")
    shared("daemon", "start")
    return shared.as_user(ANN, [STAFF])


def entry(name, mode, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.mode = mode
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def test_every_part_is_the_owner_with_no_capability(ann, how):
    look = "grep -E '^(Uid|Gid|Groups|CapBnd|NoNewPrivs)' /proc/self/status"
    (ann.dir / "look").write_text(
        f"{look} > $0.tmp$1; mv $0.tmp$1 $0.$1; [ $1 = main ] || sleep 600")
    ann.output(how, "--image", IMAGE, "--service", f"{IMAGE},command=sh {ann.dir}/look service",
               "--shell", "sh look main; until [ -e look.service ]; do sleep 0.1; done")
    for part in ("main", "service"):
        seen = (ann.dir / f"look.{part}").read_text()
        fields = dict(line.split(":") for line in seen.splitlines())
        assert set(fields["Uid"].split()) == set(fields["Gid"].split()) == {str(ANN)}
        assert set(fields["Groups"].split()) - {str(ANN)} == {str(STAFF)}
        assert (int(fields["CapBnd"], 16), int(fields["NoNewPrivs"])) == (0, 1)
        assert (ann.dir / f"look.{part}").stat().st_uid == ANN


def test_an_image_brings_no_power(shared, ann):
    declare_cards()
    image = build_image(f"{REGISTRY}/armed", "USER=0", "ENV=NVIDIA_VISIBLE_DEVICES=all", entries=[
        entry("suid/bash", 0o4755, Path("/bin/bash-static").read_bytes()),
        entry("card", 0o666, type=tarfile.CHRTYPE, devmajor=195, devminor=3),
        entry("kmsg", 0o666, type=tarfile.CHRTYPE, devmajor=1, devminor=11)])
    podman("push", image)
    (ann.dir / "roots").write_text("secret")
    (ann.dir / "roots").chmod(0o600)
    script = "/suid/bash -pc 'echo $EUID'; for f in roots /card /kmsg; do head -c1 $f; done"
    done = ann("run", "-g", 1, "--image", image, "--shell", script, status=1)
    assert done.stdout == f"{ANN}\n"
    assert done.stderr.count("Permission denied") + done.stderr.count("not permitted") == 3


def test_a_device_that_is_closed_outside_is_hidden_inside(shared, ann):
    nodes = {"staffs": STAFF, "roots": 0}
    for name, group in nodes.items():
        os.mknod(shared.dir / name, stat.S_IFCHR, os.makedev(195, 5))
        os.chown(shared.dir / name, 0, group)
        os.chmod(shared.dir / name, 0o660)
    card = declare_card(5, deviceNodes=[{"path": f"/dev/{name}", "hostPath": str(shared.dir / name)}
                                        for name in nodes])
    look = ["--image", IMAGE, "stat", "-c", "%t", "/dev/staffs", "/dev/roots"]
    assert ann("run", *card, *look).stdout.split() == ["c3", "1"]  # the latter is /dev/null
    assert shared("run", *card, *look).stdout.split() == ["c3", "c3"]


def test_roots_hooks_get_nothing_of_the_images_environment(shared, ann):
    hook = shared.dir / "hook"
    hook.write_text(f"#!/bin/sh\nenv > {hook}.saw\n")
    hook.chmod(0o755)
    card = declare_card(9, hooks=[{"hookName": "createContainer", "path": str(hook)}])
    image = build_image("localhost/open-hooked", "ENV=FROM_IMAGE=yes")
    assert ann("run", *card, "--image", image, "--shell", "echo $FROM_IMAGE").stdout == "yes\n"
    assert "FROM_IMAGE" not in Path(f"{hook}.saw").read_text()


def test_podman_makes_no_mount_points_in_the_hosts_folder(shared, ann):
    """The folder is shallow, since podman mounts in order of depth."""
    image = build_image("localhost/open-linked", entries=[
        entry("etc/hostname", 0o777, type=tarfile.SYMTYPE, linkname=f"/run/{shared.dir.name}")])
    before = set(os.listdir("/run"))
    assert "cdi" in ann("run", "--image", image, "ls", cwd="/run").stdout
    assert not {"podman-init", ".containerenv", shared.dir.name} & set(os.listdir("/run")) - before


def submit_from(shared, cwd):
    os.seteuid(ANN)
    try:
        wire = Wire(shared.home)
    finally:
        os.seteuid(0)
    with wire:
        reply = wire.call("submit", command=["cat", "file"], cwd=str(cwd), image=IMAGE)
    return shared.outcome(reply["result"]["id"])["reason"] if "result" in reply else reply["error"]


def test_only_a_folder_that_the_owner_can_reach_is_mounted(shared, ann):
    hidden = shared.dir / "private/open"
    hidden.parent.mkdir(mode=0o700)
    hidden.mkdir()
    (hidden / "file").write_text("secret")
    (ann.dir / "link").symlink_to(hidden)
    holder = shared.launch(["sleep", 600], cwd=hidden)
    for cwd in (hidden, ann.dir / "link", f"/proc/{holder.pid}/cwd"):
        assert "Permission denied" in submit_from(shared, cwd)["text"]
    for cwd in ("/", f"{ann.dir}/../..", f"{ann.dir}:/x"):
        assert "cannot be mounted" in submit_from(shared, cwd)["text"]


def test_mounts_stay_as_they_were(shared, ann):
    """A read-only one stays so inside, and one beneath the folder outlasts the job."""
    (ann.dir / "below").mkdir()
    steps = (f"mount --bind {ann.dir} {ann.dir} && mount --make-shared {ann.dir} && "
             f"mount -t tmpfs -o ro none {ann.dir}/below && mount -o remount,bind,ro {ann.dir}")
    subprocess.run(steps, shell=True, check=True)
    try:
        done = ann("run", "--image", IMAGE, "touch", "new", "below/new", status=1)
        assert done.stderr.count("Read-only") == 2 and os.path.ismount(ann.dir / "below")
    finally:
        subprocess.run(["umount", "-R", ann.dir], check=True)


def test_roots_images_are_not_everybodys(shared, ann):
    for name in ("localhost/private", "localhost/open-lab"):
        build_image(name, f"LABEL=name={name}")
    shared("run", "--image", "localhost/private", "true")
    by_id = podman("image", "inspect", "--format={{.Id}}", "localhost/private").decode().strip()
    for name in ("localhost/private", by_id, by_id[:12]):
        assert "cannot pull" in ann("run", "--image", name, "true", status=125).stderr
    ann("run", "--image", "localhost/open-lab", "true")
    for name in ("oci-archive:/root/x.tar", "dir:root", "--privileged", "a b"):
        assert "not an image" in ann("submit", f"--image={name}", "true", status=2).stderr


def test_the_owners_environment_does_not_reach_podman(shared, ann):
    fake = ann.dir / "podman"
    fake.write_text(f"#!/bin/sh\ntouch {ann.dir}/ran\n")
    fake.chmod(0o755)
    env = {"PATH": f"{ann.dir}:/usr/bin", "CONTAINERS_CONF": "/none", "LD_DEBUG": "files",
           "LD_DEBUG_OUTPUT": str(ann.dir / "loaded")}
    ann("run", "--image", IMAGE, "true", env=env)
    ann("ls", env=env)  # which, unlike `run`, loads libraries
    assert {path.stat().st_uid for path in ann.dir.glob("loaded.*")} == {ANN}
    assert not (ann.dir / "ran").exists()
    precious = shared.dir / "precious"
    precious.write_text("kept")
    job = ann.finish("--image", IMAGE, "-o", str(precious), "echo", "lost")
    assert "Permission denied" in job["reason"]["text"] and precious.read_text() == "kept"
