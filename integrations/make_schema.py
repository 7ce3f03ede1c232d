"""Writes pickglass.schema.json from the code's own types. Run it after a change to messages.py."""

import json
from pathlib import Path
from typing import Any

import msgspec

from pickglass.mqtt import messages, topics

PATH = Path(__file__).with_name("pickglass.schema.json")
STATION = "[^/]+"


def schema() -> dict[str, Any]:
    typed: dict[tuple[str, ...], tuple[type, str]] = {
        (topics.RESULT,): (messages.Result, "One for each inspection. QoS 1, at least once, in order."),
        (topics.STATUS,): (messages.Status, "Retained."),
    }
    for name, verb in messages.VERBS.items():
        typed[topics.REQUEST, name] = verb.request, "To the station. A retained request is ignored."
        typed[topics.RESPONSE, name] = verb.response, "The answer, or a refusal."
    (plain, *references), definitions = msgspec.json.schema_components(
        [messages.Response, *(kind for kind, _ in typed.values())]
    )
    refusal = plain | {"properties": {"ok": {"const": False}, "error": {"type": "string"}}, "required": ["error"]}

    states = [state.decode() for state in (topics.ONLINE, topics.STOPPED, topics.OFFLINE)]
    rules = [
        _rule((topics.AVAILABLE,), {"enum": states}, "Retained. Plain text, not JSON."),
        _rule((topics.SNAPSHOT,), {"contentMediaType": "image/jpeg"}, "The bytes of a JPEG file, not JSON."),
    ]
    for (leaves, (_, description)), payload in zip(typed.items(), references, strict=True):
        is_response = leaves[0] == topics.RESPONSE
        rules.append(
            _rule(leaves, {"anyOf": [payload, {"$ref": "#/$defs/Refusal"}]} if is_response else payload, description)
        )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A Pickglass MQTT message",
        "description": "An object of `topic` and decoded `payload`. $defs has each payload alone.",
        "type": "object",
        "required": ["topic", "payload"],
        "oneOf": rules,
        "$defs": dict(sorted((definitions | {"Refusal": refusal}).items())),
    }


def _rule(leaves: tuple[str, ...], payload: dict[str, Any], description: str) -> dict[str, Any]:
    topic = {"type": "string", "pattern": f"^{topics.topic(STATION, *leaves)}$"}
    title = topics.topic("<station>", *leaves)
    return {"title": title, "description": description, "properties": {"topic": topic, "payload": payload}}


if __name__ == "__main__":
    PATH.write_text(json.dumps(schema(), indent=2) + "\n")
