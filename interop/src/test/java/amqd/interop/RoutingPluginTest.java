package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.Session;
import java.util.List;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;

/** The selector cache, the path separator, the client id filter, and a virtual topic's rarer options. */
@OwnBroker("routing-plugins")
class RoutingPluginTest extends JmsTest {
    @Test
    void queueCollectsForAnAbsentConsumerEvenAfterARestart() throws Exception {
        var topic = topic("Choosy");
        var queue = prefixed("Consumer.A.", topic);
        Client ann = connect();
        ann.consume(queue, "colour = 'red'").close();
        sendColours(ann, topic);
        ann.close();
        broker.restart();

        ann = connect();
        sendColours(ann, topic);
        assertThat(ann.browse(queue)).containsExactly("red", "red");
    }

    @Test
    void singleSelectorIsReplacedButNotWidenedByAVisitor() throws Exception {
        var topic = topic("Choosy");
        var queue = prefixed("Consumer.A.", topic);
        Client ann = connect();
        ann.consume(queue, "colour = 'red'").close();
        ann.consume(queue, "colour = 'blue'").close();
        ann.consume(queue).close();
        sendColours(ann, topic);

        assertThat(ann.browse(queue)).containsExactly("blue");
    }

    @Test
    void onlySelectorsWithoutWildcardsAreCached() throws Exception {
        var topic = topic("Choosy");
        Client ann = connect();
        ann.consume(prefixed("Consumer.Wild.", topic), "colour LIKE 'r%'").close();
        ann.consume(prefixed("Consumer.Exact.", topic), "colour LIKE 'red' OR colour LIKE '!%' ESCAPE '!'").close();
        ann.consume(prefixed("Consumer.All.", topic)).close();
        sendColours(ann, topic);

        assertThat(ann.browse(prefixed("Consumer.Wild.", topic))).isEmpty();
        assertThat(ann.browse(prefixed("Consumer.Exact.", topic))).containsExactly("red");
        assertThat(ann.browse(prefixed("Consumer.All.", topic))).containsExactly("red", "blue");
    }

    @Test
    void slashesStandForDots() throws Exception {
        String root = unique();
        Client ann = connect();
        Inbox pattern = ann.consume(new ActiveMQTopic(root + "/*/b"));
        Inbox dotted = ann.consume(new ActiveMQTopic(root + ".a.b"));
        Inbox virtual = ann.consume(new ActiveMQQueue("Consumer/A/VirtualTopic/" + root));
        ann.send(new ActiveMQTopic("/" + root + "//a/ b/"), "m");
        ann.session.createProducer(new ActiveMQTopic("VirtualTopic/" + root)).send(ann.session.createTextMessage("v"));

        assertThat(pattern.expect("m").getJMSDestination()).isEqualTo(new ActiveMQTopic(root + ".a.b"));
        dotted.expectOnly("m");
        virtual.expectOnly("v");
    }

    @Test
    void slashesNameAListsMembersAndWhatIsDeleted() throws Exception {
        String root = unique();
        Client ann = connect();
        ann.send(new ActiveMQQueue(root + "/a," + root + "/b"), "m");
        ann.connection.destroyDestination(new ActiveMQQueue(root + "/a"));

        assertThat(ann.browse(new ActiveMQQueue(root + ".a"))).isEmpty();
        assertThat(ann.browse(new ActiveMQQueue(root + "/b"))).containsExactly("m");
    }

    @Test
    void fullQueueIsSkippedAndTheOthersAreServed() throws Exception {
        for (int mode : new int[] {Session.AUTO_ACKNOWLEDGE, Session.SESSION_TRANSACTED}) {
            var topic = topic("Lossy");
            var small = prefixed("Consumer.Small.", topic);
            Client bob = connect();
            bob.consume(small).close();
            Inbox healthy = bob.consume(prefixed("Consumer.Large.", topic));
            Client ann = connect(mode, "jms.alwaysSyncSend=true");
            for (String number : numbers(20)) {
                ann.send(topic, text(number).paddedBy(8).nonPersistent());
                if (mode == Session.SESSION_TRANSACTED) {
                    ann.session.commit();
                }
            }

            healthy.expect(numbers(20));
            assertThat(bob.browse(small)).startsWith("0").hasSizeBetween(5, 10);
        }
    }

    @Test
    void fullQueueOtherwiseFailsTheSend() throws Exception {
        var topic = topic("VirtualTopic");
        Client ann = connect("jms.alwaysSyncSend=true");
        ann.consume(prefixed("Consumer.Small.", topic)).close();

        assertThatThrownBy(() -> {
            for (String number : numbers(20)) {
                ann.send(topic, text(number).paddedBy(8).nonPersistent());
            }
        }).isInstanceOf(ResourceAllocationException.class);
    }

    @Test
    void copiesMayGoOnNamingTheTopic() throws Exception {
        var topic = topic("Named");
        var queue = prefixed("Consumer.A.", topic);
        String selector = "JMSDestination = 'topic://" + topic.getPhysicalName() + "'";
        Client ann = connect();
        ann.consume(queue).close();
        ann.send(topic, "m");

        assertThat(ann.browse(queue, selector)).containsExactly("m");
        Inbox inbox = ann.consume(queue, selector);
        ActiveMQMessage copy = inbox.expect("m");
        assertThat(copy.getJMSDestination()).isEqualTo(topic);
        assertThat(copy.getOriginalDestination()).isNull();
        inbox.close();
        ann.expectQueued(queue);
    }

    @Test
    void oneEntryMayListSeveralTopics() throws Exception {
        Client ann = connect();
        for (ActiveMQTopic topic : List.of(topic("Left"), topic("Right"))) {
            Inbox inbox = ann.consume(prefixed("Consumer.A.", topic));
            ann.send(topic, "m");
            inbox.expectOnly("m");
        }
    }

    @Test
    void messageWithAClientIdGoesToThatClientAlone() throws Exception {
        var topic = new ActiveMQTopic("direct." + unique() + ".PTP");
        var unsuffixed = topic("direct");
        var custom = topic("custom");
        String annId = unique();
        String bobId = unique();
        Client ann = connect("jms.clientID=" + annId);
        Client bob = connect("jms.clientID=" + bobId);
        Inbox anns = ann.consume(new ActiveMQTopic(topic.getPhysicalName() + "," + unsuffixed.getPhysicalName()));
        Inbox annsCustom = ann.consume(custom);
        bob.subscribe(topic, "d").close();
        ann.send(topic, text("for ann").with("PTP_CLIENTID", annId));
        ann.send(topic, text("for bob").with("PTP_CLIENTID", bobId));
        ann.send(unsuffixed, text("for nobody").with("PTP_CLIENTID", annId));
        ann.send(topic, "for all");
        ann.send(custom, text("for bob").with("to", bobId));
        ann.send(custom, text("for ann").with("to", annId));

        anns.expectOnly("for ann", "for all");
        bob.subscribe(topic, "d").expectOnly("for bob", "for all");
        annsCustom.expectOnly("for ann");
    }

    private static void sendColours(Client client, Destination topic) throws JMSException {
        for (String colour : List.of("red", "blue")) {
            client.send(topic, text(colour).with("colour", colour));
        }
    }
}
