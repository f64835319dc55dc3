package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Relay;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import org.apache.activemq.command.LocalTransactionId;
import org.apache.activemq.command.TransactionInfo;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Local transactions. */
@Tag("core")
class TransactionTest extends JmsTest {
    @Test
    void sendsAppearAtTheCommit() throws Exception {
        var queue = queue();
        var topic = topic();
        Client bob = connect();
        Inbox fromQueue = bob.consume(queue);
        Inbox fromTopic = bob.consume(topic);
        Client ann = connect(Session.SESSION_TRANSACTED);
        ann.send(queue, "a", "b");
        ann.send(topic, "c");
        ann.sync();
        fromQueue.expectNothing();
        fromTopic.expectNothing();

        ann.session.commit();
        fromQueue.expect("a", "b");
        fromTopic.expect("c");
    }

    @Test
    void rollbackDiscardsSends() throws Exception {
        var queue = queue();
        Client ann = connect(Session.SESSION_TRANSACTED);
        ann.send(queue, "dropped");
        ann.session.rollback();
        ann.send(queue, "kept");
        ann.session.commit();

        connect().consume(queue).expectOnly("kept");
    }

    @Test
    void queueOrderIsThatOfCommits() throws Exception {
        var queue = queue();
        Client ann = connect(Session.SESSION_TRANSACTED);
        ann.send(queue, "sent first");
        ann.sync();
        connect().send(queue, "committed first");
        ann.session.commit();

        connect().consume(queue).expect("committed first", "sent first");
    }

    @Test
    void receiveAndSendCommitTogether() throws Exception {
        var in = queue();
        var out = queue();
        Client bob = connect();
        bob.send(in, "request");
        Client ann = connect(Session.SESSION_TRANSACTED);
        ann.consume(in).expect("request");
        ann.send(out, "result");
        bob.expectQueued(in, "request");

        ann.session.commit();
        bob.expectQueued(in);
        bob.expectQueued(out, "result");
    }

    @Test
    void transactionMayExceedThePrefetch() throws Exception {
        var queue = queue();
        fill(queue, 50);
        Client ann = connect(Session.SESSION_TRANSACTED);
        ann.consume(prefetch(4, queue)).expect(numbers(50));
        ann.session.commit();
        ann.close();

        connect().expectQueued(queue);
    }

    @Test
    void lostConnectionRollsBack() throws Exception {
        var in = queue();
        var out = queue();
        connect().send(in, "request");
        Relay relay = relay();
        Client ann = connectTo(relay.url(), Session.SESSION_TRANSACTED);
        ann.consume(in).expect("request");
        ann.send(out, "result");
        ann.sync();
        relay.cut();

        assertThat(connect().consume(in).expect("request").getJMSRedelivered()).isTrue();
        connect().expectQueued(out);
    }

    @Test
    void commitOfAnUnknownTransactionFails() throws Exception {
        Client ann = connect();
        var connectionId = ann.connection.getConnectionInfo().getConnectionId();
        var commit = new TransactionInfo(connectionId, new LocalTransactionId(connectionId, 99), TransactionInfo.COMMIT_ONE_PHASE);

        assertThatThrownBy(() -> ann.connection.syncSendPacket(commit))
                .isInstanceOf(JMSException.class)
                .hasMessageContaining("has not been started");
    }

    @Test
    @NeedsClient(since = "5.1", because = "without advisories it takes every temporary destination for deleted")
    void failedSendFailsTheCommit() throws Exception {
        var queue = queue();
        TemporaryQueue gone = connect().session.createTemporaryQueue();
        gone.delete();
        Client ann = connect(Session.SESSION_TRANSACTED, "jms.watchTopicAdvisories=false");
        ann.send(queue, "half");
        ann.send(gone, "other half");

        assertThatThrownBy(ann.session::commit).isInstanceOf(JMSException.class);
        connect().expectQueued(queue);
    }
}
