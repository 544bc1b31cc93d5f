"""An extract that has lost many of its rows waits for a person: its export may have stopped part-way."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sitefit.domain.schema import Closed, digest_of
from sitefit_agent.consent import binding
from sitefit_agent.data.dataset import SOURCE_FIELDS, Dataset
from sitefit_agent.store import audit, history
from sitefit_agent.store.site import Site

# An extract must keep this share of the most rows that it has had since a person last accepted it.
KEPT = 0.8
# Growth can hide a loss, so a monitored extract must also keep this share of its last read's recent rows.
KEPT_OF_RECENT = 0.9
# This many rows may go by ordinary corrections.
FEW_ROWS = 20


class _Recent(Closed):
    """Some days, as ordinals, with their rows in the last whole read and now.

    They run from that read's median date to its 90th percentile: a rolling extract drops earlier ones, and
    later ones may be strays, or still filling.
    """

    first: int
    last: int
    before: int
    now: int


class _Events(Closed):
    """The events that were read for one set of sources and codes, of which `asked` is a digest."""

    asked: str
    most: int
    latest: int


class _Size(Closed):
    """A dataset's past sizes. `source` is a digest of the file or query: another one starts afresh."""

    source: str
    most: int
    latest: int
    recent: _Recent | None = None
    events: _Events | None = None


@dataclass(frozen=True)
class LostRows:
    """An extract that shrank: `rows` is its size, and `loss` says what it lacks."""

    dataset: str | None
    rows: int
    loss: str

    @property
    def words(self) -> str:
        which = f"Dataset {self.dataset}" if self.dataset else "The extract"
        return (
            f"{which} {self.loss}. Its export may have stopped part-way, so no study reads it. "
            "Export it again or, if it is meant to be smaller, accept it."
        )

    @property
    def command(self) -> str:
        return "sitefit agent accept-extract" + (f" --dataset {self.dataset}" if self.dataset else "")

    @property
    def advice(self) -> str:
        return f"{self.words} To accept it, run `{self.command}`."


def latest_rows(site: Site, name: str | None, dataset: Dataset) -> int | None:
    """How many rows this source had when it was last read."""
    size = _size(site, name, dataset)
    return size.latest if size else None


def note_rows(
    site: Site, name: str | None, dataset: Dataset, rows: int, days: Sequence[int] = (), events: int = 0
) -> LostRows | None:
    """Record a read, and say whether the extract has shrunk. `days` are its dates, as sorted ordinals."""
    with site.state.transaction():
        known = _size(site, name, dataset)
        size = _Size(
            source=_source(dataset),
            most=max(rows, known.most if known else 0),
            latest=rows,
            recent=_recounted(known.recent, days) if known and known.recent else None,
            events=_events(dataset, events, known.events if known else None),
        )
        shrunk = _loss(name, size)
        if days and not shrunk:
            first, last = days[len(days) // 2], days[len(days) * 9 // 10]
            count = _between(days, first, last)
            size = size.model_copy(
                update={"recent": _Recent(first=first, last=last, before=count, now=count)}
            )
        if size != known:
            _store(site, name, size)
    return shrunk


def _events(dataset: Dataset, count: int, known: _Events | None) -> _Events | None:
    if not dataset.events:
        return None
    codes = sorted({(each.from_ or "", code) for _, each in dataset.drawn for code in each.codes})
    asked = digest_of((dataset.model_dump_json(include={"events"}) + repr(codes)).encode())
    return _Events(
        asked=asked, most=max(count, known.most if known and known.asked == asked else 0), latest=count
    )


def _recounted(recent: _Recent, days: Sequence[int]) -> _Recent:
    """An extract that has moved on past those days, or was read without dates, has lost none of them."""
    covers = days and days[0] <= recent.first
    now = _between(days, recent.first, recent.last) if covers else recent.before
    return recent.model_copy(update={"now": now})


def _between(days: Sequence[int], first: int, last: int) -> int:
    return bisect_right(days, last) - bisect_left(days, first)


def waiting(site: Site) -> list[LostRows]:
    """The datasets that were too small when they were last read."""
    sizes = {name: _stored(site, name) for name in site.home.dataset_names()}
    return [found for name, size in sizes.items() if size and (found := _loss(name, size))]


def accept(site: Site, shown: LostRows, *, actor: str, reason: str = "") -> None:
    """Take an extract as whole, if it is still as the person was `shown`."""
    name = shown.dataset
    with site.state.transaction():
        size = _stored(site, name)
        if size is None or (now := _loss(name, size)) is None:
            is_accepted = size and size.most == size.latest == shown.rows
            by = history.latest(site, "extract_accepted", dataset=name or "") if is_accepted else None
            rows = f" It had {size.latest:,} rows when it was last read." if size else ""
            raise binding.overtaken(by, f"The extract no longer waits to be accepted.{rows}")
        if now != shown:
            raise binding.StaleDecision([f"The extract has been read again. It {now.loss}."])
        _store(site, name, _Size(source=size.source, most=shown.rows, latest=shown.rows))
        site.state.set(extracts_accepted=str(acceptances(site) + 1))
        details = {"dataset": name or "", "loss": shown.loss, "reason": reason}
        audit.record(site.state, "extract_accepted", actor=actor, **details)


def forget(site: Site, name: str | None) -> None:
    """For an extract that was too large for the memory: the site is told to narrow it, so that is no loss."""
    site.state.set(**{_key(name): ""})


def acceptances(site: Site) -> int:
    """Rises with each acceptance, which wakes the tasks that waited for it."""
    return int(site.state.setting("extracts_accepted") or 0)


def _loss(name: str | None, size: _Size) -> LostRows | None:
    if size.latest < KEPT * size.most:
        return LostRows(name, size.latest, f"has {size.latest:,} rows, and had {size.most:,}")
    if (events := size.events) and events.latest < KEPT * events.most:
        return LostRows(name, size.latest, f"has {events.latest:,} events in use, and had {events.most:,}")
    if (recent := size.recent) and recent.now < min(KEPT_OF_RECENT * recent.before, recent.before - FEW_ROWS):
        span = f"dated {date.fromordinal(recent.first)} to {date.fromordinal(recent.last)}"
        return LostRows(name, size.latest, f"has {recent.now:,} rows {span}, and had {recent.before:,}")
    return None


def _source(dataset: Dataset) -> str:
    return digest_of(dataset.model_dump_json(include=SOURCE_FIELDS - {"settle_seconds"} | {"sheet"}).encode())


def _size(site: Site, name: str | None, dataset: Dataset) -> _Size | None:
    size = _stored(site, name)
    return size if size and size.source == _source(dataset) else None


def _stored(site: Site, name: str | None) -> _Size | None:
    text = site.state.setting(_key(name))
    return _Size.model_validate_json(text) if text else None


def _store(site: Site, name: str | None, size: _Size) -> None:
    site.state.set(**{_key(name): size.canonical().decode()})


def _key(name: str | None) -> str:
    return f"size of dataset {name or ''}"
