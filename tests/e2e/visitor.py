"""Asks the dashboard's server, as a browser or Prometheus would."""
import http.client
import json
import re
from urllib.parse import parse_qs, urlencode, urlsplit

from harness import PATIENCE

HOSTILE = '<script>alert("x")</script><img src=x onerror=alert(1)>\x1b[31m\\'


class Visitor:
    def __init__(self, url):
        self.url = url
        parts = urlsplit(url)
        self.port = parts.port
        self.token = parse_qs(parts.query).get("token", [None])[0]

    @classmethod
    def start(cls, tessel, *options):
        server = tessel.spawn("web", *options)
        visitor = cls(server.stdout.readline().strip())
        visitor.server = server
        return visitor

    def ask(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def get(self, path):
        response = self.ask(path, Authorization=f"Bearer {self.token}")
        assert response.status == 200, response.text
        return response.text

    def json(self, route):
        return json.loads(self.get(f"/api/{route}"))

    def act(self, route, **headers):
        return self.ask(f"/api/own/{route}", "POST", Authorization=f"Bearer {self.token}",
                        **headers)

    def find(self, words="", **fields):
        return self.json(f"jobs?{urlencode({'q': words, **fields})}")

    def metrics(self):
        samples = re.findall(r"^tessel_(.*) (\S+)$", self.get("/metrics"), re.M)
        return {name: float(value) for name, value in samples}
