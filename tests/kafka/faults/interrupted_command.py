"""A `stream-gnb` command that sends itself a signal right after a call to its producer.

python -m tests.kafka.faults.interrupted_command SIGNAL METHOD NTH ARGUMENT...
"""

import signal
import sys
from itertools import count

from stream_gnb.cli import main
from stream_gnb.kafka.clients import confluent, kafka_python

INTERRUPTED = (sys.executable, "-m", "tests.kafka.faults.interrupted_command")


def interrupting(method, name, nth):
    calls = count(1)

    def call(*arguments):
        method(*arguments)
        if next(calls) == nth:
            print("INTERRUPTED", flush=True)
            signal.raise_signal(signal.Signals[name])

    return call


if __name__ == "__main__":
    name, method, nth, *arguments = sys.argv[1:]
    for producer in (confluent.Producer, kafka_python.Producer):
        setattr(producer, method, interrupting(getattr(producer, method), name, int(nth)))
    main(arguments)
