package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.ResourceAllocationException;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;

/** Broker-wide limits: 2 MiB of memory, 4 MiB of store and 4 MiB of spill, with sendFailIfNoSpace. */
@OwnBroker("cramped")
class BrokerLimitTest extends JmsTest {
    private static final int KIB_EACH = 32;
    private static final int FAR_TOO_MANY = 1000;

    @Test
    void fullStoreRefusesSendsUntilItIsDrained() throws Exception {
        var queue = queue();
        Client ann = connect();
        int accepted = sendUntilRefused(ann, queue, UnaryOperator.identity());

        assertThat(accepted * KIB_EACH).as("KiB accepted").isBetween(2048, 8192);
        Inbox inbox = ann.consume(queue);
        inbox.expect(numbers(accepted));
        eventually(() -> assertThat(catchThrowable(() -> ann.send(queue, "room again"))).isNull());
        inbox.expectOnly("room again");
    }

    @Test
    @Differs("Classic cannot spill under a limit smaller than its 32 MB journal file")
    void nonPersistentBacklogSpillsUpToItsLimit() throws Exception {
        var queue = queue();
        Client ann = connect("jms.alwaysSyncSend=true");
        int accepted = sendUntilRefused(ann, queue, Draft::nonPersistent);

        assertThat(accepted * KIB_EACH).as("KiB accepted").isBetween(3072, 8192);
        ann.consume(queue).expect(numbers(accepted));
    }

    @Test
    void expiredMessagesGiveTheirSpaceBack() throws Exception {
        var queue = queue("dropping");
        Client ann = connect();
        sendUntilRefused(ann, queue, draft -> draft.ttl(10_000));

        eventually(() -> assertThat(catchThrowable(() -> ann.send(queue, "room again"))).isNull());
        ann.expectQueued(queue, "room again");
        assertThat(ann.browse(SHARED_DLQ)).isEmpty();
    }

    private static int sendUntilRefused(Client client, Destination queue, UnaryOperator<Draft> shape) throws JMSException {
        for (int sent = 0; sent < FAR_TOO_MANY; sent++) {
            try {
                client.send(queue, shape.apply(text(String.valueOf(sent)).paddedBy(KIB_EACH)));
            } catch (ResourceAllocationException full) {
                return sent;
            }
        }
        throw new AssertionError("no send was refused");
    }
}
