package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.Relay;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.Predicate;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.DestinationInfo;
import org.apache.activemq.command.ProducerId;
import org.apache.activemq.command.ProducerInfo;
import org.apache.activemq.command.RemoveInfo;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Advisories about connections, destinations, consumers and producers, live and replayed. */
@Tag("core")
class AdvisoryTest extends JmsTest {
    @Test
    void advisoryHasClassicsShape() throws Exception {
        var queue = queue();
        Client watcher = connect();
        Inbox advisories = watcher.consume(advisory("Consumer", queue));
        connect().consume(queue);

        ActiveMQMessage message = advisories.next();
        assertThat(message).isExactlyInstanceOf(ActiveMQMessage.class);
        assertThat(message.getJMSDestination()).isEqualTo(advisory("Consumer", queue));
        assertThat(message.getJMSType()).isEqualTo("Advisory");
        assertThat(message.isPersistent()).isFalse();
        assertThat(message.getJMSPriority()).isZero();
        assertThat(message.getJMSTimestamp()).isZero();
        assertThat(message.getStringProperty("originBrokerName")).isEqualTo("shared");
        assertThat(message.getStringProperty("originBrokerId"))
                .isEqualTo(watcher.connection.getBrokerInfo().getBrokerId().getValue());
        assertThat(message.getStringProperty("originBrokerURL"))
                .startsWith("tcp://").contains(":" + broker.port("openwire"));
    }

    @Test
    void connectionOpensAndCloses() throws Exception {
        Inbox advisories = connect().consume(advisory("Connection"));
        String id = unique();
        Client ann = connect("jms.clientID=" + id, "jms.userName=ann", "jms.password=secret");
        String connectionId = ann.connectionId();

        var info = Advisories.payload(advisories.nextMatching(connectionOf(id)), ConnectionInfo.class);
        assertThat(info.getUserName()).isEqualTo("ann");
        assertThat(info.getPassword()).isNullOrEmpty();
        ann.close();
        advisories.nextMatching(message -> message.getDataStructure() instanceof RemoveInfo
                && Advisories.removedBy(message).equals(connectionId));
    }

    @Test
    void connectionsAreReplayed() throws Exception {
        String id = unique();
        Client ann = connect("jms.clientID=" + id);
        Inbox advisories = ann.consume(advisory("Connection"));

        var info = Advisories.payload(advisories.nextMatching(connectionOf(id)), ConnectionInfo.class);
        assertThat(info.getConnectionId()).hasToString(ann.connectionId());
    }

    @Test
    void destinationIsCreatedAndDestroyed() throws Exception {
        Client ann = connect();
        for (ActiveMQDestination destination : List.of(queue(), topic())) {
            Inbox advisories = ann.consume(advisory(destination.getDestinationTypeAsString()));
            ann.send(destination, "m");
            advisories.nextMatching(Advisories.added(destination));
            ann.connection.destroyDestination(destination);
            advisories.nextMatching(Advisories.removed(destination));
        }
    }

    @Test
    void temporaryIsCreatedAndDeleted() throws Exception {
        Inbox advisories = connect().consume(advisory("TempTopic"));
        Client ann = connect();
        TemporaryTopic topic = ann.session.createTemporaryTopic();

        var info = Advisories.payload(advisories.nextMatching(Advisories.added(topic)), DestinationInfo.class);
        assertThat(info.getConnectionId()).hasToString(ann.connectionId());
        topic.delete();
        advisories.nextMatching(Advisories.removed(topic));
    }

    @Test
    void destinationsAreReplayed() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, "m");
        TemporaryQueue temporary = ann.session.createTemporaryQueue();

        connect().consume(advisory("Queue")).nextMatching(Advisories.added(queue));
        connect().consume(advisory("TempQueue")).nextMatching(Advisories.added(temporary));
    }

    @Test
    void consumersAreCounted() throws Exception {
        var queue = queue();
        Inbox advisories = connect().consume(advisory("Consumer", queue));
        Inbox first = connect().consume(queue, "n = 1");
        connect().consume(queue);
        first.close();

        ActiveMQMessage arrival = advisories.next();
        assertThat(Advisories.consumerOf(arrival)).isEqualTo(first.id());
        assertThat(Advisories.payload(arrival, ConsumerInfo.class).getSelector()).isEqualTo("n = 1");
        assertThat(arrival.getObjectProperty("consumerCount")).isEqualTo(1);
        assertThat(advisories.next().getObjectProperty("consumerCount")).isEqualTo(2);
        ActiveMQMessage departure = advisories.next();
        assertThat(Advisories.removedBy(departure)).isEqualTo(first.id());
        assertThat(departure.getObjectProperty("consumerCount")).isEqualTo(1);
    }

    @Test
    void browserCountsAsAConsumer() throws Exception {
        var queue = queue();
        Inbox advisories = connect().consume(advisory("Consumer", queue));
        connect().browse(queue);

        var info = Advisories.payload(advisories.next(), ConsumerInfo.class);
        assertThat(info.isBrowser()).isTrue();
        assertThat(Advisories.removedBy(advisories.next())).isEqualTo(info.getConsumerId().toString());
    }

    @Test
    void liveConsumersAreReplayedInOrderOfArrival() throws Exception {
        String root = queue().getPhysicalName();
        List<Client> clients = List.of(connect(), connect(), connect());
        var live = new ArrayList<String>();
        var random = new Random(2327);
        for (int i = 0; i < 40; i++) {
            Inbox consumer = clients.get(random.nextInt(3)).consume(new ActiveMQQueue(root + "." + random.nextInt(5)));
            if (i % 4 == 0) {
                consumer.close();
            } else {
                live.add(consumer.id());
            }
        }

        Inbox advisories = connect().consume(advisory("Consumer.Queue." + root + ".>"));
        for (String id : live) {
            assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(id);
        }
        advisories.expectNothing();
    }

    @Test
    void replayGoesOnlyToTheNewcomer() throws Exception {
        var topic = topic();
        Inbox early = connect().consume(advisory("Consumer", topic));
        connect().consume(topic);
        early.next();

        connect().consume(advisory("Consumer", topic)).next();
        early.expectNothing();
    }

    @Test
    void nameThatHidesTheKindGetsNoReplay() throws Exception {
        var queue = queue();
        connect().consume(queue);

        connect().consume(advisory("*", queue)).expectNothing();
    }

    @Test
    void producersAreCountedAndReplayed() throws Exception {
        var queue = queue();
        Client ann = connect();
        MessageProducer first = ann.session.createProducer(queue);
        ann.sync();
        Inbox advisories = connect().consume(advisory("Producer", queue));
        ann.session.createProducer(queue);
        first.close();

        ProducerId firstId = Advisories.payload(advisories.next(), ProducerInfo.class).getProducerId();
        assertThat(firstId.getConnectionId()).isEqualTo(ann.connectionId());
        assertThat(advisories.next().getObjectProperty("producerCount")).isEqualTo(2);
        ActiveMQMessage departure = advisories.next();
        assertThat(Advisories.removedBy(departure)).isEqualTo(firstId.toString());
        assertThat(departure.getObjectProperty("producerCount")).isEqualTo(1);
    }

    @Test
    void lostConnectionReportsItsConsumersThenItsProducers() throws Exception {
        var queue = queue();
        Inbox advisories = connect().consume(advisory("*", queue));
        Relay relay = relay();
        Client ann = connectTo(relay.url(), Session.AUTO_ACKNOWLEDGE);
        ann.session.createProducer(queue);
        ProducerId producer = Advisories.payload(advisories.next(), ProducerInfo.class).getProducerId();
        Inbox consumer = ann.consume(queue);
        advisories.next();
        relay.cut();

        assertThat(Advisories.removedBy(advisories.next())).isEqualTo(consumer.id());
        assertThat(Advisories.removedBy(advisories.next())).isEqualTo(producer.toString());
    }

    @Test
    void selectorAppliesToAdvisories() throws Exception {
        var queue = queue();
        Inbox idle = connect().consume(advisory("Consumer", queue), "consumerCount = 0");
        Inbox consumer = connect().consume(queue);
        consumer.close();

        assertThat(Advisories.removedBy(idle.next())).isEqualTo(consumer.id());
    }

    @Test
    void masterBrokerIsReplayed() throws Exception {
        ActiveMQMessage message = connect().consume(advisory("MasterBroker")).next();

        assertThat(message.getDataStructure()).isNull();
        assertThat(message.getStringProperty("originBrokerName")).isEqualTo("shared");
    }

    @Test
    void stalledSubscriberBlocksNobody() throws Exception {
        var queue = queue();
        connect().consume(prefetch(1, advisory("Consumer", queue)));
        Inbox lively = connect().consume(advisory("Consumer", queue));
        Client ann = connect();
        for (int i = 0; i < 100; i++) {
            ann.consume(queue).consumer.close();
        }

        assertThat(lively.take(200)).hasSize(200);
    }

    private static Predicate<ActiveMQMessage> connectionOf(String clientId) {
        return message -> message.getDataStructure() instanceof ConnectionInfo info && clientId.equals(info.getClientId());
    }
}
