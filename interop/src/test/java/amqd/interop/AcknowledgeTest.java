package amqd.interop;

import static amqd.interop.harness.Inbox.textOf;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageListener;
import jakarta.jms.ServerSession;
import jakarta.jms.Session;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Each acknowledge mode consumes exactly what it should. */
@Tag("core")
class AcknowledgeTest extends JmsTest {
    @ParameterizedTest
    @ValueSource(ints = {Session.AUTO_ACKNOWLEDGE, Session.DUPS_OK_ACKNOWLEDGE})
    void automaticModesConsumeWhatWasReceived(int mode) throws Exception {
        assumeTrue(mode == Session.AUTO_ACKNOWLEDGE || clientIsAtLeast("5.1"), "the client drops its lazy acks when it closes");
        var queue = queue();
        Client ann = connect(mode);
        ann.send(queue, "a", "b", "c");
        Inbox inbox = ann.consume(queue);
        inbox.expect("a", "b");
        inbox.close();

        connect().consume(queue).expectOnly("c");
    }

    @Test
    void lazyAcksKeepATopicFlowing() throws Exception {
        var topic = topic();
        Inbox inbox = connect(Session.DUPS_OK_ACKNOWLEDGE).consume(prefetch(10, topic));
        fill(topic, 100);

        inbox.expect(numbers(100));
    }

    @Test
    void clientAckCoversAllBeforeIt() throws Exception {
        var queue = queue();
        Client ann = connect(Session.CLIENT_ACKNOWLEDGE);
        ann.send(queue, "a", "b", "c");
        Inbox inbox = ann.consume(queue);
        inbox.expect("a", "b").acknowledge();
        inbox.expect("c");
        ann.close();

        connect().consume(queue).expectOnly("c");
    }

    @Test
    void clientAckBatchMayExceedThePrefetch() throws Exception {
        var queue = queue();
        fill(queue, 50);
        Client ann = connect(Session.CLIENT_ACKNOWLEDGE);
        ann.consume(prefetch(4, queue)).expect(numbers(50)).acknowledge();
        ann.close();

        connect().expectQueued(queue);
    }

    @Test
    @NeedsClient(since = "5.2", because = "it has no individual acknowledge mode")
    void individualAckCoversOneMessage() throws Exception {
        var queue = queue();
        Client ann = connect(Client.INDIVIDUAL_ACKNOWLEDGE);
        ann.send(queue, "a", "b", "c", "d");
        Inbox inbox = ann.consume(queue);
        Message b = inbox.expect("a", "b");
        inbox.expect("c", "d").acknowledge();
        b.acknowledge();
        ann.close();

        connect().consume(queue).expectOnly("a", "c");
    }

    @Test
    void optimizedAcksComeInBatches() throws Exception {
        var queue = queue();
        fill(queue, 100);
        Client ann = connect("jms.optimizeAcknowledge=true");
        Inbox inbox = ann.consume(prefetch(10, queue));
        inbox.expect(numbers(100));
        inbox.close();

        connect().expectQueued(queue);
    }

    @Test
    @NeedsClient(since = "5.2", because = "it acknowledges a ConnectionConsumer's messages as a range")
    void connectionConsumerAcksOutOfOrder() throws Exception {
        var queue = queue();
        Client ann = connect();
        var release = new CountDownLatch(1);
        closing(release::countDown);
        MessageListener slowOnTheFirst = message -> {
            if (textOf(message).equals("slow")) {
                awaitUninterrupted(release);
            }
        };
        ann.connection.createConnectionConsumer(queue, null, () -> serverSession(ann, slowOnTheFirst), 10);
        Client bob = connect();
        bob.send(queue, "slow", "a", "b");

        bob.expectQueued(queue, "slow");
        release.countDown();
        bob.expectQueued(queue);
    }

    /** A session for one delivery on a thread of its own, as an application server's pool would lend. */
    private ServerSession serverSession(Client client, MessageListener listener) throws JMSException {
        Session session = client.connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        session.setMessageListener(listener);
        return new ServerSession() {
            @Override
            public Session getSession() {
                return session;
            }

            @Override
            public void start() {
                new Thread(session).start();
            }
        };
    }

    private static void awaitUninterrupted(CountDownLatch latch) {
        try {
            latch.await();
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }
}
