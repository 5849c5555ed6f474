from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from certs.issue import Pair
from certs.rotation import OVERLAP, Identity, expiry, renewed, trust_bundle

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOST = "webhook.ns.svc"
NOTHING = Identity(Pair(b"", b""), Pair(b"", b""))
FIRST = renewed(NOTHING, HOST, NOW)


def verify(identity, host, when):
    store = Store([x509.load_pem_x509_certificate(identity.ca.certificate)])
    verifier = PolicyBuilder().store(store).time(when).build_server_verifier(x509.DNSName(host))
    return verifier.verify(x509.load_pem_x509_certificate(identity.serving.certificate), [])


def test_a_new_certificate_verifies_also_on_a_clock_that_is_behind():
    assert len(verify(FIRST, HOST, NOW - timedelta(minutes=30))) == 2
    assert expiry(FIRST.serving.certificate) == NOW + timedelta(days=365)


@pytest.mark.parametrize(
    ("days", "same_ca", "same_serving"),
    [(240, True, True), (250, True, False), (2500, False, False)],
)
def test_each_part_is_renewed_in_the_last_third_of_its_life(days, same_ca, same_serving):
    result = renewed(FIRST, HOST, later := NOW + timedelta(days=days))
    assert (result.ca == FIRST.ca, result.serving == FIRST.serving) == (same_ca, same_serving)
    assert verify(result, HOST, later)


def test_a_wrong_host_key_or_issuer_is_repaired_under_the_same_ca():
    other = renewed(NOTHING, HOST, NOW)
    wrong_key = Pair(FIRST.serving.certificate, other.serving.key)
    for serving, host in ((FIRST.serving, "moved.svc"), (wrong_key, HOST), (other.serving, HOST)):
        result = renewed(Identity(FIRST.ca, serving), host, NOW)
        assert (result.ca, result.serving != serving) == (FIRST.ca, True)
        assert verify(result, host, NOW)


def test_an_old_ca_stays_trusted_for_the_overlap_or_while_it_is_served():
    old, new = FIRST.ca.certificate, renewed(NOTHING, HOST, NOW).ca.certificate
    assert old in trust_bundle(old, new, [], NOW)
    assert old in trust_bundle(b"junk", new, [old], NOW + OVERLAP)
    assert trust_bundle(old + new, new, [new], NOW + OVERLAP) == new
