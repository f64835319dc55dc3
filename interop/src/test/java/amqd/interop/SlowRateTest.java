package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.ConsumerId;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * Slow consumers by rate. Under {@code rated.>} the threshold is 2 a second, checked each second; under
 * {@code rated.lenient.>} it is low enough for a healthy consumer to pass on a crowded machine.
 */
@Differs("Classic measures no rate")
class SlowRateTest extends JmsTest {
    private static final long PERIOD_MILLIS = 1000;
    private static final long LENIENT_PERIOD_MILLIS = 4000;

    @Test
    @Tag("core")
    void stalledQueueConsumerIsReported() throws Exception {
        var queue = queue("rated");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        Inbox stalled = stallOn(queue);

        ActiveMQMessage report = advisories.next();
        assertThat(report.getJMSType()).isEqualTo("Advisory");
        assertThat(Advisories.consumerOf(report)).isEqualTo(stalled.id());
        assertThat(report.getStringProperty("consumerId")).isEqualTo(stalled.id());
        assertThat(report.getStringProperty("reason")).contains("rate");
        assertThat(report.getObjectProperty("threshold")).isEqualTo(2.0);
        assertThat(report.getObjectProperty("rate")).isEqualTo(0.0);
    }

    @Test
    void stalledTopicSubscriberIsReported() throws Exception {
        var topic = topic("rated");
        Inbox advisories = connect().consume(advisory("SlowConsumer", topic));
        Inbox stalled = connect().consume(prefetch(5, topic));
        fill(topic, 50);

        assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(stalled.id());
    }

    @Test
    void reportComesOncePerEpisode() throws Exception {
        var queue = queue("rated");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        Inbox consumer = stallOn(queue);
        advisories.next();
        letPass(3 * PERIOD_MILLIS);
        advisories.expectNothing();

        consumer.take(50);
        letPass(2 * PERIOD_MILLIS);
        fill(queue, 50);
        assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(consumer.id());
    }

    @Test
    void reportRepeatsOnRequest() throws Exception {
        var queue = queue("rated.repeat");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        Inbox stalled = stallOn(queue);

        for (int check = 0; check < 3; check++) {
            assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(stalled.id());
        }
    }

    @Test
    void lateSubscriberIsToldOfAnOpenEpisode() throws Exception {
        var queue = queue("rated");
        Inbox early = connect().consume(advisory("SlowConsumer", queue));
        Inbox stalled = stallOn(queue);
        early.next();

        assertThat(Advisories.consumerOf(connect().consume(advisory("SlowConsumer", queue)).next())).isEqualTo(stalled.id());
        stalled.close();
        connect().consume(advisory("SlowConsumer", queue)).expectNothing();
    }

    @Test
    void artemisNotificationIsPublished() throws Exception {
        var queue = queue("rated");
        Inbox notifications = connect().consume(
                new ActiveMQTopic("activemq.notifications"), "_AMQ_Address = '" + queue.getPhysicalName() + "'");
        ConsumerId stalled = stallOn(queue).consumerId();

        Message notification = notifications.next();
        assertThat(notification.getStringProperty("_AMQ_NotifType")).isEqualTo("CONSUMER_SLOW");
        assertThat(notification.getObjectProperty("_AMQ_ConsumerCount")).isEqualTo(1);
        assertThat(notification.getObjectProperty("_AMQ_ConsumerName")).isEqualTo(stalled.getValue());
        assertThat(notification.getStringProperty("_AMQ_ConnectionName")).isEqualTo(stalled.getConnectionId());
        assertThat(notification.getStringProperty("_AMQ_RemoteAddress")).contains("127.0.0.1");
        assertThat(notification.getObjectProperty("_AMQ_NotifTimestamp")).isInstanceOf(Long.class);
    }

    @Test
    void killSaysWhyAndReturnsTheMessages() throws Exception {
        var queue = queue("rated.kill");
        fill(queue, 50);
        Client ann = connect();
        ann.consume(prefetch(5, queue));

        // The client reports the broker's error and the closed socket from different threads.
        eventually(() -> assertThat(ann.failures())
                .anySatisfy(failure -> assertThat(failure.getMessage()).containsIgnoringCase("slow")));
        eventually(() -> assertThat(statistic(queue, "consumerCount")).isZero());
        assertThat(statistic(queue, "inflightCount")).isZero();
        assertThat(connect().browse(queue)).isEqualTo(numbers(50));
    }

    @Test
    void consumersWithoutWorkAreNotJudged() throws Exception {
        var queue = queue("rated");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        Inbox owner = connect().consume(with(queue, "consumer.exclusive=true&consumer.prefetchSize=5"));
        connect().consume(queue); // a standby
        connect().consume(queue, "absent = 1");
        fill(queue, 50);
        connect("jms.prefetchPolicy.queueBrowserPrefetch=1").session.createBrowser(queue).getEnumeration();

        assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(owner.id());
        letPass(2 * PERIOD_MILLIS);
        advisories.expectNothing();
    }

    @Test
    void trickleOfMessagesIsNotJudged() throws Exception {
        var queue = queue("rated");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        connect().send(queue, "only one");
        letPass(2 * PERIOD_MILLIS);
        connect().consume(queue);

        letPass(3 * PERIOD_MILLIS);
        advisories.expectNothing();
    }

    @Test
    void progressInsideALongTransactionCounts() throws Exception {
        var queue = queue("rated.lenient");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        fill(queue, 200);
        Inbox steady = connect(Session.SESSION_TRANSACTED).consume(prefetch(2, queue));

        long end = System.currentTimeMillis() + 2 * LENIENT_PERIOD_MILLIS + PERIOD_MILLIS;
        while (System.currentTimeMillis() < end) {
            steady.next();
            letPass(100);
        }
        advisories.expectNothing();
    }

    private Inbox stallOn(ActiveMQQueue queue) throws JMSException {
        fill(queue, 50);
        return connect().consume(prefetch(5, queue));
    }
}
