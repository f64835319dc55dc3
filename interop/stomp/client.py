"""The stomp.py side of StompTest:  client.py ROLE VERSION URL DESTINATION TEXT_AS_HEX

Each role asserts what it receives. One that Java must wait for prints "ready".
"""

import json
import queue
import sys
import uuid
from urllib.parse import urlsplit

import stomp

PATIENCE = 45
EVERY_BYTE = bytes(range(256))
AWKWARD = "a:b\nc\\d"


class Client(stomp.ConnectionListener):
    def __init__(self, heartbeats=(0, 0), **headers):
        kind = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}[version]
        # A busy machine is no reason to give up on the broker.
        beats = {} if version == "1.0" else {"heartbeats": heartbeats, "heart_beat_receive_scale": 1000}
        address = [(url.hostname, url.port)]
        self.frames, self.beats, self.receipts = queue.Queue(), queue.Queue(), queue.Queue()
        self.conn = kind(address, auto_decode=False, auto_content_length=False, **beats)
        if url.scheme == "ssl":
            self.conn.set_ssl(address, verify=False)
        self.conn.set_listener("", self)
        self.conn.connect("ann", "se:cret", wait=True, headers=headers)

    def on_message(self, frame):
        self.frames.put(frame)

    def on_error(self, frame):
        self.frames.put(frame)
        self.receipts.put(frame)

    def on_receipt(self, frame):
        self.receipts.put(frame)

    def on_heartbeat(self):
        self.beats.put(None)

    def confirmed(self, call, *args, **headers):
        receipt = str(uuid.uuid4())
        call(*args, receipt=receipt, **headers)
        frame = self.receipts.get(timeout=PATIENCE)
        assert (frame.cmd, frame.headers["receipt-id"]) == ("RECEIPT", receipt), frame

    def subscribe(self, to, ack="auto", **headers):
        self.confirmed(self.conn.subscribe, to, to, ack, **headers)

    def send(self, to, body, **headers):
        self.confirmed(self.conn.send, to, body, **headers)

    def expect(self, body=None, **headers):
        frame = self.frames.get(timeout=PATIENCE)
        assert frame.cmd == "MESSAGE", frame
        assert body is None or frame.body == body, frame
        for name, value in headers.items():
            assert frame.headers.get(name) == value, (name, frame)
        return frame

    def settle(self, call, frame, **headers):
        names = {"1.0": ["message-id"], "1.1": ["message-id", "subscription"], "1.2": ["ack"]}[version]
        self.confirmed(call, *(frame.headers[name] for name in names), **headers)


def ready():
    print("ready", flush=True)


def receive():
    client = Client()
    client.subscribe(destination)
    for _ in ("plain", "compressed"):
        frame = client.expect(
            text.encode(), destination=destination, persistent="true", priority="4", type="kind",
            **{"correlation-id": "c-1", "content-length": None},
            b="true", y="-3", s="2", i="1", l="1152921504606846977", f="0.1", d="1.0E21", word="é€",
        )
        assert version == "1.0" or frame.headers["awkward"] == AWKWARD, frame
        client.expect(EVERY_BYTE, **{"content-length": "256"})


def send():
    client = Client()
    awkward = {} if version == "1.0" else {"awkward": AWKWARD}
    client.send(destination, text, persistent="true", priority="7", type="kind", expires="99999999999999", word="é€", count="12",
                JMSXGroupID="g", **{"correlation-id": "c-1", "reply-to": "/topic/answers"}, **awkward)
    client.send(destination, EVERY_BYTE, **{"content-length": "256"})
    client.send(destination, "counted", **{"content-length": "7", "amq-msg-type": "text"})
    client.conn.disconnect(receipt="bye")


def ask():
    client = Client()
    client.subscribe("/temp-queue/answers")
    client.send(destination, "ping", **{"reply-to": "/temp-queue/answers"})
    client.expect(b"pong", destination="/temp-queue/answers")


def answer():
    client = Client()
    client.subscribe(destination)
    client.send(client.expect(b"ping").headers["reply-to"], "pong")


def work():
    client = Client()
    client.subscribe(destination, "client-individual", selector="size > 9")
    done, bad, _ = (client.expect(body) for body in (b"done", b"bad", b"unfinished"))
    for end, result in ((client.conn.abort, "aborted"), (client.conn.commit, "committed")):
        transaction = client.conn.begin()
        client.settle(client.conn.ack, done, transaction=transaction)
        client.send(destination + ".out", result, transaction=transaction)
        client.confirmed(end, transaction)
    client.settle(client.conn.nack, bad)
    client.conn.disconnect(receipt="bye")


def browse():
    client = Client()
    client.subscribe(destination, browser="true")
    for number in range(600):
        client.expect(str(number).encode())
    client.expect(browser="end")


def durable_client():
    client = Client(**{"client-id": destination})
    client.subscribe(destination, "client", **{"activemq.subscriptionName": "news"})
    return client


def enrol():
    durable_client().conn.disconnect(receipt="bye")


def catch_up():
    durable_client().expect(b"missed")


def maps():
    client = Client()
    client.subscribe(destination, transformation="jms-map-json")
    entries = json.loads(client.expect(transformation="jms-map-json").body)["map"]["entry"]
    plain = [{"string": ["name", "Ann"]}, {"string": "count", "int": 3}]
    for entry in [*plain, {"string": "raw", "byte-array": "AQI="}]:
        assert entry in entries, entries
    # Classic 5.18 writes a byte array, but refuses to read one.
    client.send(destination + ".out", json.dumps({"map": {"entry": plain}}), transformation="jms-map-json")


def watch():
    client = Client()
    name = destination.removeprefix("/topic/")
    client.subscribe(f"/topic/ActiveMQ.Advisory.Consumer.Topic.{name},/topic/ActiveMQ.Advisory.SlowConsumer.Topic.{name}")
    ready()
    opened = json.loads(client.expect(type="Advisory", consumerCount="1").body)["ConsumerInfo"]
    assert opened["destination"] == {"@class": "ActiveMQTopic", "string": name, "null": ""}, opened
    assert (opened["prefetchSize"], opened["browser"]) == (2, False), opened
    consumer = "{connectionId}:{sessionId}:{value}".format(**opened["consumerId"])
    slow = client.expect(consumerId=consumer, transformation="jms-advisory-json")
    assert json.loads(slow.body)["ConsumerInfo"]["consumerId"] == opened["consumerId"], slow


def listen_for_heart_beats():
    client = Client(heartbeats=(0, 300))
    for _ in range(3):
        client.beats.get(timeout=PATIENCE)


role, version, url, destination, text = sys.argv[1:]
url, text = urlsplit(url), bytes.fromhex(text).decode()
globals()[role]()
