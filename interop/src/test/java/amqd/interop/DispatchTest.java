package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Which consumer gets which message next. */
class DispatchTest extends JmsTest {
    private static final String EXCLUSIVE = "consumer.exclusive=true";

    @Test
    void exclusiveConsumerGetsAllUntilItLeaves() throws Exception {
        var queue = queue();
        Inbox ordinary = connect().consume(queue);
        Inbox owner = connect().consume(with(queue, EXCLUSIVE + "&consumer.prefetchSize=1"));
        Inbox standby = connect().consume(with(queue, EXCLUSIVE));
        Client producer = connect();
        producer.send(queue, "a", "b", "c", "d");

        owner.expect("a", "b");
        standby.expectNothing();
        owner.close();
        standby.expect("c", "d");
        ordinary.expectNothing();
        standby.close();
        producer.send(queue, "e");
        ordinary.expectOnly("e");
    }

    @Test
    void exclusiveConsumerOfHigherPriorityTakesOver() throws Exception {
        var queue = queue();
        connect().consume(with(queue, EXCLUSIVE));
        Inbox preferred = connect().consume(with(queue, EXCLUSIVE + "&consumer.priority=5"));
        connect().send(queue, "a", "b");

        preferred.expectOnly("a", "b");
    }

    @Test
    void policyMakesEveryConsumerExclusive() throws Exception {
        var queue = queue("exclusive");
        Inbox first = connect().consume(queue);
        Inbox second = connect().consume(queue);
        connect().send(queue, "a", "b", "c");

        first.expect("a", "b");
        second.expectNothing();
        first.close();
        second.expectOnly("c");
    }

    @Test
    void consumerOfHigherPriorityIsFilledFirst() throws Exception {
        var queue = queue();
        Inbox low = connect().consume(queue);
        Inbox high = connect().consume(with(queue, "consumer.priority=5&consumer.prefetchSize=3"));
        connect().send(queue, numbers(5));

        low.expectOnly("3", "4");
        high.expectOnly("0", "1", "2");
    }

    @Test
    void policyMayIgnoreConsumerPriority() throws Exception {
        var queue = queue("egalitarian");
        Inbox low = connect().consume(queue);
        Inbox high = connect().consume(with(queue, "consumer.priority=5"));
        connect().send(queue, numbers(6));

        low.expectPrefetched(3);
        high.expectPrefetched(3);
    }

    @Test
    void strictOrderFillsOneConsumerBeforeTheNext() throws Exception {
        var queue = queue("strict");
        Inbox ann = connect().consume(prefetch(4, queue));
        Inbox bob = connect().consume(prefetch(4, queue));
        connect().send(queue, numbers(8));
        ann.expectPrefetched(4);
        bob.expectPrefetched(4);

        assertThat(List.of(ann.take(4), bob.take(4)))
                .containsExactlyInAnyOrder(List.of("0", "1", "2", "3"), List.of("4", "5", "6", "7"));
    }

    @Test
    void strictOrderShowsAllSubscribersOneOrder() throws Exception {
        var topic = topic("strict");
        Inbox ann = connect().consume(topic);
        Inbox bob = connect().consume(topic);
        for (String name : List.of("a", "b", "c")) {
            Client publisher = connect();
            inBackground(() -> {
                for (String number : numbers(100)) {
                    publisher.send(topic, text(name + number).nonPersistent());
                }
                return null;
            });
        }

        assertThat(ann.take(300)).isEqualTo(bob.take(300));
    }

    @Test
    void priorityIsIgnoredByDefault() throws Exception {
        var queue = queue();
        sendWithPriorities(queue, 1, 9, 5);

        connect().consume(prefetch(1, queue)).expect("1", "9", "5");
    }

    @Test
    void prioritizedQueueDeliversTheUrgentFirst() throws Exception {
        var queue = queue("prioritized");
        sendWithPriorities(queue, 1, 9, 5, 0, 8);

        connect().consume(prefetch(1, queue)).expect("9", "8", "5", "1", "0");
    }

    @Test
    void prioritizedSubscriptionDeliversTheUrgentFirst() throws Exception {
        var topic = topic("prioritized");
        Client ann = connect("jms.clientID=" + unique());
        ann.subscribe(topic, "sub").close();
        sendWithPriorities(topic, 1, 9, 5);

        ann.subscribe(topic, "sub").expect("9", "5", "1");
    }

    @Test
    @Differs("Classic first delivers the whole page of messages that it has in memory")
    void urgentMessagesOvertakeABacklogLargerThanMemory() throws Exception {
        var queue = queue("prioritized.small");
        fill(queue, 1000, draft -> draft.paddedBy(1).priority(1));
        Inbox inbox = connect().consume(prefetch(1, queue));
        inbox.expectPrefetched(1);
        connect().send(queue, text("urgent").priority(9));

        inbox.expect("0", "urgent");
        inbox.expect(numbers(1000).subList(1, 1000));
    }

    @Test
    @Differs("Classic pauses a queue only through JMX")
    void pausedQueueTakesSendsAndBrowsesButDispatchesNothing() throws Exception {
        var queue = queue("paused");
        Client ann = connect();
        Inbox inbox = ann.consume(queue);
        ann.send(queue, "a", "b");

        ann.expectQueued(queue, "a", "b");
        inbox.expectNothing();
    }

    private void sendWithPriorities(Destination destination, int... priorities) throws JMSException {
        Client producer = connect();
        for (int priority : priorities) {
            producer.send(destination, text(String.valueOf(priority)).priority(priority));
        }
    }
}
