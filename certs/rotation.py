"""Deciding what to renew, and which CAs callers must trust meanwhile."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from certs.issue import BACKDATING, Pair, new_ca, new_serving

OVERLAP = timedelta(minutes=10)
"""How long earlier CAs stay trusted after a new one is made."""


class Identity(NamedTuple):
    ca: Pair
    serving: Pair


def expiry(certificate: bytes) -> datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def renewed(stored: Identity, host: str, now: datetime) -> Identity:
    """`stored`, with whatever is missing, broken or in the last third of its life made anew."""
    ca = stored.ca if _is_good(stored.ca, stored.ca, now) else new_ca(now)
    if _is_good(stored.serving, ca, now) and host in _hosts(stored.serving.certificate):
        return Identity(ca, stored.serving)
    return Identity(ca, new_serving(ca, [host], now))


def trust_bundle(published: bytes, newest: bytes, in_use: Iterable[bytes], now: datetime) -> bytes:
    """The CAs to publish. Earlier ones stay for `OVERLAP`, as a replica may still use one."""
    made = x509.load_pem_x509_certificate(newest).not_valid_before_utc + BACKDATING
    keep = _split(published) if now < made + OVERLAP else []
    return b"".join(sorted({newest, *in_use, *keep}))


def _split(bundle: bytes) -> list[bytes]:
    try:
        certificates = x509.load_pem_x509_certificates(bundle)
    except ValueError:
        return []
    return [each.public_bytes(serialization.Encoding.PEM) for each in certificates]


def _is_good(pair: Pair, ca: Pair, now: datetime) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(pair.certificate)
        key = serialization.load_pem_private_key(pair.key, password=None)
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(ca.certificate))
    except ValueError, TypeError, InvalidSignature:
        return False
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return (
        isinstance(key, ec.EllipticCurvePrivateKey)
        and key.public_key() == certificate.public_key()
        and start <= now < end - (end - start) / 3
    )


def _hosts(certificate: bytes) -> list[str]:
    return [
        host
        for extension in x509.load_pem_x509_certificate(certificate).extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for host in extension.value.get_values_for_type(x509.DNSName)
    ]
