package amqd.interop;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Non-durable subscriptions. */
@Tag("core")
class TopicTest extends JmsTest {
    @Test
    void everySubscriberGetsEveryMessage() throws Exception {
        var topic = topic();
        List<Inbox> subscribers = List.of(connect().consume(topic), connect().consume(prefetch(1, topic)));
        connect().send(topic, numbers(20));

        for (Inbox subscriber : subscribers) {
            subscriber.expect(numbers(20));
            subscriber.expectNothing();
        }
    }

    @Test
    void subscriberGetsNothingFromBeforeItCame() throws Exception {
        var topic = topic();
        Client ann = connect();
        ann.send(topic, "early");
        Inbox inbox = ann.consume(topic);
        ann.send(topic, "late");

        inbox.expectOnly("late");
    }

    @Test
    void noLocalSkipsTheSubscribersOwnConnection() throws Exception {
        var topic = topic();
        Client ann = connect();
        var inbox = new Inbox(ann, ann.session.createConsumer(topic, null, true));
        ann.send(topic, "own");
        connect().send(topic, "foreign");

        inbox.expectOnly("foreign");
    }

    @Test
    void stalledSubscriberDelaysNoOther() throws Exception {
        var topic = topic();
        Inbox stalled = connect().consume(prefetch(2, topic));
        Inbox lively = connect().consume(topic);
        fill(topic, 200, Draft::nonPersistent);

        lively.expect(numbers(200));
        stalled.expect(numbers(200));
    }
}
