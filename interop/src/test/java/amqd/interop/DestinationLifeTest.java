package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;

/** Destinations that are made at the start, and those that go when nobody needs them. */
class DestinationLifeTest extends JmsTest {
    @Test
    void configuredDestinationsExistFromTheStart() throws Exception {
        Client ann = connect();

        ann.consume(advisory("Queue")).nextMatching(Advisories.added(new ActiveMQQueue("startup.queue")));
        ann.consume(advisory("Topic")).nextMatching(Advisories.added(new ActiveMQTopic("startup.topic")));
    }

    @Test
    void idleQueueIsRemovedAndUsedOnesAreNot() throws Exception {
        var withMessage = queue("collected");
        var withConsumer = queue("collected");
        var idle = queue("collected");
        Client ann = connect();
        Inbox advisories = ann.consume(advisory("Queue"));
        ann.send(withMessage, "m");
        Inbox consumer = ann.consume(withConsumer);
        ann.consume(idle).close();

        assertThat(advisories.nextMatching(
                Advisories.removed(idle).or(Advisories.removed(withMessage)).or(Advisories.removed(withConsumer))))
                .matches(Advisories.removed(idle));
        ann.send(withConsumer, "heard");
        consumer.expect("heard");
        ann.expectQueued(withMessage, "m");
        ann.send(idle, "anew");
        ann.consume(idle).expect("anew");
    }
}
