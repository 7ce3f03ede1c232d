"""A grader who works the pilling bench through its addresses."""

import csv
import io
import json
import secrets
from contextlib import contextmanager
from urllib.parse import urlencode

from pickglass.dashboard.teaching.data_sets import DataSets
from pickglass.io.pictures import png_bytes
from pickglass.simulation.knit import draw_knit
from tests.rigs.broker import wait_until
from tests.rigs.station import StationProcess

PUSH = {"camera": {"kind": "push"}, "trigger": {"kind": "request"}}
TERMS = {"lot": "A7", "article": "jersey", "station": "line-1", "requirement": {"grade": 3.5, "rubs": 2000}}


class Refused(Exception):
    pass


def knit(seed, grade, light=1.0, side=None):
    """A PNG file of a specimen that the `pilling_model` was not taught."""
    return png_bytes((light * draw_knit(100 + seed, grade)[:side, :side]).astype("uint8"))


class Grader:
    """`job` is as this person last saw it."""

    def __init__(self, site, name="Grader 1", number=None, **terms):
        self.site, self.name = site, name
        self.job = site.get("bench/job", job=number) if number else self._post("jobs", terms=TERMS | terms)

    def cell(self, specimen, rubs):
        return next(cell for cell in self.job["cells"] if (cell["specimen"], cell["rubs"]) == (specimen, rubs))

    def photograph(self, specimen, rubs, *files, **changed):
        query = self._signed(**self._at(specimen, rubs), files=json.dumps([["a.png", len(each)] for each in files]))
        path = f"/api/bench/photograph?{urlencode(query | changed)}"
        self._answer(self.site.request("POST", path, b"".join(files), Content_Type="application/octet-stream"))
        return self.cell(specimen, rubs)["picture"]

    def grade(self, specimen, rubs, pilling, **grades):
        self._post("grade", **self._at(specimen, rubs), grades={"pilling": pilling} | grades)
        return self.cell(specimen, rubs)["assessment"]

    def withdraw(self, specimen, rubs):
        self._post("withdraw", **self._at(specimen, rubs))

    def edit(self, **terms):
        self._post("terms", job=self.job["number"], seen=self.job["terms_revision"], terms=self.job["terms"] | terms)

    def delivered(self):
        """Waits until the station and the data set have every grade."""

        def is_done():
            self.job = self.site.get("bench/job", job=self.job["number"])
            return self.job["is_delivered"]

        wait_until(is_done, "the grades to be passed on")

    def sheet(self, form="html"):
        return self.site.request("GET", f"/api/bench/report.{form}?job={self.job['number']}").content.decode(
            "utf-8-sig"
        )

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.sheet("csv"), newline="")))

    def _at(self, specimen, rubs):
        return {
            "job": self.job["number"],
            "specimen": specimen,
            "rubs": rubs,
            "seen": self.cell(specimen, rubs)["revision"],
        }

    def _signed(self, **values):
        return {"by": self.name, "token": secrets.token_hex(8)} | values

    def _post(self, verb, **values):
        body = json.dumps(self._signed(**values))
        return self._answer(self.site.request("POST", f"/api/bench/{verb}", body, Content_Type="application/json"))

    def _answer(self, response):
        assert response.status < 500, response.content
        if response.status != 200:
            raise Refused(response.content.decode())
        self.job = json.loads(response.content)
        return self.job


@contextmanager
def bench_station(folder, model, broker, site, **settings):
    """A station that the dashboard has heard. `model` may be None."""
    with StationProcess(folder, model, broker.url, **settings) as station:
        site.tile(live=True, camera_kind=settings["camera"]["kind"])
        yield station


def taught(site):
    """The label and the group of each picture in the bench's data set."""
    pictures = DataSets(site.folder / "datasets").open("Bench line-1").pictures()
    return sorted((each.label, each.origin.group) for each in pictures)
