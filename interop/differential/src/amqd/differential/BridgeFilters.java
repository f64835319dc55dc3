package amqd.differential;

import amqd.differential.Filter.Observation;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.activemq.filter.DestinationFilter;

/** The filters about bridges. */
final class BridgeFilters {
    private static final String CONDUIT = "The selectors, priorities and exclusiveness of a queue's consumers behind a conduit";
    private static final String STRANDED = "A queue message whose consumers are on the broker that it came from";
    private static final String REPLACED = "A durable subscription that is replaced";

    static final List<Filter> ALL = List.of(
            new Filter.Rewrite("A composite consumer behind a bridge", (line, history) ->
                    draws(line, history) ? line.with("from", line.get("from").split(",")[0]) : line),
            Filter.skip("Consumers behind a conduit whose patterns overlap", BridgeFilters::overlapsInConduit),
            new Filter.Rewrite("A message that crosses a bridge both as the original and as a virtual destination's copy", BridgeFilters::onlyCopies),
            new Filter.Rewrite("Retained messages that have crossed a bridge before", BridgeFilters::retroactiveOnce),
            Filter.skip("An excluded destination that a wildcard consumer behind the bridge matches", (line, history) ->
                    drawsOnExcluded(line, history) || isTakenForExcluded(line, history)),
            new Filter.Rewrite("Durable and non-durable subscribers of one topic behind a conduit", BridgeFilters::withoutSharedEnd),
            new Filter.Mask("A durable subscription behind a bridge that is deleted over STOMP", (seen, history) -> {
                if (seen.isCounters() && seen.subject().startsWith("topic") && history.any(line -> unsubscribesOverStomp(line, history))) {
                    seen.remove("enqueueCount");
                }
            }),
            new Filter.Mask(REPLACED, (seen, history) -> {
                if (seen.isCounters() && history.any(line -> Routes.reads(line, seen.subject()) && isReplaced(line, history))) {
                    seen.remove("enqueueCount");
                }
            }),
            new Filter.Stop(REPLACED, BridgeFilters::isEndOfReplaced),
            new Filter.Rewrite(CONDUIT, BridgeFilters::withoutMixedConduits),
            new Filter.Rewrite(STRANDED, (line, history) -> line.is("bridge") && isTwoWay(history) ? line.with("replay", true) : line),
            new Filter.Mask(STRANDED, (seen, history) -> {
                if (seen.isCounters() && seen.subject().startsWith("queue") && mayHaveReturned(history)) {
                    seen.remove("enqueueCount", "dispatchCount", "dequeueCount");
                }
            }),
            new Filter.Stop(STRANDED, BridgeFilters::isReturnOvertaken),
            new Filter.Ignore("Dispatch during a clean stop", BridgeFilters::isHandedOnAtRestart),
            new Filter.Ignore("A bridge's consumers, during a clean stop", (seen, history) ->
                    history.present().equals(new Line("restart", "one")) // the one that is watched
                            && seen.stream().startsWith("ActiveMQ.Advisory.Consumer.") && seen.subject().equals("RemoveInfo")
                            && history.any(line -> draws(line, history) && brokerOf(line.subject(), history).equals("two"))),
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

    /** How often a message goes to and fro depends on the delay before it returns. */
    private static boolean mayHaveReturned(History history) {
        return isTwoWay(history) && history.any(line -> line.is("close", "disconnect", "drop", "restart"));
    }

    /** Whether all that differs is the order of queue messages, of which one has been on the other broker and has come back. */
    private static boolean isReturnOvertaken(Mismatch mismatch, History history) {
        return isTwoWay(history) && mismatch.isOnlyIn("\\S+ gets from /?queue.*") && !mismatch.isOnlyInHeaders()
                && mismatch.streams().stream().allMatch(stream -> stream.classic().stream().sorted().toList().equals(stream.amqd().stream().sorted().toList()))
                && mismatch.bodies(Mismatch.Stream::amqd).stream().anyMatch(body -> hasLeftItsBroker(body, history));
    }

    private static boolean hasLeftItsBroker(String body, History history) {
        return history.trace.arrivals().anyMatch(seen -> seen.subject().equals(body) && hasCrossed(seen, history));
    }

    /** The clients of the broker that stays up are dropped one by one, and so may be handed each other's messages. */
    private static boolean isHandedOnAtRestart(Observation seen, History history) {
        return history.written.isBridged() && seen.isArrival() && history.present().is("restart")
                && !brokerOf(seen.client(), history).equals(history.present().subject());
    }

    /** Classic's one subscription for both kinds ends with the kind that came first. */
    private static Line withoutSharedEnd(Line line, History history) {
        if (line.is("unsubscribe")) {
            boolean shared = history.any(earlier -> earlier.subject().equals(line.subject()) && joinsPlain(earlier, history));
            return shared ? null : line;
        }
        if (!joinsPlain(line, history)) {
            return line;
        }
        boolean resumes = history.any(earlier -> earlier.has("durable") && earlier.subject().equals(line.subject()) && areAlike(earlier, line, history));
        return resumes ? line : line.with("durable", null);
    }

    private static boolean joinsPlain(Line line, History history) {
        return drawsDurably(line, history)
                && history.subscriptions().stream().anyMatch(other -> !other.has("durable") && areAlike(other, line, history));
    }

    /** Whether a step subscribes to the same name on the same broker as another. */
    static boolean areAlike(Line step, Line other, History history) {
        return step.is("subscribe") && step.has("from", other.get("from"))
                && brokerOf(step.subject(), history).equals(brokerOf(other.subject(), history));
    }

    private static Stream<Line> subscribers(String kind, History history) {
        return history.written.all("subscribe").stream().filter(line -> line.get("from").contains(kind + "://"));
    }

    private static String brokerOf(String client, History history) {
        return Stream.concat(history.written.all("connect").stream(), history.played().all("connect").stream())
                .filter(line -> line.subject().equals(client))
                .map(line -> line.get("broker", "one"))
                .findFirst()
                .orElse("one");
    }

    /** Whether a step opens a consumer of which a bridge tells the other broker. */
    private static boolean draws(Line step, History history) {
        return step.is("subscribe") && history.written.all("bridge").stream()
                .anyMatch(bridge -> bridge.has("duplex") || !bridge.subject().equals(brokerOf(step.subject(), history)));
    }

    /** Whether a queue has been used only on the other broker than a step's, and no bridge has brought demand for it. */
    static boolean isOnlyOnPeer(String queue, Line step, History history) {
        String broker = brokerOf(step.subject(), history);
        boolean isExcluded = excluded(history).anyMatch(name -> matches(name, queue));
        return history.played().steps().stream()
                .filter(earlier -> Routes.named(earlier).anyMatch(queue::equals))
                .noneMatch(earlier -> brokerOf(earlier.subject(), history).equals(broker) || draws(earlier, history) && !isExcluded);
    }

    private static boolean drawsDurably(Line line, History history) {
        return line.has("durable") && draws(line, history);
    }

    /** Whether a step opened a durable subscription behind a bridge, which its client has since replaced with another. */
    private static boolean isReplaced(Line step, History history) {
        return drawsDurably(step, history) && history.since(line -> line == step).stream()
                .filter(line -> line.subject().equals(step.subject()) && (line.is("unsubscribe") || line.has("durable")))
                .limit(1)
                .anyMatch(next -> next.has("durable") && !DurableFilters.isSameSubscription(step, next));
    }

    /** Whether all that differs is that amqd's bridge closes its consumer for the subscription that this step replaces. */
    private static boolean isEndOfReplaced(Mismatch mismatch, History history) {
        Line present = history.present();
        return drawsDurably(present, history) && history.any(line -> line.subject().equals(present.subject()) && isReplaced(line, history))
                && mismatch.isOnlyIn("ActiveMQ.Advisory.Consumer.Topic.*")
                && mismatch.streams().stream().allMatch(stream ->
                        stream.classic().isEmpty() && stream.amqd().get(0).startsWith("RemoveInfo"));
    }

    private static boolean unsubscribesOverStomp(Line step, History history) {
        return step.is("unsubscribe")
                && history.any(line -> line.subject().equals(step.subject()) && line.has("protocol", "stomp"))
                && history.any(line -> line.subject().equals(step.subject()) && drawsDurably(line, history));
    }

    private static boolean hasCrossed(Observation seen, History history) {
        String receiver = brokerOf(seen.client(), history);
        return history.written.isBridged()
                && history.any(line -> line.has("body", seen.subject()) && !brokerOf(line.subject(), history).equals(receiver));
    }

    /** Without conduits, Classic doubles a topic's messages. */
    private static boolean needsConduits(History history) {
        return subscribers("topic", history).anyMatch(line -> draws(line, history));
    }

    /** Turns conduits off, or else makes the consumers alike. */
    private static Line withoutMixedConduits(Line line, History history) {
        if (needsConduits(history)) {
            boolean ofQueue = draws(line, history) && line.get("from").startsWith("queue");
            return ofQueue ? line.with("selector", null).with("priority", null).with("exclusive", null) : line;
        }
        boolean mixed = subscribers("queue", history)
                .anyMatch(step -> step.has("selector") || step.has("priority") || step.has("exclusive") || Names.areSeveral(step.get("from")));
        return line.is("bridge") && mixed ? line.with("conduitSubscriptions", false) : line;
    }

    private static boolean overlapsInConduit(Line line, History history) {
        if (!draws(line, history) || !needsConduits(history) || history.isEnding()) {
            return false;
        }
        String broker = brokerOf(line.subject(), history);
        return history.any(earlier -> earlier.is("subscribe")
                && brokerOf(earlier.subject(), history).equals(broker)
                && !earlier.get("from").equals(line.get("from"))
                && (matches(earlier.get("from"), line.get("from")) || matches(line.get("from"), earlier.get("from"))
                        || history.written.all("send").stream().anyMatch(send -> reachesBoth(send, earlier, line))));
    }

    private static boolean drawsOnExcluded(Line line, History history) {
        return draws(line, history) && Names.areSeveral(line.get("from"))
                && excluded(history).anyMatch(name -> matches(line.get("from"), name));
    }

    /** To Classic, a consumer's {@code *} matches any word of an excluded pattern. */
    private static boolean isTakenForExcluded(Line line, History history) {
        return draws(line, history) && line.get("from").contains("*") && excluded(history).anyMatch(name -> matches(name, line.get("from")));
    }

    private static Stream<String> excluded(History history) {
        return history.played().all("bridge").stream()
                .filter(bridge -> bridge.has("exclude"))
                .flatMap(bridge -> Stream.of(bridge.get("exclude").split(",")));
    }

    private static boolean reachesBoth(Line send, Line first, Line second) {
        return Stream.of(send.get("to").split(",")).anyMatch(to -> matches(first.get("from"), to) && matches(second.get("from"), to));
    }

    private static boolean matches(String pattern, String name) {
        return DestinationFilter.parseFilter(JmsClient.destination(pattern)).matches(JmsClient.destination(name));
    }

    /** A bridge subscribes anew once all the subscribers that it stood for have left. */
    private static Line retroactiveOnce(Line line, History history) {
        if (line.is("policy") && needsConduits(history)) {
            return line.with("alwaysRetroactive", null);
        }
        if (!draws(line, history) || !line.get("from").startsWith("topic")) {
            return line;
        }
        Predicate<Line> alike = other -> areAlike(other, line, history);
        return history.any(alike) && history.subscriptions().stream().noneMatch(alike) ? line.with("retroactive", null) : line;
    }

    /** Excludes the sources that the peer would copy from again. A virtual topic that is local has no need of that. */
    private static Line onlyCopies(Line line, History history) {
        if (!line.is("bridge")) {
            return line;
        }
        var excluded = new LinkedHashSet<>(line.has("exclude") ? List.of(line.get("exclude").split(",")) : List.<String>of());
        history.written.all("composite").stream()
                .filter(composite -> composite.has("forwardOnly", "false"))
                .forEach(composite -> excluded.add(composite.subject()));
        boolean local = history.written.all("virtual").stream().anyMatch(virtual -> virtual.has("local", "true"));
        if (!local && subscribers("queue", history).anyMatch(step -> step.get("from").matches("queue://(Consumer|VT)\\..*"))) {
            excluded.add("topic://VirtualTopic.>");
        }
        if (history.written.uses("useMirroredQueues")) {
            excluded.add("topic://VirtualTopic.Mirror.>");
        }
        return excluded.isEmpty() ? line : line.with("exclude", String.join(",", excluded));
    }
}
