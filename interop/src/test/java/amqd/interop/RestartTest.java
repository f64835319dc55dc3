package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Inbox.textOf;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Wait;
import jakarta.jms.Destination;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.List;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTextMessage;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What a broker remembers after a clean stop or a SIGKILL. */
@OwnBroker("shared")
class RestartTest extends JmsTest {
    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void queueComesBackAsItWas(boolean crash) throws Exception {
        var queue = queue();
        Client ann = connect();
        Message first = ann.send(queue, text("first").priority(2).ttl(3_600_000).with("n", 1L).correlationId("c"));
        ann.send(queue, text("transient").nonPersistent());
        ann.send(queue, text("second").priority(8));
        restart(crash);

        Client bob = connect();
        Inbox inbox = bob.consume(queue);
        Message restored = inbox.expect("first");
        assertThat(restored.getJMSMessageID()).isEqualTo(first.getJMSMessageID());
        assertThat(restored.getJMSExpiration()).isEqualTo(first.getJMSExpiration());
        assertThat(restored.getJMSPriority()).isEqualTo(2);
        assertThat(restored.getJMSCorrelationID()).isEqualTo("c");
        assertThat(restored.getObjectProperty("n")).isEqualTo(1L);
        assertThat(restored.getJMSRedelivered()).as("redelivered, though the queue had no consumer").isFalse();
        inbox.expectOnly("second");
    }

    @Test
    @Differs("Classic keeps an empty queue across a clean stop, and may forget it in a crash")
    void emptyQueueSurvivesACrash() throws Exception {
        var empty = queue();
        connect().consume(empty).close();
        connect().send(queue(), "waits for the disk");
        broker.crashAndRestart();

        connect().consume(advisory("Queue")).nextMatching(Advisories.added(empty));
    }

    @Test
    void consumedMessagesStayConsumed() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, "consumed", "kept");
        ann.consume(queue).expect("consumed");
        ann.close();
        broker.restart();

        connect().consume(queue).expectOnly("kept");
    }

    @Test
    @Differs("Classic stops with the JVM's code for SIGTERM, 143")
    void cleanStopExitsWithZero() throws Exception {
        connect().consume(queue());

        assertThat(broker.stop()).isZero();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    @Differs("Classic forgets that a message was delivered, unless persistJMSRedelivered is set")
    void deliveredMessageComesBackFlagged(boolean crash) throws Exception {
        var queue = queue();
        Client ann = connect(Session.CLIENT_ACKNOWLEDGE);
        ann.send(queue, "delivered");
        ann.consume(queue).expect("delivered");
        restart(crash);

        assertThat(connect().consume(queue).expect("delivered").getJMSRedelivered()).isTrue();
    }

    @Test
    void prioritiesStillOrderTheQueue() throws Exception {
        var queue = queue("prioritized");
        Client ann = connect();
        ann.send(queue, text("low").priority(1));
        ann.send(queue, text("high").priority(9));
        broker.crashAndRestart();
        connect().send(queue, "normal");

        assertThat(connect().browse(queue)).containsExactly("high", "normal", "low");
    }

    @Test
    void durableSubscriptionsComeBack() throws Exception {
        String root = topic().getPhysicalName();
        var topic = new ActiveMQTopic(root + ".a");
        var pattern = new ActiveMQTopic(root + ".*");
        String id = "jms.clientID=" + unique();
        Client ann = connect(id);
        ann.subscribe(topic, "picky", "wanted", false).close();
        ann.subscribe(pattern, "wide").close();
        ann.subscribe(topic, "removed").close();
        ann.send(topic, text("before").with("wanted", true));
        ann.session.unsubscribe("removed");
        broker.crashAndRestart();

        Client again = connect(id);
        again.send(topic, "unwanted");
        again.send(topic, text("after").with("wanted", true));
        again.subscribe(topic, "picky", "wanted", false).expectOnly("before", "after");
        again.subscribe(pattern, "wide").expectOnly("before", "unwanted", "after");
        assertThatThrownBy(() -> again.session.unsubscribe("removed")).isInstanceOf(InvalidDestinationException.class);
    }

    @Test
    void localTransactionsAreAllOrNothing() throws Exception {
        var in = queue();
        var out = queue();
        connect().send(in, "done", "interrupted");
        Client ann = connect(Session.SESSION_TRANSACTED);
        Inbox inbox = ann.consume(in);
        inbox.expect("done");
        sendBulk(ann, out);
        ann.session.commit();
        inbox.expect("interrupted");
        sendBulk(ann, out);
        ann.sync();
        broker.crashAndRestart();

        connect().consume(in).expectOnly("interrupted");
        Inbox results = connect().consume(out);
        results.expect(numbers(1000));
        results.expectNothing();
    }

    @Test
    void preparedBranchesWaitForTheirOutcome() throws Exception {
        var out = queue();
        resolveBranchesAfterTwoRestarts(queue(), out);

        connect().consume(out).expectOnly("to commit");
    }

    @Test
    @Differs("Classic does not deliver it again, even after a further restart")
    void rollbackOfARecoveredBranchReturnsItsMessage() throws Exception {
        var in = queue();
        resolveBranchesAfterTwoRestarts(in, queue());

        connect().consume(in).expectOnly("to roll back");
    }

    @Test
    void sendRepeatedAcrossACrashIsStoredOnce() throws Exception {
        var queue = queue();
        Client ann = connect();
        ActiveMQTextMessage confirmed = Commands.message(ann, queue, "once");
        ann.connection.syncSendPacket(confirmed);
        broker.crashAndRestart();

        Client again = connect();
        confirmed.setProducerId(Commands.message(again, queue, "").getProducerId());
        again.connection.syncSendPacket(confirmed);
        again.send(queue, "next");
        again.consume(queue).expectOnly("once", "next");
    }

    @Test
    void failoverClientsCarryOn() throws Exception {
        var queue = queue();
        var topic = topic();
        Client ann = connectTo(broker.failoverUrl(), Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + unique());
        Inbox fromQueue = ann.consume(queue);
        Inbox fromTopic = ann.subscribe(topic, "sub");
        broker.crashAndRestart();
        ann.send(queue, "q");
        ann.send(topic, "t");

        fromQueue.expectOnly("q");
        fromTopic.expectOnly("t");
    }

    @Test
    void scheduledJobsSurviveAndAreNeverEarly() throws Exception {
        var queue = queue();
        Client ann = connect();
        for (int i = 0; i < 30; i++) {
            long delay = 2000 + 100L * i;
            ann.send(queue, text(String.valueOf(i))
                    .with("AMQ_SCHEDULED_DELAY", delay).with("due", System.currentTimeMillis() + delay));
        }
        broker.crashAndRestart();

        Inbox inbox = connect().consume(queue);
        var fired = new ArrayList<String>();
        while (fired.size() < 30) {
            ActiveMQMessage job = inbox.next();
            assertThat(System.currentTimeMillis()).isGreaterThanOrEqualTo(job.getLongProperty("due"));
            fired.add(textOf(job));
        }
        assertThat(fired).containsExactlyInAnyOrderElementsOf(numbers(30));
        inbox.expectNothing();
    }

    @Test
    void virtualTopicQueuesGoOnCollecting() throws Exception {
        var topic = topic("VirtualTopic");
        var queue = new ActiveMQQueue("Consumer.A." + topic.getPhysicalName());
        connect().consume(queue).close();
        connect().send(topic, "before");
        broker.crashAndRestart();
        connect().send(topic, "after");

        connect().consume(queue).expectOnly("before", "after");
    }

    @Test
    void flagAfterACrashMayBeSwitchedOff() throws Exception {
        var queue = queue("unflagged");
        Client ann = connect(Session.CLIENT_ACKNOWLEDGE);
        ann.send(queue, "delivered");
        ann.consume(queue).expect("delivered");
        broker.crashAndRestart();

        assertThat(connect().consume(queue).expect("delivered").getJMSRedelivered()).isFalse();
    }

    @Test
    void deadLettersAndPendingRetriesSurvive() throws Exception {
        var dead = queue("individual");
        var retried = queue("retried");
        for (ActiveMQQueue queue : List.of(dead, retried)) {
            Client ann = connect(Session.SESSION_TRANSACTED, Poison.NO_RETRIES);
            connect().send(queue, "m");
            Poison.on(ann, queue).reject("m");
            ann.close();
        }
        broker.restart();

        Client bob = connect();
        bob.consume(retried).expectOnly("m");
        bob.consume(prefixed("ActiveMQ.DLQ.Queue.", dead)).expectOnly("m");
        bob.expectQueued(dead);
    }

    @Test
    void messageThatExpiredMeanwhileIsDeadLettered() throws Exception {
        var queue = queue("individual");
        Message sent = connect().send(queue, text("m").ttl(1000));
        broker.kill();
        Wait.untilPast(sent.getJMSExpiration());
        broker.start();

        connect().consume(prefixed("ActiveMQ.DLQ.Queue.", queue)).expectOnly("m");
    }

    @Test
    @Differs("Classic stores every topic")
    void topicThatCameOfMereUseIsForgotten() throws Exception {
        var used = topic();
        var subscribed = topic();
        Client ann = connect("jms.clientID=" + unique());
        ann.send(used, "m");
        ann.subscribe(subscribed, "sub").close();
        broker.restart();

        Client bob = connect();
        assertThat(Statistics.all(bob, new ActiveMQTopic(Statistics.DESTINATION + subscribed.getPhysicalName()))).hasSize(1);
        assertThat(Statistics.all(bob, new ActiveMQTopic(Statistics.DESTINATION + used.getPhysicalName()))).isEmpty();
    }

    /** Prepares two moves from one queue to the other; then commits one and rolls the other back. */
    private void resolveBranchesAfterTwoRestarts(ActiveMQQueue in, ActiveMQQueue out) throws Exception {
        connect().send(in, "to commit", "to roll back", "free");
        Client ann = connect(Client.XA);
        Inbox inbox = ann.consume(in);
        Xid toCommit = Branches.prepared(ann, () -> ann.send(out, textOf(inbox.next())));
        Xid toRollBack = Branches.prepared(ann, () -> ann.send(out, textOf(inbox.next())));
        broker.crashAndRestart();
        connect().consume(in).expectOnly("free");
        broker.restart();

        Client manager = connect(Client.XA);
        assertThat(Branches.inDoubt(manager)).containsExactlyInAnyOrder(toCommit, toRollBack);
        assertThat(connect().browse(out)).isEmpty();
        manager.xa().commit(toCommit, false);
        manager.xa().rollback(toRollBack);
        assertThat(Branches.inDoubt(manager)).isEmpty();
    }

    private void restart(boolean crash) throws Exception {
        if (crash) {
            broker.crashAndRestart();
        } else {
            broker.restart();
        }
    }

    private static void sendBulk(Client client, Destination destination) throws JMSException {
        for (String number : numbers(1000)) {
            client.send(destination, text(number).paddedBy(4));
        }
    }
}
