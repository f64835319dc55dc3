"""Qpid Proton's and stomp.py's halves of AmqpTest:  client.py ROLE AMQP_PORT STOMP_PORT NAME

A role is a function here. It uses the queue or topic NAME, and the queue NAME.out.
"""

import queue
import sys
import uuid

import proton
import stomp
from proton import Array, Data, Delivery, Described, Message, symbol
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import Container, LinkOption, Selector
from proton.utils import BlockingConnection

ROLE, AMQP_PORT, STOMP_PORT, NAME = sys.argv[1:]
OUT = NAME + ".out"
URL = f"amqp://127.0.0.1:{AMQP_PORT}"
TEXT = "é€ 漢字 😀"
PATIENCE = 45


def connect(**options) -> BlockingConnection:
    options.setdefault("allowed_mechs", "ANONYMOUS")
    return BlockingConnection(URL, timeout=PATIENCE, **options)


def same(got, wanted) -> None:
    assert repr(got) == repr(wanted), f"got {got!r}, wanted {wanted!r}"


def take(receiver) -> Message:
    message = receiver.receive()
    receiver.accept()
    return message


def stomp_answers() -> None:
    frames = queue.Queue()
    listener = stomp.ConnectionListener()
    listener.on_message = listener.on_receipt = frames.put
    connection = stomp.Connection12([("127.0.0.1", int(STOMP_PORT))], auto_content_length=False)
    connection.set_listener("", listener)
    connection.connect(wait=True)
    connection.subscribe(f"/queue/{NAME}", id="1")
    frame = frames.get(timeout=PATIENCE)
    connection.send(f"/queue/{OUT}", "re: " + frame.body, number=frame.headers["number"], receipt="sent")
    frames.get(timeout=PATIENCE)


def talks_to_stomp() -> None:
    connection = connect()
    connection.create_sender(NAME).send(Message(body=TEXT, properties={"number": 7}))
    stomp_answers()
    answer = take(connection.create_receiver(OUT))
    same((answer.body, answer.properties["number"]), ("re: " + TEXT, "7"))


def talks_to_openwire() -> None:
    connection = connect()
    got = take(connection.create_receiver("queue://" + NAME, options=Selector("word = 'é€'")))
    same((got.body, got.correlation_id, got.address), ({"count": proton.int32(3)}, 42, "queue://" + NAME))
    sender = connection.create_sender(OUT)
    sender.send(Message(
        body=TEXT, id=uuid.UUID(int=1), correlation_id=b"\x00\xff", subject="kind", reply_to="topic://answers",
        properties={"small": proton.ubyte(200), "symbol": symbol("s")}, annotations={symbol("x-opt-note"): "n"}))
    sender.send(Message(body=b"{}", inferred=True, content_type="application/json"))
    sender.send(Message(body=bytes([0, 1, 255, 127]), inferred=True))
    sender.send(Message(body=Described(symbol("point"), [1, 2])))


def gets_all_unchanged() -> None:
    simple = [
        None, True, proton.ubyte(1), proton.ushort(2), proton.uint(3), proton.ulong(2**64 - 1), proton.byte(-1), proton.short(-2),
        proton.int32(-3), -4, proton.float32(0.5), 0.1, proton.decimal32(1), proton.decimal64(2), proton.decimal128(bytes(16)),
        proton.char("😀"), proton.timestamp(5), uuid.UUID(int=6), b"\x00", TEXT + "\x00", symbol("s")]
    nested = [[1, [2]], {1: {"a": []}}, Array(proton.UNDESCRIBED, Data.INT, 1, 2), Described(symbol("point"), [1, 2])]
    named = {f"p{i}": value for i, value in enumerate(simple)}
    annotations = {symbol(f"x-opt-{i}"): value for i, value in enumerate(simple + nested)}
    connection = connect(user="ann", password="secret", allowed_mechs="PLAIN", allow_insecure_mechs=True)
    sender, receiver = connection.create_sender(NAME), connection.create_receiver(NAME)
    for inferred in (False, True):  # a value, or else data and a sequence
        for body in simple + nested + [simple, named]:
            sent = Message(
                body=body, inferred=inferred, durable=True, priority=200, first_acquirer=True, id=proton.ulong(7), user_id=b"ann",
                address="elsewhere", reply_to="amqp://host/a?b", correlation_id=uuid.UUID(int=8), content_encoding="x", group_id="g",
                group_sequence=2**32 - 1, reply_to_group_id="r", properties=named, annotations=annotations, instructions=annotations)
            sender.send(sent)
            same(take(receiver), decoded(sent))


def decoded(sent: Message) -> Message:
    message = Message()
    message.decode(sent.encode())
    return message


def cannot_forge() -> None:
    connection = connect(user="ann", password="secret", allowed_mechs="PLAIN", allow_insecure_mechs=True)
    forged = {"JMSXUserID": "root", "dlqDeliveryFailureCause": "none", "own": 1}
    connection.create_sender(NAME).send(Message(body="", user_id=b"root", properties=forged))
    got = take(connection.create_receiver(NAME))
    same((got.user_id, got.properties), (b"ann", {"own": 1}))


def gives_every_outcome() -> None:
    connection = connect()
    sender, receiver = connection.create_sender(NAME), connection.create_receiver(NAME)

    def settle(state, count: int, **flags) -> None:
        same(receiver.receive().delivery_count, count)
        delivery = receiver.fetcher.unsettled.popleft()
        for flag, value in flags.items():
            setattr(delivery.local, flag, value)
        delivery.update(state)
        delivery.settle()

    sender.send(Message(body="rejected", durable=True, subject=NAME))
    settle(Delivery.RELEASED, 0)
    settle(Delivery.MODIFIED, 0, failed=False)
    settle(Delivery.MODIFIED, 0, failed=True)
    settle(Delivery.REJECTED, 1)
    sender.send(Message(body="undeliverable", durable=True, subject=NAME))
    settle(Delivery.MODIFIED, 0, undeliverable=True)
    letters = connection.create_receiver("ActiveMQ.DLQ", options=Selector(f"JMSType = '{NAME}'"))
    same([take(letters).body, take(letters).body], ["rejected", "undeliverable"])


def skips_sasl() -> None:
    connection = connect(sasl_enabled=False)
    connection.create_sender(NAME).send(Message(body="plain"))
    same(take(connection.create_receiver(NAME)).body, "plain")


def gets_a_dynamic_address() -> None:
    receiver = connect().create_receiver(None, dynamic=True)
    address = receiver.link.remote_source.address
    assert address.startswith("temp-queue://"), address
    connect().create_sender(None).send(Message(body="relayed", address=address))
    same(take(receiver).body, "relayed")


class AsTopic(LinkOption):
    def apply(self, link) -> None:
        (link.source if link.is_receiver else link.target).capabilities.put_object(symbol("topic"))


def names_a_topic_by_capability() -> None:
    connection = connect()
    receivers = [connection.create_receiver(NAME, options=AsTopic(), name="a"), connection.create_receiver("topic://" + NAME, name="b")]
    connection.create_sender(NAME, options=AsTopic()).send(Message(body="to all"))
    same([take(receiver).body for receiver in receivers], ["to all"] * 2)


def drains() -> None:
    connection = connect()
    connection.create_sender(NAME).send(Message(body="only"))
    receiver = connection.create_receiver(NAME, credit=0)
    receiver.link.drain(10)
    connection.wait(lambda: receiver.link.credit == 0)
    same(receiver.fetcher.has_message, 1)


def hears_heartbeats() -> None:
    connection = connect(heartbeat=1)
    transport = connection.conn.transport
    heard = transport.frames_input
    connection.wait(lambda: transport.frames_input >= heard + 3)


class Mover(MessagingHandler, TransactionHandler):
    """Moves a message to OUT in a transaction that it aborts, and then in one that it commits. It leaves the settling to the broker."""

    def __init__(self) -> None:
        super().__init__(prefetch=0, auto_accept=False)
        self.aborted = False

    def on_start(self, event) -> None:
        self.container = event.container
        self.connection = event.container.connect(URL, allowed_mechs="ANONYMOUS", reconnect=False)
        self.sender = event.container.create_sender(self.connection, OUT)
        self.receiver = event.container.create_receiver(self.connection, NAME)
        event.container.declare_transaction(self.connection, handler=self)

    def on_transaction_declared(self, event) -> None:
        self.transaction = event.transaction
        self.receiver.flow(1)

    def on_message(self, event) -> None:
        self.transaction.send(self.sender, Message(body=f"aborted before: {self.aborted}"))
        self.transaction.accept(event.delivery)
        if self.aborted:
            self.transaction.commit()
        else:
            self.transaction.abort()

    def on_transaction_aborted(self, event) -> None:
        self.aborted = True
        self.container.declare_transaction(self.connection, handler=self)

    def on_transaction_committed(self, event) -> None:
        self.connection.close()


def transacts() -> None:
    first = connect()
    first.create_sender(NAME).send(Message(body="moved"))
    Container(Mover()).run()
    same(take(first.create_receiver(OUT)).body, "aborted before: True")
    first.create_sender(NAME, name="again").send(Message(body="next"))
    same(take(first.create_receiver(NAME)).body, "next")


globals()[ROLE]()
