package amqd.interop.network;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNoException;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.Product;
import amqd.interop.harness.Relay;
import amqd.interop.harness.Wait;
import amqd.interop.network.Network.Node;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Topic;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.activemq.advisory.AdvisorySupport;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.BrokerInfo;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.RemoveInfo;
import org.apache.activemq.command.RemoveSubscriptionInfo;

/** What applications rely on between a producer's broker and a consumer's, whatever their products. */
final class Scenarios {
    private static final AtomicInteger NAMES = new AtomicInteger();
    private static final int ANY_ROUTE = Integer.MAX_VALUE;

    private Scenarios() {}

    /** Plays everything that needs only a route in each direction, of so many bridges at least. */
    static void playAll(Node from, Node to, int hops) throws JMSException {
        queue(from, to, hops);
        durableSubscription(from, to);
        requestAndReply(from, to);
        virtualTopic(from, to);
        exclusion(from, to);
        topic(from, to);
    }

    private static String name(String prefix, Node from, Node to) {
        return String.join(".", prefix, from.name, to.name, String.valueOf(NAMES.incrementAndGet()));
    }

    private static List<String> numbered(int count) {
        return IntStream.range(0, count).mapToObj(i -> "m" + i).toList();
    }

    /** Waits until a bridge subscribes to the destination, and returns the advisories that follow. */
    static Inbox awaitDemand(Client client, ActiveMQDestination destination) throws JMSException {
        Inbox advisories = client.consume(AdvisorySupport.getConsumerAdvisoryTopic(destination));
        advisories.nextMatching(m -> m.getDataStructure() instanceof ConsumerInfo info && info.isNetworkSubscription());
        return advisories;
    }

    static void queue(Node from, Node to, int hops) throws JMSException {
        var queue = new ActiveMQQueue(name("orders", from, to));
        try (Client producer = from.client(); Client consumer = to.client()) {
            String id = producer.send(queue, Draft.text("first").with("region", "eu")).getJMSMessageID();
            assertThat(consumer.browse(queue)).isEmpty();
            assertThat(producer.browse(queue)).containsExactly("first");

            Inbox inbox = consumer.consume(queue);
            ActiveMQMessage first = inbox.expect("first");
            assertThat(first.getJMSMessageID()).isEqualTo(id);
            assertThat(first.getStringProperty("region")).isEqualTo("eu");
            assertThat(first.getJMSRedelivered()).isFalse();
            assertThat(first.getBrokerPath()).hasSizeGreaterThanOrEqualTo(hops);
            producer.send(queue, numbered(20));
            assertThat(inbox.take(20)).containsExactlyInAnyOrderElementsOf(numbered(20));
            inbox.expectNothing();
            producer.expectQueued(queue);
        }
    }

    /** A subscriber on each broker, the publisher's too, gets each message once. */
    static void topic(Node from, Node... others) throws JMSException {
        topic(ANY_ROUTE, from, others);
    }

    /** In a mesh, order holds only once the direct route has taken over from one that was announced first. */
    static void topicInMesh(Node from, Node... others) throws JMSException {
        topic(1, from, others);
    }

    private static void topic(int maxHops, Node from, Node... others) throws JMSException {
        var topic = new ActiveMQTopic(name("prices", from, others[0]));
        Client publisher = from.client();
        var inboxes = new ArrayList<>(List.of(publisher.consume(topic)));
        for (Node node : others) {
            inboxes.add(node.client().consume(topic));
        }
        publishToAll(publisher, topic, inboxes, maxHops);
    }

    /** A subscriber goes on getting messages when the direct link to it is gone for good. */
    static void detour(Node from, Node to, Relay direct) throws JMSException {
        var topic = new ActiveMQTopic(name("prices", from, to));
        Client publisher = from.client();
        List<Inbox> subscriber = List.of(to.client().consume(topic));
        publishToAll(publisher, topic, subscriber, 1);
        direct.close();
        publishToAll(publisher, topic, subscriber, ANY_ROUTE);
    }

    private static void publishToAll(Client publisher, Topic topic, List<Inbox> inboxes, int maxHops) throws JMSException {
        for (Inbox inbox : inboxes) {
            Wait.eventually(() -> {
                publisher.send(topic, "probe");
                var probe = (ActiveMQMessage) inbox.consumer.receive(100);
                assertThat(probe).as("a probe on %s", topic).isNotNull();
                assertThat(hops(probe)).as("the bridges that a probe on %s crossed", topic).isLessThanOrEqualTo(maxHops);
            });
        }
        publisher.send(topic, "go");
        publisher.send(topic, numbered(20));
        for (Inbox inbox : inboxes) {
            inbox.nextMatching(m -> Inbox.textOf(m).equals("go"));
            // A probe may still be on the longer route.
            for (String text : numbered(20)) {
                assertThat(Inbox.textOf(inbox.nextMatching(m -> !Inbox.textOf(m).equals("probe")))).isEqualTo(text);
            }
            inbox.expectNothing();
        }
    }

    private static int hops(ActiveMQMessage message) {
        return message.getBrokerPath() == null ? 0 : message.getBrokerPath().length;
    }

    static void durableSubscription(Node from, Node to) throws JMSException {
        var topic = new ActiveMQTopic(name("news", from, to));
        try (Client publisher = from.client(); Client subscriber = to.client("jms.clientID=" + topic.getPhysicalName())) {
            Inbox inbox = subscriber.subscribe(topic, "s");
            Inbox advisories = awaitDemand(publisher, topic);
            inbox.close();
            publisher.send(topic, "while offline");
            inbox = subscriber.subscribe(topic, "s");
            inbox.expectOnly("while offline");
            inbox.close();
            subscriber.session.unsubscribe("s");
            advisories.nextMatching(m -> m.getDataStructure() instanceof RemoveSubscriptionInfo);
        }
    }

    static void requestAndReply(Node from, Node to) throws JMSException {
        var queue = new ActiveMQQueue(name("requests", from, to));
        try (Client requester = from.client(); Client replier = to.client()) {
            Inbox requests = replier.consume(queue);
            Queue replyTo = requester.session.createTemporaryQueue();
            Inbox replies = requester.consume(replyTo);
            requester.send(queue, Draft.text("ping").replyTo(replyTo));
            var answerTo = requests.expect("ping").getJMSReplyTo();
            // Where the two take different bridges, the request may outrun the news of its temporary queue.
            Wait.eventually(() -> assertThatNoException().isThrownBy(() -> replier.send(answerTo, "pong")));
            replies.expectOnly("pong");
        }
    }

    static void virtualTopic(Node from, Node to) throws JMSException {
        var topic = new ActiveMQTopic(name("VirtualTopic", from, to));
        var queue = new ActiveMQQueue("Consumer.a." + topic.getPhysicalName());
        try (Client publisher = from.client(); Client consumer = to.client()) {
            Inbox inbox = consumer.consume(queue);
            awaitDemand(publisher, queue);
            publisher.send(topic, "m1", "m2");
            assertThat(inbox.take(2)).containsExactlyInAnyOrder("m1", "m2");
            inbox.expectNothing();
        }
    }

    static void exclusion(Node from, Node to) throws JMSException {
        var excluded = new ActiveMQQueue(name("local", from, to));
        var other = new ActiveMQQueue(name("other", from, to));
        try (Client producer = from.client(); Client consumer = to.client()) {
            Inbox nothing = consumer.consume(excluded);
            producer.send(excluded, "stays");
            producer.send(other, "crosses");
            consumer.consume(other).expect("crosses");
            nothing.expectNothing();
        }
    }

    /** The connector by which dialler reaches peer names a static queue. */
    static void staticInclude(Node dialler, Node peer) throws JMSException {
        var queue = new ActiveMQQueue("static." + dialler.name + "." + peer.name);
        dialler.client().send(queue, "unasked");
        peer.client().expectQueued(queue, "unasked");
    }

    static void bridgeAdvisory(Node forwarder, Node peer) throws JMSException {
        ActiveMQMessage advisory = forwarder.client().consume(new ActiveMQTopic("ActiveMQ.Advisory.NetworkBridge"))
                .nextMatching(m -> ((BrokerInfo) m.getDataStructure()).getBrokerName().equals(peer.name));
        assertThat(advisory.getBooleanProperty("started")).isTrue();
        if (forwarder.product == Product.AMQD) {
            assertThat(String.valueOf(advisory.getDataStructure())).doesNotContain("s3cret");
        }
    }

    /** A consumer draws messages to its broker, leaves them there, and turns up where they came from. */
    static void returnToOrigin(Node from, Node to) throws JMSException {
        boolean needsPolicy = from.product != Product.AMQD || to.product != Product.AMQD;
        var queue = new ActiveMQQueue(name(needsPolicy ? "replay" : "orders", from, to));
        try (Client near = from.client(); Client far = to.client("jms.prefetchPolicy.all=0")) {
            Inbox idle = far.consume(queue);
            Inbox advisories = awaitDemand(near, queue);
            near.send(queue, "m1", "m2");
            far.expectQueued(queue, "m1", "m2");
            idle.close();
            advisories.nextMatching(m -> m.getDataStructure() instanceof RemoveInfo);
            near.consume(queue).expectOnly("m1", "m2");
        }
    }

    /** The link breaks after the peer has a message, and before its answer arrives. */
    static void lostAnswer(Node dialler, Node peer, Relay link) throws JMSException {
        var queue = new ActiveMQQueue(name("orders", dialler, peer));
        try (Client producer = dialler.client(); Client consumer = peer.client()) {
            Inbox inbox = consumer.consume(queue);
            awaitDemand(producer, queue);
            link.dropReplies();
            producer.send(queue, "once");
            inbox.expect("once");
            link.cut();
            producer.send(queue, "next");
            inbox.expectOnly("next");
            producer.expectQueued(queue);
        }
    }

    /** More consumers come and go than the advisory prefetch holds, and demand still gets through. */
    static void churn(Node from, Node to) throws JMSException {
        var queue = new ActiveMQQueue(name("churn", from, to));
        try (Client client = to.client()) {
            for (int i = 0; i < 60; i++) {
                client.session.createConsumer(queue).close();
                client.browse(queue);
            }
        }
        queue(from, to, 1);
    }
}
