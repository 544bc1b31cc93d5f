"""The certificate that the coordinator presents. It is replaced while the coordinator serves."""

import asyncio
import ssl
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog
from cryptography import x509

from sitefit.errors import BadInput
from sitefit.files import read_bytes
from sitefit_coordinator.serving.authority import SERVER_LIFE, CertificateAuthority

WARNING = timedelta(days=21)
WATCH_SECONDS = 12 * 3600

Clock = Callable[[], datetime]
log = structlog.get_logger()


def _now() -> datetime:
    return datetime.now(UTC)


class ServerCertificate(ABC):
    expires_at: datetime

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._load()

    @abstractmethod
    def _load(self) -> None: ...

    @abstractmethod
    def _is_stale(self) -> bool: ...

    def _present(self, certificate: Path, key: Path) -> None:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            # With no password given, OpenSSL would stop to ask for one.
            context.load_cert_chain(certificate, key, password="")
            expires_at = x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc
        except (ssl.SSLError, ValueError):
            raise BadInput(
                f"{certificate} and {key} are not a certificate and its key. Give both in PEM, with the "
                "server's certificate first in its chain, and the key without a passphrase."
            ) from None
        self._context, self.expires_at = context, expires_at

    def listening_context(self) -> ssl.SSLContext:
        """A context that hands each new connection over to the latest certificate."""

        def hand_over(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
            self.refresh()
            connection.context = self._context

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.sni_callback = hand_over
        return context

    def refresh(self) -> None:
        """A renewal that fails, or is half done, leaves the last good certificate in use."""
        try:
            if self._is_stale():
                self._load()
                log.info("certificate renewed", expires_at=self.expires_at.isoformat())
        except (BadInput, OSError) as error:
            log.warning("certificate not renewed", error=str(error))

    async def watch(self) -> None:
        """Warn of expiry, until cancelled."""
        while True:
            self.refresh()
            if (left := self.expires_at - self._clock()) < WARNING:
                log.warning(
                    "certificate expires soon" if left.days >= 0 else "certificate has expired",
                    expires_at=self.expires_at.isoformat(),
                    fix="Replace the files of --tls-cert and --tls-key. No restart is needed.",
                )
            await asyncio.sleep(WATCH_SECONDS)


class OwnCertificate(ServerCertificate):
    """A certificate from the coordinator's own authority, issued at each start and at half of its life."""

    def __init__(
        self, authority: CertificateAuthority, hosts: Sequence[str], home: Path, clock: Clock = _now
    ) -> None:
        self._authority, self._hosts, self._home = authority, hosts, home
        super().__init__(clock)

    def _is_stale(self) -> bool:
        return not SERVER_LIFE / 2 < self.expires_at - self._clock() <= SERVER_LIFE

    def _load(self) -> None:
        # The ssl module reads keys only from files.
        with tempfile.TemporaryDirectory(dir=self._home) as folder:
            file = Path(folder) / "server.pem"
            file.write_bytes(self._authority.issue(self._hosts, self._clock()))
            self._present(file, file)


class OperatorsCertificate(ServerCertificate):
    """A certificate from the operator's files, read again whenever they change."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = (certificate, key)
        super().__init__(_now)

    def _is_stale(self) -> bool:
        return self._contents() != self._tried

    def _load(self) -> None:
        self._tried = self._contents()
        self._present(*self._files)

    def _contents(self) -> list[bytes]:
        return [read_bytes(file, limit=1 << 20) for file in self._files]
