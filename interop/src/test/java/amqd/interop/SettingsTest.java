package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.Wait;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.Session;
import java.io.IOException;
import java.util.List;
import javax.transaction.xa.XAResource;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.ConsumerId;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.XATransactionId;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Less usual attributes of an activemq.xml, each on a broker of its own. */
@Execution(ExecutionMode.SAME_THREAD)
class SettingsTest extends JmsTest {
    private void start(String attributes, String store, String plugins) throws IOException {
        broker = closing(new Broker("settings").with("broker", attributes).with("store", store)
                .with("plugins", "<statisticsBrokerPlugin/>" + plugins)).start();
    }

    private void start(String attributes) throws IOException {
        start(attributes, "", "");
    }

    @Test
    void dispatchWaitsForConsumersOrForItsTime() throws Exception {
        start("");
        var queue = queue("gathered");
        fill(queue, 4);
        Inbox first = connect().consume(queue);
        first.expectNothing();
        Inbox second = connect().consume(queue);
        first.expectPrefetched(2);
        second.expectPrefetched(2);

        for (var lone : List.of(queue("impatient"), queue("delayed"))) {
            fill(lone, 1);
            Client client = connect();
            long before = System.currentTimeMillis();
            client.consume(lone).expect("0");
            assertThat(System.currentTimeMillis() - before).isGreaterThanOrEqualTo(990);
        }
    }

    @Test
    void policyLimitsTheDestinationsThatItsPatternMatches() throws Exception {
        start("");
        Client client = connect();
        client.send(new ActiveMQQueue("few.free"), "counted, though its own entry has no limit");
        client.send(new ActiveMQQueue("few.a"), "m");

        assertThatThrownBy(() -> client.send(new ActiveMQQueue("few.b"), "m")).isInstanceOf(IllegalStateException.class);
        assertThatThrownBy(() -> client.consume(new ActiveMQQueue("few.b"))).isInstanceOf(IllegalStateException.class);
        client.connection.destroyDestination(new ActiveMQQueue("few.a"));
        client.send(new ActiveMQQueue("few.b"), "m");

        client.send(new ActiveMQQueue("other.crossed"), "m");
        client.connection.destroyDestination(new ActiveMQQueue("few.b"));
        assertThatThrownBy(() -> client.send(new ActiveMQQueue("few.crossed"), "m")).isInstanceOf(JMSException.class);
    }

    @Test
    void withoutTheExtensionUncommittedMessagesFillThePrefetch() throws Exception {
        start("");
        for (Destination source : List.of(prefetch(2, queue("fixed")), prefetch(2, topic("fixed")))) {
            Client client = connect(Session.SESSION_TRANSACTED);
            Inbox inbox = client.consume(source);
            fill(source, 4);

            inbox.expectOnly("0", "1");
            client.session.commit();
            inbox.expect("2", "3");
        }
    }

    @Test
    void policyLetsOthersConsumeFromTemporaryQueues() throws Exception {
        start("");
        Client owner = connect();
        Client other = connect();
        var queue = (ActiveMQDestination) owner.session.createTemporaryQueue();
        var topic = (ActiveMQDestination) owner.session.createTemporaryTopic();

        other.connection.syncSendPacket(consumerOf(other, queue, 1001));
        owner.send(queue, "m");
        letPass(500); // for the dispatch to the other connection
        owner.consume(queue).expectNothing();
        assertThatThrownBy(() -> other.connection.syncSendPacket(consumerOf(other, topic, 1002))).isInstanceOf(JMSException.class);
    }

    /** The Java client would itself refuse such a consumer. */
    private static ConsumerInfo consumerOf(Client client, ActiveMQDestination source, int number) throws JMSException {
        ConsumerId sibling = client.consume(client.session.createTemporaryQueue()).consumerId();
        var info = new ConsumerInfo(new ConsumerId(sibling.getParentId(), number));
        info.setDestination(source);
        info.setPrefetchSize(1);
        return info;
    }

    @Test
    void idleConsumerIsAbortedIfThePolicySaysSo() throws Exception {
        start("");
        var queue = queue("idle");
        connect().consume(queue);

        Wait.eventually(() -> assertThat(statistic(queue, "consumerCount")).isZero());
    }

    @Test
    void policySetsDeliveryModeAndTimeToLive() throws Exception {
        start("");
        var queue = queue("stamped");
        Client client = connect();
        client.send(queue, Draft.text("immortal").nonPersistent());
        client.send(queue, Draft.text("long").ttl(9_000_000));
        Inbox inbox = client.consume(queue);

        Message immortal = inbox.expect("immortal");
        assertThat(immortal.getJMSDeliveryMode()).isEqualTo(DeliveryMode.PERSISTENT);
        assertThat(immortal.getJMSExpiration() - immortal.getJMSTimestamp()).isEqualTo(600_000);
        Message capped = inbox.expect("long");
        assertThat(capped.getJMSExpiration() - capped.getJMSTimestamp()).isEqualTo(900_000);
    }

    @Test
    void deadLetterQueueHoldsAMessageOnceEvenWithoutTheAudit() throws Exception {
        start("");
        var topic = topic("unaudited");
        List<Poison> subscribers = List.of(durablePoison(topic), durablePoison(topic));
        connect().send(topic, "m");
        for (Poison subscriber : subscribers) {
            subscriber.reject("m");
        }

        connect().consume(prefixed("ActiveMQ.DLQ.Topic.", topic)).expectOnly("m");
    }

    private Poison durablePoison(ActiveMQTopic topic) throws JMSException {
        Client client = connect(Session.SESSION_TRANSACTED, Poison.NO_RETRIES, "jms.clientID=" + unique());
        return new Poison(client, client.subscribe(topic, "s"));
    }

    private void reject(ActiveMQQueue queue, String text) throws JMSException {
        connect().send(queue, text);
        Poison.on(connect(Session.SESSION_TRANSACTED, Poison.NO_RETRIES), queue).reject(text);
    }

    @Test
    void deadLettersOfMatchingNamesAreDropped() throws Exception {
        start("", "", "<discardingDLQBrokerPlugin dropAll='false' dropOnly='junk[0-9]+ trash\\..*'/>");
        for (String name : List.of("junk1", "trash.can", "junk1x", "my.junk1")) {
            reject(new ActiveMQQueue(name), name);
        }

        connect().consume(SHARED_DLQ).expectOnly("junk1x", "my.junk1");
    }

    @Test
    void withoutFallbackOnlyExpiredMessagesAndThoseWithARedeliveryPolicyAreKept() throws Exception {
        start("", "", "<redeliveryPlugin fallbackToDeadLetter='false'><redeliveryPolicyMap><redeliveryPolicyMap><redeliveryPolicyEntries>"
                + "<redeliveryPolicy queue='named.>' maximumRedeliveries='0'/>"
                + "</redeliveryPolicyEntries></redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin>");
        reject(queue(), "unnamed");
        var topic = topic();
        Poison subscriber = durablePoison(topic);
        connect().send(topic, "published");
        subscriber.reject("published");
        reject(queue("named"), "named");
        var queue = queue();
        connect().send(queue, Draft.text("expired").ttl(200));
        letPass(300);
        connect().consume(queue).expectNothing();

        connect().consume(SHARED_DLQ).expectOnly("named", "expired");
    }

    @Test
    void durableSubscriptionsAreRejected() throws Exception {
        start("rejectDurableConsumers='true'");
        Client client = connect("jms.clientID=ann");

        assertThatThrownBy(() -> client.subscribe(topic(), "s")).hasMessageContaining("Durable Consumers are not allowed");
        client.consume(topic());
    }

    @Test
    void offlineSubscriptionCollectsOnlyPersistentMessages() throws Exception {
        start("keepDurableSubsActive='false'");
        var topic = topic();
        Client client = connect("jms.clientID=ann", "jms.alwaysSyncSend=true");
        client.subscribe(topic, "s").close();
        client.send(topic, Draft.text("missed").nonPersistent());
        client.send(topic, "kept");
        Inbox inbox = client.subscribe(topic, "s");
        inbox.expectOnly("kept");

        client.send(topic, Draft.text("live").nonPersistent());
        inbox.expect("live");
    }

    @Test
    void transactionWithTooManySendsFails() throws Exception {
        start("maxUncommittedCount='3'");
        var queue = queue();
        Client client = connect(Session.SESSION_TRANSACTED, "jms.alwaysSyncSend=true");
        client.send(queue, "a", "b", "c");
        client.session.commit();

        MessageProducer producer = client.session.createProducer(queue); // Classic stumbles over an anonymous one
        for (String text : List.of("d", "e", "f")) {
            producer.send(client.session.createTextMessage(text));
        }
        assertThatThrownBy(() -> producer.send(client.session.createTextMessage("g")))
                .isInstanceOf(ResourceAllocationException.class);
        assertThatThrownBy(client.session::commit).isInstanceOf(JMSException.class);
        connect().consume(queue).expectOnly("a", "b", "c");
    }

    @Test
    void temporaryQueuesAreMirrored() throws Exception {
        start("useMirroredQueues='true' useTempMirroredQueues='true'");
        Client client = connect();
        Inbox tap = client.consume(new ActiveMQTopic("VirtualTopic.Mirror.>"));
        Destination queue = client.session.createTemporaryQueue();
        client.send(queue, "m");

        client.consume(queue).expect("m");
        tap.expectOnly("m");
    }

    @Test
    void startDeletesWhatWasStored() throws Exception {
        start("deleteAllMessagesOnStartup='true'");
        var queue = queue();
        var topic = topic();
        Client before = connect("jms.clientID=ann");
        before.subscribe(topic, "s").close();
        before.send(queue, "old");
        before.send(topic, "old");
        broker.restart();

        Client after = connect("jms.clientID=ann");
        after.consume(queue).expectNothing();
        assertThatThrownBy(() -> after.session.unsubscribe("s")).isInstanceOf(JMSException.class);
    }

    @ParameterizedTest
    @CsvSource({"COMMIT, sent", "rollback, consumed"})
    void startEndsPreparedBranches(String strategy, String left) throws Exception {
        start("", "purgeRecoveredXATransactionStrategy='" + strategy + "'", "");
        var queue = queue();
        connect().send(queue, "consumed");
        var xid = new XATransactionId();
        xid.setFormatId(1);
        xid.setGlobalTransactionId(new byte[] {1});
        xid.setBranchQualifier(new byte[] {2});
        Client client = connect(Client.XA);
        client.xa().start(xid, XAResource.TMNOFLAGS);
        client.consume(prefetch(1, queue)).expect("consumed");
        client.send(queue, "sent");
        client.xa().end(xid, XAResource.TMSUCCESS);
        client.xa().prepare(xid);
        broker.restart();

        assertThat(connect(Client.XA).xa().recover(XAResource.TMSTARTRSCAN)).isEmpty();
        connect().consume(queue).expectOnly(left);
    }
}
