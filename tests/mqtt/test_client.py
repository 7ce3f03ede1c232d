import json

import pytest

from pickglass.errors import PickglassError
from pickglass.mqtt.client import NoAnswer, Refused, StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import ContextRequest, ContextResponse
from tests.rigs.broker import Mosquitto, free_port


def answer_with(broker, **fields):
    client = broker.listen("pickglass/a/request/+").client

    def answer(client, _, message):
        client.publish("pickglass/a/response/context", b"[not JSON")
        client.publish("pickglass/a/response/context", json.dumps({**fields, "transaction": "someone else's"}))
        client.publish("pickglass/a/response/context", json.dumps(json.loads(message.payload) | fields))

    client.on_message = answer


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_call_gets_its_own_answer(broker, version):
    answer_with(broker, ok=True)
    with StationClient(BrokerSettings(url=broker.url, version=version), timeout=60) as client:
        assert client.call("a", "context", ContextRequest(context={"lot": 7}), ContextResponse).context == {"lot": 7}


def test_refusal_and_silence_differ(broker):
    answer_with(broker, ok=False, error="it is locked; unlock it")
    with StationClient(broker.settings, timeout=60) as client:
        with pytest.raises(Refused, match=r"^it is locked; unlock it$"):
            client.call("a", "context", ContextRequest(context={}), ContextResponse)
        with pytest.raises(NoAnswer):
            client.call("b", "context", ContextRequest(context={}), ContextResponse, timeout=0.05)
        with pytest.raises(PickglassError, match="cannot be a station's name"):
            client.call("#", "context", ContextRequest(context={}), ContextResponse)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_refused_login_names_the_account_options(tmp_path, version):
    with (
        Mosquitto(tmp_path, "allow_anonymous false") as broker,
        pytest.raises(PickglassError, match="check username"),
        StationClient(BrokerSettings(url=broker.url, version=version)),
    ):
        pass


def test_an_absent_broker_is_named():
    port = free_port()
    with (
        pytest.raises(PickglassError, match=f"127.0.0.1:{port}"),
        StationClient(BrokerSettings(url=f"mqtt://127.0.0.1:{port}")),
    ):
        pass
