package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Wait;
import jakarta.jms.Message;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQTextMessage;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Messages that outlive their time to live. */
class ExpiryTest extends JmsTest {
    private static final long TTL_MILLIS = 1500;

    @Test
    @Tag("core")
    void expiredMessageIsNeverDelivered() throws Exception {
        var queue = queue();
        Client ann = connect();
        Message stale = ann.send(queue, text("stale").ttl(TTL_MILLIS));
        ann.send(queue, "fresh");
        Wait.untilPast(stale.getJMSExpiration());

        ann.consume(queue).expectOnly("fresh");
        deadLetter(stale.getJMSMessageID()).expect("stale");
    }

    @Test
    void messageExpiresWithoutAConsumerAndIsCounted() throws Exception {
        var queue = queue("individual");
        Client ann = connect();
        ann.send(queue, "immortal");
        Message sent = ann.send(queue, text("m").ttl(TTL_MILLIS));

        ActiveMQMessage letter = ann.consume(prefixed("ActiveMQ.DLQ.Queue.", queue)).expect("m");
        assertThat(System.currentTimeMillis()).isGreaterThanOrEqualTo(sent.getJMSExpiration());
        assertThat(letter.getOriginalDestination()).isEqualTo(queue);
        assertThat(letter.getJMSExpiration()).isZero();
        assertThat(letter.getObjectProperty("originalExpiration")).isEqualTo(sent.getJMSExpiration());
        assertThat(letter.getStringProperty("dlqDeliveryFailureCause"))
                .isEqualTo("java.lang.Throwable: Message Expired. Expiration:" + sent.getJMSExpiration());
        eventually(() -> assertThat(statistic(queue, "size")).isEqualTo(1));
        assertThat(statistic(queue, "expiredCount")).isEqualTo(1);
    }

    @Test
    void expiredMessageIsDroppedOnRequest() throws Exception {
        var queue = queue("prefixed");
        Client ann = connect();
        ann.send(queue, text("m").ttl(TTL_MILLIS));

        eventually(() -> assertThat(statistic(queue, "expiredCount")).isEqualTo(1));
        eventually(() -> assertThat(statistic(queue, "size")).isZero());
        ann.consume(prefixed("dead.", queue)).expectNothing();
    }

    @Test
    @Differs("Classic looks for expired messages only among the first few hundred")
    void messageExpiresAtTheFarEndOfADeepQueue() throws Exception {
        var queue = queue("individual");
        fill(queue, 1000, draft -> draft.paddedBy(1));
        Client ann = connect();
        ann.send(queue, text("m").ttl(TTL_MILLIS));

        ann.consume(prefixed("ActiveMQ.DLQ.Queue.", queue)).expectOnly("m");
        assertThat(statistic(queue, "size")).isEqualTo(1000);
    }

    @Test
    @NeedsClient(since = "5.10.1", because = "it does not tell the broker of a message that expires in its buffer")
    void messageThatExpiresInTheClientsBufferIsDeadLettered() throws Exception {
        var queue = queue("individual");
        Client ann = connect();
        Inbox inbox = ann.consume(queue);
        Message stale = ann.send(queue, text("stale").ttl(TTL_MILLIS));
        ann.send(queue, "fresh");
        Wait.untilPast(stale.getJMSExpiration());

        inbox.expect("fresh");
        ann.consume(prefixed("ActiveMQ.DLQ.Queue.", queue)).expectOnly("stale");
        ann.expectQueued(queue);
    }

    @Test
    void messageExpiresForAnOfflineSubscriber() throws Exception {
        var topic = topic("individual");
        Client ann = connect("jms.clientID=" + unique());
        ann.subscribe(topic, "sub").close();
        ann.send(topic, text("stale").ttl(TTL_MILLIS));
        ann.send(topic, "fresh");

        ann.consume(prefixed("ActiveMQ.DLQ.Topic.", topic)).expect("stale");
        ann.subscribe(topic, "sub").expectOnly("fresh");
    }

    @Test
    void expiryIsAdvisedInClassicsOrder() throws Exception {
        var queue = queue("swept");
        Inbox advisories = connect().consume(advisory("*", queue));
        Client ann = connect();
        Message persistent = ann.send(queue, text("m").ttl(TTL_MILLIS));

        assertThat(advisories.next().getDestination()).isEqualTo(advisory("MessageDLQd", queue));
        ActiveMQMessage expired = advisories.next();
        assertThat(expired.getDestination()).isEqualTo(advisory("Expired", queue));
        assertThat(expired.getStringProperty("orignalMessageId")).isEqualTo(persistent.getJMSMessageID());
        assertThat(Advisories.payload(expired, ActiveMQTextMessage.class).getText()).isNull();
        assertThat(advisories.next().getDestination()).isEqualTo(advisory("MessageConsumed", queue));

        ann.send(queue, text("m").nonPersistent().ttl(TTL_MILLIS));
        assertThat(advisories.next().getDestination()).isEqualTo(advisory("Expired", queue));
        assertThat(advisories.next().getDestination()).isEqualTo(advisory("MessageConsumed", queue));
        deadLetter(persistent.getJMSMessageID()).expect("m");
    }
}
