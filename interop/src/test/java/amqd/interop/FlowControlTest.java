package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Wait;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ProducerInfo;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Destinations under {@code hard.>} hold 256 KiB and may not spill. */
class FlowControlTest extends JmsTest {
    private static final int COUNT = 100;
    private static final int KIB_EACH = 16;

    private final AtomicInteger sent = new AtomicInteger();

    @ParameterizedTest
    @ValueSource(strings = {"jms.alwaysSyncSend=true", "jms.producerWindowSize=32768"})
    @NeedsClient(since = "5.1", because = "its producer window never reopens in full")
    @Tag("core")
    void producerIsHeldUntilThereIsRoom(String sendMode) throws Exception {
        var queue = queue("hard");
        Future<?> producer = flood(connect(sendMode), queue);
        expectHeldBack();

        assertThat(connect().consume(queue).take(COUNT)).containsExactlyInAnyOrderElementsOf(numbers(COUNT));
        resultOf(producer);
    }

    @Test
    @Differs("in Classic a later send may overtake one that is held")
    @NeedsClient(since = "5.1", because = "its producer window never reopens in full")
    void heldSendsKeepTheirOrder() throws Exception {
        var queue = queue("hard");
        flood(connect("jms.producerWindowSize=32768"), queue);
        expectHeldBack();

        connect().consume(queue).expect(numbers(COUNT));
    }

    @Test
    void publisherIsHeldByAStalledSubscriber() throws Exception {
        var topic = topic("hard");
        Inbox inbox = connect().consume(prefetch(1, topic));
        Future<?> producer = flood(connect("jms.alwaysSyncSend=true"), topic);
        expectHeldBack();

        inbox.expect(numbers(COUNT));
        resultOf(producer);
    }

    @Test
    void heldProducerBlocksNothingElseOnItsConnection() throws Exception {
        var queue = queue("hard");
        Client ann = connect("jms.alwaysSyncSend=true");
        Future<?> producer = flood(ann, queue);
        expectHeldBack();

        consumeOnTheSameConnection(ann, queue).expect(numbers(COUNT));
        resultOf(producer);
    }

    @Test
    @Differs("Classic stops reading the connection, acknowledgements included")
    void heldAsyncSendsBlockNoAcksOnTheirConnection() throws Exception {
        var queue = queue("hard");
        Client ann = connect();
        Inbox inbox = consumeOnTheSameConnection(ann, prefetch(1, queue));
        resultOf(flood(ann, queue));

        inbox.expect(numbers(COUNT));
    }

    @Test
    void producersPushingAcrossTheLimitLoseNothing() throws Exception {
        var queue = queue("hard");
        var expected = new ArrayList<String>();
        for (int i = 0; i < 4; i++) {
            Client producer = connect();
            expected.addAll(numbers(50));
            inBackground(() -> {
                for (String number : numbers(50)) {
                    producer.send(queue, text(number).paddedBy(KIB_EACH));
                }
                return null;
            });
        }
        eventually(() -> assertThat(statistic(queue, "size")).isGreaterThan(10));

        assertThat(connect().consume(prefetch(1, queue)).take(200)).containsExactlyInAnyOrderElementsOf(expected);
    }

    @ParameterizedTest
    @ValueSource(strings = {"hard.failing", "hard.patient"})
    @Tag("core")
    @Differs("Classic ignores a policy's sendFailIfNoSpace on a queue with a vmQueueCursor")
    void sendFailsWhereThePolicySaysSo(String policy) throws Exception {
        var queue = queue(policy);
        Client ann = connect("jms.alwaysSyncSend=true");
        Future<?> producer = flood(ann, queue);

        assertThatThrownBy(() -> resultOf(producer)).cause()
                .isInstanceOf(ResourceAllocationException.class)
                .hasMessageContaining(queue.getPhysicalName());
        Inbox inbox = connect().consume(queue);
        inbox.expect(numbers(sent.get()));
        eventually(() -> assertThat(statistic(queue, "size")).isZero());
        ann.send(queue, "room again");
        inbox.expectOnly("room again");
    }

    @Test
    void fullQueueAndFastProducerAreAdvised() throws Exception {
        var queue = queue("hard.advised");
        Inbox full = connect().consume(advisory("FULL", queue));
        Inbox fast = connect().consume(advisory("FastProducer", queue));
        Client ann = connect("jms.alwaysSyncSend=true");
        Future<?> producer = flood(ann, queue);

        ActiveMQMessage report = full.next();
        assertThat(report.getStringProperty("usageName")).contains(queue.getQualifiedName());
        assertThat(report.getLongProperty("usageCount")).isGreaterThan(200 << 10);
        assertThat(Advisories.payload(fast.next(), ProducerInfo.class).getProducerId().getConnectionId())
                .isEqualTo(ann.connectionId());
        connect().consume(queue).expect(numbers(COUNT));
        resultOf(producer);
    }

    private Future<?> flood(Client producer, Destination destination) {
        return inBackground(() -> {
            for (String number : numbers(COUNT)) {
                producer.send(destination, text(number).paddedBy(KIB_EACH).nonPersistent());
                sent.incrementAndGet();
            }
            return null;
        });
    }

    private void expectHeldBack() throws InterruptedException {
        eventually(() -> assertThat(sent).hasValueGreaterThanOrEqualTo(12));
        letPass(4 * Wait.QUIET.toMillis());
        assertThat(sent).hasValueLessThan(25);
    }

    private static Inbox consumeOnTheSameConnection(Client client, Destination source) throws JMSException {
        return new Inbox(client, client.connection.createSession(false, Session.AUTO_ACKNOWLEDGE).createConsumer(source));
    }
}
