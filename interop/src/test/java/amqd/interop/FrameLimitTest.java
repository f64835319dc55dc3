package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;

/** A consumer whose frames are too small for a message that the broker has taken. */
@OwnBroker("frames")
@NeedsClient(since = "5.17", because = "it does not agree on a frame limit as later ones do")
@Differs("closes the consumer's connection, each time that it comes back")
class FrameLimitTest extends JmsTest {
    @Test
    void largeMessageWaitsForAnotherConsumer() throws Exception {
        var queue = queue();
        sendLargeAndSmall(queue);

        small().consume(queue).expectOnly("small");

        connect().consume(queue).expectOnly("large");
        assertThat(broker.log()).contains("a message is too large for a consumer's connection");
    }

    @Test
    void consumerGetsPastMoreOfThemThanMemoryHolds() throws Exception {
        var queue = queue();
        fill(queue, 600, draft -> draft.paddedBy(20));
        connect().send(queue, "small");

        small().consume(queue).expectOnly("small");

        connect().consume(queue).expect(numbers(600));
    }

    @Test
    void clientsOwnLimitCountsToo() throws Exception {
        var queue = queue();
        sendLargeAndSmall(queue);

        connect("wireFormat.maxFrameSize=600").consume(queue).expectOnly("small");

        connect().expectQueued(queue, "large");
    }

    @Test
    void nothingOvertakesItInItsGroup() throws Exception {
        var queue = queue();
        Client producer = connect();
        Client owner = small();
        Inbox inbox = owner.consume(queue);
        producer.send(queue, text("first").with("JMSXGroupID", "g"));
        inbox.expect("first");
        owner.sync();
        Inbox next = connect().consume(queue);

        producer.send(queue, text("large").with("JMSXGroupID", "g").paddedBy(32));
        producer.send(queue, text("last").with("JMSXGroupID", "g"));

        owner.nextFailure();
        next.expectOnly("large", "last");
    }

    @Test
    void nothingOvertakesItForAnExclusiveConsumer() throws Exception {
        var queue = queue();
        var exclusive = new ActiveMQQueue(queue.getPhysicalName() + "?consumer.exclusive=true");
        Client owner = small();
        owner.consume(exclusive);
        Inbox standby = connect().consume(exclusive);

        sendLargeAndSmall(queue);

        owner.nextFailure();
        standby.expectOnly("large", "small");
    }

    @Test
    void selectorAwareQueueKeepsIt() throws Exception {
        var topic = new ActiveMQTopic("VirtualTopic." + unique());
        var queue = new ActiveMQQueue("Consumer.A." + topic.getPhysicalName());
        Inbox inbox = small().consume(queue);

        sendLargeAndSmall(topic);

        inbox.expectOnly("small");
        connect().expectQueued(queue, "large");
    }

    @Test
    void subscribersGoOnAndADurableOneKeepsIt() throws Exception {
        var topic = topic();
        String id = "jms.clientID=" + unique();
        Client durable = small(id);
        Inbox kept = durable.subscribe(topic, "s");
        Inbox plain = small().consume(topic);

        sendLargeAndSmall(topic);

        plain.expectOnly("small");
        kept.expectOnly("small");
        durable.close();
        connect(id).subscribe(topic, "s").expectOnly("large");
    }

    private Client small(String... options) throws JMSException {
        return connectTo("tcp://127.0.0.1:" + broker.port("small"), Session.AUTO_ACKNOWLEDGE, options);
    }

    private void sendLargeAndSmall(Destination destination) throws JMSException {
        Client producer = connect();
        producer.send(destination, text("large").paddedBy(32));
        producer.send(destination, "small");
    }
}
