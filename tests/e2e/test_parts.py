"""How `--image` and `--service` are read and booked; no container is started."""
import pytest


@pytest.fixture
def p(ten):
    (ten.dir / "podman").touch(mode=0o755)
    ten.env["PATH"] += f":{ten.dir}"
    return ten


def held(p, *words):
    return p.job(p.submit("--hold", "--image", "docker://python:3", *words, "true"))


def test_services_are_read_and_charged(p):
    job = held(p, "-g", 3, "--service", "library/redis:7",
               "--service", " pg@sha256:ab , Alias = db,CPUS=1.5, mem=2 GiB,cards=0+2,env=A=b,"
               "command=postgres -c 'a=b, c' \"\"")
    assert (job["image"], job["needs"]["cpus"]) == ("python:3", 2.5)
    assert job["needs"]["mem"] == held(p)["needs"]["mem"] + (2 << 30)
    assert job["services"][0]["alias"] == "redis"
    assert job["services"][1] == {
        "image": "pg@sha256:ab", "alias": "db", "cpus": 1.5, "mem": 2 << 30, "cards": [0, 2],
        "exclusive_cores": False, "command": ["postgres", "-c", "a=b, c", ""]}
    assert "raise -g" in p("edit", job["id"], "-g", 2, status=1).stderr


@pytest.mark.parametrize("words, part", [
    ("--service redis", "add --image"),
    ("--image a --service redis --service x/redis", "alias="),
    ("--image a --service b,alias=-x", "host name"),
    ("--image a --service b,memory=1G", "not one of"),
    ("--image a --service b,mem=1", "mem"),
    ("--image a --service b,env=A", "NAME=VALUE"),
    ("--image a --service b,command='x", "not closed"),
    ("--image a -g 2 --service b,cards=0,1", "cards=0+2"),
    ("--image a -g 2 --service b,cards=2", "raise -g"),
    ("--image a -g 2 --cards 1-0", "names no cards"),
    ("--image a -c 1 --service b,cpus=1", "raise -c"),
    ("--image a -m 1G --service b,mem=1G", "raise -m"),
    ("--image a --service b,cpus=1,exclusive-cores", "--mem"),
    ("--image a -m 1G --service b,exclusive-cores", "whole cpus="),
    ("--image a" + " --service b" * 17, "16 services"),
    ("--image docker-archive:x.tar", "not an image"),
])
def test_mistakes(p, words, part):
    assert part in p("submit", *words.split(), "true", status=2).stderr
