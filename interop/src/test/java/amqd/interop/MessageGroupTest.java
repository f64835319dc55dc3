package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Message groups: one consumer gets all of a group, in order. */
class MessageGroupTest extends JmsTest {
    private ActiveMQQueue queue;
    private Client producer;

    @BeforeEach
    void connectProducer() throws JMSException {
        queue = queue();
        producer = connect();
    }

    @Test
    void groupsAreSharedOutAndStayWithTheirOwners() throws Exception {
        Inbox ann = connect().consume(queue);
        Inbox bob = connect().consume(queue);
        send("a1", "b1", "b2", "b3", "a2", "a3");

        assertThat(List.of(ann.take(3), bob.take(3)))
                .containsExactlyInAnyOrder(List.of("a1", "a2", "a3"), List.of("b1", "b2", "b3"));
    }

    @Test
    void newGroupsGoToTheConsumerThatHasFewest() throws Exception {
        Inbox ann = connect().consume(queue);
        send("a1", "b1", "c1");
        ann.expect("a1", "b1", "c1");
        Inbox bob = connect().consume(queue);

        send("d1", "e1", "f1", "g1", "h1");

        ann.expectOnly("g1");
        bob.expectOnly("d1", "e1", "f1", "h1");
    }

    @Test
    void ungroupedMessagesGoThereTooWhileItHasRoom() throws Exception {
        Inbox ann = connect().consume(queue);
        Inbox bob = connect().consume(prefetch(2, queue));
        send("a1");

        producer.send(queue, "1", "2", "3");

        ann.expectOnly("a1", "3");
        bob.expectOnly("1", "2");
    }

    @Test
    void closedGroupNoLongerCounts() throws Exception {
        Inbox ann = connect().consume(queue);
        Inbox bob = connect().consume(queue);
        send("a1", "b1");
        producer.send(queue, member("b2").with("JMSXGroupSeq", -1));

        send("c1", "d1");

        ann.expectOnly("a1", "d1");
        bob.expectOnly("b1", "b2", "c1");
    }

    @Test
    void messagesOfOneTransactionAreSharedOutInTheirOrder() throws Exception {
        Inbox ann = connect().consume(queue);
        Inbox bob = connect().consume(queue);
        producer = connect(Session.SESSION_TRANSACTED);

        send("a1", "b1", "b2", "a2", "c1");
        producer.session.commit();

        ann.expectOnly("a1", "a2");
        bob.expectOnly("b1", "b2", "c1");
    }

    @Test
    @NeedsClient(since = "5.9", because = "its protocol version has no field for the mark")
    void sequenceOneBeginsAGroupAnew() throws Exception {
        Inbox ann = connect().consume(queue);
        Inbox bob = connect().consume(queue);
        send("a1");

        producer.send(queue, member("a2").with("JMSXGroupSeq", 1));
        send("a3");

        ann.expectOnly("a1");
        assertThat(isFirst(bob.expect("a2"))).isTrue();
        bob.expectOnly("a3");
    }

    @Test
    void firstMessageDoesNotCloseItsGroup() throws Exception {
        Inbox ann = connect().consume(queue);
        connect().consume(queue);

        producer.send(queue, member("a1").with("JMSXGroupSeq", -1));
        send("a2");

        ann.expectOnly("a1", "a2");
    }

    @Test
    void busyOwnerHoldsUpOnlyItsOwnGroup() throws Exception {
        Inbox owner = connect().consume(prefetch(1, queue));
        send("a1", "a2", "a3");
        owner.expectPrefetched(1);
        Inbox other = connect().consume(queue);
        send("b1");
        producer.send(queue, "ungrouped");

        other.expectOnly("b1", "ungrouped");
        owner.expectOnly("a1", "a2", "a3");
    }

    @Test
    @NeedsClient(since = "5.9", because = "its protocol version has no field for the mark")
    void firstMessageOfAGroupIsMarkedForEachOwner() throws Exception {
        Inbox ann = connect().consume(queue);
        send("a1", "a2");
        assertThat(isFirst(ann.expect("a1"))).isTrue();
        assertThat(isFirst(ann.expect("a2"))).isFalse();
        ann.close();

        send("a3", "a4");
        Inbox bob = connect().consume(queue);
        assertThat(isFirst(bob.expect("a3"))).isTrue();
        assertThat(isFirst(bob.expect("a4"))).isFalse();
    }

    @Test
    void groupPassesOnInOrderWhenItsOwnerLeaves() throws Exception {
        Inbox owner = connect().consume(prefetch(2, queue));
        send("a1", "a2", "a3", "a4");
        owner.expect("a1");
        Inbox heir = connect().consume(queue);
        heir.expectNothing();
        owner.close();

        heir.expectOnly("a2", "a3", "a4");
    }

    @Test
    void closedGroupGetsANewOwner() throws Exception {
        Inbox owner = connect().consume(queue);
        send("a1");
        owner.expect("a1");
        Inbox preferred = connect().consume(with(queue, "consumer.priority=5"));
        send("a2");
        producer.send(queue, member("a3").with("JMSXGroupSeq", -1));
        assertThat(owner.expect("a2", "a3").getGroupSequence()).isEqualTo(-1);

        send("a4");
        preferred.expectOnly("a4");
    }

    @Test
    void manyGroupsEachKeepOneOwner() throws Exception {
        Inbox ann = connect().consume(queue);
        Inbox bob = connect().consume(queue);
        var groups = new AtomicInteger();
        fill(queue, 300, draft -> draft.with("JMSXGroupID", "g" + groups.getAndIncrement() % 75));
        eventually(() -> assertThat(ann.consumer.getMessageSize() + bob.consumer.getMessageSize()).isEqualTo(300));

        assertThat(prefetchedGroups(ann)).isNotEmpty().doesNotContainAnyElementsOf(prefetchedGroups(bob));
    }

    private static Set<String> prefetchedGroups(Inbox inbox) throws JMSException {
        var groups = new HashSet<String>();
        while (inbox.consumer.getMessageSize() > 0) {
            groups.add(inbox.next().getGroupID());
        }
        return groups;
    }

    private static boolean isFirst(Message message) throws JMSException {
        return message.getBooleanProperty("JMSXGroupFirstForConsumer");
    }

    /** The first letter of a text names its group. */
    private static Draft member(String text) {
        return text(text).with("JMSXGroupID", text.substring(0, 1));
    }

    private void send(String... texts) throws JMSException {
        for (String text : texts) {
            producer.send(queue, member(text));
        }
    }
}
