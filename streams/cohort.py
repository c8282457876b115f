"""Work on many files, or on many planes of one, in local processes or on a Dask cluster."""

import contextlib
import itertools
import logging
import multiprocessing
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from ..mri.compute.threads import N_CORES, N_THREADS
from .logs import log

T = TypeVar("T")
PLACEHOLDER = "{stem}"
CONNECT_S = 10


def for_scan(pattern: Path, scan: Path) -> Path:
    """`pattern` with the scan's name, less its suffix, in place of {stem}."""
    return Path(str(pattern).replace(PLACEHOLDER, scan.stem))


@contextlib.contextmanager
def cluster(scheduler: str | None) -> Iterator[Any]:
    """A Dask client, or None without a `scheduler`."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask; install the extra with `pip install '.[cluster]'`") from None
    with Client(scheduler, timeout=CONNECT_S, set_as_default=False) as client:
        if not client.nthreads():
            log.warning("the scheduler has no workers yet; waiting for one")
        yield client


def spread_over(client: Any) -> Callable[..., Iterator[Any]]:
    """As `map`, on the cluster, with only a few items under way for each worker so that memory stays bounded."""

    def spread(work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        futures = (client.submit(work, item, pure=False) for item in items)
        running = deque(itertools.islice(futures, 2 * max(1, sum(client.nthreads().values()))))
        while running:
            yield running.popleft().result()
            running.extend(itertools.islice(futures, 1))

    return map if client is None else spread


class _Collector(logging.Handler):
    """The warnings of the thread that made it. A Dask worker's other threads have other files."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.texts.append(record.getMessage())


def _attempt(work: Callable[[], T]) -> tuple[T | None, list[str]]:
    """In a worker: the result or None, and what the user should be told."""
    log.addHandler(collector := _Collector())
    try:
        return work(), collector.texts
    except Exception as error:  # whatever is wrong with one file must not end the others
        kind = "" if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: "
        return None, [*collector.texts, f"error: {kind}{' '.join(str(error).split())}"]
    finally:
        log.removeHandler(collector)


def _in_own_process(work: Callable[[], T]) -> tuple[T | None, list[str]]:
    """So that a file that exhausts memory or crashes a library takes no other with it."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_attempt, work).result()
    except BrokenExecutor:
        return None, ["error: its process died, perhaps for lack of memory"]


def each_file(files: Sequence[Path], tasks: Sequence[Callable[[], T]], jobs: int | None, client: Any) -> list[T | None]:
    """Each file's task's result, or None where it failed. Failures and warnings are logged under the file's name."""
    results: list[T | None] = [None] * len(tasks)
    pool = client.get_executor(pure=False) if client else ThreadPoolExecutor(jobs or max(1, N_CORES // N_THREADS))
    numbers = {pool.submit(partial(_attempt if client else _in_own_process, task)): n for n, task in enumerate(tasks)}
    try:
        for future in tqdm(as_completed(numbers), total=len(tasks), unit=" scans", disable=None, leave=False):
            lost = None, [f"error: the cluster lost it ({type(future.exception()).__name__})"]
            results[numbers[future]], texts = lost if future.exception() else future.result()
            for text in texts:
                log.warning("%s: %s", files[numbers[future]], text)
    finally:
        for future in numbers:
            future.cancel()
        pool.shutdown(wait=False)
    return results
