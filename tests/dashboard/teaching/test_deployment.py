import json

import pytest
from msgspec import structs

import pickglass
from pickglass.dashboard.deployment import Deployment, Order, Seen
from pickglass.errors import PickglassError
from pickglass.mqtt import signing
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.deploy import ModelDeployer, fetch_models
from pickglass.mqtt.messages import ChangeResponse
from tests.rigs.broker import wait_until
from tests.rigs.swaps import variant


def test_an_order_without_a_person_is_signed_as_it_always_was():
    order = signing.Order("drop", "line-1", "ab", "", "c", True)
    assert order.encoded() == b'["pickglass-change-1","drop","line-1","ab","","c","allow-looser"]'
    assert order._replace(allow_looser=False, by="allow-looser").encoded().endswith(b'"c",{"by":"allow-looser"}]')


def test_without_a_key_nothing_is_signed():
    with pytest.raises(PickglassError, match="--key"):
        Deployment(None, None, None).carry_out(Order(station="a", verb="drop", by="Q", seen=Seen("", "")))


def test_a_key_without_a_login_is_not_for_a_proxy(signing_site):
    body = json.dumps({"station": "a", "verb": "drop", "by": "Q", "seen": {"live": "", "candidate": ""}})
    response = signing_site.request(
        "POST", "/api/deployment", body, Content_Type="application/json", X_Forwarded_For="127.0.0.2"
    )
    assert (response.status, b"--login-file" in response.content) == (403, True)


@pytest.mark.slow
def test_orders_are_signed_for_a_person_and_never_unseen(line, signing_site, broker, pilling_model, tmp_path):
    def shown():
        return signing_site.get("deployment", station="line-1")

    def order(verb, seen, **more):
        return signing_site.post("deployment", **{"station": "line-1", "verb": verb, "by": "QM", "seen": seen} | more)

    line(pilling_model)
    labels, first = pickglass.load(pilling_model).card.labels, shown()["seen"]
    looser, stricter = (variant(pilling_model.read_bytes(), labels=structs.replace(labels, limit=g)) for g in (2, 4))
    with StationClient(broker.settings) as client:
        other = ModelDeployer(client, signing.read_secret_key(tmp_path / "plant.key"), "line-1", by="Lab")
        candidate = other.upload("shadow", looser, "looser.npz")
        forged = structs.replace(other._signed("drop", candidate, "", fetch_models(client, "line-1")), by="QM")
        with pytest.raises(Refused, match="signature"):
            client.call("line-1", "drop", forged, ChangeResponse)

        with pytest.raises(AssertionError, match="changed since you looked"):
            order("promote", first)
        seen = shown()["seen"]
        with pytest.raises(AssertionError, match="your name"):
            order("promote", seen, by=" ")
        question = order("promote", seen)["looser"]
        assert question.endswith("the pass grade falls from 3.5 to 2")
        assert order("promote", seen, accepted="something else")["looser"] == question
        assert shown()["seen"] == seen
        assert order("promote", seen, accepted=question) == {
            "seen": {"live": candidate, "candidate": ""},
            "looser": None,
        }
        assert order("rollback", shown()["seen"])["seen"] == first

        other.upload("deploy", stricter, "stricter.npz")
        question = order("rollback", seen := shown()["seen"])["looser"]
        assert "falls from 4 to 3.5" in question and shown()["seen"] == seen
        assert order("rollback", seen, accepted=question)["seen"] == first
    wait_until(lambda: len(shown()["changes"]) == 6, "the change log")
    people = [(change["verb"], change["key"].rpartition(" for ")[2]) for change in shown()["changes"][:5]]
    assert people == [("rollback", "QM"), ("deploy", "Lab"), ("rollback", "QM"), ("promote", "QM"), ("shadow", "Lab")]
