import pytest

from webhook.cluster.proxy import proxy_for

PROXY = "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("10.96.0.1:443", "localhost, 10.96.0.0/12 ,.svc", True),
        ("10.96.0.1", "10.96.0.7/12", True),
        ("10.112.0.1", "10.96.0.0/12", False),
        ("10.96.0.1", "10.96.0.1", True),
        ("10.96.0.1", "10.96.0.1:443", True),
        ("10.96.0.1:6443", "10.96.0.1:443", False),
        ("10.96.0.1", "0.1,,10.0.0.0/99,:443", False),
        ("[fd00::1]:443", "10.96.0.0/12,fd00::/108", True),
        ("[fd00::1]", "FD00:0::1", True),
        ("[fd00::1]", "[fd00::1]:443", True),
        ("[fd00::1]", "[fd00::1]:6443,fd01::/108", False),
        ("api.corp.test", "corp.test", True),
        ("API.corp.test", ".CORP.test", True),
        ("api.corp.test", "*.corp.test", True),
        ("corp.test", "corp.test:443", True),
        ("corp.test", ".corp.test,*.corp.test", False),
        ("megacorp.test", "corp.test", False),
        ("corp.test.", "", False),
        ("corp.test", "other.test,*", True),
        ("localhost:6443", "", True),
        ("127.8.0.1", "", True),
        ("[::1]", "", True),
    ],
)
def test_no_proxy_follows_gos_rules(host, no_proxy, direct):
    chosen = proxy_for(f"https://{host}", {"HTTPS_PROXY": PROXY, "NO_PROXY": no_proxy})
    assert chosen == (None if direct else PROXY)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, None),
        ({"HTTPS_PROXY": "", "https_proxy": "proxy.test:3128"}, PROXY),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "http://other.test"}, PROXY),
        ({"HTTPS_PROXY": PROXY, "no_proxy": "corp.test"}, None),
    ],
)
def test_the_scheme_picks_the_variable_and_capitals_win(environment, expected):
    assert proxy_for("https://corp.test", environment) == expected
