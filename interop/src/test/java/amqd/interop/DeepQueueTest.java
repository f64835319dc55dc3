package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Queues far deeper than what a broker keeps in memory: {@code small.>} may hold 256 KiB. */
class DeepQueueTest extends JmsTest {
    private static final int DEPTH = 2000;

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void backlogDrainsInOrder(boolean persistent) throws Exception {
        var queue = queue("small");
        fill(queue, DEPTH, draft -> persistent ? draft.paddedBy(1) : draft.paddedBy(1).nonPersistent());

        Inbox inbox = connect().consume(queue);
        inbox.expect(numbers(DEPTH));
        inbox.expectNothing();
    }

    @Test
    @Differs("a Classic browser stops at maxBrowsePageSize or at the memory limit")
    void browserSeesAll() throws Exception {
        var queue = queue("small");
        fill(queue, DEPTH, draft -> draft.paddedBy(1));

        assertThat(connect().browse(queue)).isEqualTo(numbers(DEPTH));
    }

    @ParameterizedTest
    @ValueSource(strings = {"kind = 'image'", "JMSCorrelationID = 'needle'", "kind = 'image' AND size > 1", "kind LIKE 'i%'"})
    @Differs("a Classic selector sees only the messages that are paged in")
    void selectorsReachTheFarEnd(String selector) throws Exception {
        var queue = queue("small");
        fill(queue, DEPTH, draft -> draft.with("kind", "video"));
        Client ann = connect();
        ann.send(queue, needle("first"));

        assertThat(ann.browse(queue, selector)).containsExactly("first");
        Inbox picky = ann.consume(queue, selector);
        picky.expect("first");
        ann.send(queue, needle("second"));
        picky.expectOnly("second");
        assertThat(ann.browse(queue, selector)).isEmpty();
        ann.consume(queue).expect(numbers(DEPTH));
    }

    @Test
    void offlineSubscriberGetsADeepBacklog() throws Exception {
        var topic = topic();
        Client ann = connect("jms.clientID=" + unique());
        ann.subscribe(topic, "sub").close();
        fill(topic, DEPTH);

        ann.subscribe(topic, "sub").expect(numbers(DEPTH));
    }

    private static Draft needle(String text) {
        return text(text).with("kind", "image").with("size", 2).correlationId("needle");
    }
}
