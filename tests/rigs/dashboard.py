"""A client of the dashboard's server, and Debian's Chromium to look at its pages."""

import csv
import http.client
import io
import json
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import sync_playwright

from tests.rigs.broker import PATIENCE_S, wait_until


class Site:
    def __init__(self, url, folder=None):
        self.url, self.folder = url, folder

    def request(self, method, path, body=None, **headers):
        """The response, with its `content` read. Redirects are not followed."""
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=PATIENCE_S)
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        response.content = response.read()
        connection.close()
        return response

    def get(self, name, **query):
        return self._json(self.request("GET", f"/api/{name}?{urlencode(query)}"))

    def post(self, name, **body):
        return self._json(self.request("POST", f"/api/{name}", json.dumps(body), Content_Type="application/json"))

    def tile(self, name="line-1", **wanted):
        """The station's tile, once it has these values."""

        def matching():
            tiles = (tile for tile in self.get("fleet")["stations"] if tile["name"] == name)
            return next((tile for tile in tiles if wanted.items() <= tile.items()), None)

        return wait_until(matching, f"a tile of {name} with {wanted}")

    def rows(self, **query):
        content = self.request("GET", f"/api/results.csv?{urlencode(query)}").content
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))

    def listening(self):
        wait_until(lambda: self.get("fleet")["connected"], "the dashboard to subscribe")
        return self

    @staticmethod
    def _json(response):
        assert response.status == 200, response.content
        return json.loads(response.content)


@contextmanager
def chromium(program):
    """Names that end in .test lead to loopback, and no other name leads anywhere."""
    arguments = ["--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=arguments, timeout=PATIENCE_S * 1000)
        yield browser
        browser.close()
