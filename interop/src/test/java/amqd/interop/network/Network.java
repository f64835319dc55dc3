package amqd.interop.network;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Product;
import amqd.interop.harness.Relay;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.stream.Stream;

/** Brokers of either product, the bridges between them, and their clients. */
final class Network implements AutoCloseable {
    static final String DUPLEX = "duplex='true'";

    private final List<Node> nodes = new ArrayList<>();
    private final Deque<AutoCloseable> opened = new ConcurrentLinkedDeque<>();

    final class Node {
        final String name;
        final Product product;
        final Broker broker;
        private final StringBuilder connectors = new StringBuilder();

        private Node(String name, Product product) throws IOException {
            this.name = name;
            this.product = product;
            broker = closing(new Broker(product, "network/node").with("name", name));
            broker.with("listener", "").with("id", "").with("policy", "").with("trusted", "");
        }

        /** Adds a connector with these attributes, and returns the relay through which it dials. */
        Relay dial(Node peer, String attributes) throws IOException {
            Relay relay = closing(new Relay(peer.broker.port("openwire")));
            connectors.append("""
                    <networkConnector name="%s-%s" userName="bridge" password="s3cret" %s
                        uri="static:(%s)?initialReconnectDelay=200&amp;maxReconnectDelay=500">
                      <excludedDestinations><queue physicalName="local.>"/></excludedDestinations>
                      <staticallyIncludedDestinations><queue physicalName="static.%s.%s"/></staticallyIncludedDestinations>
                    </networkConnector>
                    """.formatted(name, peer.name, attributes, relay.url(), name, peer.name));
            return relay;
        }

        /** Adds a connector that has only these attributes and children, beside its login. */
        void connector(String uri, String attributes, String children) {
            connectors.append("<networkConnector userName='bridge' password='s3cret' uri='%s' %s>%s</networkConnector>"
                    .formatted(uri.replace("&", "&amp;"), attributes, children));
        }

        Client client(String... options) throws JMSException {
            return connect(broker.url(), options);
        }
    }

    Node add(String name, Product product) throws IOException {
        var node = new Node(name, product);
        nodes.add(node);
        return node;
    }

    void start() throws IOException {
        for (Node node : nodes) {
            node.broker.with("connectors", node.connectors).launch();
        }
        nodes.forEach(node -> node.broker.awaitListening());
    }

    Client connect(String url, String... options) throws JMSException {
        String[] all = Stream.concat(Stream.of("jms.userName=app", "jms.password=app"), Stream.of(options))
                .toArray(String[]::new);
        return closing(new Client(url, Session.AUTO_ACKNOWLEDGE, all));
    }

    private <T extends AutoCloseable> T closing(T resource) {
        opened.push(resource);
        return resource;
    }

    @Override
    public void close() throws Exception {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
        for (Node node : nodes) {
            if (node.product == Product.AMQD) {
                assertThat(node.broker.log()).doesNotContain("s3cret", "panic");
            }
        }
    }
}
