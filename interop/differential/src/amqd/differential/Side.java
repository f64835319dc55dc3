package amqd.differential;

import jakarta.jms.JMSException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** One product's brokers and clients, for one play of a scenario. */
final class Side {
    final Recorder recorder;

    private final Scenario scenario;
    private final List<Node> nodes;
    private final Path home;
    private final StompProcess stomp;
    private final Map<Node, Monitor> monitors = new HashMap<>();
    private final Map<String, Client> clients = new LinkedHashMap<>();

    Side(Scenario scenario, Recorder recorder, List<Node> pair, Path home, StompProcess stomp) {
        this.scenario = scenario;
        this.nodes = scenario.isBridged() ? pair : pair.subList(0, 1);
        this.home = home;
        this.stomp = stomp;
        this.recorder = recorder;
    }

    private void start() throws Exception {
        for (int i = nodes.size() - 1; i >= 0; i--) {
            Node node = nodes.get(i);
            Path directory = Files.createDirectories(home.resolve(node.name));
            Files.writeString(directory.resolve("activemq.xml"), new BrokerXml(scenario).text(node, peerOf(node), directory.resolve("data")));
            if (scenario.isBridged() && scenario.uses("populateJMSXUserID")) {
                // Classic takes any bridge's word on who sent a message. amqd has to be told whose to take.
                Files.writeString(directory.resolve("amqd.yaml"), "security: {trusted_bridges: [brokers]}\n");
            }
            start(node);
        }
    }

    private void start(Node node) throws Exception {
        node.start(home.resolve(node.name).resolve("activemq.xml"));
        monitors.put(node, new Monitor(node));
    }

    private Node node(String name) {
        return nodes.get(name.equals("two") ? nodes.size() - 1 : 0);
    }

    private Node peerOf(Node node) {
        return nodes.stream().filter(other -> other != node).findAny().orElse(null);
    }

    void play(Line step) throws Exception {
        switch (step.verb()) {
            case "start" -> start();
            case "restart" -> restart(node(step.subject()));
            case "watch" -> monitors.get(node("one")).watch(step.subject(), recorder);
            case "race" -> recorder.add("all subscribers see one order", String.valueOf(Race.allSeeOneOrder(node(step.subject()))));
            case "counters" -> readCounters();
            default -> playOnClient(step);
        }
    }

    private void playOnClient(Line step) throws Exception {
        Client client = clients.get(step.subject());
        try {
            if (client == null && step.is("connect")) {
                clients.put(step.subject(), connect(step));
            } else if (client != null && !step.is("connect", "drop")) {
                client.play(step);
            }
        } catch (JMSException | IOException e) {
            recorder.failure(step.subject() + " fails to " + step.verb(), e);
        }
        if (client != null && step.is("disconnect", "drop")) {
            clients.remove(step.subject()).drop();
        }
    }

    private Client connect(Line step) throws Exception {
        Node node = node(step.get("broker", "one"));
        return step.has("protocol", "stomp") ? new StompClient(step, node, recorder, stomp) : new JmsClient(step, node, recorder);
    }

    /** The clients stay connected through the stop, so that what it sends them is seen. All connect anew afterwards. */
    private void restart(Node node) throws Exception {
        node.stop();
        monitors.remove(node).drop();
        dropClients();
        start(node);
    }

    private void dropClients() {
        clients.values().forEach(Client::drop);
        clients.clear();
    }

    /** Lets the brokers and bridges catch up, as far as a client can tell. */
    void flush() throws JMSException {
        clients.values().forEach(Client::flush);
        for (Line bridge : scenario.all("bridge")) {
            Node from = node(bridge.subject());
            Node to = peerOf(from);
            monitors.get(from).awaitBridgeTo(monitors.get(to), to.name);
            if (bridge.has("duplex")) {
                monitors.get(to).awaitBridgeTo(monitors.get(from), from.name);
            }
        }
    }

    private void readCounters() throws JMSException {
        for (Node node : nodes) {
            recorder.counters(node, monitors.get(node).counters());
        }
    }

    List<String> clientNames() {
        return List.copyOf(clients.keySet());
    }

    /** Returns, for each broker, a step that connects a client to it, and its queues that are not empty. */
    Map<Line, List<String>> queuesWithMessages() throws JMSException {
        var all = new LinkedHashMap<Line, List<String>>();
        for (Node node : nodes) {
            Map<String, Map<String, Object>> counters = monitors.get(node).counters();
            counters.entrySet().removeIf(entry -> !entry.getKey().startsWith("queue") || entry.getValue().get("size").equals(0L));
            all.put(new Line("connect", "last-" + node.name).with("broker", node.name), List.copyOf(counters.keySet()));
        }
        return all;
    }

    void discard() throws Exception {
        dropClients();
        monitors.values().forEach(Monitor::drop);
        for (Node node : nodes) {
            node.discard();
        }
    }
}
