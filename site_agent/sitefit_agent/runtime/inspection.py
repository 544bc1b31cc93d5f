"""Asks a process of its own to look at the site's data, so that the console never holds a patient's row.

The answers can quote cells and headings. They are for the site's own pages.
"""

import subprocess
import sys
from pathlib import Path
from threading import Lock
from typing import Literal

from pydantic import Field

from sitefit.domain.schema import Closed
from sitefit.errors import BadInput
from sitefit_agent.store.mappings import Sections

LONGEST_SECONDS = 900
# Each reads a whole extract into memory.
_ONE_AT_A_TIME = Lock()


class Question(Closed):
    """With no `study`, it asks for all of `doctor`'s checks.

    With one, it asks what these `edits` to the mapping would do, once the `typed` boxes and the chosen
    `advice` are added to them. With no edits, they start as `sitefit agent map` would propose them.
    """

    study: str | None = None
    edits: Sections | None = None
    typed: dict[str, str] = Field(default={})
    advice: Sections = Field(default={})


class Finding(Closed):
    """`advice` has the edits that would settle it, by the condition under which each is right."""

    level: Literal["problem", "warning", "note"]
    words: str
    advice: dict[str, Sections] = Field(default={})


class Topic(Closed):
    title: str
    study: str = ""
    findings: list[Finding]
    columns: list[dict[str, str]] = Field(default=[])


class Box(Closed):
    """One box of a form: a choice among its `options`, or else text, for which there may be `suggestions`."""

    id: str
    label: str
    value: str
    hint: str = ""
    options: dict[str, str] = Field(default={})
    suggestions: list[str] = Field(default=[])
    error: str = ""
    group: Literal["main", "codes", "more"] = "main"


class MappedInput(Closed):
    """One input or outcome. `effect` is how it would be read, and `saved` how it is read now."""

    name: str
    about: str
    boxes: list[Box]
    findings: list[Finding]
    effect: str
    saved: str


class Answer(Closed):
    fault: str = ""
    topics: list[Topic] = Field(default=[])
    inputs: list[MappedInput] = Field(default=[])
    edits: Sections = Field(default={})


def inspect(home: Path, question: Question) -> Answer:
    command = [sys.executable, "-P", "-m", "sitefit_agent.runtime.inspector", str(home)]
    try:
        with _ONE_AT_A_TIME:
            # A library's warning can quote a cell, so what it writes to the terminal is dropped.
            done = subprocess.run(
                command,
                input=question.model_dump_json().encode(),
                capture_output=True,
                timeout=LONGEST_SECONDS,
            )
    except subprocess.TimeoutExpired:
        raise BadInput(
            f"Reading the data took over {LONGEST_SECONDS // 60} minutes. Narrow the extract, or its query."
        ) from None
    if done.returncode:
        raise BadInput(
            f"Reading the data stopped with status {done.returncode}. If memory ran out, narrow the extract. "
            "The doctor command, in a terminal, shows the cause."
        )
    answer = Answer.model_validate_json(done.stdout.splitlines()[-1])
    if answer.fault:
        raise BadInput(answer.fault)
    return answer
