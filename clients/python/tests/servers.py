"""The debug build of the server, as a process that a test starts and stops."""

import subprocess
from pathlib import Path

SECRET = "a secret that only these tests know"
ROOT = Path(__file__).parents[3]
PROGRAM = ROOT / "target/debug/fanline"


class Server:
    def __init__(self, data, **settings):
        self.data, self.settings, self.address = data, settings, "127.0.0.1:0"
        self.start()

    def start(self):
        command = [PROGRAM, "serve", "--data", self.data, "--listen", self.address]
        env = {"FANLINE_AUTH_SECRET": SECRET, **self.settings}
        self.process = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
        line = next(line for line in self.process.stderr if "listening" in line)
        self.address = line.split("http://")[1].strip()

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def restart(self, **settings):
        """Starts again on the same address and data, with only these settings."""
        self.kill()
        self.settings = settings
        self.start()
