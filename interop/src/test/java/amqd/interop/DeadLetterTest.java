package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.util.List;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTextMessage;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Where messages go that consumers give up on. */
class DeadLetterTest extends JmsTest {
    @Test
    @Tag("core")
    void messageIsDeadLetteredAfterTheClientsLastRetry() throws Exception {
        var queue = queue();
        Message sent = connect().send(queue, text("m").with("n", 7).priority(6).ttl(3_600_000));
        Client ann = connect(Session.SESSION_TRANSACTED, "jms.redeliveryPolicy.maximumRedeliveries=2");
        Inbox inbox = ann.consume(queue);
        for (int attempt = 0; attempt < 3; attempt++) {
            inbox.expect("m");
            ann.session.rollback();
        }

        ActiveMQMessage letter = deadLetter(sent.getJMSMessageID()).expect("m");
        assertThat(letter.getJMSDestination()).isEqualTo(SHARED_DLQ);
        assertThat(letter.getOriginalDestination()).isEqualTo(queue);
        assertThat(letter.getJMSExpiration()).isZero();
        assertThat(letter.getJMSRedelivered()).isFalse();
        assertThat(letter.getJMSPriority()).isEqualTo(6);
        assertThat(letter.getObjectProperty("originalExpiration")).isEqualTo(sent.getJMSExpiration());
        assertThat(letter.getObjectProperty("n")).isEqualTo(7);
        connect().expectQueued(queue);
    }

    @Test
    @NeedsClient(since = "5.9", because = "it gives no cause")
    void deadLetterCarriesTheClientsCause() throws Exception {
        var queue = queue();
        Message sent = connect().send(queue, text("m"));
        poison(queue).reject("m");

        assertThat(deadLetter(sent.getJMSMessageID()).next().getStringProperty("dlqDeliveryFailureCause"))
                .startsWith("java.lang.Throwable: ").contains("exceeds redelivery policy limit");
    }

    @Test
    void individualStrategyHasAQueueForEachSource() throws Exception {
        var queue = queue("individual");
        var topic = topic("individual");
        Poison subscriber = durablePoison(topic, unique());
        Client ann = connect();
        ann.send(queue, "q");
        ann.send(topic, "t");
        poison(queue).reject("q");
        subscriber.reject("t");

        ann.consume(prefixed("ActiveMQ.DLQ.Queue.", queue)).expectOnly("q");
        ann.consume(prefixed("ActiveMQ.DLQ.Topic.", topic)).expectOnly("t");
    }

    @Test
    void individualStrategyMayNameTheDurableSubscriber() throws Exception {
        var topic = topic("perSubscriber");
        String id = unique();
        Poison first = durablePoison(topic, id);
        Poison second = durablePoison(topic, "other-" + id);
        connect().send(topic, "m");
        first.reject("m");
        second.reject("m");

        String prefix = "ActiveMQ.DLQ.Topic." + topic.getPhysicalName() + ".";
        connect().consume(new ActiveMQQueue(prefix + id + ":sub")).expectOnly("m");
        connect().consume(new ActiveMQQueue(prefix + "other-" + id + ":sub")).expectOnly("m");
    }

    @Test
    void topicMessageThatFailsTwiceMakesOneDeadLetter() throws Exception {
        var topic = topic("individual");
        List<Poison> subscribers = List.of(durablePoison(topic, unique()), durablePoison(topic, unique()));
        connect().send(topic, "m");
        for (Poison subscriber : subscribers) {
            subscriber.reject("m");
        }

        connect().consume(prefixed("ActiveMQ.DLQ.Topic.", topic)).expectOnly("m");
    }

    @Test
    void nonDurableSubscriberMakesNoDeadLetter() throws Exception {
        var topic = topic("individual");
        Poison subscriber = poison(topic);
        connect().send(topic, "m");
        subscriber.reject("m");

        connect().consume(prefixed("ActiveMQ.DLQ.Topic.", topic)).expectNothing();
    }

    @Test
    void nonPersistentMessageIsDroppedByDefault() throws Exception {
        var queue = queue("individual");
        Poison consumer = poison(queue);
        Client ann = connect();
        ann.send(queue, text("transient").nonPersistent());
        consumer.reject("transient");
        ann.send(queue, "persistent");
        consumer.reject("persistent");

        ann.consume(prefixed("ActiveMQ.DLQ.Queue.", queue)).expectOnly("persistent");
    }

    @Test
    void nonPersistentMessageIsKeptOnRequest() throws Exception {
        var queue = queue("prefixed");
        connect().send(queue, text("m").nonPersistent());
        poison(queue).reject("m");

        Message letter = connect().consume(prefixed("dead.", queue)).expect("m");
        assertThat(letter.getJMSDeliveryMode()).isEqualTo(DeliveryMode.PERSISTENT);
        assertThat(letter.getStringProperty("originalDeliveryMode")).isEqualTo("NON_PERSISTENT");
    }

    @Test
    void sharedStrategyMayNameItsQueueAndAnExpiration() throws Exception {
        var queue = queue("named");
        long start = System.currentTimeMillis();
        connect().send(queue, "m");
        poison(queue).reject("m");

        Message letter = connect().consume(new ActiveMQQueue("graveyard")).expect("m");
        assertThat(letter.getJMSExpiration() - 3_600_000).isBetween(start, System.currentTimeMillis());
    }

    @Test
    void discardingStrategyKeepsNothing() throws Exception {
        var queue = queue("discarding");
        Message sent = connect().send(queue, text("m"));
        poison(queue).reject("m");

        connect().expectQueued(queue);
        deadLetter(sent.getJMSMessageID()).expectNothing();
    }

    @Test
    @Differs("Classic loses it")
    void poisonInItsOwnDeadLetterQueueGoesToTheBack() throws Exception {
        var queue = new ActiveMQQueue("ownGraveyard");
        Client ann = connect();
        ann.send(queue, "poison", "healthy");
        Poison consumer = poison(prefetch(0, queue));
        consumer.reject("poison");

        ann.expectQueued(queue, "healthy", "poison");
    }

    @Test
    void brokerRetriesWithBackOffBeforeItGivesUp() throws Exception {
        var queue = queue("retried");
        Message sent = connect().send(queue, text("m"));
        Poison consumer = poison(queue);
        long rejectedAt = System.currentTimeMillis();
        consumer.reject("m");

        for (long delay : new long[] {1000, 2000}) {
            ActiveMQMessage retry = consumer.inbox().expect("m");
            assertThat(System.currentTimeMillis() - rejectedAt).isGreaterThanOrEqualTo(delay);
            assertThat(retry.getLongProperty("redeliveryDelay")).isEqualTo(delay);
            assertThat(retry.getJMSRedelivered()).isTrue();
            assertThat(retry.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
            rejectedAt = System.currentTimeMillis();
            consumer.client().session.rollback();
        }
        assertThat(deadLetter(sent.getJMSMessageID()).expect("m").getOriginalDestination()).isEqualTo(queue);
        consumer.inbox().expectNothing();
    }

    @Test
    void deadLetterIsAdvised() throws Exception {
        var queue = queue("individual");
        Inbox advisories = connect().consume(advisory("MessageDLQd", queue));
        Message sent = connect().send(queue, text("m"));
        poison(queue).reject("m");

        var carried = Advisories.payload(advisories.next(), ActiveMQTextMessage.class);
        assertThat(carried.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(carried.getDestination()).isEqualTo(queue);
    }

    private Poison durablePoison(ActiveMQTopic topic, String clientId) throws JMSException {
        Client client = connect(Session.SESSION_TRANSACTED, Poison.NO_RETRIES, "jms.clientID=" + clientId);
        return new Poison(client, client.subscribe(topic, "sub"));
    }

    private Poison poison(Destination source) throws JMSException {
        return Poison.on(connect(Session.SESSION_TRANSACTED, Poison.NO_RETRIES), source);
    }
}
