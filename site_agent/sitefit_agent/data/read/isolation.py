"""Runs a reader in a child process, with memory and processor time in proportion to its file.

The libraries that read workbooks and statistical files unpack whatever a file asks for, and end the process
when they cannot. In a child that costs nothing but the child.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

_LEAST_SECONDS = 3
_BYTES_FOR_A_SECOND = 50_000
_WATCH_SECONDS = 0.02
# The interpreter and its libraries are resident too.
_CODE_BYTES = 100 << 20


class ReaderStopped(Exception):
    """The child passed its allowance, or the library crashed."""


class ReaderRefused(Exception):
    """The library's own words for a fault in the file."""


def isolated(read: Callable[..., Result], path: Path, *arguments: Any, memory: int) -> Result:
    """`read(path, *arguments)`. Its module should import little, since imports count against `memory`."""
    seconds = _LEAST_SECONDS + path.stat().st_size // _BYTES_FOR_A_SECOND
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({memory}, {seconds})"]
    answer = watched(command, pickle.dumps((read, path, arguments)), memory, seconds, environment)
    fault, result = pickle.loads(answer)
    if fault:
        raise fault
    return result


def watched(
    command: list[str], request: bytes, memory: int, seconds: int, environment: dict[str, str] | None = None
) -> bytes:
    """A command's output. Only Linux enforces both limits itself, so the child is also watched from here."""
    from concurrent.futures import ThreadPoolExecutor, wait
    from subprocess import DEVNULL, PIPE, Popen

    child = Popen(command, env=environment, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    with child, ThreadPoolExecutor(1) as pool:
        exchange = pool.submit(child.communicate, request)
        try:
            import psutil  # while the child starts

            while not wait([exchange], _WATCH_SECONDS).done:
                with suppress(psutil.Error):
                    process = psutil.Process(child.pid)
                    # In a virtual environment on Windows, the child only launches the real interpreter.
                    family = [*(process.children() if sys.platform == "win32" else ()), process]
                    held = sum(each.memory_info().rss for each in family)
                    used = sum(sum(each.cpu_times()[:2]) for each in family)
                    if held > memory + _CODE_BYTES or used > seconds:
                        for each in family:
                            each.kill()
        finally:
            child.kill()
    if child.returncode:
        raise ReaderStopped
    return exchange.result()[0]


def serve(memory: int, seconds: int) -> None:
    """The child's side."""
    if sys.platform != "win32":
        import resource

        # A core dump would put patients' rows on disk. A limit that is already lower stays.
        limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_DATA: memory, resource.RLIMIT_CPU: seconds}
        for kind, limit in limits.items():
            with suppress(ValueError, OSError):
                resource.setrlimit(kind, (limit, limit))
    answer, sys.stdout = sys.stdout.buffer, sys.stderr
    read, path, arguments = pickle.load(sys.stdin.buffer)
    outcome: tuple[Exception | None, Any]
    try:
        outcome = None, read(path, *arguments)
    except MemoryError:
        raise
    except ImportError as error:
        outcome = error, None
    except Exception as error:
        outcome = ReaderRefused(str(error)[:200] or type(error).__name__), None
    pickle.dump(outcome, answer, pickle.HIGHEST_PROTOCOL)
    answer.flush()
    os._exit(0)  # the parent waits, and freeing each cell takes a tenth as long as reading it
