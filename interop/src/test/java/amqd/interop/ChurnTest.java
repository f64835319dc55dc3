package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Relay;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;

/** What clients that come and go leave behind. */
@OwnBroker("plain")
class ChurnTest extends JmsTest {
    @Test
    void temporaryQueuesLeaveNothingBehind() throws Exception {
        for (int round = 0; round < 10; round++) {
            Relay relay = relay();
            Client ann = connectTo(relay.url(), Session.AUTO_ACKNOWLEDGE);
            for (int i = 0; i < 20; i++) {
                TemporaryQueue queue = ann.session.createTemporaryQueue();
                ann.send(queue, text("unread").nonPersistent());
                ann.consume(queue, "absent = 1");
            }
            if (round % 2 == 0) {
                relay.cut();
            } else {
                ann.close();
            }
        }

        eventually(() -> connect().consume(advisory("TempQueue")).expectNothing());
        connect().consume(advisory("Consumer.Queue.*")).expectNothing();
        Client bob = connect();
        eventually(() -> assertThat(Statistics.broker(bob).getLong("memoryUsage")).isLessThan(20 << 10));
    }

    @Test
    @Differs("Classic makes a topic for each advisory, watched or not")
    void unwatchedAdvisoriesMakeNoTopicsAndALaterSubscriberHearsThem() throws Exception {
        var queue = queue();
        for (int i = 0; i < 20; i++) {
            try (Client ann = connect()) {
                ann.session.createProducer(queue);
                ann.consume(queue);
            }
        }
        Client bob = connect();
        bob.consume(advisory("Topic")).expectNothing();
        assertThat(Statistics.all(bob, new ActiveMQTopic(Statistics.DESTINATION + ">"))).isEmpty();

        Inbox advisories = bob.consume(advisory("Consumer", queue));
        String id = bob.consume(queue).id();
        assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(id);
    }
}
