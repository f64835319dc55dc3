package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQTextMessage;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The advisories about single messages, which a policy switches on. */
class MessageAdvisoryTest extends JmsTest {
    @Test
    void theyAreOffByDefault() throws Exception {
        var queue = queue();
        Client ann = connect();
        Inbox advisories = ann.consume(advisory("*", queue), "consumerCount IS NULL");
        ann.send(queue, text("m").nonPersistent());
        ann.consume(queue).expect("m");

        advisories.expectNothing();
    }

    @Test
    @Tag("core")
    void deliveryDispatchAndConsumptionCarryTheMessageWithoutItsBody() throws Exception {
        var queue = queue("advised");
        Client watcher = connect();
        Inbox delivered = watcher.consume(advisory("MessageDelivered", queue));
        Inbox dispatched = watcher.consume(advisory("MessageDispatched", queue));
        Inbox consumed = watcher.consume(advisory("MessageConsumed", queue));
        Client ann = connect();
        Message sent = ann.send(queue, text("m").with("n", 7));

        expectAbout(sent, queue, delivered.next());
        ann.browse(queue);
        dispatched.expectNothing();
        Inbox consumer = ann.consume(queue);
        ActiveMQMessage dispatch = dispatched.next();
        expectAbout(sent, queue, dispatch);
        assertThat(dispatch.getStringProperty("consumerId")).isEqualTo(consumer.id());
        consumed.expectNothing();
        consumer.expect("m");
        expectAbout(sent, queue, consumed.next());
    }

    @Test
    void bodyIsIncludedOnRequest() throws Exception {
        var queue = queue("advised.withBody");
        Inbox delivered = connect().consume(advisory("MessageDelivered", queue));
        connect().send(queue, "m");

        assertThat(Advisories.payload(delivered.next(), ActiveMQTextMessage.class).getText()).isEqualTo("m");
    }

    @Test
    void transactedSendIsAdvisedAtItsCommit() throws Exception {
        var queue = queue("advised");
        Inbox delivered = connect().consume(advisory("MessageDelivered", queue));
        Client ann = connect(Session.SESSION_TRANSACTED);
        ann.send(queue, text("dropped").with("n", 0));
        ann.session.rollback();
        Message kept = ann.send(queue, text("kept").with("n", 7));
        ann.session.commit();

        expectAbout(kept, queue, delivered.next());
    }

    @Test
    void topicMessageIsConsumedOnlyByDurableSubscribers() throws Exception {
        var topic = topic("advised");
        Inbox consumed = connect().consume(advisory("MessageConsumed", topic));
        Client ann = connect("jms.clientID=" + unique());
        Inbox plain = ann.consume(topic);
        Inbox durable = ann.subscribe(topic, "sub");
        Message sent = ann.send(topic, text("m").with("n", 7));
        plain.expect("m");
        plain.close();
        consumed.expectNothing();

        durable.expect("m");
        expectAbout(sent, topic, consumed.next());
    }

    @Test
    void noConsumerIsTheMessageItselfAndTheQueueKeepsIt() throws Exception {
        var queue = queue("advised");
        Inbox unheard = connect().consume(advisory("NoConsumer", queue));
        Client ann = connect();
        ann.send(queue, "persistent");
        Message sent = ann.send(queue, text("transient").nonPersistent().priority(7).with("n", 7));

        Message copy = unheard.expect("transient");
        assertThat(copy.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(copy.getJMSDestination()).isEqualTo(advisory("NoConsumer", queue));
        assertThat(copy.getJMSPriority()).isEqualTo(7);
        assertThat(copy.getJMSType()).isNull();
        assertThat(copy.getObjectProperty("n")).isEqualTo(7);
        assertThat(ann.browse(queue)).containsExactlyInAnyOrder("persistent", "transient");
    }

    @Test
    void topicHasNoConsumerIfNoSelectorMatches() throws Exception {
        var topic = topic("advised");
        Inbox unheard = connect().consume(advisory("NoConsumer", topic));
        Client ann = connect();
        ann.consume(topic, "wanted");
        ann.send(topic, text("wanted").nonPersistent().with("wanted", true));
        ann.send(topic, text("unwanted").nonPersistent());

        unheard.expectOnly("unwanted");
    }

    @ParameterizedTest
    @CsvSource({"true, MessageDelivered, NoConsumer", "false, NoConsumer, MessageDelivered"})
    void noConsumerComesInClassicsOrder(boolean isQueue, String first, String second) throws Exception {
        ActiveMQDestination destination = isQueue ? queue("advised") : topic("advised");
        Inbox advisories = connect().consume(advisory("*", destination));
        connect().send(destination, text("m").nonPersistent());

        assertThat(advisories.next().getDestination()).isEqualTo(advisory(first, destination));
        assertThat(advisories.next().getDestination()).isEqualTo(advisory(second, destination));
    }

    @Test
    void clientsMayPublishToAdvisoryTopics() throws Exception {
        var topic = advisory(unique());
        Inbox inbox = connect().consume(topic);
        connect().send(topic, "m");

        inbox.expectOnly("m");
    }

    private static void expectAbout(Message sent, ActiveMQDestination destination, ActiveMQMessage advisory) throws JMSException {
        assertThat(advisory.getJMSType()).isEqualTo("Advisory");
        assertThat(advisory.getStringProperty("orignalMessageId")).isEqualTo(sent.getJMSMessageID());
        assertThat(advisory.getStringProperty("orignalDestination")).isEqualTo(destination.getQualifiedName());
        var carried = Advisories.payload(advisory, ActiveMQTextMessage.class);
        assertThat(carried.getObjectProperty("n")).isEqualTo(7);
        assertThat(carried.getText()).isNull();
    }
}
