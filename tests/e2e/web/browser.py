"""Headless Chromium, through the WebDriver protocol."""
import json
import os
import re
import shutil
import subprocess
import urllib.request

from harness import PATIENCE, eventually

KEYS = {"Tab": "\ue004", "Enter": "\ue007"}


class Browser:
    def __init__(self):
        self.driver = subprocess.Popen(["chromedriver", "--port=0"], text=True,
                                       stdout=subprocess.PIPE)
        port = next(filter(None, (re.search(r"successfully on port (\d+)", line)
                                  for line in self.driver.stdout)))[1]
        self.base = f"http://127.0.0.1:{port}/session"
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--disable-component-update",
                 "--disable-dev-shm-usage", "--hide-scrollbars",
                 *["--no-sandbox"] * (os.geteuid() == 0)]
        self.base += "/" + self.send("", capabilities={"alwaysMatch": {
            "goog:chromeOptions": {"args": flags, "binary": shutil.which("chromium")},
            "goog:loggingPrefs": {"browser": "ALL"}}})["sessionId"]

    def send(self, command, method="POST", **body):
        request = urllib.request.Request(self.base + command, json.dumps(body).encode(),
                                         method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE) as response:
            return json.load(response)["value"]

    def open(self, url):
        self.send("/url", url=url)

    def evaluate(self, expression):
        return self.send("/execute/sync", script=f"return {expression}", args=[])

    def text(self, selector="body"):
        return self.evaluate(f"document.querySelector({json.dumps(selector)})?.innerText") or ""

    def panel(self, title):
        return self.text(f'section[data-key="{title}"]')

    def count(self, selector):
        return self.evaluate(f"document.querySelectorAll({json.dumps(selector)}).length")

    def press(self, key):
        strokes = [{"type": kind, "value": KEYS.get(key, key)} for kind in ("keyDown", "keyUp")]
        self.send("/actions", actions=[{"type": "key", "id": "keys", "actions": strokes}])

    def element(self, selector):
        found = self.send("/element", using="css selector", value=selector)
        return f"/element/{next(iter(found.values()))}"

    def click(self, selector):
        eventually(lambda: self.count(selector))
        self.send(f"{self.element(selector)}/click")

    def type(self, selector, text):
        eventually(lambda: self.count(selector))
        self.send(f"{self.element(selector)}/value", text=text)

    def all(self, selector, what="innerText"):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             f".map((it) => it.{what})")

    def style(self, selector, name):
        return self.evaluate(f"getComputedStyle(document.querySelector({json.dumps(selector)}))"
                             f".getPropertyValue({json.dumps(name)})")

    def devtools(self, command, **params):
        return self.send("/goog/cdp/execute", cmd=command, params=params)

    def emulate(self, width, scheme="light", height=800):
        self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=height,
                      deviceScaleFactor=1, mobile=False)
        self.devtools("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def complaints(self):
        """Since the last call."""
        return [entry["message"] for entry in self.send("/se/log", type="browser")]

    def close(self):
        self.send("", method="DELETE")
        self.driver.terminate()
        self.driver.communicate()
