package amqd.differential;

import amqd.differential.Filter.Observation;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Predicate;

/** What filters may know of a play: the scenario as it was written, and the lines played so far, the present one included. */
final class History {
    final Scenario written;
    final Returns returns = new Returns();
    final Trace trace = new Trace();

    private final List<Line> played = new CopyOnWriteArrayList<>();
    private final Map<String, Line> connections = new ConcurrentHashMap<>();
    private final Map<String, Line> subscriptions = new ConcurrentHashMap<>();
    private final Map<String, Integer> arrivals = new ConcurrentHashMap<>();
    private volatile int endingAt = -1; // its place in the trace

    History(Scenario written) {
        this.written = written;
    }

    /** Whether a step would do nothing, as it repeats one that is in force. Filters would be misled by it. */
    boolean isRepeat(Line line) {
        return line.is("connect") && connections.containsKey(line.subject()) || line.is("subscribe") && subscriptions.containsKey(line.subject());
    }

    /** The send step of a message, or a line without options. */
    Line send(String body) {
        return played.stream().filter(line -> line.has("body", body)).findFirst().orElse(new Line("none", body));
    }

    void add(Line line) {
        played.add(line);
        trace.add(line);
        returns.note(line, connection(line));
        String client = line.subject();
        if (line.is("connect")) {
            connections.putIfAbsent(client, line);
        } else if (line.is("subscribe") && connections.containsKey(client)) {
            subscriptions.putIfAbsent(client, line);
        } else if (line.is("close")) {
            subscriptions.remove(client);
        } else if (line.is("disconnect", "drop")) {
            subscriptions.remove(client);
            connections.remove(client);
        } else if (line.is("restart")) {
            subscriptions.clear();
            connections.clear();
        }
    }

    /** Marks the end of the written steps, after which the player disconnects the clients and reads what is left. */
    void beginEnding() {
        endingAt = trace.steps().size();
    }

    boolean isEnding() {
        return endingAt >= 0;
    }

    /** The steps of the ending so far. */
    List<Trace.Step> ending() {
        return trace.steps().stream().skip(isEnding() ? endingAt : Long.MAX_VALUE).toList();
    }

    /** Takes what a client of Classic has seen. */
    void note(Observation seen) {
        returns.note(seen);
        if (seen.isArrival()) {
            arrivals.merge(seen.subject(), 1, Integer::sum);
        }
    }

    /** How often Classic has dispatched a message. */
    int arrivals(String body) {
        return arrivals.getOrDefault(body, 0);
    }

    Line present() {
        return played.get(played.size() - 1);
    }

    Scenario played() {
        return new Scenario(List.copyOf(played));
    }

    long count(Predicate<Line> test) {
        return played.stream().filter(test).count();
    }

    boolean any(Predicate<Line> test) {
        return played.stream().anyMatch(test);
    }

    /** The lines after the last that passes a test, or none if none does. */
    List<Line> since(Predicate<Line> test) {
        var lines = new ArrayList<>(played);
        for (int i = lines.size() - 1; i >= 0; i--) {
            if (test.test(lines.get(i))) {
                return lines.subList(i + 1, lines.size());
            }
        }
        return List.of();
    }

    /** The connect step in force for a step's client. It has no options if there is none. */
    Line connection(Line step) {
        return connections.getOrDefault(step.subject(), new Line("none", step.subject()));
    }

    /** The subscribe step in force, likewise. */
    Line subscription(Line step) {
        return subscriptions.getOrDefault(step.subject(), new Line("none", step.subject()));
    }

    Collection<Line> subscriptions() {
        return subscriptions.values();
    }

    boolean isStomp(Line step) {
        return connection(step).has("protocol", "stomp");
    }

    boolean restartedSince(String body) {
        return since(line -> line.has("body", body)).stream().anyMatch(line -> line.is("restart"));
    }
}
