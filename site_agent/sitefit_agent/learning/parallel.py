"""Where resampling and training run: this machine's cores, or the site's own Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self, TypeVar

from sitefit.errors import BadInput, SitefitError
from sitefit.installing import how_to_install

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """`count` of this machine's cores (by default all), or the Dask cluster of that `scheduler`.

    Work is cut into pieces, and seeded, before it gets here. Results therefore do not depend on who does it.
    """

    count: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise BadInput(f"The number of workers is {self.count}. Give 1 or more.")

    @classmethod
    def from_environment(cls) -> Self:
        """The site's own choice. Nothing in a plan can reach it, since a cluster is sent patient rows."""
        count = os.environ.get("SITEFIT_WORKERS", "")
        if count and not count.isdecimal():
            raise BadInput(f'SITEFIT_WORKERS is "{count}". Set it to a whole number, or unset it.')
        return cls(int(count) if count else None, os.environ.get("SITEFIT_DASK_SCHEDULER") or None)

    def map(
        self, work: Callable[[Item], Result], items: Iterable[Item], *, processes: bool = False
    ) -> Iterator[Result]:
        """The results, in order, as they arrive.

        Threads start at once and share the rows. `processes` pay off for long work in many small steps, where
        threads would queue for the interpreter's lock.
        """
        pieces = list(items)
        if (self.count == 1 and not self.scheduler) or len(pieces) < 2:
            yield from map(work, pieces)
            return
        from joblib import Parallel, delayed, parallel_config

        remote = self.scheduler or processes
        tasks = (delayed(_on_one_core)(work, piece) if remote else delayed(work)(piece) for piece in pieces)
        # With no limit on their size, rows reach processes by pipe, and are never put in a temporary file.
        local = {
            "backend": "loky" if processes else "threading",
            "n_jobs": self.count or -1,
            "max_nbytes": None,
        }
        with _cluster(self.scheduler) if self.scheduler else parallel_config(**local):
            yield from Parallel(return_as="generator")(tasks)


ALONE = Workers(count=1)


@contextmanager
def one_core_each() -> Iterator[None]:
    """Keep BLAS to one thread: the order of its sums, and so the last digit, follows its thread count."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, user_api="blas"):
        yield


def _on_one_core(work: Callable[[Item], Result], piece: Item) -> Result:
    with one_core_each():
        return work(piece)


@contextmanager
def _cluster(scheduler: str) -> Iterator[None]:
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError:
        raise BadInput(f"A Dask scheduler is set, but Dask is absent. {how_to_install('dask')}") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError):
        raise SitefitError(
            f"No Dask scheduler answers at {scheduler}. Check the address, or unset it to use this machine."
        ) from None
    with client, parallel_config(backend="dask", n_jobs=-1):
        yield
