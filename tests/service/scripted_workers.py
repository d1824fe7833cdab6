"""Workers with no Kafka behind them, for testing process handling alone: python -m THIS SCRIPT COUNT."""

import logging
import sys
import threading
from functools import partial

from stream_gnb.service import supervisor
from stream_gnb.service.logs import logging_to_stderr
from stream_gnb.service.settings import MonitoringSettings
from stream_gnb.service.stopping import StopRequest

log = logging.getLogger("stream_gnb.scripted")


class ScriptedWorker:
    def __init__(self, script, monitor):
        self._script = script
        self._monitor = monitor
        self._stopped = threading.Event()
        self.stop = self._stopped.set

    def run(self):
        log.info("running")
        if self._script == "crash":
            raise ZeroDivisionError
        if self._script == "hang":
            supervisor.STOP_SECONDS = 0.5
            threading.Event().wait()
        while self._script == "work" and not self._stopped.wait(0.05):
            self._monitor.turned()
        log.info("finished its batch")


if __name__ == "__main__":
    supervisor.MOST_DEATHS = 2
    monitoring = MonitoringSettings(metrics_port=0, stuck_after_seconds=2)
    with StopRequest() as stop, logging_to_stderr(monitoring):
        supervisor.run_workers(partial(ScriptedWorker, sys.argv[1]), int(sys.argv[2]), monitoring, stop)
