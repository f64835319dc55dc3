package amqd.interop.network;

import static amqd.interop.network.Network.DUPLEX;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Differs;
import amqd.interop.harness.Product;
import amqd.interop.network.Network.Node;
import jakarta.jms.JMSException;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Test;

/** Whose name a message bears after it has crossed a bridge. */
class UserIdTest {
    private static final String POPULATE = "populateJMSXUserID='true'";

    @Test
    void aTrustedBridgeKeepsTheSendersLogin() throws Exception {
        try (var network = new Network()) {
            Node hub = add(network, "hub", POPULATE);
            Node duplex = add(network, "duplex", POPULATE);
            Node oneWay = add(network, "oneway", POPULATE);
            Node plain = add(network, "plain", "");
            hub.broker.with("trusted", "brokers");
            duplex.dial(hub, DUPLEX);
            oneWay.dial(hub, "");
            plain.dial(hub, "");
            network.start();

            assertThat(userId(duplex, hub)).isEqualTo("app");
            assertThat(userId(hub, duplex)).isEqualTo("app");
            assertThat(userId(oneWay, hub)).isEqualTo("app");
            assertThat(userId(plain, hub)).isEqualTo("bridge");
        }
    }

    @Test
    @Differs("Classic takes the word of any client that calls itself a bridge")
    void anyOtherBridgeCannotNameTheSender() throws Exception {
        try (var network = new Network()) {
            Node hub = add(network, "hub", POPULATE);
            Node duplex = add(network, "duplex", POPULATE);
            Node oneWay = add(network, "oneway", POPULATE);
            duplex.dial(hub, DUPLEX);
            oneWay.dial(hub, "");
            network.start();

            assertThat(userId(duplex, hub)).isEqualTo("bridge");
            assertThat(userId(oneWay, hub)).isEqualTo("bridge");
            assertThat(hub.broker.log()).contains("replacing the JMSXUserID");
        }
    }

    private static Node add(Network network, String name, String attributes) throws Exception {
        Node node = network.add(name, Product.UNDER_TEST);
        node.broker.with("id", attributes);
        return node;
    }

    private static String userId(Node from, Node to) throws JMSException {
        var queue = new ActiveMQQueue("orders." + from.name + "." + to.name);
        from.client().send(queue, "signed");
        return to.client().consume(queue).expect("signed").getStringProperty("JMSXUserID");
    }
}
