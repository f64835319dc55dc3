package amqd.interop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.Product;
import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.UUID;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** stomp.py and @stomp/stompjs talk to Java clients. Their halves of each test are in {@code interop/stomp}. */
class StompTest {
    /** Classic 5.18 garbles what lies beyond 16 bits. */
    private static final String TEXT = "é€ 漢字\r\n\n\ttwo: \\n" + (Product.UNDER_TEST == Product.CLASSIC5 ? "" : " 😀");

    private static final String AWKWARD = "a:b\nc\\d";
    private static final boolean HAS_WEB_SOCKETS = Product.UNDER_TEST != Product.CLASSIC;
    private static final byte[] EVERY_BYTE = new byte[256];
    private static Broker broker;

    private final Deque<AutoCloseable> resources = new ArrayDeque<>();
    private final String name = "stomp." + UUID.randomUUID();
    private final ActiveMQQueue queue = new ActiveMQQueue(name);
    private final ActiveMQQueue out = new ActiveMQQueue(name + ".out");
    private final ActiveMQTopic topic = new ActiveMQTopic(name);

    @BeforeAll
    static void start() throws IOException {
        for (int i = 0; i < EVERY_BYTE.length; i++) {
            EVERY_BYTE[i] = (byte) i;
        }
        broker = new Broker("stomp").with("keys", Logins.KEYS);
        broker.with("webSockets", HAS_WEB_SOCKETS ? connector("ws") + connector("wss") : "").start();
    }

    private static String connector(String scheme) {
        return "<transportConnector name='%1$s' uri='%1$s://127.0.0.1:%2$d'/>".formatted(scheme, broker.port(scheme));
    }

    @AfterAll
    static void stop() {
        broker.close();
    }

    @AfterEach
    void closeResources() throws Exception {
        for (AutoCloseable resource : resources) {
            resource.close();
        }
    }

    @ParameterizedTest
    @CsvSource({"1.0, stomp", "1.1, auto", "1.2, tls"})
    void pythonReceivesWhatJavaSent(String version, String port) throws Exception {
        for (Client java : new Client[] {java(), java("jms.useCompression=true")}) {
            Message text = java.session.createTextMessage(TEXT);
            text.setJMSType("kind");
            text.setJMSCorrelationID("c-1");
            text.setBooleanProperty("b", true);
            text.setByteProperty("y", (byte) -3);
            text.setShortProperty("s", (short) 2);
            text.setIntProperty("i", 1);
            text.setLongProperty("l", (1L << 60) + 1);
            text.setFloatProperty("f", 0.1f);
            text.setDoubleProperty("d", 1e21);
            text.setStringProperty("word", "é€");
            if (!version.equals("1.0")) {
                text.setStringProperty("awkward", AWKWARD);
            }
            java.send(queue, text);
            java.send(queue, everyByte(java));
        }
        python("receive", version, port, queue).finish();
    }

    @ParameterizedTest
    @CsvSource({"1.0, tls", "1.1, stomp", "1.2, auto"})
    void javaReceivesWhatPythonSent(String version, String port) throws Exception {
        python("send", version, port, queue).finish();

        Inbox inbox = java().consume(queue);
        Message text = inbox.expect(TEXT);
        assertThat(text.getJMSDeliveryMode()).isEqualTo(DeliveryMode.PERSISTENT);
        assertThat(text.getJMSPriority()).isEqualTo(7);
        assertThat(text.getJMSType()).isEqualTo("kind");
        assertThat(text.getJMSExpiration()).isEqualTo(99999999999999L);
        assertThat(text.getJMSCorrelationID()).isEqualTo("c-1");
        assertThat(text.getJMSReplyTo()).isEqualTo(new ActiveMQTopic("answers"));
        assertThat(text.getStringProperty("JMSXGroupID")).isEqualTo("g");
        assertThat(text.getStringProperty("word")).isEqualTo("é€");
        assertThat(text.getIntProperty("count")).isEqualTo(12);
        assertThat(text.getStringProperty("awkward")).isEqualTo(version.equals("1.0") ? null : AWKWARD);
        assertThat(bytesOf(inbox.next())).isEqualTo(EVERY_BYTE);
        assertThat(inbox.expect("counted").getJMSDeliveryMode()).isEqualTo(DeliveryMode.NON_PERSISTENT);
    }

    @Test
    void javaAnswersOnPythonsTemporaryQueue() throws Exception {
        Client java = java();
        StompScript asking = python("ask", queue);
        java.send(java.consume(queue).expect("ping").getJMSReplyTo(), "pong");
        asking.finish();
    }

    @Test
    void pythonAnswersOnJavasTemporaryQueue() throws Exception {
        Client java = java();
        var answers = java.session.createTemporaryQueue();
        java.send(queue, Draft.text("ping").replyTo(answers));
        python("answer", queue).finish();
        java.consume(answers).expect("pong");
    }

    @ParameterizedTest
    @CsvSource({"1.1", "1.2"})
    void pythonSelectsAcknowledgesAndCommits(String version) throws Exception {
        Client java = java();
        java.send(queue, Draft.text("small").with("size", "9"));
        java.send(queue, Draft.text("done").with("size", "10"));
        Message bad = java.send(queue, Draft.text("bad").with("size", 10));
        java.send(queue, Draft.text("unfinished").with("size", 10));
        python("work", version, "stomp", queue).finish();

        java.consume(out).expectOnly("committed");
        deadLetter(java, bad).expect("bad");
        java.expectQueued(queue, "small", "unfinished");
    }

    @Test
    void pythonBrowsesPastItsPrefetch() throws Exception {
        Client java = java("jms.useAsyncSend=true");
        for (int i = 0; i < 600; i++) {
            java.send(queue, Draft.text(String.valueOf(i)).nonPersistent());
        }
        java.sync();
        python("browse", queue).finish();
        java.consume(queue).expect("0");
    }

    @Test
    void pythonsDurableSubscriptionKeepsJavasMessages() throws Exception {
        python("enrol", topic).finish();
        java().send(topic, "missed");
        python("catch_up", topic).finish();
    }

    @Test
    void mapsCrossAsJson() throws Exception {
        Client java = java();
        MapMessage map = java.session.createMapMessage();
        map.setString("name", "Ann");
        map.setInt("count", 3);
        map.setBytes("raw", new byte[] {1, 2});
        java.send(queue, map);
        python("maps", queue).finish();

        Message answer = java.consume(out).next();
        assertThat(answer.getStringProperty("transformation-error")).isNull();
        var back = (MapMessage) answer;
        assertThat(back.getObject("name")).isEqualTo("Ann");
        assertThat(back.getObject("count")).isEqualTo(3);
    }

    @Test
    void pythonHearsOfASlowJavaConsumer() throws Exception {
        StompScript watching = python("watch", topic);
        watching.awaitReady();
        Client java = java();
        java.consume(new ActiveMQTopic(name + "?consumer.prefetchSize=2"));
        for (int i = 0; i < 10; i++) {
            java.send(topic, "unread");
        }
        watching.finish();
    }

    @Test
    void pythonHearsHeartBeats() throws Exception {
        python("listen_for_heart_beats", queue).finish();
    }

    @ParameterizedTest
    @CsvSource({"ws", "wss"})
    void javaScriptWorksOverWebSocket(String port) throws Exception {
        Client java = java();
        java.send(queue, Draft.text(TEXT).with("count", 12).with("awkward", AWKWARD));
        Message bad = java.send(queue, Draft.text("bad"));
        javaScript("echo", "1.2", port).finish();

        Inbox inbox = java.consume(out);
        assertThat(inbox.expect(TEXT).getStringProperty("awkward")).isEqualTo(AWKWARD);
        assertThat(bytesOf(inbox.next())).isEqualTo("counted".getBytes(UTF_8));
        deadLetter(java, bad).expect("bad");
        java.expectQueued(queue);
    }

    @Test
    @Differs("Classic sends only text messages over WebSocket, and ignores binary ones")
    void bytesCrossAWebSocket() throws Exception {
        Client java = java();
        java.send(queue, everyByte(java));
        javaScript("echoBytes", "1.1", "ws").finish();
        assertThat(bytesOf(java.consume(out).next())).isEqualTo(EVERY_BYTE);
    }

    @Test
    @Differs("Classic lets any site's pages connect")
    void anotherSitesPageIsRefused() throws Exception {
        javaScript("comeFromAnotherSite", "1.2", "ws").finish();
    }

    private Client java(String... options) throws JMSException {
        var client = new Client(broker.url(), Session.AUTO_ACKNOWLEDGE, options);
        resources.push(client);
        return client;
    }

    private StompScript python(String role, ActiveMQDestination destination) throws IOException {
        return python(role, "1.2", "stomp", destination);
    }

    private StompScript python(String role, String version, String port, ActiveMQDestination destination) throws IOException {
        return script("client.py", role, version, port.equals("tls") ? "ssl" : "tcp", port, destination);
    }

    private StompScript javaScript(String role, String version, String port) throws IOException {
        assumeTrue(HAS_WEB_SOCKETS, "this Classic has no WebSocket module; BROKER=classic5 has");
        return script("client.cjs", role, version, port, port, queue);
    }

    private StompScript script(String file, String role, String version, String scheme, String port, ActiveMQDestination destination)
            throws IOException {
        var script = new StompScript(file, role, version, scheme + "://127.0.0.1:" + broker.port(port), destination, TEXT);
        resources.push(script);
        return script;
    }

    private static Inbox deadLetter(Client java, Message sent) throws JMSException {
        return java.consume(new ActiveMQQueue("ActiveMQ.DLQ"), "JMSMessageID = '" + sent.getJMSMessageID() + "'");
    }

    private static Message everyByte(Client java) throws JMSException {
        BytesMessage message = java.session.createBytesMessage();
        message.writeBytes(EVERY_BYTE);
        return message;
    }

    private static byte[] bytesOf(Message message) throws JMSException {
        var bytes = new byte[(int) ((BytesMessage) message).getBodyLength()];
        ((BytesMessage) message).readBytes(bytes);
        return bytes;
    }
}
