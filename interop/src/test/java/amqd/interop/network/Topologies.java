package amqd.interop.network;

import static amqd.interop.network.Network.DUPLEX;

import amqd.interop.harness.Product;
import amqd.interop.harness.Relay;
import amqd.interop.network.Network.Node;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Stream;

/** The shapes of network in which the scenarios are played. */
final class Topologies {
    private static final String FAR = DUPLEX + " networkTTL='2' decreaseNetworkConsumerPriority='true'";

    private Topologies() {}

    /** Three pairs, one for each way to join two brokers. They share the hub, which saves starting it thrice. */
    static void pairs(Product hubProduct, Product spokeProduct) throws Exception {
        try (var network = new Network()) {
            Node hub = network.add("hub", hubProduct);
            Node dialler = network.add("dialler", spokeProduct);
            Node acceptor = network.add("acceptor", spokeProduct);
            Node oneWay = network.add("oneway", spokeProduct);
            String small = " advisoryPrefetchSize='20' syncDurableSubs='true'";
            Relay toHub = dialler.dial(hub, DUPLEX + small);
            Relay toAcceptor = hub.dial(acceptor, DUPLEX + small);
            Relay oneWayIn = oneWay.dial(hub, small);
            Relay oneWayOut = hub.dial(oneWay, small);
            network.start();

            sideBySide(
                    () -> betweenNeighbours(dialler, hub), () -> betweenNeighbours(hub, dialler),
                    () -> betweenNeighbours(acceptor, hub), () -> betweenNeighbours(hub, acceptor),
                    () -> betweenNeighbours(oneWay, hub), () -> betweenNeighbours(hub, oneWay));
            sideBySide(
                    () -> overOneBridge(dialler, hub, toHub), () -> overOneBridge(hub, acceptor, toAcceptor),
                    () -> overOneBridge(oneWay, hub, oneWayIn), () -> overOneBridge(hub, oneWay, oneWayOut));
        }
    }

    private interface Play {
        void run() throws Exception;
    }

    /** The scenarios spend their time waiting to see that nothing more comes. */
    private static void sideBySide(Play... plays) throws Exception {
        ExecutorService threads = Executors.newCachedThreadPool();
        try {
            var results = Stream.of(plays).map(play -> threads.submit(() -> {
                play.run();
                return null;
            })).toList();
            for (var result : results) {
                result.get();
            }
        } finally {
            threads.shutdownNow();
        }
    }

    private static void betweenNeighbours(Node from, Node to) throws Exception {
        Scenarios.playAll(from, to, 1);
        Scenarios.bridgeAdvisory(from, to);
        Scenarios.returnToOrigin(from, to);
        Scenarios.churn(from, to);
    }

    private static void overOneBridge(Node dialler, Node peer, Relay link) throws Exception {
        Scenarios.staticInclude(dialler, peer);
        Scenarios.lostAnswer(dialler, peer, link);
    }

    static void chain(Product ends, Product middle) throws Exception {
        try (var network = new Network()) {
            Node a = network.add("a", ends);
            Node b = network.add("b", middle);
            Node c = network.add("c", ends);
            a.dial(b, FAR);
            b.dial(c, FAR);
            if (ends != Product.AMQD) {
                // Classic files a relayed durable subscription under brokers' ids, and looks for it under their names.
                Stream.of(a, b, c).forEach(node -> node.broker.with("id", "brokerId='" + node.name + "'"));
            }
            network.start();
            sideBySide(() -> Scenarios.playAll(a, c, 2), () -> Scenarios.playAll(c, a, 2), () -> Scenarios.topic(a, b, c));
        }
    }

    static void mesh(Product first, Product second, Product third) throws Exception {
        try (var network = new Network()) {
            Node[] nodes = {network.add("a", first), network.add("b", second), network.add("c", third)};
            Relay[] links = new Relay[nodes.length];
            for (int i = 0; i < nodes.length; i++) {
                links[i] = nodes[i].dial(nodes[(i + 1) % 3], FAR);
                if (nodes[i].product == Product.CLASSIC) {
                    // Without it, 6.3 drops the second bridge that has demand for a temporary queue.
                    nodes[i].broker.with("policy", "<policyEntry tempQueue='true' allowTempDestinationStealing='true'/>");
                }
            }
            network.start();
            for (int i = 0; i < nodes.length; i++) {
                Scenarios.bridgeAdvisory(nodes[i], nodes[(i + 1) % 3]);
                Scenarios.bridgeAdvisory(nodes[(i + 1) % 3], nodes[i]);
            }
            for (int i = 0; i < nodes.length; i++) {
                Node from = nodes[i];
                Node to = nodes[(i + 1) % 3];
                Scenarios.queue(from, to, 1);
                Scenarios.requestAndReply(from, to);
                Scenarios.virtualTopic(from, to);
                Scenarios.topicInMesh(from, to);
                // Two Classics with subscribers relay to each other what both have already.
                Node other = nodes[(i + 2) % 3];
                if (to.product == Product.AMQD || other.product == Product.AMQD) {
                    Scenarios.topicInMesh(from, to, other);
                }
            }
            Scenarios.detour(nodes[0], nodes[1], links[0]);
        }
    }
}
