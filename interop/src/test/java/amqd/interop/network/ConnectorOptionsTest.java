package amqd.interop.network;

import static amqd.interop.network.Network.DUPLEX;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.Product;
import amqd.interop.network.Network.Node;
import jakarta.jms.Queue;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Test;

/** Settings of a networkConnector that change where messages go. */
class ConnectorOptionsTest {
    private static final ActiveMQQueue ORDERS = new ActiveMQQueue("orders");

    private static String uri(Node peer) {
        return "static:(" + peer.broker.url() + ")?initialReconnectDelay=200&maxReconnectDelay=500";
    }

    @Test
    void aStaticBridgeCarriesRepliesIfItListsTemporaryQueues() throws Exception {
        try (var network = new Network()) {
            Node a = network.add("a", Product.UNDER_TEST);
            Node b = network.add("b", Product.UNDER_TEST);
            b.broker.with("id", "allowTempAutoCreationOnSend='true'");
            if (b.product == Product.CLASSIC) {
                b.broker.with("policy", "<policyEntry tempQueue='true' allowTempDestinationStealing='true'/>");
            }
            String only = "<staticallyIncludedDestinations>%s</staticallyIncludedDestinations>";
            a.connector(uri(b), "staticBridge='true'", only.formatted("<queue physicalName='orders'/>"));
            b.connector(uri(a), "staticBridge='true'", only.formatted("<tempQueue physicalName='>'/>"));
            network.start();
            Scenarios.bridgeAdvisory(b, a);

            Client requester = a.client();
            Client replier = b.client("jms.watchTopicAdvisories=false");
            Queue replyTo = requester.session.createTemporaryQueue();
            Inbox replies = requester.consume(replyTo);
            requester.send(ORDERS, Draft.text("ping").replyTo(replyTo));
            replier.send(replier.consume(ORDERS).expect("ping").getJMSReplyTo(), "pong");
            replies.expectOnly("pong");
        }
    }

    @Test
    void rateLimitKeepsTheRestOfAQueueHere() throws Exception {
        try (var network = new Network()) {
            Node a = network.add("a", Product.UNDER_TEST);
            Node b = network.add("b", Product.UNDER_TEST);
            a.broker.with("policy", """
                    <policyEntry queue="orders"><networkBridgeFilterFactory>
                      <conditionalNetworkBridgeFilterFactory rateLimit="2" rateDuration="3600000"/>
                    </networkBridgeFilterFactory></policyEntry>""");
            a.dial(b, "");
            network.start();

            Client producer = a.client();
            Inbox far = b.client().consume(ORDERS);
            Scenarios.awaitDemand(producer, ORDERS);
            producer.send(ORDERS, "m1", "m2", "m3", "m4");
            far.expectOnly("m1", "m2");
            producer.consume(ORDERS).expectOnly("m3", "m4");
        }
    }

    @Test
    void networkTtlOverridesTheOtherTwoLimits() throws Exception {
        try (var network = new Network()) {
            Node a = network.add("a", Product.UNDER_TEST);
            Node b = network.add("b", Product.UNDER_TEST);
            Node c = network.add("c", Product.UNDER_TEST);
            String limits = DUPLEX + " networkTTL='2' messageTTL='1' consumerTTL='1'";
            a.dial(b, limits);
            b.dial(c, limits);
            network.start();

            Scenarios.queue(a, c, 2);
        }
    }
}
