package amqd.interop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.Product;
import amqd.interop.harness.Wait;
import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.SSLContext;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.eclipse.paho.client.mqttv3.MqttException;
import org.eclipse.paho.mqttv5.client.IMqttToken;
import org.eclipse.paho.mqttv5.client.MqttCallback;
import org.eclipse.paho.mqttv5.client.MqttClient;
import org.eclipse.paho.mqttv5.client.MqttConnectionOptions;
import org.eclipse.paho.mqttv5.client.MqttDisconnectResponse;
import org.eclipse.paho.mqttv5.client.persist.MemoryPersistence;
import org.eclipse.paho.mqttv5.common.MqttMessage;
import org.eclipse.paho.mqttv5.common.packet.MqttProperties;
import org.eclipse.paho.mqttv5.common.packet.UserProperty;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Paho's clients of versions 3 and 5, and mosquitto's, talk to each other, and to OpenWire and STOMP clients. */
class MqttTest {
    private static final String TEXT = "é€ 漢字 😀";
    private static final String NO_VERSION_5 = "Classic does not speak MQTT 5";
    private static final boolean HAS_WEB_SOCKET = Product.UNDER_TEST == Product.AMQD;
    private static Broker broker;

    private final Deque<AutoCloseable> resources = new ArrayDeque<>();
    private final String id = UUID.randomUUID().toString().substring(0, 8);
    private final String name = "mqtt/" + id;
    private final ActiveMQTopic topic = new ActiveMQTopic("mqtt." + id);

    @BeforeAll
    static void start() throws IOException {
        assumeTrue(Product.UNDER_TEST != Product.CLASSIC5, "this Classic has no MQTT module; BROKER=classic has");
        broker = new Broker("mqtt").with("keys", Logins.KEYS);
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
    @CsvSource({"3, mqtt", "4, tls", "4, auto", "3, ws", "4, ws"})
    void pahoAndJavaHearEachOther(int version, String port) throws Exception {
        assumeTrue(HAS_WEB_SOCKET || !port.equals("ws"), "this Classic has no WebSocket module");
        MqttPaho paho = paho(port, "c");
        paho.options.setMqttVersion(version);
        paho.connect().subscribe(name + "/+", 2);
        Inbox inbox = java().consume(topic);
        for (int qos = 0; qos <= 2; qos++) {
            paho.publish(name, TEXT, qos);
            Message message = inbox.next();
            assertThat(textOf(message)).isEqualTo(TEXT);
            assertThat(message.getObjectProperty("ActiveMQ.MQTT.QoS")).isEqualTo(qos);
            assertThat(message.getJMSDeliveryMode()).isEqualTo(qos == 0 ? DeliveryMode.NON_PERSISTENT : DeliveryMode.PERSISTENT);
            assertThat(message.getJMSPriority()).isEqualTo(4);
        }

        Client java = java("jms.useCompression=true");
        var below = new ActiveMQTopic(topic.getPhysicalName() + ".x");
        MapMessage map = java.session.createMapMessage();
        map.setInt("a", 1);
        map.setString("b", "two");
        java.send(below, map);
        assertThat(paho.next().text()).isEqualTo("{a=1, b=two}");
        java.send(below, Draft.text(TEXT).nonPersistent());
        paho.expect(name + "/x " + TEXT + " 1");
    }

    @Test
    void pahoAndStompHearEachOther() throws Exception {
        MqttPaho paho = paho("c").connect().subscribe(name + "/in", 0);
        LineProcess stomp = stomp();
        paho.publish(name, "to stomp", 1);
        assertThat(stomp.next()).contains("\"body\": \"to stomp\"", "\"ActiveMQ.MQTT.QoS\": \"1\"");
        stompSend(stomp, "from stomp", "");
        paho.expect(name + "/in from stomp 0");
    }

    @ParameterizedTest
    @ValueSource(strings = {"31", "311", "5"})
    void mosquittoAndJavaAndStompHearEachOther(String version) throws Exception {
        assumeTrue(!version.equals("5") || Product.UNDER_TEST == Product.AMQD, NO_VERSION_5);
        Client java = java();
        Inbox inbox = java.consume(topic);
        LineProcess stomp = stomp();
        mosquitto("pub", "-V", version, "-q", "2", "-t", name, "-m", "from mosquitto").finish();
        assertThat(textOf(inbox.next())).isEqualTo("from mosquitto");
        assertThat(stomp.next()).contains("\"body\": \"from mosquitto\"");

        // The retained message shows when it has subscribed.
        mosquitto("pub", "-V", version, "-q", "1", "-t", name + "/in", "-m", "ready", "-r").finish();
        LineProcess sub = mosquitto("sub", "-V", version, "-q", "1", "-t", name + "/in/#", "-F", "%t %p %r", "-C", "3");
        assertThat(sub.next()).isEqualTo(name + "/in ready 1");
        java.send(new ActiveMQTopic(topic.getPhysicalName() + ".in.java"), "from java");
        assertThat(sub.next()).isEqualTo(name + "/in/java from java 0");
        stompSend(stomp, "from stomp", "");
        assertThat(sub.next()).isEqualTo(name + "/in from stomp 0");
        sub.finish();
    }

    @Test
    void charactersChangePlaces() throws Exception {
        MqttPaho paho = paho("c").connect().subscribe(name + "/#", 1);
        Inbox inbox = java().consume(new ActiveMQTopic(topic.getPhysicalName() + ".>"));
        paho.publish(name + "/v1.2/a*/b>", "m", 1);
        assertThat(inbox.next().getJMSDestination()).isEqualTo(new ActiveMQTopic(topic.getPhysicalName() + ".v1/2.a+.b#"));
        paho.expect(name + "/v1.2/a*/b> m 1");
    }

    @Test
    void storedSessionIsADurableSubscription() throws Exception {
        paho("c").stored().connect().subscribe(name, 2).leave();
        MqttPaho publisher = paho("p").connect();
        publisher.publish(name, "first", 2);
        MqttPaho back = paho("c").stored().connect();
        back.expect(name + " first 2");
        back.subscribe(name + "/other", 0); // which Paho sends behind its PUBREC
        back.leave();

        publisher.publish(name, "second", 2);
        Inbox inbox = java("jms.clientID=c" + id).subscribe(topic, "EXACTLY_ONCE:" + name);
        inbox.nextMatching(message -> new String(message.getContent().getData(), UTF_8).contains("second"));
    }

    @Test
    void cleanSessionDiscardsTheStoredOne() throws Exception {
        paho("c").stored().connect().subscribe(name, 1).leave();
        MqttPaho publisher = paho("p").connect();
        publisher.publish(name, "discarded", 1);
        paho("c").connect().subscribe(name + "/other", 0).leave();
        MqttPaho anew = paho("c").stored().connect().subscribe(name, 1);
        publisher.publish(name, "new", 1);
        anew.expect(name + " new 1");
    }

    @Test
    void retainedMessageIsSharedWithJava() throws Exception {
        MqttPaho publisher = paho("p").connect();
        publisher.retain(name, "old");
        publisher.retain(name, "kept");
        paho("c").connect().subscribe(name + "/#", 1).expect(name + " kept 1 retained");
        Message retained = java().consume(new ActiveMQTopic(topic.getPhysicalName() + "?consumer.retroactive=true")).next();
        assertThat(textOf(retained)).isEqualTo("kept");
        assertThat(retained.getBooleanProperty("ActiveMQ.Retained")).isTrue();

        publisher.retain(name, "");
        MqttPaho late = paho("late").connect().subscribe(name, 1);
        publisher.retain(name, "live");
        late.expect(name + " live 1");
    }

    @Test
    void willIsPublishedOnlyForAClientThatIsLost() throws Exception {
        Inbox inbox = java().consume(topic);
        MqttPaho polite = paho("polite");
        polite.options.setWill(name, "polite".getBytes(UTF_8), 1, false);
        polite.connect().leave();
        MqttPaho lost = paho("lost");
        lost.options.setWill(name, "lost".getBytes(UTF_8), 1, false);
        lost.connect().drop();
        assertThat(textOf(inbox.next())).isEqualTo("lost");
    }

    @ParameterizedTest
    @ValueSource(strings = {"mqtt", "auto"})
    void newConnectionTakesOver(String port) throws Exception {
        MqttPaho old = paho(port, "c").connect();
        paho(port, "c").connect().publish(name, "m", 1);
        old.expectLoss();
    }

    @Test
    void loginAndRightsApply() throws Exception {
        assertThatThrownBy(() -> paho("c").as("ann", "guess").connect())
                .isInstanceOfSatisfying(MqttException.class, e -> assertThat(e.getReasonCode()).isEqualTo(5));
        assertThat(paho("guest").connect().trySubscribe("staff/" + id, 1)).isEqualTo(0x80);
        paho("ann").as("ann", "secret").connect().subscribe("staff/" + id, 1);
    }

    @Test
    void virtualTopicFeedsItsQueues() throws Exception {
        Inbox inbox = java().consume(new ActiveMQQueue("Consumer.A.VirtualTopic." + id));
        paho("p").connect().publish("VirtualTopic/" + id, "m", 1);
        assertThat(textOf(inbox.next())).isEqualTo("m");
    }

    @Test
    void virtualTopicStrategyKeepsASubscriptionInAQueue() throws Exception {
        paho("virtual", "c").stored().connect().subscribe(name + "/#", 1).leave();
        paho("virtual", "p").connect().publish(name + "/x", "m", 1);
        var queue = new ActiveMQQueue("Consumer.c" + id + ":AT_LEAST_ONCE.VirtualTopic.mqtt." + id + ".>");
        assertThat(java().browseMessages(queue, null)).hasSize(1);
        paho("virtual", "c").stored().connect().expect(name + "/x m 1");
    }

    @Test
    @Differs("Classic never sets the flag")
    void resumedSessionIsSaidToBePresent() throws Exception {
        paho("c").stored().connect().subscribe(name, 1).leave();
        assertThat(paho("c").stored().connect().sessionPresent).isTrue();
    }

    @Test
    @Differs("Classic forgets it")
    void storedSessionKeepsASubscriptionAtQos0() throws Exception {
        paho("c").stored().connect().subscribe(name, 0).leave();
        MqttPaho back = paho("c").stored().connect().subscribe(name + "/end", 0);
        back.publish(name, "m", 1);
        back.publish(name + "/end", "m", 1);
        back.expect(name + " m 0");
    }

    @Test
    @Differs("Classic delivers it at QoS 0")
    void persistentJavaMessageIsAcknowledged() throws Exception {
        MqttPaho paho = paho("c").connect().subscribe(name, 2);
        java().send(topic, "m");
        paho.expect(name + " m 1");
    }

    @ParameterizedTest
    @ValueSource(strings = {"/a,mqtt/b", "/why?x"})
    @Differs("Classic makes a list of the name, or fails at the question mark")
    void commaAndQuestionMarkArePartOfTheName(String level) throws Exception {
        MqttPaho paho = paho("c").connect().subscribe(name + "/#", 1);
        paho.publish(name + level, "m", 1);
        paho.expect(name + level + " m 1");
    }

    @Test
    @Differs("Classic sends them")
    void everythingIncludesNoAdvisory() throws Exception {
        MqttPaho paho = paho("c").as("ann", "secret").connect().subscribe("#", 0);
        java().consume(topic);
        paho.publish(name, "end", 1);
        for (MqttPaho.Arrival arrival; !(arrival = paho.next()).topic().equals(name); ) {
            assertThat(arrival.topic()).doesNotStartWith("ActiveMQ");
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"staff/x", "$SYS/x"})
    @Differs("Classic acknowledges it, and drops it")
    void refusedMessageIsNotAcknowledged(String refused) throws Exception {
        MqttPaho paho = paho("c").connect();
        assertThatThrownBy(() -> paho.publish(refused, "m", 1)).isInstanceOf(MqttException.class);
    }

    @Test
    @Differs("Classic lets any user have it")
    void sessionBelongsToItsUser() throws Exception {
        paho("c").as("ann", "secret").stored().connect().subscribe(name, 1).leave();
        assertThatThrownBy(() -> paho("c").stored().connect()).isInstanceOf(MqttException.class);
    }

    @Test
    @Differs("Classic finds out only when the will is due")
    void forbiddenWillIsRefusedAtOnce() throws Exception {
        MqttPaho paho = paho("c");
        paho.options.setWill("staff/x", new byte[1], 1, false);
        assertThatThrownBy(paho::connect).isInstanceOf(MqttException.class);
    }

    @Test
    @Differs(NO_VERSION_5)
    void paho5AnswersAJavaRequestAndAsksOneItself() throws Exception {
        Paho5 paho = new Paho5("c").subscribe(name);
        Client java = java();
        Destination replies = java.session.createTemporaryQueue();
        Message request = java.session.createTextMessage(TEXT);
        request.setJMSReplyTo(replies);
        request.setJMSCorrelationID("c-1");
        request.setIntProperty("n", 7);
        java.send(topic, request);
        MqttMessage asked = paho.next();
        assertThat(new String(asked.getPayload(), UTF_8)).isEqualTo(TEXT);
        assertThat(asked.getProperties().getUserProperties()).containsExactly(new UserProperty("n", "7"));
        var answer = new MqttProperties();
        answer.setCorrelationData(asked.getProperties().getCorrelationData());
        answer.setPayloadFormat(true);
        paho.publish(asked.getProperties().getResponseTopic(), TEXT, answer);
        assertThat(java.consume(replies).expect(TEXT).getJMSCorrelationID()).isEqualTo("c-1");

        Inbox red = java.consume(new ActiveMQTopic(topic.getPhysicalName() + ".ask"), "colour = 'red'");
        byte[] correlation = {-1, 0, 1};
        for (String colour : List.of("blue", "red")) {
            var question = new MqttProperties();
            question.setUserProperties(List.of(new UserProperty("colour", colour)));
            question.setResponseTopic(name);
            question.setCorrelationData(correlation);
            question.setMessageExpiryInterval(3600L);
            paho.publish(name + "/ask", colour, question);
        }
        Message question = red.next();
        assertThat(textOf(question)).isEqualTo("red");
        assertThat(question.getJMSExpiration() - question.getJMSTimestamp()).isEqualTo(3_600_000);
        Message reply = java.session.createTextMessage("yes");
        reply.setJMSCorrelationID(question.getJMSCorrelationID());
        java.send(question.getJMSReplyTo(), reply);
        assertThat(paho.next().getProperties().getCorrelationData()).isEqualTo(correlation);
    }

    @Test
    @Differs(NO_VERSION_5)
    void paho5AndStompHearEachOthersHeaders() throws Exception {
        Paho5 paho = new Paho5("c").subscribe(name + "/in");
        LineProcess stomp = stomp();
        var properties = new MqttProperties();
        properties.setContentType("text/plain");
        properties.setUserProperties(List.of(new UserProperty("z", "1"), new UserProperty("a", "2")));
        paho.publish(name, "to stomp", properties);
        assertThat(stomp.next()).contains("\"body\": \"to stomp\"", "\"z\": \"1\"", "\"a\": \"2\"", "\"content-type\": \"text/plain\"");
        stompSend(stomp, "from stomp", ", \"k\": \"v\", \"content-type\": \"text/html\"");
        MqttProperties got = paho.next().getProperties();
        assertThat(got.getUserProperties()).containsExactly(new UserProperty("k", "v"));
        assertThat(got.getContentType()).isEqualTo("text/html");
    }

    @Test
    @Differs(NO_VERSION_5)
    void paho5AndMosquittoShareASubscription() throws Exception {
        String filter = "$share/workers/" + name;
        Paho5 paho = new Paho5("c").subscribe(filter);
        paho("p").connect().retain(name + "/ready", "ready");
        LineProcess sub = mosquitto("sub", "-V", "5", "-q", "1", "-t", filter, "-t", name + "/ready", "-D", "connect", "receive-maximum", "1");
        assertThat(sub.next()).isEqualTo("ready");
        java().send(topic, "0", "1");
        assertThat(List.of(new String(paho.next().getPayload(), UTF_8), sub.next())).containsExactlyInAnyOrder("0", "1");
    }

    @Test
    @Differs(NO_VERSION_5)
    void version5ClientsAreToldWhy() throws Exception {
        assertThat(mosquitto("pub", "-V", "5", "-q", "1", "-t", "staff/x", "-m", "m").next()).contains("Not authorized");
        Paho5 old = new Paho5("c");
        new Paho5("c");
        assertThat(old.disconnects.poll(Wait.PATIENCE.toMillis(), TimeUnit.MILLISECONDS).getReturnCode()).isEqualTo(0x8e);
    }

    /** A connected Paho client of version 5, which works at QoS 1. */
    private final class Paho5 implements MqttCallback {
        final BlockingQueue<MqttDisconnectResponse> disconnects = new LinkedBlockingQueue<>();
        private final BlockingQueue<MqttMessage> messages = new LinkedBlockingQueue<>();
        private final MqttClient client;

        Paho5(String clientId) throws Exception {
            client = new MqttClient("tcp://127.0.0.1:" + broker.port("mqtt"), clientId + id, new MemoryPersistence());
            client.setTimeToWait(Wait.PATIENCE.toMillis());
            client.setCallback(this);
            client.connect(new MqttConnectionOptions());
            resources.push(() -> client.disconnectForcibly(0, 1, false));
        }

        Paho5 subscribe(String filter) throws Exception {
            assertThat(client.subscribe(filter, 1).getReasonCodes()).containsExactly(1);
            return this;
        }

        void publish(String to, String text, MqttProperties properties) throws Exception {
            client.publish(to, new MqttMessage(text.getBytes(UTF_8), 1, false, properties));
        }

        MqttMessage next() throws InterruptedException {
            MqttMessage message = messages.poll(Wait.PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
            assertThat(message).as("a message").isNotNull();
            return message;
        }

        @Override
        public void messageArrived(String from, MqttMessage message) {
            messages.add(message);
        }

        @Override
        public void disconnected(MqttDisconnectResponse response) {
            disconnects.add(response);
        }

        @Override
        public void mqttErrorOccurred(org.eclipse.paho.mqttv5.common.MqttException exception) {}

        @Override
        public void deliveryComplete(IMqttToken token) {}

        @Override
        public void connectComplete(boolean reconnect, String url) {}

        @Override
        public void authPacketArrived(int reason, MqttProperties properties) {}
    }

    private MqttPaho paho(String clientId) throws Exception {
        return paho("mqtt", clientId);
    }

    private MqttPaho paho(String port, String clientId) throws Exception {
        String scheme = port.equals("tls") ? "ssl" : port.equals("ws") ? "ws" : "tcp";
        MqttPaho paho = closing(new MqttPaho(scheme + "://localhost:" + broker.port(port), clientId + id));
        if (port.equals("tls")) {
            var tls = SSLContext.getInstance("TLS");
            tls.init(null, Logins.trust(), null);
            paho.options.setSocketFactory(tls.getSocketFactory());
        }
        return paho;
    }

    private LineProcess mosquitto(String program, String... arguments) throws IOException {
        var command = new ArrayList<>(List.of("mosquitto_" + program, "-h", "127.0.0.1", "-p", String.valueOf(broker.port("mqtt"))));
        command.addAll(List.of("-i", program + id));
        command.addAll(List.of(arguments));
        return closing(new LineProcess(new ProcessBuilder(command)));
    }

    /** Returns stomp.py, subscribed to the test's topic. */
    private LineProcess stomp() throws Exception {
        var command = new ProcessBuilder("python3", Product.INTEROP_DIR.resolve("stomp/remote.py").toString());
        command.environment().put("PYTHONPATH", Product.INTEROP_DIR.resolveSibling(".tools/stomp/python").toString());
        LineProcess stomp = closing(new LineProcess(command));
        tell(stomp, "CONNECT", "\"version\": \"1.2\", \"port\": " + broker.port("stomp"), "");
        assertThat(stomp.next()).contains("CONNECTED");
        tell(stomp, "SUBSCRIBE", "\"id\": \"1\", \"receipt\": \"1\", \"destination\": \"/topic/mqtt." + id + "\"", "");
        assertThat(stomp.next()).contains("RECEIPT");
        return stomp;
    }

    private void stompSend(LineProcess stomp, String body, String moreHeaders) throws IOException {
        tell(stomp, "SEND", "\"destination\": \"/topic/mqtt." + id + ".in\"" + moreHeaders, body);
    }

    private static void tell(LineProcess stomp, String command, String headers, String body) throws IOException {
        stomp.write("{\"client\": \"c\", \"command\": \"%s\", \"headers\": {%s}, \"body\": \"%s\"}".formatted(command, headers, body));
    }

    private Client java(String... options) throws JMSException {
        return closing(new Client(broker.url(), Session.AUTO_ACKNOWLEDGE, options));
    }

    private <T extends AutoCloseable> T closing(T resource) {
        resources.push(resource);
        return resource;
    }

    private static String textOf(Message message) throws JMSException {
        var bytes = new byte[(int) ((BytesMessage) message).getBodyLength()];
        ((BytesMessage) message).readBytes(bytes);
        return new String(bytes, UTF_8);
    }
}
