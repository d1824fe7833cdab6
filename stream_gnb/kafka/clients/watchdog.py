"""A time-out for calls that can hang. Both clients have some: kafka-python's transactional calls take no
time-out, and after a broker restart librdkafka's `send_offsets_to_transaction` can outlast its own for good.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from stream_gnb.kafka.errors import ClientError

T = TypeVar("T")


def watch(seconds: float, call: Callable[..., T], *arguments: object) -> T:
    """A call that hangs is left behind on its thread, where it may yet take effect."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call(*arguments))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return result.result(seconds)
    except TimeoutError:
        raise ClientError(f"{call.__name__} got no answer in {seconds:g} s") from None
