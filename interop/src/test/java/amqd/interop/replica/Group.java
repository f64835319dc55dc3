package amqd.interop.replica;

import static amqd.interop.harness.Wait.eventually;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Product;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Three amqd processes that replicate through a {@link Switchboard}. */
final class Group implements AutoCloseable {
    static final List<String> IDS = List.of("a", "b", "c");

    final Switchboard switchboard = new Switchboard();
    private final Map<String, Broker> nodes = new TreeMap<>();
    private final Map<String, String> addresses = new TreeMap<>();

    /** Prepares, but does not start, the nodes. */
    Group(String electionTimeout) throws IOException {
        var peers = new ArrayList<String>();
        for (String id : IDS) {
            var node = new Broker(Product.AMQD, "replica/node").with("id", id).with("timeout", electionTimeout)
                    .with("name", "group").with("network", "[]");
            nodes.put(id, node);
            addresses.put(id, "127.0.0.1:" + switchboard.relay(id, node.port("peer")));
            peers.add(id + ": " + address(id));
        }
        nodes.values().forEach(node -> node.with("peers", "{" + String.join(", ", peers) + "}"));
    }

    /** Sets a value of every node's fixture. */
    Group with(String key, String value) {
        nodes.values().forEach(node -> node.with(key, value));
        return this;
    }

    Broker node(String id) {
        return nodes.get(id);
    }

    /** Where its peers find a node. */
    String address(String id) {
        return addresses.get(id);
    }

    static List<String> others(String id) {
        return IDS.stream().filter(other -> !other.equals(id)).toList();
    }

    /** Launches the nodes that are not running. */
    Group launch() throws IOException {
        for (Broker node : nodes.values()) {
            if (!node.isAlive()) {
                node.launch();
            }
        }
        return this;
    }

    /** The options go with each node's URL, and may be empty. */
    String failoverUrl(String options) {
        return nodes.values().stream().map(node -> node.url() + options).collect(joining(",", "failover:(", ")"));
    }

    /** Waits until exactly one node has its client port open. */
    String awaitLeader() {
        var leader = new AtomicReference<String>();
        eventually(() -> {
            List<String> listening = IDS.stream().filter(id -> node(id).isListening()).toList();
            assertThat(listening).as("nodes that serve; see %s", node("a").home()).hasSize(1);
            leader.set(listening.get(0));
        });
        return leader.get();
    }

    /** Waits until every node knows that all three, as they are now, have their votes. */
    void awaitWhole() {
        eventually(() -> {
            for (String id : IDS) {
                String report = report(id);
                assertThat(field(report, "role")).as(report).isIn("leader", "follower");
                assertThat(report.split("\"voter\":true", -1)).as(report).hasSize(IDS.size() + 1);
                assertThat(report).doesNotContain("\"voter\":false");
            }
        });
    }

    /** Asks a node as its peers do. */
    private String report(String id) {
        try (var socket = new Socket(InetAddress.getLoopbackAddress(), node(id).port("peer"))) {
            socket.setSoTimeout(10_000);
            Switchboard.writeFrame(socket, "{\"protocol\":1,\"op\":\"report\"}");
            return Switchboard.readFrame(socket);
        } catch (IOException e) {
            throw new AssertionError("node " + id + " does not answer; see " + node(id).home(), e);
        }
    }

    static String field(String json, String name) {
        Matcher match = Pattern.compile("\"" + name + "\":\"([^\"]*)\"").matcher(json);
        return match.find() ? match.group(1) : "";
    }

    void wipe(String id) throws IOException {
        node(id).kill();
        try (var paths = Files.walk(node(id).data())) {
            for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
                Files.delete(path);
            }
        }
    }

    @Override
    public void close() throws IOException {
        nodes.values().forEach(Broker::close);
        switchboard.close();
    }
}
