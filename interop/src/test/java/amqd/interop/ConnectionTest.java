package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Relay;
import amqd.interop.harness.Wait;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Handshakes, client ids and keep-alives. */
class ConnectionTest extends JmsTest {
    private static final int INACTIVITY_MILLIS = 4000;
    private static final String SHORT_INACTIVITY = "wireFormat.maxInactivityDuration=" + INACTIVITY_MILLIS;

    @Test
    @Tag("core")
    void brokerIntroducesItself() throws Exception {
        Client ann = connect();
        eventually(() -> assertThat(ann.connection.getBrokerName()).isEqualTo("shared"));
        assertThat(ann.connection.getBrokerInfo().getBrokerId().getValue()).isNotBlank();
    }

    @ParameterizedTest
    @CsvSource({"true,true", "true,false", "false,true", "false,false"})
    @Tag("core")
    void everyEncodingCarriesMessages(boolean tight, boolean cache) throws Exception {
        Client ann = connect("wireFormat.tightEncodingEnabled=" + tight, "wireFormat.cacheEnabled=" + cache);
        expectExchangeWithDefaultClient(ann);
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 9, 10, 11, 12})
    @NeedsClient(since = "5.15", because = "it has no marshallers for versions 9 to 12")
    void olderProtocolVersionsAreNegotiated(int version) throws Exception {
        Client ann = connect("wireFormat.version=" + version);
        expectExchangeWithDefaultClient(ann);
    }

    @Test
    @Tag("core")
    void marshalCacheSurvivesWrappingAround() throws Exception {
        Client ann = connect("wireFormat.cacheSize=200");
        String prefix = topic().getPhysicalName();
        Inbox inbox = ann.consume(new ActiveMQTopic(prefix + ".*"));
        for (String number : numbers(250)) {
            var topic = new ActiveMQTopic(prefix + "." + number);
            ann.send(topic, text(number).nonPersistent());
            assertThat(inbox.expect(number).getJMSDestination()).isEqualTo(topic);
        }
    }

    @Test
    @Tag("core")
    void clientIdInUseIsRefused() throws Exception {
        String id = unique();
        Client first = connect("jms.clientID=" + id);

        assertThatThrownBy(() -> connect("jms.clientID=" + id))
                .isInstanceOf(InvalidClientIDException.class)
                .hasMessageContaining("Client: " + id + " already connected");
        first.sync();
    }

    @Test
    void clientIdIsFreeOnceClosed() throws Exception {
        String id = unique();
        for (int i = 0; i < 5; i++) {
            Client ann = connect("jms.clientID=" + id);
            assertThat(ann.connection.getClientID()).isEqualTo(id);
            ann.close();
        }
    }

    @Test
    void clientIdIsFreeOnceItsSocketIsLost() throws Exception {
        String id = unique();
        Relay relay = relay();
        connectTo(relay.url(), Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + id);
        relay.cut();

        eventually(() -> assertThat(catchThrowable(() -> connect("jms.clientID=" + id))).isNull());
    }

    @Test
    void clientIdMayBeTakenTheMomentThatItsSocketIsLost() throws Exception {
        String id = unique();
        for (int i = 0; i < 10; i++) {
            Relay relay = relay();
            assertThat(connectTo(relay.url(), Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + id).connection.getClientID()).isEqualTo(id);
            relay.cut();
        }
    }

    @Test
    @NeedsClient(since = "5.1", because = "it cannot shorten the delay before the first inactivity check")
    void keepAlivesHoldAnIdleConnectionOpen() throws Exception {
        Client ann = connect(SHORT_INACTIVITY, "wireFormat.maxInactivityDurationInitalDelay=100");
        Wait.untilPast(System.currentTimeMillis() + 5 * INACTIVITY_MILLIS / 2);

        ann.sync();
        assertThat(ann.failures()).isEmpty();
    }

    @Test
    void silentClientIsDroppedAndItsMessagesReturn() throws Exception {
        var queue = queue();
        Relay relay = relay();
        Client ann = connectTo(relay.url(), Session.CLIENT_ACKNOWLEDGE, SHORT_INACTIVITY);
        ann.send(queue, "held");
        ann.consume(queue).expect("held");
        relay.dropRequests();

        assertThat(connect().consume(queue).expect("held").getJMSRedelivered()).isTrue();
        eventually(() -> assertThat(relay.closedByBroker()).isTrue());
    }

    @Test
    void closingASessionClosesItsConsumers() throws Exception {
        var queue = queue();
        Client ann = connect();
        Session other = ann.connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        var idle = new Inbox(ann, other.createConsumer(queue));
        ann.send(queue, "a", "b");
        idle.expectPrefetched(2);
        other.close();

        ann.consume(queue).expectOnly("a", "b");
    }

    private void expectExchangeWithDefaultClient(Client ann) throws JMSException {
        var queue = queue();
        Client bob = connect();
        ann.send(queue, text("from ann").with("n", 1L << 40).correlationId("c"));
        bob.send(queue, text("from bob").with("n", -1L));

        assertThat(bob.browse(queue, "n = 1099511627776 AND JMSCorrelationID = 'c'")).containsExactly("from ann");
        assertThat(ann.consume(queue).expect("from ann", "from bob").getLongProperty("n")).isEqualTo(-1);
    }
}
