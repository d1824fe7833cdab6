"""Run a command as a user would, and watch it from outside."""

import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

STREAM_GNB = (sys.executable, "-m", "stream_gnb")


def eventually(check, seconds=90):
    """The first true value that `check()` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.1)
    return value


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def http_get(url):
    """The status and the body. It never goes through a proxy."""
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def metric(url, name, **labels):
    """The samples of one metric that have these labels."""
    families = text_string_to_metric_families(http_get(f"{url}/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    return [
        sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
    ]


class Command(subprocess.Popen):
    """A process in a group of its own, like a terminal's job, with stdout and stderr in one file."""

    def __init__(self, arguments, log_file, env=None, cwd=None):
        self._log_file = Path(log_file)
        with self._log_file.open("wb") as log:
            super().__init__(
                list(map(str, arguments)),
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
                cwd=cwd,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log_file.read_text()

    def logged(self, pattern):
        """Wait for `pattern` in the log, and give its matches."""

        def matches():
            ended = self.poll() is not None
            found = re.findall(pattern, self.log)
            assert found or not ended, self.log
            return found

        return eventually(matches)

    @property
    def metrics_url(self):
        return self.logged(r"Metrics are at (\S+)/metrics")[0]

    def worker_pids(self):
        return [int(pid) for pid in self.logged(r"Started worker \d+ as process (\d+)")]

    def press_ctrl_c(self):
        os.killpg(self.pid, signal.SIGINT)

    def __exit__(self, *exception):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        print(self.log)  # pytest shows it if the test failed
