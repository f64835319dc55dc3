package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Message;
import org.apache.activemq.command.ActiveMQTextMessage;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A broker that restamps messages, makes them persistent, drops abandoned subscriptions and sends no advisories. */
@OwnBroker("meddling")
class MeddlingBrokerTest extends JmsTest {
    private static final long HOUR_MILLIS = 3_600_000;

    @ParameterizedTest
    @CsvSource({"0, 3600000", "60000, 60000", "36000000, 7200000"})
    void timeToLiveHasADefaultAndACeiling(long asked, long granted) throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, text("m").ttl(asked));

        Message received = ann.consume(queue).next();
        assertThat(received.getJMSExpiration() - received.getJMSTimestamp()).isEqualTo(granted);
    }

    @Test
    void brokersClockReplacesTheProducers() throws Exception {
        var queue = queue();
        Client ann = connect();
        long start = System.currentTimeMillis();
        ActiveMQTextMessage message = Commands.message(ann, queue, "m");
        message.setTimestamp(start + HOUR_MILLIS);
        message.setExpiration(start + 2 * HOUR_MILLIS);
        ann.connection.syncSendPacket(message);

        Message received = ann.consume(queue).next();
        assertThat(received.getJMSTimestamp()).isBetween(start, System.currentTimeMillis());
        assertThat(received.getJMSExpiration()).isEqualTo(received.getJMSTimestamp() + HOUR_MILLIS);
    }

    @Test
    void everyMessageIsMadePersistent() throws Exception {
        var queue = queue();
        connect("jms.alwaysSyncSend=true").send(queue, text("m").nonPersistent());
        broker.crashAndRestart();

        assertThat(connect().consume(queue).expect("m").getJMSDeliveryMode()).isEqualTo(DeliveryMode.PERSISTENT);
    }

    @Test
    void abandonedSubscriptionIsRemovedAndAnActiveOneIsNot() throws Exception {
        var topic = topic();
        Client ann = connect("jms.clientID=" + unique());
        Inbox active = ann.subscribe(topic, "active");
        ann.subscribe(topic, "abandoned").close();
        ann.send(topic, "m");

        eventually(() -> assertThat(statistic(topic, "consumerCount")).isEqualTo(1));
        active.expect("m");
        ann.subscribe(topic, "abandoned").expectNothing();
    }

    @Test
    void noAdvisoriesAreSent() throws Exception {
        Inbox advisories = connect().consume(advisory(">"));
        var queue = queue();
        Client ann = connect();
        ann.send(queue, "m");
        ann.consume(queue).expect("m");

        advisories.expectNothing();
    }
}
