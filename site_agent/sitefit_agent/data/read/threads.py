"""Works on several columns at once in threads, as Arrow and NumPy release the interpreter's lock."""

import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from operator import call
from threading import Event
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds a batch or a column in flight, so more would cost memory.
_WORKERS = 2
_LONG_COLUMN = 50_000
_LONGEST_LOAN_SECONDS = 30


def threaded(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in order. Unlike `Executor.map`, it draws only a few items ahead."""
    with ThreadPoolExecutor(_WORKERS) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * _WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def by_column(work: Callable[[Item], Result], columns: Iterable[Item], rows: int) -> list[Result]:
    """`work` on each, in threads if the columns are long enough to repay handing them over."""
    return list((threaded if rows >= _LONG_COLUMN else map)(work, columns))


def together(*jobs: Callable[[], Any], rows: int) -> list[Any]:
    """Each job's result. Of several faults, the first job's is raised."""
    return by_column(call, jobs, rows)


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, none of them None. The next is fetched while this one is worked on."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = pool.submit(lambda: next(items, None))
            yield item


class ArrowReferences:
    """Python objects that Arrow's own threads hold. Leaving the block waits until they have let go of all.

    Letting go takes the interpreter's lock, and a thread that asks for that while Python is exiting aborts
    the process. So a command that ends soon after a read, as on a refusal, must not leave one behind.
    """

    def __init__(self) -> None:
        self._returned: list[Event] = []

    def lend(self, item: Item) -> Item:
        """The caller must keep no reference to `item`."""
        self._returned.append(returned := Event())
        weakref.finalize(item, returned.set)
        return item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for returned in self._returned:
            returned.wait(_LONGEST_LOAN_SECONDS)
