package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Relay;
import jakarta.jms.Session;
import org.apache.activemq.command.ActiveMQMessage;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Classic's own idea of a slow consumer: a full prefetch window, or silence. {@link SlowRateTest} has the rate rule. */
class SlowFlagTest extends JmsTest {
    /** The {@code maxTimeSinceLastAck} of {@code abortSilent.>}, and the time that an abort may then take. */
    private static final long SILENCE_MILLIS = 4000 + 1000;

    @Test
    @Tag("core")
    void topicSubscriberIsSlowOnceItsBacklogExceedsItsPrefetch() throws Exception {
        var topic = topic("flagged");
        Inbox advisories = connect().consume(advisory("SlowConsumer", topic));
        Inbox stalled = connect().consume(prefetch(5, topic));
        Client publisher = connect();
        publisher.send(topic, numbers(11));
        advisories.expectNothing();

        publisher.send(topic, numbers(10));
        ActiveMQMessage report = advisories.next();
        assertThat(Advisories.consumerOf(report)).isEqualTo(stalled.id());
        assertThat(report.getStringProperty("consumerId")).isEqualTo(stalled.id());
        advisories.expectNothing();
    }

    @Test
    void subscriberThatCaughtUpIsReportedAgain() throws Exception {
        var topic = topic("flagged");
        Inbox advisories = connect().consume(advisory("SlowConsumer", topic));
        Client ann = connect();
        Inbox inbox = ann.consume(prefetch(5, topic));
        for (int episode = 0; episode < 2; episode++) {
            ann.send(topic, numbers(20));
            assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(inbox.id());
            inbox.expect(numbers(20));
        }
    }

    @Test
    void queueConsumerWithAFullWindowIsSlow() throws Exception {
        var queue = queue("flagged");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        Inbox stalled = connect().consume(prefetch(2, queue));
        connect().send(queue, numbers(5));

        assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(stalled.id());
    }

    @Test
    @Differs("Classic reports a durable subscriber again each time that its window fills, and gives no reason")
    void drainingIsOneEpisodeWithAReason() throws Exception {
        var topic = topic("flagged");
        Inbox advisories = connect().consume(advisory("SlowConsumer", topic));
        Inbox inbox = connect("jms.clientID=" + unique()).subscribe(prefetch(5, topic), "sub");
        connect().send(topic, numbers(25));

        ActiveMQMessage report = advisories.next();
        inbox.expect(numbers(25));
        advisories.expectNothing();
        assertThat(report.getStringProperty("reason")).isEqualTo("prefetch");
    }

    @Test
    @NeedsClient(since = "5.4", because = "it ignores the broker's request to close a consumer")
    void slowSubscriberIsClosedQuietly() throws Exception {
        var topic = topic("abortSlow");
        Client ann = connect();
        Inbox idle = ann.consume(topic, "absent = 1");
        Inbox stalled = ann.consume(prefetch(2, topic));
        Inbox departures = connect().consume(advisory("Consumer", topic), "consumerCount < 2");
        fill(topic, 20, Draft::nonPersistent);

        assertThat(Advisories.removedBy(departures.next())).isEqualTo(stalled.id());
        eventually(() -> assertThatThrownBy(stalled.consumer::receiveNoWait).hasMessageContaining("closed"));
        idle.expectNothing();
        assertThat(ann.failures()).isEmpty();
    }

    @Test
    void slowSubscribersConnectionIsClosedOnRequest() throws Exception {
        var topic = topic("abortConnection");
        Relay relay = relay();
        Client ann = connectTo(relay.url(), Session.AUTO_ACKNOWLEDGE);
        ann.consume(prefetch(2, topic));
        fill(topic, 20, Draft::nonPersistent);

        ann.nextFailure();
        eventually(() -> assertThat(statistic(topic, "consumerCount")).isZero());
    }

    @Test
    void silentConsumerIsAbortedAndItsMessagesReturn() throws Exception {
        var queue = queue("abortSilent");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        Client ann = connect();
        Inbox silent = ann.consume(queue);
        ann.send(queue, "a", "b");

        assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(silent.id());
        eventually(() -> assertThat(statistic(queue, "consumerCount")).isZero());
        connect().consume(queue).expectOnly("a", "b");
    }

    @Test
    @Differs("Classic also reports the healthy consumer, whose window of one is always full")
    void steadyConsumerIsSparedBesideAStalledOne() throws Exception {
        var queue = queue("abortSilent");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        fill(queue, 200);
        Inbox stalled = connect().consume(prefetch(1, queue));
        Inbox steady = connect().consume(prefetch(1, queue));
        while (statistic(queue, "consumerCount") == 2) {
            steady.next();
            letPass(200);
        }

        steady.next();
        ActiveMQMessage report = advisories.next();
        assertThat(Advisories.consumerOf(report)).isEqualTo(stalled.id());
        advisories.expectNothing();
        assertThat(report.getStringProperty("reason")).isEqualTo("ack");
    }

    @Test
    @Differs("Classic's clock runs while a consumer is idle, so it aborts it just after its first message")
    void idleTimeIsNotHeldAgainstAConsumer() throws Exception {
        var queue = queue("abortSilent");
        Client ann = connect();
        Inbox inbox = ann.consume(queue);
        letPass(SILENCE_MILLIS);
        ann.send(queue, "m");
        letPass(1000);

        inbox.expect("m");
        assertThat(statistic(queue, "consumerCount")).isEqualTo(1);
    }
}
