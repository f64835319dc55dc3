package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.util.List;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;

/**
 * Consumers that hang, and what an operator is told. Under {@code rated.quiet.>} there is never enough
 * traffic to judge a rate, and {@code stalled_after} is 5 seconds.
 */
@Differs("Classic has no stalled_after, and says neither who is slow nor that it has recovered")
class SlowReportTest extends JmsTest {
    private static final long STALLED_AFTER_MILLIS = 5000;

    @Test
    void oneOfFourWorkersHangsOnAQuietQueue() throws Exception {
        var queue = queue("rated.quiet");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        Inbox recoveries = connect().consume(advisory("SlowConsumerRecovered", queue));
        String clientId = unique();
        for (int i = 0; i < 3; i++) {
            connect().session.createConsumer(queue).setMessageListener(message -> {});
        }
        Inbox hung = connect("jms.clientID=" + clientId, "jms.userName=billing").consume(queue);
        fill(queue, 128);

        Message report = advisories.next();
        assertThat(report.getStringProperty("reason")).isEqualTo("ack");
        assertThat(report.getStringProperty("consumerId")).isEqualTo(hung.id());
        assertThat(report.getStringProperty("clientId")).isEqualTo(clientId);
        assertThat(report.getStringProperty("userName")).isEqualTo("billing");
        assertThat(report.getStringProperty("remoteAddress")).contains("127.0.0.1");
        assertThat(report.getObjectProperty("held")).isEqualTo(32L);
        assertThat(report.getObjectProperty("backlog")).isEqualTo(0L);
        assertThat(report.getLongProperty("stalledMillis")).isGreaterThanOrEqualTo(STALLED_AFTER_MILLIS);
        eventually(() -> assertThat(broker.log().lines())
                .anySatisfy(line -> assertThat(line).contains("slow consumer", clientId, "stalled")));

        hung.take(32);
        Message recovery = recoveries.next();
        assertThat(recovery.getLongProperty("episode")).isEqualTo(report.getLongProperty("episode"));
        assertThat(recovery.getStringProperty("outcome")).isEqualTo("recovered");
        advisories.expectNothing();
    }

    @Test
    void killAppliesOnceStalledAfterIsWritten() throws Exception {
        var queue = queue("rated.quiet.kill");
        Client hung = connect();
        hung.consume(queue);
        connect().send(queue, "order");

        eventually(() -> assertThat(hung.failures())
                .anySatisfy(failure -> assertThat(failure.getMessage()).contains("without any progress")));
        assertThat(connect().consume(queue).expect("order").getJMSRedelivered()).isTrue();
    }

    @Test
    @NeedsClient(since = "5.10", because = "it sends optimized acknowledgements after a time")
    void optimizedAcknowledgementsThatWaitAreNoStall() throws Exception {
        var queue = queue("rated.quiet");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        fill(queue, 5);
        Inbox consumer = connect("jms.optimizeAcknowledge=true").consume(queue);
        consumer.take(5);
        letPass(STALLED_AFTER_MILLIS + 2000);
        advisories.expectNothing();

        connect().send(queue, "never received");
        assertThat(advisories.next().getStringProperty("consumerId")).isEqualTo(consumer.id());
    }

    @Test
    void dupsOkSubscribersOweNothingBelowHalfTheirPrefetch() throws Exception {
        var topic = topic("rated.brief");
        Inbox advisories = connect().consume(advisory("SlowConsumer", topic));
        Inbox plain = connect(Session.DUPS_OK_ACKNOWLEDGE).consume(topic);
        Inbox durable = connect(Session.DUPS_OK_ACKNOWLEDGE, "jms.clientID=" + unique()).subscribe(topic, "news");
        fill(topic, 49);
        plain.take(49);
        durable.take(49);
        letPass(STALLED_AFTER_MILLIS + 2000);
        advisories.expectNothing();

        connect().send(topic, "the 50th of a prefetch of 100");
        plain.take(1);
        assertThat(advisories.next().getStringProperty("consumerId")).isEqualTo(durable.id());
    }

    @Test
    void subscribersInOtherModesThatHangOnAQuietTopic() throws Exception {
        var topic = topic("rated.brief");
        Inbox advisories = connect().consume(advisory("SlowConsumer", topic), "reason = 'ack'");
        Inbox auto = connect().consume(topic);
        Inbox transacted = connect(Session.SESSION_TRANSACTED).consume(topic);
        fill(topic, 2);
        auto.take(1);
        transacted.take(1);

        assertThat(List.of(advisories.next(), advisories.next()))
                .extracting(report -> report.getStringProperty("consumerId"))
                .containsExactlyInAnyOrder(auto.id(), transacted.id());
    }

    @Test
    void wildcardSubscriberIsReportedForEachTopic() throws Exception {
        String prices = topic("rated").getPhysicalName();
        Inbox advisories = connect().consume(advisory("SlowConsumer.Topic." + prices + ".>"));
        Inbox subscriber = connect().consume(prefetch(5, new ActiveMQTopic(prices + ".>")));
        fill(new ActiveMQTopic(prices + ".oil"), 20);
        fill(new ActiveMQTopic(prices + ".gas"), 20);

        assertThat(List.of(advisories.next(), advisories.next()))
                .allSatisfy(report -> assertThat(Advisories.consumerOf(report)).isEqualTo(subscriber.id()))
                .extracting(report -> report.getDestination().getPhysicalName())
                .containsExactlyInAnyOrder(
                        "ActiveMQ.Advisory.SlowConsumer.Topic." + prices + ".oil",
                        "ActiveMQ.Advisory.SlowConsumer.Topic." + prices + ".gas");
        advisories.expectNothing();
    }
}
