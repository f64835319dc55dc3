package amqd.interop;

import static amqd.interop.harness.Inbox.textOf;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.Product;
import amqd.interop.harness.Wait;
import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.Enumeration;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Qpid JMS and Qpid Proton talk to each other, and to OpenWire and STOMP clients. Proton's halves are in {@code interop/amqp}. */
class AmqpTest {
    private static final String TEXT = "é€ 漢字 😀";
    private static final byte[] BYTES = {0, 1, -1, 127};
    private static final boolean HAS_WEB_SOCKET = Product.UNDER_TEST == Product.AMQD;
    private static Broker broker;

    private final Deque<AutoCloseable> resources = new ArrayDeque<>();
    private final String name = "amqp." + UUID.randomUUID();
    private final ActiveMQQueue queue = new ActiveMQQueue(name);
    private final ActiveMQQueue out = new ActiveMQQueue(name + ".out");
    private final ActiveMQTopic topic = new ActiveMQTopic(name);

    @BeforeAll
    static void start() throws IOException {
        assumeTrue(Product.UNDER_TEST != Product.CLASSIC5, "this Classic has no AMQP module; BROKER=classic has");
        broker = new Broker("amqp").with("keys", Logins.KEYS);
        String webSocket = "<transportConnector name='ws' uri='ws://127.0.0.1:" + broker.port("ws") + "'/>";
        broker.with("webSocket", HAS_WEB_SOCKET ? webSocket : "").start();
    }

    @AfterAll
    static void stop() {
        if (broker != null) {
            broker.close();
        }
    }

    @AfterEach
    void closeResources() throws Exception {
        for (AutoCloseable resource : resources) {
            resource.close();
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"qpid to openwire", "openwire to qpid", "compressed to qpid", "qpid to qpid"})
    void fiveKindsOfBodyCross(String way) throws Exception {
        Session from = way.startsWith("qpid") ? qpid() : java("jms.useCompression=" + way.startsWith("compressed")).session;
        MessageProducer producer = from.createProducer(from.createQueue(name));
        producer.send(from.createTextMessage(TEXT));
        BytesMessage bytes = from.createBytesMessage();
        bytes.writeBytes(BYTES);
        producer.send(bytes);
        List<Object> values = List.of(true, (byte) -3, (short) 300, 70_000, 1L << 60, 0.1f, 1e21, 'é', "é€", BYTES);
        MapMessage map = from.createMapMessage();
        StreamMessage stream = from.createStreamMessage();
        for (Object value : values) {
            map.setObject(value.getClass().getSimpleName(), value);
            if (value != BYTES || Product.UNDER_TEST == Product.AMQD) { // Classic cannot map a stream that holds bytes
                stream.writeObject(value);
            }
        }
        producer.send(map);
        producer.send(stream);
        producer.send(from.createObjectMessage("an object"));

        Session to = way.endsWith("qpid") ? qpid() : java().session;
        MessageConsumer consumer = to.createConsumer(to.createQueue(name));
        assertThat(((TextMessage) next(consumer)).getText()).isEqualTo(TEXT);
        assertThat(bytesOf(next(consumer))).isEqualTo(BYTES);
        List<Message> collections = List.of(next(consumer), next(consumer));
        assertThat(((ObjectMessage) next(consumer)).getObject()).isEqualTo("an object");
        if (Product.UNDER_TEST != Product.AMQD && !way.startsWith("qpid")) {
            assertThat(collections).as("Classic does not say their kind").allMatch(ObjectMessage.class::isInstance);
            return;
        }
        map = (MapMessage) collections.get(0);
        stream = (StreamMessage) collections.get(1);
        for (Object value : values) {
            assertThat(map.getObject(value.getClass().getSimpleName())).isEqualTo(value);
            if (value != BYTES || Product.UNDER_TEST == Product.AMQD) {
                assertThat(stream.readObject()).isEqualTo(value);
            }
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"qpid to openwire", "openwire to qpid", "qpid to qpid"})
    @Differs("a message without a body becomes a BytesMessage")
    void emptyBodiesKeepTheirKind(String way) throws Exception {
        Session from = way.startsWith("qpid") ? qpid() : java().session;
        MessageProducer producer = from.createProducer(from.createQueue(name));
        for (Message empty : List.of(from.createMessage(), from.createTextMessage(), from.createBytesMessage(),
                from.createMapMessage(), from.createStreamMessage(), from.createObjectMessage())) {
            producer.send(empty);
        }
        Session to = way.endsWith("qpid") ? qpid() : java().session;
        MessageConsumer consumer = to.createConsumer(to.createQueue(name));
        assertThat(next(consumer)).isNotInstanceOfAny(BytesMessage.class, TextMessage.class);
        assertThat(((TextMessage) next(consumer)).getText()).isNull();
        assertThat(bytesOf(next(consumer))).isEmpty();
        assertThat(((MapMessage) next(consumer)).getMapNames().hasMoreElements()).isFalse();
        assertThat(next(consumer)).isInstanceOf(StreamMessage.class);
        assertThat(((ObjectMessage) next(consumer)).getObject()).isNull();
    }

    @ParameterizedTest
    @ValueSource(strings = {"qpid to openwire", "openwire to qpid", "qpid to qpid"})
    void headersAndPropertiesCrossAndAreSelected(String way) throws Exception {
        Session from = way.startsWith("qpid")
                ? qpid(AUTO_ACKNOWLEDGE, "jms.username=ann", "jms.password=secret")
                : java("jms.userName=ann", "jms.password=secret").session;
        MessageProducer producer = from.createProducer(from.createQueue(name));
        producer.send(from.createTextMessage("unwanted"));
        Message sent = from.createTextMessage("wanted");
        sent.setJMSType("kind");
        sent.setJMSCorrelationID("c-1");
        sent.setJMSReplyTo(from.createTopic("answers"));
        sent.setStringProperty("JMSXGroupID", "g");
        sent.setIntProperty("JMSXGroupSeq", 3);
        List<Object> values = List.of(true, (byte) -3, (short) 300, 70_000, 1L << 60, 0.1f, 1e21, "é€");
        for (Object value : values) {
            sent.setObjectProperty("my" + value.getClass().getSimpleName(), value);
        }
        producer.send(sent, DeliveryMode.PERSISTENT, 7, 3_600_000);

        Session to = way.endsWith("qpid") ? qpid() : java().session;
        Message got = next(to.createConsumer(to.createQueue(name), "myInteger = 70000 AND JMSType = 'kind' AND JMSPriority = 7"));
        assertThat(textOf(got)).isEqualTo("wanted");
        assertThat(got.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(got.getJMSCorrelationID()).isEqualTo("c-1");
        assertThat(((Queue) got.getJMSDestination()).getQueueName()).isEqualTo(name);
        assertThat(((Topic) got.getJMSReplyTo()).getTopicName()).isEqualTo("answers");
        assertThat(got.getJMSDeliveryMode()).isEqualTo(DeliveryMode.PERSISTENT);
        assertThat(got.getJMSTimestamp()).isEqualTo(sent.getJMSTimestamp());
        assertThat(got.getJMSExpiration()).isEqualTo(sent.getJMSExpiration());
        assertThat(got.getJMSRedelivered()).isFalse();
        assertThat(got.getStringProperty("JMSXGroupID")).isEqualTo("g");
        assertThat(got.getIntProperty("JMSXGroupSeq")).isEqualTo(3);
        assertThat(got.getStringProperty("JMSXUserID")).isEqualTo("ann");
        for (Object value : values) {
            assertThat(got.getObjectProperty("my" + value.getClass().getSimpleName())).isEqualTo(value);
        }
    }

    @Test
    void qpidTalksToStomp() throws Exception {
        Session qpid = qpid();
        Message sent = qpid.createTextMessage(TEXT);
        sent.setIntProperty("number", 7);
        qpid.createProducer(qpid.createQueue(name)).send(sent);
        python("stomp_answers");
        Message answer = next(qpid.createConsumer(qpid.createQueue(out.getQueueName())));
        assertThat(textOf(answer)).isEqualTo("re: " + TEXT);
        assertThat(answer.getStringProperty("number")).isEqualTo("7");
    }

    @ParameterizedTest
    @ValueSource(strings = {"amqp", "tls", "auto", "ws"})
    void largeMessageCrossesEachKindOfPort(String port) throws Exception {
        assumeTrue(HAS_WEB_SOCKET || !port.equals("ws"), "this Classic has no WebSocket module");
        String url = switch (port) {
            case "tls" -> "amqps://localhost:%d?transport.trustAll=true&transport.verifyHost=false";
            case "ws" -> "amqpws://127.0.0.1:%d";
            case "auto" -> "amqp://127.0.0.1:%d?amqp.maxFrameSize=4096";
            default -> "amqp://127.0.0.1:%d";
        };
        Session qpid = connection(url.formatted(broker.port(port))).createSession();
        byte[] body = new byte[5 << 20];
        new Random(1).nextBytes(body);
        BytesMessage sent = qpid.createBytesMessage();
        sent.writeBytes(body);
        qpid.createProducer(qpid.createQueue(name)).send(sent);
        assertThat(bytesOf(next(qpid.createConsumer(qpid.createQueue(name))))).isEqualTo(body);
    }

    @Test
    void creditIsRenewedInBothDirections() throws Exception {
        List<String> texts = IntStream.range(0, 5000).mapToObj(String::valueOf).toList();
        Session qpid = qpid();
        MessageProducer producer = qpid.createProducer(qpid.createQueue(name));
        producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        for (String text : texts) {
            producer.send(qpid.createTextMessage(text));
        }
        assertThat(take(qpid.createConsumer(qpid.createQueue(name)), texts.size())).isEqualTo(texts);
    }

    @Test
    void consumerWithoutPrefetchDrainsItsCredit() throws Exception {
        Session qpid = qpid(AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=0");
        MessageConsumer consumer = qpid.createConsumer(qpid.createQueue(name));
        assertThat(consumer.receiveNoWait()).isNull();
        assertThat(consumer.receive(50)).isNull();
        Client java = java();
        java.send(queue, "1", "2");
        assertThat(textOf(next(consumer))).isEqualTo("1");
        java.consume(queue).expectOnly("2");
    }

    @Test
    void browserSeesAllAndConsumesNothing() throws Exception {
        Client java = java();
        java.send(queue, "1", "2", "3");
        Session qpid = qpid(AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=2");
        @SuppressWarnings("unchecked")
        Enumeration<Message> all = qpid.createBrowser(qpid.createQueue(name)).getEnumeration();
        assertThat(Collections.list(all)).map(Inbox::textOf).containsExactly("1", "2", "3");
        java.expectQueued(queue, "1", "2", "3");
    }

    @Test
    void transactionsCommitAndRollBack() throws Exception {
        Client java = java();
        java.send(queue, "1", "2");
        Session qpid = qpid(SESSION_TRANSACTED);
        MessageConsumer consumer = qpid.createConsumer(qpid.createQueue(name));
        MessageProducer producer = qpid.createProducer(qpid.createQueue(out.getQueueName()));
        assertThat(take(consumer, 2)).containsExactly("1", "2");
        producer.send(qpid.createTextMessage("dropped"));
        qpid.rollback();

        Message again = next(consumer);
        assertThat(textOf(again)).isEqualTo("1");
        assertThat(again.getIntProperty("JMSXDeliveryCount")).isEqualTo(2);
        producer.send(qpid.createTextMessage("kept"));
        assertThat(java.browse(out)).isEmpty();
        qpid.commit();
        qpid.close();
        java.expectQueued(out, "kept");
        java.expectQueued(queue, "2");
    }

    @Test
    void unacknowledgedMessageReturns() throws Exception {
        Client java = java();
        java.send(queue, "1", "2");
        Session qpid = qpid(CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = qpid.createConsumer(qpid.createQueue(name));
        next(consumer).acknowledge();
        next(consumer);
        qpid.close();
        java.consume(queue).expectOnly("2");
    }

    @Test
    void messageBeyondItsRedeliveriesIsDeadLettered() throws Exception {
        Session qpid = qpid(SESSION_TRANSACTED, "jms.redeliveryPolicy.maxRedeliveries=1");
        Message sent = qpid.createTextMessage(name);
        Session other = qpid();
        other.createProducer(other.createQueue(name)).send(sent);
        MessageConsumer consumer = qpid.createConsumer(qpid.createQueue(name));
        for (int i = 0; i < 2; i++) {
            next(consumer);
            qpid.rollback();
        }
        Client java = java();
        Wait.eventually(() -> {
            assertThat(consumer.receiveNoWait()).isNull(); // which is when the client gives up on it
            assertThat(java.browse(new ActiveMQQueue("ActiveMQ.DLQ"))).contains(name);
        });
    }

    @Test
    void replyReachesATemporaryQueueFromAnAnonymousProducer() throws Exception {
        Session qpid = qpid();
        TemporaryQueue replies = qpid.createTemporaryQueue();
        MessageConsumer consumer = qpid.createConsumer(replies);
        Message request = qpid.createTextMessage("ping");
        request.setJMSReplyTo(replies);
        qpid.createProducer(null).send(qpid.createQueue(name), request);

        Client java = java();
        Destination replyTo = java.consume(queue).expect("ping").getJMSReplyTo();
        java.awaitNewsOf(replyTo).send(replyTo, "pong");
        assertThat(textOf(next(consumer))).isEqualTo("pong");
        consumer.close();
        replies.delete();
        Wait.eventually(() -> assertThat(java.connection.isDeleted((ActiveMQDestination) replyTo)).isTrue());
    }

    @Test
    void qpidRepliesToAnOpenWireTemporaryTopic() throws Exception {
        Client java = java();
        Message request = java.session.createTextMessage("ping");
        request.setJMSReplyTo(java.session.createTemporaryTopic());
        Inbox replies = java.consume(request.getJMSReplyTo());
        java.send(queue, request);
        Session qpid = qpid();
        qpid.createProducer(next(qpid.createConsumer(qpid.createQueue(name))).getJMSReplyTo()).send(qpid.createTextMessage("pong"));
        replies.expect("pong");
    }

    @Test
    void noLocalSubscriberHearsOnlyOthers() throws Exception {
        Session qpid = qpid();
        MessageConsumer consumer = qpid.createConsumer(qpid.createTopic(name), null, true);
        qpid.createProducer(qpid.createTopic(name)).send(qpid.createTextMessage("own"));
        java().send(topic, "other");
        assertThat(textOf(next(consumer))).isEqualTo("other");
    }

    @Test
    void durableSubscriptionCollectsUntilItIsDeleted() throws Exception {
        Session qpid = qpid(AUTO_ACKNOWLEDGE, "jms.clientID=" + name);
        qpid.createDurableConsumer(qpid.createTopic(name), "sub").close();
        java().send(topic, "kept");
        MessageConsumer consumer = qpid.createDurableConsumer(qpid.createTopic(name), "sub");
        assertThat(textOf(next(consumer))).isEqualTo("kept");
        consumer.close();
        qpid.unsubscribe("sub");
        Wait.eventually(() -> assertThatThrownBy(() -> qpid.unsubscribe("sub")).isInstanceOf(InvalidDestinationException.class));
    }

    @ParameterizedTest
    @ValueSource(strings = {"durable", "volatile", "durable with a client id", "volatile with a client id"})
    @Differs("Classic has no shared subscriptions")
    void sharedSubscriptionDividesItsMessages(String kind) throws Exception {
        boolean durable = kind.startsWith("durable");
        Session first = kind.endsWith("id") ? qpid(AUTO_ACKNOWLEDGE, "jms.clientID=" + name) : qpid();
        Session second = kind.endsWith("id") ? first : qpid();
        var consumers = new ArrayList<MessageConsumer>();
        for (Session session : List.of(first, second)) {
            Topic shared = session.createTopic(name);
            consumers.add(durable ? session.createSharedDurableConsumer(shared, name) : session.createSharedConsumer(shared, name));
            assertThat(consumers.get(consumers.size() - 1).receiveNoWait()).isNull();
            session.createProducer(null).close(); // a round trip, after which the broker has its credit
        }
        Client java = java();
        java.send(topic, "1", "2", "3", "4");
        var got = new ArrayList<>(take(consumers.get(0), 1));
        consumers.get(0).close(); // with a message that it has not taken
        got.addAll(take(consumers.get(1), 3));
        assertThat(got).containsExactlyInAnyOrder("1", "2", "3", "4");
        if (durable) {
            assertThatThrownBy(() -> first.unsubscribe(name)).isInstanceOf(JMSException.class);
        }
        consumers.get(1).close();

        java.send(topic, "while away");
        Topic shared = first.createTopic(name);
        MessageConsumer back = durable ? first.createSharedDurableConsumer(shared, name) : first.createSharedConsumer(shared, name);
        java.send(topic, "later");
        assertThat(textOf(next(back))).isEqualTo(durable ? "while away" : "later");
        back.close();
        if (durable) {
            first.unsubscribe(name);
            assertThatThrownBy(() -> first.unsubscribe(name)).isInstanceOf(InvalidDestinationException.class);
        }
    }

    @Test
    void deliveryDelayIsKept() throws Exception {
        Session qpid = qpid();
        MessageConsumer consumer = qpid.createConsumer(qpid.createQueue(name));
        MessageProducer producer = qpid.createProducer(qpid.createQueue(name));
        producer.setDeliveryDelay(1500);
        Message sent = qpid.createTextMessage("late");
        producer.send(sent);
        Message got = next(consumer);
        assertThat(System.currentTimeMillis()).isGreaterThanOrEqualTo(sent.getJMSDeliveryTime() - 1000); // Classic rounds it down
        assertThat(got.getJMSDeliveryTime()).isEqualTo(sent.getJMSDeliveryTime());
    }

    @Test
    void refusalsBecomeTheirJmsExceptions() throws Exception {
        assertThatThrownBy(() -> qpid(AUTO_ACKNOWLEDGE, "jms.username=ann", "jms.password=guess")).isInstanceOf(JMSSecurityException.class);
        Session qpid = qpid(AUTO_ACKNOWLEDGE, "jms.clientID=" + name);
        assertThatThrownBy(() -> qpid(AUTO_ACKNOWLEDGE, "jms.clientID=" + name)).isInstanceOf(InvalidClientIDException.class);
        Queue shut = qpid.createQueue("shut");
        assertThatThrownBy(() -> qpid.createProducer(shut)).isInstanceOf(JMSSecurityException.class);
        assertThatThrownBy(() -> qpid.createConsumer(shut)).isInstanceOf(JMSSecurityException.class);
        assertThatThrownBy(() -> qpid.createProducer(null).send(shut, qpid.createMessage())).isInstanceOf(JMSSecurityException.class);
        qpid.createProducer(qpid.createQueue(name)).send(qpid.createMessage()); // the connection has survived
    }

    @Test
    void connectorWithoutTransformerGivesOpenWireTheEncodedMessage() throws Exception {
        Session qpid = connection("amqp://127.0.0.1:" + broker.port("native")).createSession();
        MessageProducer producer = qpid.createProducer(qpid.createQueue(name));
        producer.send(qpid.createTextMessage("first"));
        producer.send(qpid.createTextMessage("second"));
        MessageConsumer consumer = qpid.createConsumer(qpid.createQueue(name));
        assertThat(textOf(next(consumer))).isEqualTo("first");
        qpid.close();
        Message encoded = java().consume(queue).next();
        assertThat(encoded.getBooleanProperty("JMS_AMQP_NATIVE")).isTrue();
        assertThat(new String(bytesOf(encoded), UTF_8)).contains("x-opt-jms-msg-type").endsWith("second");
    }

    @Test
    void protonTalksToOpenWire() throws Exception {
        Client java = java();
        MapMessage map = java.session.createMapMessage();
        map.setInt("count", 3);
        map.setJMSCorrelationID("AMQP_ULONG:42");
        map.setStringProperty("word", "é€");
        java.send(queue, map);
        python("talks_to_openwire");

        Inbox inbox = java.consume(out);
        Message text = inbox.expect(TEXT);
        assertThat(text.getJMSMessageID()).isEqualTo("ID:AMQP_UUID:00000000-0000-0000-0000-000000000001");
        assertThat(text.getJMSCorrelationID()).isEqualTo("AMQP_BINARY:00FF");
        assertThat(text.getJMSType()).isEqualTo("kind");
        assertThat(text.getJMSReplyTo()).isEqualTo(new ActiveMQTopic("answers"));
        assertThat(text.getObjectProperty("small")).isEqualTo((short) 200);
        assertThat(text.getObjectProperty("symbol")).isEqualTo("s");
        assertThat(text.getStringProperty("JMS_AMQP_MA_x-opt-note")).isEqualTo("n");
        assertThat(inbox.expect("{}").getStringProperty("JMS_AMQP_ContentType")).isEqualTo("application/json");
        assertThat(bytesOf(inbox.next())).isEqualTo(BYTES);
        assertThat(inbox.next().getBooleanProperty("JMS_AMQP_NATIVE")).as("a body that JMS has no form for").isTrue();
    }

    @ParameterizedTest
    @ValueSource(strings = {"talks_to_stomp", "gives_every_outcome", "skips_sasl", "gets_a_dynamic_address", "drains", "hears_heartbeats", "transacts"})
    void proton(String role) throws Exception {
        python(role);
    }

    @ParameterizedTest
    @ValueSource(strings = {"gets_all_unchanged", "names_a_topic_by_capability", "cannot_forge"})
    @Differs("Classic changes the types in a message, ignores a terminus's capabilities, and passes a sender's JMSXUserID property on")
    void protonBeyondClassic(String role) throws Exception {
        python(role);
    }

    private Connection connection(String url) throws JMSException {
        Connection connection = new JmsConnectionFactory(url).createConnection();
        resources.push(connection);
        connection.start();
        return connection;
    }

    private Session qpid() throws JMSException {
        return qpid(AUTO_ACKNOWLEDGE);
    }

    private Session qpid(int mode, String... options) throws JMSException {
        return connection("amqp://127.0.0.1:" + broker.port("amqp") + (options.length == 0 ? "" : "?") + String.join("&", options)).createSession(mode);
    }

    private Client java(String... options) throws JMSException {
        var client = new Client(broker.url(), AUTO_ACKNOWLEDGE, options);
        resources.push(client);
        return client;
    }

    /** Plays one role of client.py to its end. */
    private void python(String role) throws Exception {
        Path log = Files.createTempFile(broker.home(), role, ".log");
        var builder = new ProcessBuilder("/usr/bin/python3", Product.INTEROP_DIR.resolve("amqp/client.py").toString(),
                role, String.valueOf(broker.port("amqp")), String.valueOf(broker.port("stomp")), name);
        builder.environment().put("PYTHONPATH", Product.INTEROP_DIR.resolve("../.tools/stomp/python").toString());
        Process process = builder.redirectErrorStream(true).redirectOutput(log.toFile()).start();
        resources.push(process::destroyForcibly);
        boolean ended = process.waitFor(2 * Wait.PATIENCE.toSeconds(), TimeUnit.SECONDS);
        assertThat(ended && process.exitValue() == 0).as("%s succeeds:%n%s", role, Files.readString(log)).isTrue();
    }

    private static Message next(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(Wait.PATIENCE.toMillis());
        assertThat(message).as("a message").isNotNull();
        return message;
    }

    private static List<String> take(MessageConsumer consumer, int count) throws JMSException {
        var texts = new ArrayList<String>();
        while (texts.size() < count) {
            texts.add(textOf(next(consumer)));
        }
        return texts;
    }

    private static byte[] bytesOf(Message message) throws JMSException {
        var bytes = new byte[(int) ((BytesMessage) message).getBodyLength()];
        ((BytesMessage) message).readBytes(bytes);
        return bytes;
    }
}
