"""Prometheus metrics. Every label comes from a fixed list, and none names a site, a study or a person."""

from collections import Counter as Tally
from collections.abc import Iterator
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import func, select

from sitefit.protocol.task import State
from sitefit.version import __version__
from sitefit_coordinator.identity import sites
from sitefit_coordinator.serving.long_polls import ChangeWatcher
from sitefit_coordinator.serving.tls import ServerCertificate
from sitefit_coordinator.store.database import Database, Transaction
from sitefit_coordinator.store.tables import AlertRow, SiteRow, TaskRow

_SITE_STATES = ("invited", "online", "offline", "by_file", "revoked")
_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


class PrometheusMetrics:
    """One replica's metrics. Sites, tasks and alerts are read from the database at each scrape."""

    def __init__(
        self, database: Database, changes: ChangeWatcher, certificate: ServerCertificate | None
    ) -> None:
        self._database, self._changes, self._certificate = database, changes, certificate
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "sitefit_requests", "Requests answered.", ("method", "route", "status"), registry=registry
        )
        self._seconds = Histogram(
            "sitefit_request_seconds",
            "Time to answer, a long poll's wait included.",
            ("route",),
            buckets=_SECONDS,
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def observe(self, method: str, route: str | None, status: int | None, seconds: float) -> None:
        """`route` is a pattern of the application's, never the address that was asked for."""
        known = method if method in HTTPMethod.__members__ else "other"
        self._requests.labels(known, route or "none", status or "none").inc()
        self._seconds.labels(route or "none").observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield _by("version", "sitefit_info", "The version of sitefit.", {__version__: 1})
        yield GaugeMetricFamily("sitefit_waiting_polls", "Long polls held open.", self._changes.waiting)
        if self._certificate:
            name, expiry = "sitefit_certificate_expiry_timestamp_seconds", self._certificate.expires_at
            yield GaugeMetricFamily(name, "When the certificate expires.", expiry.timestamp())
        with self._database.read() as tx:
            yield from list(_stored(tx))


def _stored(tx: Transaction) -> Iterator[Metric]:
    standing = Tally(_standing(site, tx.now) for site in tx.scalars(select(SiteRow)))
    yield _by("state", "sitefit_sites", "Sites.", {state: standing[state] for state in _SITE_STATES})
    counts = dict(tx.execute(select(TaskRow.state, func.count()).group_by(TaskRow.state)).all())
    yield _by("state", "sitefit_tasks", "Tasks.", {state.value: counts.get(state, 0) for state in State})
    due = tx.execute(select(func.count()).where(AlertRow.due_at.is_not(None))).scalar_one()
    yield GaugeMetricFamily("sitefit_undelivered_alerts", "Drift alerts that await the webhook.", due)


def _standing(site: SiteRow, now: float) -> str:
    if site.state != "active":
        return site.state
    if site.by_file:
        return "by_file"
    return "online" if sites.is_online(site, now) else "offline"


def _by(label: str, name: str, meaning: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=(label,))
    for key, value in values.items():
        family.add_metric((key,), value)
    return family
