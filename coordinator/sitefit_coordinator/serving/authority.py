"""The coordinator's own certificate authority. It lives in the database, so replicas and backups have it."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self, cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import SettingRow, moment

# Sites hold the authority from the day they join, so it must outlast any study.
AUTHORITY_LIFE = timedelta(days=30 * 365)
SERVER_LIFE = timedelta(days=90)
# A site whose clock is slow must not find a new certificate "not yet valid".
BACKDATED = timedelta(days=30)

_SETTING = "authority"


@dataclass(frozen=True)
class CertificateAuthority:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def generate(cls, now: datetime) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        # Browsers confuse two authorities of one name.
        name = f"sitefit authority {x509.random_serial_number() % 16**8:08x}"
        return cls(key, _draft(name, key, now, issuer=None).sign(key, hashes.SHA256()))

    @classmethod
    def stored(cls, tx: Transaction) -> Self | None:
        if (row := tx.get(SettingRow, _SETTING)) is None:
            return None
        pem = row.value.encode()
        key = cast(ec.EllipticCurvePrivateKey, serialization.load_pem_private_key(pem, None))
        return cls(key, x509.load_pem_x509_certificate(pem))

    @classmethod
    def establish(cls, tx: Transaction, actor: str) -> Self:
        """The stored authority, which the first replica to need one makes."""
        if (authority := cls.stored(tx)) is None:
            authority = cls.generate(moment(tx.now))
            tx.add(SettingRow(name=_SETTING, value=_with_key(authority.certificate, authority.key).decode()))
            tx.record(actor, "authority.create", "coordinator", authority.fingerprint)
        return authority

    @property
    def fingerprint(self) -> str:
        return self.certificate.fingerprint(hashes.SHA256()).hex()

    @property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)

    @property
    def der(self) -> bytes:
        return self.certificate.public_bytes(Encoding.DER)

    def issue(self, hosts: Iterable[str], now: datetime) -> bytes:
        """A server's certificate and its new key, in PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        draft = (
            _draft("sitefit coordinator", key, now, issuer=self.certificate.subject)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
            .add_extension(issuer, critical=False)
        )
        return _with_key(draft.sign(self.key, hashes.SHA256()), key)


def _draft(
    name: str, key: ec.EllipticCurvePrivateKey, now: datetime, *, issuer: x509.Name | None
) -> x509.CertificateBuilder:
    """A server's certificate or, with no `issuer`, an authority's, which signs its own."""
    subject, is_authority = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]), issuer is None
    usage = x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer or subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATED)
        .not_valid_after(now + (AUTHORITY_LIFE if is_authority else SERVER_LIFE))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
    )


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _with_key(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> bytes:
    private = key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(Encoding.PEM) + private
