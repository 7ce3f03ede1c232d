"""The named article chooses the model, and a station may begin with none."""

from contextlib import ExitStack
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.errors import PickglassError
from pickglass.mqtt import signing
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.deploy import ModelDeployer, fetch_models
from pickglass.mqtt.messages import ContextRequest, ContextResponse, HeldModel, TriggerRequest, TriggerResponse
from pickglass.station.models import articles
from pickglass.station.models.articles import ArticleSelector
from pickglass.station.models.index import ModelIndex
from tests.rigs.broker import PATIENCE_S, wait_until
from tests.rigs.line import running, station_file
from tests.rigs.station import ON_REQUEST, SIMULATED, write_station_file
from tests.rigs.swaps import variant


def test_from_no_model_to_a_model_for_each_article(tmp_path, broker, pilling_model):
    signing.write_keys(tmp_path / "plant.key", tmp_path / "plant.pub")
    settings = {"station": "line-1", "camera": SIMULATED, "trigger": ON_REQUEST, "mqtt": {"url": broker.url}}
    path = write_station_file(tmp_path / "station.toml", settings | {"updates": {"trusted_keys": ["plant.pub"]}})
    heard = broker.listen("pickglass/line-1/available").payloads["pickglass/line-1/available"]

    def deploy(article, seed=0, verb="deploy"):
        return deployer.upload(verb, variant(pilling_model.read_bytes(), article=article, seed=seed), article)

    def judged(**context):
        return client.call("line-1", "trigger", TriggerRequest(context=context), TriggerResponse).result

    with StationClient(broker.settings, PATIENCE_S) as client, ExitStack() as stack:
        deployer = ModelDeployer(client, signing.read_secret_key(tmp_path / "plant.key"), "line-1")
        stack.enter_context(running(path))
        wait_until(lambda: heard[-1:] == [b"online"])
        first = judged()
        assert (first.verdict, first.code, first.kept, fetch_models(client, "line-1").live) == (
            "invalid",
            "no_model",
            True,
            "",
        )

        jersey, rib, newer_jersey, _ = (
            deploy("Jersey"),
            deploy("Rib 2"),
            deploy("Jersey", 1),
            deploy("Terry", verb="shadow"),
        )
        assert [judged(article=name).model for name in ("rib2", "JERSEY", "Rib 2")] == [rib, newer_jersey, rib]
        assert fetch_models(client, "line-1").previous is None
        for unheld in "Terry", "Satin":  # a candidate has never been made live
            result = judged(article=unheld)
            assert (result.verdict, result.code, result.kept) == ("invalid", "wrong_article", True)

        client.call("line-1", "context", ContextRequest(context={"article": "Jersey"}), ContextResponse)
        wait_until(lambda: fetch_models(client, "line-1").live == newer_jersey, "the switch, with no trigger")
        assert deployer.rollback() == jersey
        assert [judged(article="Rib 2").model, judged().model] == [rib, jersey]

        stack.close()
        wait_until(lambda: heard[-1:] != [b"online"])
        station = stack.enter_context(running(path))
        wait_until(lambda: heard[-1:] == [b"online"])
        assert [judged(article="Rib 2").model, judged().model] == [rib, jersey]
        assert (station.model_store.changes[-1].verb, station.model_store.changes[-1].key) == ("article", None)

        (tmp_path / "state" / "models" / f"{rib}.npz").write_bytes(b"damaged")
        assert judged(article="Rib 2").code == "wrong_article"
        assert judged().verdict != "invalid"


@pytest.fixture
def holding(tmp_path, pilling_model):
    """A station that has run Jersey and then Rib, and a function that makes a further model live."""

    def deploy(article, seed=0):
        content, store = variant(pilling_model.read_bytes(), article=article, seed=seed), station.model_store
        store.store(model := store.examine(content, "model"), content)
        store.switch("deploy", model, None, "model")
        return model.sha256

    with running(station_file(tmp_path, pilling_model, '[trigger]\nkind = "request"')) as station:
        deploy("Jersey"), deploy("Rib")
        yield station, deploy


def chosen(selector, article):
    model, problem = selector.model_for({"article": article})
    return problem.code if problem else model.card.article


def test_a_model_without_an_article_does_not_take_over_the_articles_that_have_their_own(holding):
    station, deploy = holding
    deploy(None, seed=1)
    selector = ArticleSelector(station.model_store)
    assert [chosen(selector, name) for name in ("Rib", "Satin", "Jersey", "Rib")] == [None, None, "Jersey", "Rib"]


def test_a_camera_that_lags_does_not_switch_back_nor_keep_a_model_that_was_replaced(holding):
    station, deploy = holding
    store = station.model_store
    leading, lagging = ArticleSelector(store), ArticleSelector(store)
    assert chosen(lagging, "Rib") == "Rib"
    for _ in range(3):
        assert (chosen(leading, "Jersey"), chosen(lagging, "Rib")) == ("Jersey", "Rib")
    assert [change.verb for change in store.changes].count("article") == 1
    newer = deploy("Rib", seed=1)
    chosen(leading, "Jersey")
    assert lagging.model_for({"article": "Rib"})[0].sha256 == newer


def test_an_article_is_tried_again_once_the_disk_is_back(holding, monkeypatch):
    monkeypatch.setattr(articles, "RETRY_S", 0)
    selector = ArticleSelector(store := holding[0].model_store)
    with mock.patch.object(store, "open", side_effect=PickglassError("cannot read it", "check the disk")):
        assert chosen(selector, "Jersey") == "wrong_article"
    assert chosen(selector, "Jersey") == "Jersey"


@pytest.mark.slow
def test_a_standing_article_without_a_model_is_an_alarm(holding):
    station, _ = holding
    station.line.context.update({"article": "Jersy"})
    wait_until(lambda: "article" in station.alarms, "the alarm")
    station.line.context.update({"article": "Jersey"})
    wait_until(lambda: "article" not in station.alarms, "its end")


@pytest.mark.parametrize("most", [3, 10])
@given(st.lists(st.integers(0, 29), min_size=1, max_size=80))
def test_no_article_loses_its_model_to_make_room(most, changes):
    def held(number):
        return HeldModel(model=str(number), name="", task="", article=f"A{number % 12}" if number < 24 else None)

    index, expected = ModelIndex(), {}
    for entry in map(held, changes):
        others = [other for other in index.held if other != entry]
        index = ModelIndex(held=[*others, entry], history=[*index.history, entry.model]).trimmed(most)
        expected |= {entry.article.lower(): entry.model} if entry.article else {}
        assert index.in_force() == expected
        assert len(index.held) <= most + len(expected) and len(index.history) <= most + len(index.held)
