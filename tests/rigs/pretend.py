"""A station that says just what a test tells it to, for cases that a real one cannot be made to produce."""

import hashlib

import cv2
import msgspec
import numpy as np

from pickglass.labels import Grades
from pickglass.mqtt import messages, topics

GRADES = Grades((1.0, 2.0, 3.0, 4.0, 5.0), 3.5)
PAGE = 7  # results in one answer, so that every refill takes several


def picture(seq, view=0):
    return np.random.default_rng([seq, view]).integers(0, 256, (48, 64, 3), np.uint8)


class Pretender:
    def __init__(self, broker, name="line-1", labels=GRADES, task="pilling", journal="first"):
        self.name, self.labels, self.task, self.journal = name, labels, task, journal
        self.model = hashlib.sha256(repr(labels).encode()).hexdigest()
        self.results = {}  # the journal, by seq
        self.seq = 0
        self.without_picture = set()
        self.takes_reviews = True
        self.link = broker.listen(topics.topic(name, topics.REQUEST, topics.ANY))
        self.link.client.on_message = lambda client, _, message: self._answer(message)

    def inspect(self, verdict="pass", *, send=True, **fields):
        self.seq += 1
        usual = {"id": f"{self.journal}-{self.seq}", "time": messages.timestamp(), "kept": verdict != "pass"}
        if isinstance(self.labels, Grades) and verdict != "invalid":
            usual["grade"] = {"pass": 4.0, "review": 3.0, "fail": 2.0}[verdict]
        where = {"station": self.name, "seq": self.seq, "journal": self.journal, "task": self.task, "model": self.model}
        result = self.results[self.seq] = messages.Result(verdict=verdict, **where, **usual | fields)
        if send:
            self.send(topics.RESULT, result)
        return result

    def report(self, retain=False, **fields):
        usual = {"state": "running", "interval_s": 60.0, "trigger": "request", "seq": self.seq, "journal": self.journal}
        model = {"task": self.task, "model": self.model, "labels": self.labels}
        status = messages.Status(station=self.name, time=messages.timestamp(), **model, **usual | fields)
        self.send(topics.STATUS, status, retain)

    def send(self, leaf, content, retain=False):
        payload = content if isinstance(content, bytes) else msgspec.json.encode(content)
        self.link.publish(topics.topic(self.name, leaf), payload, retain)

    def send_soon(self, result):
        """Does not wait for the broker."""
        self.link.client.publish(topics.topic(self.name, topics.RESULT), msgspec.json.encode(result), qos=1)

    def _answer(self, message):
        verb = topics.parse(message.topic).verb
        asked = msgspec.json.decode(message.payload, type=messages.VERBS[verb].request)
        if verb == "results":
            held = [seq for seq in sorted(self.results) if asked.first <= seq <= asked.last]
            answer = {
                "results": [self.results[seq] for seq in held[:PAGE]],
                "next": held[PAGE] if len(held) > PAGE else None,
                "oldest": min(self.results),
            }
        elif verb == "review":
            answer = {} if self.takes_reviews else {"ok": False, "error": "unknown verb 'review'; use another"}
        elif asked.seq in self.without_picture:
            answer = {"ok": False, "error": "the picture is not kept; choose another"}
        else:
            data = cv2.imencode(".jpg" if asked.preview else ".png", picture(asked.seq, asked.view))[1].tobytes()
            answer = {"size": len(data), "offset": 0, "data": data}
        payload = msgspec.json.encode({"transaction": asked.transaction, "ok": True} | answer)
        self.link.client.publish(topics.topic(self.name, topics.RESPONSE, verb), payload, qos=1)
