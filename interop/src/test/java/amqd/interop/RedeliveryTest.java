package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Relay;
import jakarta.jms.Message;
import jakarta.jms.Session;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Which messages come again, and with what count. */
@Tag("core")
class RedeliveryTest extends JmsTest {
    @Test
    void rollbackRedeliversInOrderAndOnlyOnce() throws Exception {
        var queue = queue();
        connect().send(queue, "a", "b");
        Client ann = connect(Session.SESSION_TRANSACTED);
        Inbox inbox = ann.consume(queue);
        for (int attempt = 0; attempt < 3; attempt++) {
            assertThat(inbox.expect("a", "b").getRedeliveryCounter()).isEqualTo(attempt);
            ann.session.rollback();
        }
        inbox.expectOnly("a", "b");
        ann.session.commit();

        connect().expectQueued(queue);
    }

    @Test
    void recoverRedeliversWhatIsUnacknowledged() throws Exception {
        var queue = queue();
        Client ann = connect(Session.CLIENT_ACKNOWLEDGE);
        ann.send(queue, "a", "b");
        Inbox inbox = ann.consume(queue);
        inbox.expect("a").acknowledge();
        inbox.expect("b");
        ann.session.recover();

        Message again = inbox.expect("b");
        assertThat(again.getJMSRedelivered()).isTrue();
        again.acknowledge();
        inbox.expectNothing();
        connect().expectQueued(queue);
    }

    @Test
    @NeedsClient(since = "5.12", because = "it does not tell the broker which messages the application saw")
    void closingFlagsOnlyWhatTheApplicationSaw() throws Exception {
        var queue = queue();
        Client ann = connect(Session.CLIENT_ACKNOWLEDGE);
        ann.send(queue, "seen", "prefetched");
        Inbox inbox = ann.consume(queue);
        inbox.expectPrefetched(2);
        inbox.expect("seen");
        ann.close();

        Inbox next = connect().consume(queue);
        assertThat(next.expect("seen").getIntProperty("JMSXDeliveryCount")).isEqualTo(2);
        assertThat(next.expect("prefetched").getJMSRedelivered()).isFalse();
    }

    @Test
    void eachLostConnectionCountsForAllItHeld() throws Exception {
        var queue = queue();
        connect().send(queue, "a", "b");
        for (int lost = 0; lost < 3; lost++) {
            Relay relay = relay();
            Inbox inbox = connectTo(relay.url(), Session.CLIENT_ACKNOWLEDGE).consume(queue);
            assertThat(inbox.expect("a").getRedeliveryCounter()).isEqualTo(lost);
            inbox.expectPrefetched(1);
            relay.cut();
        }

        assertThat(connect().consume(queue).expect("a", "b").getRedeliveryCounter()).isEqualTo(3);
    }

    @Test
    void returnedMessagesKeepTheirPlace() throws Exception {
        var queue = queue();
        fill(queue, 10);
        Client ann = connect();
        Inbox first = ann.consume(prefetch(3, queue));
        first.expectPrefetched(3);
        first.consumer.close();

        ann.consume(queue).expect(numbers(10));
    }
}
