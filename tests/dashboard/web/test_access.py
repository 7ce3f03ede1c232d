import signal
import socket
import ssl
import subprocess
import urllib.request
from urllib.parse import urlencode, urlsplit

import pytest

from pickglass.dashboard.server import ServerSettings, serving
from pickglass.errors import PickglassError
from tests.conftest import PICKGLASS
from tests.rigs.dashboard import Site

PASSWORD = "wörk and weft"
READS = ["fleet", "station?station=a", "snapshot?station=a", "picture?id=1-1", "case?id=1-1", "results.csv"]
READS += ["stations", "waiting"]
WRITES = ["next", "reviews", "withdraw", "hide"]


def statuses(site, **headers):
    reads = {site.request("GET", f"/api/{name}", **headers).status for name in READS}
    posting = {"Content_Type": "application/json"} | headers
    return reads | {site.request("POST", f"/api/{name}", "{}", **posting).status for name in WRITES}


def sign_in(site, password):
    form = urlencode({"password": password})
    return site.request("POST", "/login", form, Content_Type="application/x-www-form-urlencoded")


def test_other_sites_are_turned_away(site):
    assert statuses(site, Origin="http://other.test") == {403}
    assert statuses(site, Origin="null") == {403}
    assert statuses(site, Origin="http://127.0.0.1:1") == {403}
    assert statuses(site, Sec_Fetch_Site="same-site") == {403}
    assert site.request("POST", "/api/next", "{}", Content_Type="text/plain").status == 415
    assert "frame-ancestors 'none'" in site.request("GET", "/").headers["Content-Security-Policy"]
    assert site.request("GET", "/", Sec_Fetch_Site="cross-site").status == 200  # a link


def test_a_name_that_was_pointed_at_this_machine_is_turned_away(site):
    for host in "other.test", "localhost.other.test", "127.0.0.1.other.test:80", "[":
        assert statuses(site, Host=host, Origin=f"http://{host}") <= {400, 421}
    for host in "localhost:8080", "[::1]:8080":
        assert site.request("GET", "/api/fleet", Host=host).status == 200


def test_bad_requests_are_refused(site):
    assert site.request("GET", "/page/../server.py").status in (403, 404)
    assert site.request("GET", "/api/station?station=a&last=999999").status == 400
    assert site.request("GET", "/api/case?id=" + "9" * 99).status == 409
    assert site.request("POST", "/api/next", '{"a":' + "[" * 99_999, Content_Type="application/json").status == 400


def test_nothing_is_served_before_the_login(broker, tmp_path):
    settings = ServerSettings(password=PASSWORD, server_names=("Mill.test",))
    with serving(broker.settings, tmp_path, settings) as url:
        site = Site(url)
        assert statuses(site) == {401}
        assert site.request("GET", "/page/../api/fleet").status != 200
        assert site.request("GET", "/", Host="mill.test").headers["Location"] == "login"
        assert sign_in(site, "wrong").headers["Set-Cookie"] is None
        cookie = sign_in(site, PASSWORD).headers["Set-Cookie"]
        assert "HttpOnly" in cookie
        cookie = cookie.split(";")[0]
        assert statuses(site, Cookie=cookie + "x") == {401}
    host = urlsplit(url).netloc
    for password, expected in ("another password", 401), (PASSWORD, 200):
        with serving(broker.settings, tmp_path, ServerSettings(password=password)) as url:
            assert Site(url).request("GET", "/api/fleet", Cookie=cookie, Host=host).status == expected
            Site(url).request("POST", "/logout", Cookie=cookie, Host=host)
            assert Site(url).request("GET", "/api/fleet", Cookie=cookie, Host=host).status == 401


def test_guessing_is_slowed(broker, tmp_path):
    with serving(broker.settings, tmp_path, ServerSettings(password=PASSWORD)) as url:
        places = [sign_in(Site(url), guess).headers["Location"] for guess in [*"abcde", PASSWORD]]
    assert places == ["login#wrong"] * 5 + ["login#wait"]


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        (ServerSettings(host="0.0.0.0"), "--login-file"),
        (ServerSettings(host="::", allow_http=True), "--login-file"),
        (ServerSettings(server_names=("mill.test",)), "--login-file"),
        (ServerSettings(host="0.0.0.0", password="", allow_http=True), "at least 8"),
        (ServerSettings(host="0.0.0.0", password=PASSWORD), "--tls-cert"),
    ],
)
def test_it_does_not_start_open_to_the_network(broker, tmp_path, settings, remedy):
    with pytest.raises(PickglassError, match=remedy), serving(broker.settings, tmp_path, settings):
        pass


def test_https(broker, tmp_path, need):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    making = "req -x509 -newkey ed25519 -nodes -subj /CN=dashboard -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need("openssl", "openssl"), *making.split(), "-keyout", key, "-out", cert], check=True)
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=cert))
    with serving(broker.settings, tmp_path, ServerSettings(password=PASSWORD, tls_cert=cert, tls_key=key)) as url:
        assert url.startswith("https://")
        assert b"Sign in" in urllib.request.build_opener(https, urllib.request.ProxyHandler({})).open(url).read()


def test_the_command_listens_on_loopback_and_stops_cleanly(broker, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    command = [PICKGLASS, "dashboard", "--broker", broker.url, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            Site(url).listening()
        finally:
            process.send_signal(signal.SIGTERM)
    assert (urlsplit(url).hostname, process.returncode) == ("127.0.0.1", 0)
    assert (tmp_path / "pickglass" / f"127.0.0.1-{broker.port}" / "history.sqlite").exists()


def test_a_busy_port_is_one_line(broker, tmp_path, cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        done = cli("dashboard", "--broker", broker.url, "--port", port, "--state-dir", tmp_path, status=1)
    assert (
        done.stderr
        == f"Error: cannot listen on 127.0.0.1:{port}: Address already in use; choose another --port or --host\n"
    )
