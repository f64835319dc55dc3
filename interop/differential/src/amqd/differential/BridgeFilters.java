package amqd.differential;

import amqd.differential.Filter.Observation;
import java.util.List;
import java.util.stream.Stream;

/** The filters about bridges. */
final class BridgeFilters {
    private static final String CONDUIT = "The selectors, priorities and exclusiveness of a queue's consumers behind a conduit";
    private static final String STRANDED = "A queue message whose consumers are on the broker that it came from";

    static final List<Filter> ALL = List.of(
            new Filter.Rewrite(CONDUIT, BridgeFilters::withoutMixedConduits),
            new Filter.Rewrite(STRANDED, (line, history) -> line.is("bridge") && isTwoWay(history) ? line.with("replay", true) : line),
            new Filter.Mask("`JMSXGroupFirstForConsumer` on a forwarded message", (seen, history) -> {
                if (hasCrossed(seen, history)) {
                    seen.remove("firstForConsumer", "JMSXGroupFirstForConsumer");
                }
            }),
            new Filter.Mask("The counters of a topic for which a bridge has a durable subscription", (seen, history) -> {
                if (seen.isCounters() && seen.subject().startsWith("topic") && history.any(line -> drawsDurably(line, history))) {
                    seen.remove("consumerCount", "dispatchCount", "dequeueCount");
                }
            }));

    private BridgeFilters() {}

    private static boolean isTwoWay(History history) {
        List<Line> bridges = history.written.all("bridge");
        return bridges.size() > 1 || bridges.stream().anyMatch(bridge -> bridge.has("duplex"));
    }

    private static Stream<Line> subscribers(String kind, History history) {
        return history.written.all("subscribe").stream().filter(line -> line.get("from").contains(kind + "://"));
    }

    private static String brokerOf(String client, History history) {
        return history.played().all("connect").stream()
                .filter(line -> line.subject().equals(client))
                .map(line -> line.get("broker", "one"))
                .findFirst()
                .orElse("one");
    }

    /** Whether a bridge tells the other broker of this client's consumers. */
    private static boolean drawsOverBridge(String client, History history) {
        return isTwoWay(history) || history.written.all("bridge").stream().anyMatch(line -> !line.subject().equals(brokerOf(client, history)));
    }

    private static boolean drawsDurably(Line line, History history) {
        return line.has("durable") && drawsOverBridge(line.subject(), history);
    }

    private static boolean hasCrossed(Observation seen, History history) {
        String receiver = brokerOf(seen.stream().split(" ")[0], history);
        return history.written.isBridged()
                && history.any(line -> line.has("body", seen.subject()) && !brokerOf(line.subject(), history).equals(receiver));
    }

    /** Turns conduits off, or else makes the consumers alike where that would have Classic double topics' messages. */
    private static Line withoutMixedConduits(Line line, History history) {
        if (subscribers("topic", history).findAny().isEmpty()) {
            boolean mixed = subscribers("queue", history).anyMatch(step -> step.has("selector") || step.has("priority") || step.has("exclusive"));
            return line.is("bridge") && mixed ? line.with("conduitSubscriptions", false) : line;
        }
        boolean draws = line.is("subscribe") && line.get("from").contains("queue://") && drawsOverBridge(line.subject(), history);
        return draws ? line.with("selector", null).with("priority", null).with("exclusive", null) : line;
    }
}
