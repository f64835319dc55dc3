package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Message;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.ProducerInfo;
import org.junit.jupiter.api.Test;

/** A broker with mirrored queues, and with the advisories that are switched on for a whole broker. */
@OwnBroker("mirrored")
class MirroredBrokerTest extends JmsTest {
    @Test
    void mirrorShowsWhatAQueueIsSent() throws Exception {
        var queue = queue();
        Client ann = connect();
        Inbox mirror = ann.consume(mirrorOf(queue));
        Message sent = ann.send(queue, text("m"));

        Message copy = mirror.expect("m");
        assertThat(copy.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(copy.getJMSDestination()).isEqualTo(mirrorOf(queue));
        ann.consume(queue).expectOnly("m");
    }

    @Test
    @Differs("Classic leaves the original destination empty")
    void mirrorCopyNamesItsQueue() throws Exception {
        var queue = queue();
        Client ann = connect();
        Inbox mirror = ann.consume(mirrorOf(queue));
        ann.send(queue, "m");

        assertThat(mirror.expect("m").getOriginalDestination()).isEqualTo(queue);
    }

    @Test
    void mirrorFeedsAVirtualTopicsQueueOnce() throws Exception {
        var queue = queue();
        Client ann = connect();
        Inbox audit = ann.consume(prefixed("Consumer.Audit.", mirrorOf(queue)));
        ann.send(queue, "a", "b");

        audit.expectOnly("a", "b");
        ann.consume(queue).expectOnly("a", "b");
    }

    @Test
    @Differs("Classic mirrors the collecting queue again, until its stack overflows")
    void queueThatCollectsEveryMirrorDoesNotLoop() throws Exception {
        var all = new ActiveMQQueue("Consumer.All.VirtualTopic.Mirror.>");
        Client ann = connect();
        Inbox inbox = ann.consume(all);
        ann.send(queue(), "m");

        inbox.expectOnly("m");
    }

    @Test
    void anonymousProducersAreAdvised() throws Exception {
        Inbox advisories = connect().consume(advisory("Producer.Anonymous"));
        String id = connect().connectionId();

        ActiveMQMessage arrival = advisories.nextMatching(message ->
                message.getDataStructure() instanceof ProducerInfo info && info.getProducerId().getConnectionId().equals(id));
        assertThat(arrival.getObjectProperty("producerCount")).isEqualTo(0);
    }

    @Test
    void demandBehindAVirtualTopicIsAdvisedAndReplayed() throws Exception {
        var topic = topic("VirtualTopic");
        Inbox advisories = connect().consume(advisory("VirtualDestination.Consumer.>"));
        Inbox consumer = connect().consume(prefixed("Consumer.A.", topic));

        ActiveMQMessage arrival = advisories.next();
        assertThat(arrival.getDestination()).isEqualTo(advisory("VirtualDestination.Consumer", topic));
        ConsumerInfo demand = Advisories.payload(arrival, ConsumerInfo.class);
        assertThat(demand.getDestination()).isEqualTo(topic);
        Inbox late = connect().consume(advisory("VirtualDestination.Consumer", topic));
        assertThat(Advisories.payload(late.next(), ConsumerInfo.class).getDestination()).isEqualTo(topic);
        consumer.close();
        assertThat(Advisories.removedBy(advisories.next())).isEqualTo(demand.getConsumerId().toString());
    }

    private static ActiveMQTopic mirrorOf(ActiveMQQueue queue) {
        return new ActiveMQTopic("VirtualTopic.Mirror." + queue.getPhysicalName());
    }
}
