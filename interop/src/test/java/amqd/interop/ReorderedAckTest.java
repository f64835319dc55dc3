package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import java.lang.reflect.Field;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A client that sorts its prefetch by priority acknowledges ranges that span messages it has not handed over. */
class ReorderedAckTest extends JmsTest {
    @ParameterizedTest
    @CsvSource({"9 1 9 9, 0 2 3, 1", "1 4 5 9, 3 2 1, 0"})
    @NeedsClient(since = "5.4", because = "it does not sort by priority")
    void anUnseenMessageIsNotConsumed(String priorities, String taken, String unseen) throws Exception {
        var queue = queue();
        Client ann = connect(Session.CLIENT_ACKNOWLEDGE, "jms.messagePrioritySupported=true");
        int sent = 0;
        for (String priority : priorities.split(" ")) {
            ann.send(queue, Draft.text(String.valueOf(sent++)).priority(Integer.parseInt(priority)));
        }
        Inbox inbox = ann.consume(queue);
        inbox.expectPrefetched(sent);
        inbox.expect(taken.split(" ")).acknowledge();
        ann.sync();
        ann.close();

        assertThat(connect().browse(queue)).contains(unseen);
    }

    /** Clients from 5.4 to 5.10 sort, and yet acknowledge a transaction's messages as a range. */
    @Test
    @NeedsClient(since = "5.11", because = "it cannot be made to imitate them")
    @Differs("commits, and loses the message that the application has not seen")
    void aTransactionThatSpansAnUnseenMessageRollsBack() throws Exception {
        var queue = queue();
        Client ann = connect(Session.SESSION_TRANSACTED, "jms.messagePrioritySupported=true");
        Client bob = connect();
        for (String text : numbers(4)) {
            bob.send(queue, Draft.text(text).priority(text.equals("1") ? 1 : 9));
        }
        Inbox inbox = ann.consume(queue);
        Field individually = inbox.consumer.getClass().getDeclaredField("transactedIndividualAck");
        individually.setAccessible(true);
        individually.set(inbox.consumer, false);
        inbox.expectPrefetched(4);
        inbox.expect("0", "2", "3");
        Throwable failure = catchThrowable(ann.session::commit);
        ann.close();

        assertThat(bob.browse(queue)).containsExactlyElementsOf(numbers(4));
        assertThat(failure).isInstanceOf(TransactionRolledBackException.class).hasMessageContaining("transactedIndividualAck");
    }
}
