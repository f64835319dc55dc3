package amqd.interop;

import static amqd.interop.harness.Inbox.textOf;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** How far the broker runs ahead of a consumer, down to not at all. */
@Tag("core")
class PrefetchTest extends JmsTest {
    @Test
    void prefetchBoundsWhatAConsumerHolds() throws Exception {
        var queue = queue();
        fill(queue, 10);
        Inbox inbox = connect().consume(prefetch(3, queue));
        inbox.expectPrefetched(3);

        inbox.expect("0");
        inbox.expectPrefetched(3);
        connect().consume(queue).expectOnly("4", "5", "6", "7", "8", "9");
    }

    @Test
    void pullingConsumerHoldsNothing() throws Exception {
        var queue = queue();
        Client ann = connect();
        Inbox puller = ann.consume(prefetch(0, queue));
        ann.send(queue, "a", "b", "c");
        puller.expectPrefetched(0);

        puller.expect("a");
        connect().consume(queue).expectOnly("b", "c");
    }

    @Test
    void pullThatTimesOutLeavesNoCredit() throws Exception {
        var queue = queue();
        Client ann = connect();
        Inbox puller = ann.consume(prefetch(0, queue));
        assertThat(puller.consumer.receive(100)).isNull();
        assertThat(puller.consumer.receiveNoWait()).isNull();
        ann.send(queue, "m");

        connect().consume(queue).expect("m");
    }

    @Test
    void pullWithoutWaitingGetsAWaitingMessage() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, "m");

        assertThat(textOf(ann.consume(prefetch(0, queue)).consumer.receiveNoWait())).isEqualTo("m");
    }

    @Test
    void pullWithoutATimeOutWaitsForAMessage() throws Exception {
        var queue = queue();
        Inbox puller = connect().consume(prefetch(0, queue));
        Future<Message> pulled = inBackground(puller.consumer::receive);
        connect().send(queue, "m");

        assertThat(textOf(resultOf(pulled))).isEqualTo("m");
    }

    @Test
    void pullsGoOnInsideATransaction() throws Exception {
        var queue = queue();
        fill(queue, 5);
        Client ann = connect(Session.SESSION_TRANSACTED);
        ann.consume(prefetch(0, queue)).expect(numbers(5));
        ann.session.commit();

        connect().expectQueued(queue);
    }

    @Test
    void policyReplacesTheDefaultQueuePrefetch() throws Exception {
        var queue = queue("prefetch3");
        fill(queue, 10);

        connect().consume(queue).expectPrefetched(3);
    }

    @Test
    @NeedsClient(since = "5.2", because = "its default topic prefetch is not the one that the broker looks for")
    void policyReplacesTheDefaultTopicPrefetch() throws Exception {
        var topic = topic("prefetch3");
        Inbox inbox = connect().consume(topic);
        fill(topic, 10);

        inbox.expectPrefetched(3);
        inbox.expect(numbers(10));
    }

    @Test
    void policyLeavesAChosenPrefetchAlone() throws Exception {
        var queue = queue("prefetch3");
        fill(queue, 10);

        connect().consume(prefetch(5, queue)).expectPrefetched(5);
    }
}
