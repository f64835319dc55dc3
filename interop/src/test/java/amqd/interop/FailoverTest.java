package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Inbox.textOf;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Relay;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import java.io.IOException;
import java.util.concurrent.Future;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A failover: client loses its socket and finds the same broker again. */
@Tag("core")
class FailoverTest extends JmsTest {
    private Relay relay;

    @BeforeEach
    void startRelay() throws IOException {
        relay = relay();
    }

    @Test
    void consumersAndProducersAreRestored() throws Exception {
        var queue = queue();
        var topic = topic();
        Client ann = failoverClient(Session.AUTO_ACKNOWLEDGE);
        Inbox fromQueue = ann.consume(queue);
        Inbox fromTopic = ann.consume(topic);
        relay.cut();
        ann.send(queue, "q");
        ann.send(topic, "t");

        fromQueue.expectOnly("q");
        fromTopic.expectOnly("t");
    }

    @Test
    @NeedsClient(since = "5.4", because = "it does not say that it is reconnecting")
    void reconnectTakesOverFromASocketThatLooksAlive() throws Exception {
        var queue = queue();
        Client ann = failoverClient(Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + unique());
        Inbox inbox = ann.consume(queue);
        relay.abandon();
        ann.send(queue, "a", "b");

        inbox.expectOnly("a", "b");
        eventually(() -> assertThat(relay.closedByBroker()).isTrue());
    }

    @Test
    void sendWhoseReplyWasLostIsStoredOnce() throws Exception {
        var queue = queue();
        Client ann = failoverClient(Session.AUTO_ACKNOWLEDGE);
        Client bob = connect();
        ann.sync();
        relay.dropReplies();
        Future<Message> send = inBackground(() -> ann.send(queue, text("once")));
        bob.expectQueued(queue, "once");
        relay.cut();
        resultOf(send);
        ann.send(queue, "next");

        assertThat(statistic(queue, "size")).isEqualTo(2);
        bob.consume(queue).expectOnly("once", "next");
    }

    @Test
    @NeedsClient(since = "5.3", because = "it does not replay a transaction's producers")
    void openTransactionIsReplayed() throws Exception {
        var queue = queue();
        Client ann = failoverClient(Session.SESSION_TRANSACTED);
        ann.send(queue, "before");
        ann.sync();
        relay.cut();
        ann.sync();
        ann.send(queue, "after");
        ann.session.commit();

        connect().consume(queue).expectOnly("before", "after");
    }

    @Test
    void temporaryQueueIsRestored() throws Exception {
        Client ann = failoverClient(Session.AUTO_ACKNOWLEDGE);
        TemporaryQueue replies = ann.session.createTemporaryQueue();
        Inbox inbox = ann.consume(replies);
        relay.cut();
        ann.sync();
        connect().awaitNewsOf(replies).send(replies, "pong");

        inbox.expect("pong");
    }

    @Test
    @NeedsClient(since = "5.4.1", because = "it does not replay a pull")
    void waitingPullIsRepeated() throws Exception {
        var queue = queue();
        Client ann = failoverClient(Session.AUTO_ACKNOWLEDGE);
        Inbox puller = ann.consume(prefetch(0, queue));
        Future<Message> pulled = inBackground(puller.consumer::receive);
        puller.expectPrefetched(0);
        relay.cut();
        ann.sync();
        connect().send(queue, "m");

        assertThat(textOf(resultOf(pulled))).isEqualTo("m");
    }

    @Test
    void prefetchedMessagesComeAgain() throws Exception {
        var queue = queue();
        fill(queue, 20);
        Client ann = failoverClient(Session.AUTO_ACKNOWLEDGE);
        Inbox inbox = ann.consume(prefetch(5, queue));
        inbox.expectPrefetched(5);
        relay.cut();
        ann.sync();

        inbox.expect(numbers(20));
        connect().expectQueued(queue);
    }

    private Client failoverClient(int mode, String... options) throws JMSException {
        return connectTo(Client.failover(relay.url()), mode, options);
    }
}
