"""Mapping a function over a Dask cluster.

The function, with the data that it holds, travels as a worker plugin. The scheduler hands that to each worker once,
also to one that joins later, so a lost worker loses nothing but the task that it was running.
"""

import uuid
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import cloudpickle

from datablame.errors import Error, OptionError, UnavailableError, first_line

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAIT_SECONDS = 10
"""A scheduler that is up answers well within this, and a wrong address should fail soon."""


class Cluster:
    def __init__(self, scheduler: Any) -> None:
        if not (isinstance(scheduler, str) or hasattr(scheduler, "register_plugin")):
            raise OptionError(
                f"scheduler is a {type(scheduler).__name__}; give a Dask Client, or an address such as tcp://host:8786."
            )
        self._scheduler = scheduler

    @cached_property
    def _client(self) -> Any:
        if not isinstance(self._scheduler, str):
            return self._scheduler
        try:
            from distributed import Client
        except ImportError:
            raise UnavailableError("A scheduler needs Dask; install datablame[cluster].") from None
        try:
            return Client(self._scheduler, timeout=_WAIT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OptionError(
                f"No Dask scheduler answers at {self._scheduler}; check the address, or leave it out."
            ) from error

    def workers(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], seconds: float
    ) -> Generator[Result, None, None]:
        client, name = self._client, f"datablame-{uuid.uuid4().hex}"
        running: deque[Any] = deque()
        try:
            client.wait_for_workers(1, timeout=3 * _WAIT_SECONDS)
            client.register_plugin(_plugin(cloudpickle.dumps(work)), name=name)
            max_running = 2 * self.workers()
            for item in items:
                running.append(client.submit(_run, name, item, pure=False, retries=1))
                if len(running) > max_running:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except Error:
            raise
        except Exception as error:  # The network, the scheduler and the workers' environments can each fail.
            raise UnavailableError(
                f"The cluster could not do the work ({first_line(error)}); check that it has workers with this "
                "version of datablame."
            ) from error
        finally:
            with suppress(Exception):
                client.cancel(list(running))
                client.unregister_worker_plugin(name)


def _plugin(pickled_function: bytes) -> Any:
    from distributed import WorkerPlugin

    class FunctionHolder(WorkerPlugin):  # type: ignore[misc]
        def setup(self, worker: object) -> None:
            self.work = cloudpickle.loads(pickled_function)

    return FunctionHolder()


def _run(name: str, item: object) -> Any:
    from distributed import get_worker

    return get_worker().plugins[name].work(item)
