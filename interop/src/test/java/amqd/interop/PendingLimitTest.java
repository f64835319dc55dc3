package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.util.List;
import java.util.stream.Stream;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a topic subscriber that falls behind gets to keep. Each has a prefetch of 2 and reads nothing at first. */
class PendingLimitTest extends JmsTest {
    @ParameterizedTest
    @CsvSource({"keepThree, 0 1 7 8 9", "keepTwicePrefetch, 0 1 6 7 8 9", "keepNone, 0 1"})
    void oldestPendingMessagesGo(String policy, String kept) throws Exception {
        var topic = topic(policy);
        Inbox inbox = connect().consume(prefetch(2, topic));
        publish(topic, numbers(10).stream().map(Draft::text).toList());

        inbox.expectOnly(kept.split(" "));
        connect().send(topic, "new");
        inbox.expect("new");
    }

    @Test
    void consumerMayLowerItsLimit() throws Exception {
        var topic = topic("keepThree");
        Inbox inbox = connect().consume(with(topic, "consumer.prefetchSize=2&consumer.maximumPendingMessageLimit=1"));
        publish(topic, numbers(10).stream().map(Draft::text).toList());

        inbox.expectOnly("0", "1", "9");
    }

    @Test
    void lowestPriorityGoesFirstOnRequest() throws Exception {
        var topic = topic("keepUrgent");
        Inbox inbox = connect().consume(prefetch(2, topic));
        publish(topic, List.of(text("a"), text("b"), text("high").priority(8), text("low").priority(1),
                text("older").priority(3), text("newer").priority(3), text("normal")));

        inbox.expectOnly("a", "b", "high", "newer", "normal");
    }

    @Test
    void supersededMessagesGoFirstOnRequest() throws Exception {
        var topic = topic("keepLatest");
        Inbox inbox = connect().consume(prefetch(2, topic));
        publish(topic, Stream.of("a1", "b1", "c1", "d1", "d2", "d3")
                .map(quote -> text(quote).with("symbol", quote.substring(0, 1))).toList());

        inbox.expectOnly("a1", "b1", "c1", "d3");
    }

    @Test
    void eachDiscardIsAdvisedAndCounted() throws Exception {
        var topic = topic("keepThree");
        Inbox advisories = connect().consume(advisory("MessageDiscarded", topic));
        Inbox inbox = connect().consume(prefetch(2, topic));
        publish(topic, numbers(7).stream().map(number -> text(number).correlationId(number)).toList());

        for (int count = 1; count <= 2; count++) {
            ActiveMQMessage report = advisories.next();
            assertThat(report.getStringProperty("consumerId")).isEqualTo(inbox.id());
            assertThat(report.getObjectProperty("discardedCount")).isEqualTo(count);
            assertThat(Advisories.payload(report, ActiveMQMessage.class).getCorrelationId()).isEqualTo(String.valueOf(count + 1));
        }
        advisories.expectNothing();
    }

    @Test
    void persistentMessageIsDiscardedAndThenDeadLettered() throws Exception {
        var topic = topic("keepThree");
        connect().consume(prefetch(2, topic));
        Inbox advisories = connect().consume(advisory("*", topic));
        Client ann = connect();
        ann.send(topic, "a", "b");
        Message evicted = ann.send(topic, text("evicted"));
        ann.send(topic, numbers(3));

        assertThat(advisories.next().getDestination()).isEqualTo(advisory("MessageDiscarded", topic));
        assertThat(advisories.next().getDestination()).isEqualTo(advisory("MessageDLQd", topic));
        assertThat(deadLetter(evicted.getJMSMessageID()).expect("evicted").getOriginalDestination()).isEqualTo(topic);
    }

    @Test
    void durableSubscriberLosesNothing() throws Exception {
        var topic = topic("keepThree");
        Inbox inbox = connect("jms.clientID=" + unique()).subscribe(prefetch(2, topic), "sub");
        fill(topic, 10);

        inbox.expect(numbers(10));
    }

    private void publish(ActiveMQTopic topic, List<Draft> drafts) throws JMSException {
        Client publisher = connect("jms.alwaysSyncSend=true");
        for (Draft draft : drafts) {
            publisher.send(topic, draft.nonPersistent());
        }
    }
}
