package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.DestinationInfo;
import org.junit.jupiter.api.Test;

/** Wildcard and retroactive consumers of virtual topics, composites, dispatch policies, and deletion. */
@OwnBroker("routing")
class RoutingTest extends JmsTest {
    private static final String RETROACTIVE = "consumer.retroactive=true";

    @Test
    void overlappingWildcardQueuesEachGetEveryMessageOnce() throws Exception {
        String root = topic("VirtualTopic").getPhysicalName();
        var narrowQueue = new ActiveMQQueue("Consumer.A." + root + ".eu.>");
        var broadQueue = new ActiveMQQueue("Consumer.A." + root + ".>");
        var topic = new ActiveMQTopic(root + ".eu.new");
        Client ann = connect();
        Inbox broad = ann.consume(broadQueue);
        Inbox narrow = ann.consume(narrowQueue);
        ann.send(topic, "1", "2");
        broad.expectOnly("1", "2");
        narrow.expectOnly("1", "2");

        narrow.close();
        broad.close();
        ann.send(topic, "3");
        assertThat(ann.browse(broadQueue)).containsExactly("3");
        ann.consume(broadQueue).expectOnly("3");
        ann.consume(narrowQueue).expectOnly("3");
    }

    @Test
    void everyWildcardFormThatSpellsThePrefixIsServed() throws Exception {
        String[][] cases = {
            {"Any.form1.>", "Wide.form1"},
            {"Consumer.*.VirtualTopic.form2", "VirtualTopic.form2"},
            {"Consumer.A.*.form3", "VirtualTopic.form3"},
            {"Consumer.*.VirtualTopic.form4.>", "VirtualTopic.form4.x"},
            {"Reader.A.Affixed.form5.*.in", "Affixed.form5.x"},
            {"Reader.A.Affixed.form6.>", "Affixed.form6.x"},
            {"Only.Single.form7.*", "Single.form7.x"},
            {"Chooser.A.Choosy.form8.>", "Choosy.form8.x"},
            {"Every.>", "Wider.form9"},
        };
        Client ann = connect();
        for (String[] each : cases) {
            var queue = new ActiveMQQueue(each[0]);
            Inbox inbox = ann.consume(queue, "JMSType IS NULL"); // Classic gives some forms its MasterBroker advisory
            ann.send(new ActiveMQTopic(each[1]), each[0]);
            assertThat(inbox.expect(each[0]).getJMSDestination()).isEqualTo(queue);
            inbox.expectNothing();
            inbox.close();
            ann.connection.destroyDestination(queue);
        }
    }

    @Test
    void wildcardInPlaceOfThePrefixGetsNoCopy() throws Exception {
        var topic = topic("VirtualTopic");
        Client ann = connect();
        Inbox inbox = ann.consume(prefixed("*.A.", topic));
        ann.send(topic, "m");

        inbox.expectNothing();
    }

    @Test
    void wildcardConsumerAlsoDrawsOnPlainQueues() throws Exception {
        String root = topic("VirtualTopic").getPhysicalName();
        Client ann = connect();
        Inbox inbox = ann.consume(new ActiveMQQueue("Consumer.A." + root + ".>"));
        ann.consume(new ActiveMQQueue("Consumer.A." + root + ".x")).close();
        ann.send(new ActiveMQTopic(root + ".x"), "m");

        inbox.expectOnly("m", "m");
    }

    @Test
    @Differs("Classic lets a consumer of Any.A.Wide.x take the messages of Any.>")
    void wildcardQueueKeepsItsMessagesFromOtherConsumers() throws Exception {
        Client ann = connect();
        ann.consume(new ActiveMQQueue("Any.>")).close();
        ann.send(new ActiveMQTopic("Wide.x"), "m");

        ann.consume(new ActiveMQQueue("Any.A.Wide.x")).expectNothing();
        ann.consume(new ActiveMQQueue("Any.>")).expectOnly("m");
    }

    @Test
    @Differs("Classic attaches such a consumer to none of the queues")
    void compositeConsumerOfVirtualQueuesHearsEach() throws Exception {
        String root = topic("VirtualTopic").getPhysicalName();
        Client ann = connect();
        Inbox inbox = ann.consume(new ActiveMQQueue("Consumer.A." + root + ".x,Consumer.A." + root + ".y.>"));
        ann.send(new ActiveMQTopic(root + ".x"), "x");
        ann.send(new ActiveMQTopic(root + ".y.z"), "y");

        inbox.expectOnly("x", "y");
    }

    @Test
    void firstRetroactiveConsumerOfAQueueGetsWhatItsTopicRetains() throws Exception {
        var topic = topic("VirtualTopic.retained");
        var queue = prefixed("Consumer.A.", topic);
        Client ann = connect();
        ann.send(topic, "1", "2", "3", "4", "5");

        Inbox first = ann.consume(with(queue, RETROACTIVE));
        ActiveMQMessage last = first.expect("3", "4", "5");
        assertThat(last.getJMSDestination()).isEqualTo(queue);
        assertThat(last.getOriginalDestination()).isEqualTo(topic);
        Inbox second = ann.consume(with(queue, RETROACTIVE));
        second.expectNothing();
        first.close();
        second.close();
        ann.consume(with(queue, RETROACTIVE)).expectOnly("3", "4", "5");
        ann.consume(prefixed("Consumer.B.", topic)).expectNothing();
    }

    @Test
    void wildcardQueueGetsTheLastImageOfEachTopic() throws Exception {
        String root = topic("VirtualTopic.always").getPhysicalName();
        Client ann = connect();
        ann.send(new ActiveMQTopic(root + ".x"), "old", "x");
        ann.send(new ActiveMQTopic(root + ".y"), "y");

        Inbox inbox = ann.consume(new ActiveMQQueue("Consumer.A." + root + ".>"));
        assertThat(inbox.take(2)).containsExactlyInAnyOrder("x", "y");
        inbox.expectNothing();
        // Classic would give their last images to any queue whose name ends at its prefix.
        ann.connection.destroyDestination(new ActiveMQTopic(root + ".x"));
        ann.connection.destroyDestination(new ActiveMQTopic(root + ".y"));
    }

    @Test
    @Differs("Classic follows the backlog with the retained messages, which repeats them")
    void retroactiveConsumerGetsItsBacklogOnce() throws Exception {
        var topic = topic("VirtualTopic.retained");
        var queue = prefixed("Consumer.A.", topic);
        Client ann = connect();
        ann.consume(queue).close();
        ann.send(topic, "1", "2");

        ann.consume(with(queue, RETROACTIVE)).expectOnly("1", "2");
    }

    @Test
    void sourceOfACompositeKeepsWhatItsTwoFlagsSay() throws Exception {
        String[][] cases = { // forwardOnly.sendWhenNotMatched, and what the source keeps
            {"true.false"}, {"true.true", "other"}, {"false.true", "other"}, {"false.false", "wanted", "other"},
        };
        Client ann = connect();
        for (String[] each : cases) {
            var source = new ActiveMQQueue("sort." + each[0]);
            ann.send(source, text("wanted").with("wanted", true));
            ann.send(source, "other");

            assertThat(ann.browse(source)).as(each[0]).isEqualTo(List.of(each).subList(1, each.length));
            assertThat(ann.browse(new ActiveMQQueue("sorted." + each[0]))).as(each[0]).containsExactly("wanted");
        }
    }

    @Test
    void sourceOfTwoCompositesKeepsWhatEitherLetsIt() throws Exception {
        Client ann = connect();
        ann.send(new ActiveMQQueue("twice.kept"), "m");

        for (String name : List.of("twice.kept", "twice-broad", "twice-narrow")) {
            assertThat(ann.browse(new ActiveMQQueue(name))).as(name).containsExactly("m");
        }
    }

    @Test
    void virtualTopicThatIsAlsoACompositeDoesBoth() throws Exception {
        var topic = new ActiveMQTopic("VirtualTopic.forwarded");
        Client ann = connect();
        List<Inbox> all = List.of(
                ann.consume(topic), ann.consume(prefixed("Consumer.A.", topic)), ann.consume(new ActiveMQQueue("forwarded")));
        ann.send(topic, "m");

        for (Inbox inbox : all) {
            inbox.expectOnly("m");
        }
    }

    @Test
    void copyNamesTheLastDestinationThatForwardedIt() throws Exception {
        var topic = new ActiveMQTopic("VirtualTopic.chain");
        var onward = prefixed("Consumer.Onward.", topic);
        var list = new ActiveMQQueue("chain.listed,chain.first");
        Map<ActiveMQQueue, ActiveMQDestination> forwarders = Map.of(
                new ActiveMQQueue("chain.listed"), list,
                new ActiveMQQueue("chain.direct"), new ActiveMQQueue("chain.first"),
                prefixed("Consumer.A.", topic), topic,
                new ActiveMQQueue("chain.last"), onward);
        Client ann = connect();
        ann.consume(prefixed("Consumer.A.", topic)).close();
        ann.consume(onward).close();
        Inbox live = ann.consume(topic);
        ann.send(list, "m");

        assertThat(live.expect("m").getOriginalDestination()).isEqualTo(new ActiveMQQueue("chain.second"));
        for (var each : forwarders.entrySet()) {
            var copy = (ActiveMQMessage) ann.browseMessages(each.getKey(), null).get(0);
            assertThat(copy.getOriginalDestination()).isEqualTo(each.getValue());
        }
        ann.close();
        broker.restart();
        Client bob = connect();
        for (var each : forwarders.entrySet()) {
            assertThat(bob.consume(each.getKey()).expect("m").getOriginalDestination()).isEqualTo(each.getValue());
        }
    }

    @Test
    void filteredDestinationWithoutASelectorGetsNothing() throws Exception {
        Client ann = connect();
        ann.send(new ActiveMQQueue("unfiltered"), "m");

        assertThat(ann.browse(new ActiveMQQueue("unfiltered"))).containsExactly("m");
        assertThat(ann.browse(new ActiveMQQueue("unfiltered-target"))).isEmpty();
    }

    @Test
    void strictOrderPolicyGivesAllSubscribersOneOrder() throws Exception {
        var topic = topic("ordered");
        Client bob = connect();
        var subscribers = new ArrayList<Inbox>();
        for (int i = 0; i < 20; i++) {
            subscribers.add(bob.consume(topic));
        }
        var senders = new ArrayList<Future<?>>();
        for (String name : List.of("a", "b", "c", "d")) {
            Client sender = connect();
            senders.add(inBackground(() -> {
                for (String number : numbers(500)) {
                    sender.send(topic, text(name + number).nonPersistent());
                }
                return null;
            }));
        }
        for (Future<?> sender : senders) {
            resultOf(sender);
        }

        List<String> order = subscribers.remove(0).take(2000);
        for (Inbox subscriber : subscribers) {
            subscriber.expect(order);
        }
    }

    @Test
    void dispatchPolicyLeavesAQueuesConsumersTakingTurns() throws Exception {
        var queue = queue("ordered");
        Client ann = connect();
        Inbox first = ann.consume(queue);
        Inbox second = ann.consume(queue);
        ann.send(queue, numbers(4));

        first.take(2);
        second.take(2);
    }

    @Test
    void priorityPolicyServesEverySubscriber() throws Exception {
        var topic = topic("ranked");
        Client ann = connect();
        Inbox low = ann.consume(topic);
        Inbox high = ann.consume(with(topic, "consumer.priority=9"));
        ann.send(topic, "m");

        low.expectOnly("m");
        high.expectOnly("m");
    }

    @Test
    void newRetroactiveDurableGetsWhatOthersHold() throws Exception {
        var topic = topic("retained");
        Client ann = connect("jms.clientID=" + unique());
        ann.subscribe(topic, "small", "n < 4", false).close();
        ann.subscribe(topic, "odd", "n = 1 or n = 3 or n = 5", false).close();
        for (int n = 1; n <= 6; n++) {
            ann.send(topic, text(String.valueOf(n)).with("n", n));
        }
        ann.send(topic, text("transient").with("n", 1).nonPersistent());

        ann.subscribe(with(topic, RETROACTIVE), "late").expectOnly("1", "2", "3", "5");
        ann.subscribe(with(topic, RETROACTIVE), "choosy", "n > 2", false).expectOnly("3", "5");
        ann.subscribe(topic, "ordinary").expectNothing();
    }

    @Test
    void whatARetroactiveDurableGotOutlivesItsSourceAndARestart() throws Exception {
        var topic = topic();
        String id = "jms.clientID=" + unique();
        Client ann = connect(Session.CLIENT_ACKNOWLEDGE, id);
        ann.subscribe(topic, "early").close();
        ann.send(topic, "1", "2");
        ann.subscribe(with(topic, RETROACTIVE), "late").close();
        ann.session.unsubscribe("early");
        ann.send(topic, "3");
        ann.close();
        broker.restart();

        connect(id).subscribe(topic, "late").expectOnly("1", "2", "3");
    }

    @Test
    void retroactiveDurableGetsTheRetainedWheneverItReturnsToNoBacklog() throws Exception {
        var topic = with(topic("retained"), RETROACTIVE);
        Client ann = connect("jms.clientID=" + unique());
        ann.send(topic, "1");
        for (int i = 0; i < 2; i++) {
            Inbox inbox = ann.subscribe(topic, "d");
            inbox.expectOnly("1");
            inbox.close();
        }
        ann.send(topic, "2");

        ann.subscribe(topic, "d").expectOnly("2");
    }

    @Test
    @Differs("Classic applies alwaysRetroactive to no durable subscriber")
    void alwaysRetroactiveCoversANewDurable() throws Exception {
        var topic = topic("always");
        Client ann = connect("jms.clientID=" + unique());
        ann.send(topic, "m");

        ann.subscribe(topic, "d").expectOnly("m");
    }

    @Test
    void senderMayAskAnyTopicToRetainItsMessage() throws Exception {
        var topic = topic();
        Client ann = connect();
        Inbox live = ann.consume(topic);
        ann.send(topic, text("old").with("ActiveMQ.Retain", true));
        ann.send(topic, text("kept").with("ActiveMQ.Retain", "true"));
        ann.send(topic, "later");

        assertThat(live.expect("old", "kept").getProperties()).isEmpty();
        Inbox late = ann.consume(with(topic, RETROACTIVE));
        assertThat(late.expect("kept").getProperties()).hasSize(1).containsEntry("ActiveMQ.Retained", true);
        late.expectNothing();
        ann.consume(topic).expectNothing();
    }

    @Test
    void deletingAPatternOrAListDeletesNoOtherDestination() throws Exception {
        String root = topic("VirtualTopic").getPhysicalName();
        var wildcard = new ActiveMQQueue("Consumer.A." + root + ".>");
        var plain = new ActiveMQQueue("Consumer.A." + root + ".x");
        var topic = new ActiveMQTopic(root + ".x");
        Client ann = connect("jms.clientID=" + unique());
        ann.consume(wildcard).close();
        ann.consume(plain).close();
        ann.subscribe(topic, "d").close();
        ann.send(topic, "m");

        ann.connection.destroyDestination(wildcard);
        ann.connection.destroyDestination(new ActiveMQQueue("Consumer.*." + root + ".x"));
        ann.connection.destroyDestination(new ActiveMQQueue(plain.getPhysicalName() + ",other"));
        forceDeletion(ann, new ActiveMQTopic(root + ".>"));

        Inbox inbox = ann.consume(plain);
        inbox.expectOnly("m");
        inbox.close();
        ann.consume(wildcard).expectNothing();
        ann.subscribe(topic, "d").expectOnly("m");
    }

    @Test
    void topicWithOfflineDurablesIsDeletedByForceOrAfterARestart() throws Exception {
        String root = topic().getPhysicalName();
        var forced = new ActiveMQTopic(root + ".forced");
        var spared = new ActiveMQTopic(root + ".spared");
        var later = topic();
        var all = new ActiveMQTopic(root + ".>");
        String id = "jms.clientID=" + unique();
        Client ann = connect(id);
        for (ActiveMQTopic topic : List.of(forced, later, all)) {
            ann.subscribe(topic, topic.getPhysicalName()).close();
        }
        for (ActiveMQTopic topic : List.of(forced, later, spared)) {
            ann.send(topic, topic.getPhysicalName());
        }

        assertThatThrownBy(() -> ann.connection.destroyDestination(forced)).hasMessageContaining("still has an active subscription");
        forceDeletion(ann, forced);
        ann.subscribe(forced, forced.getPhysicalName()).expectNothing();
        ann.subscribe(all, all.getPhysicalName()).expectOnly(spared.getPhysicalName());
        ann.close();

        broker.restart();
        Client again = connect(id);
        again.connection.destroyDestination(later);
        again.send(later, "unheard");
        again.subscribe(later, later.getPhysicalName()).expectNothing();
    }

    /** Deletes with a timeout, as Classic's own management does. */
    private static void forceDeletion(Client client, ActiveMQDestination destination) throws JMSException {
        var info = new DestinationInfo(
                client.connection.getConnectionInfo().getConnectionId(), DestinationInfo.REMOVE_OPERATION_TYPE, destination);
        info.setTimeout(1000);
        client.connection.syncSendPacket(info);
    }
}
