package amqd.differential;

import amqd.differential.Filter.Observation;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/** The filters about wildcards, virtual and composite destinations, and deletion. */
final class RoutingFilters {
    private static final String REPLAYED = "The retained messages that a queue's consumer is given";
    private static final String RETAINED = "The retained messages for a queue such as `Consumer.A.>`, or for a wildcard consumer";

    static final List<Filter> ALL = List.of(
            new Filter.Rewrite("A consumer of a composite name that mixes queues and topics", (line, history) ->
                    keepMembers(line, name -> name.regionMatches(0, line.get("from"), 0, "queue".length()))),
            new Filter.Rewrite("A composite consumer of the queues of virtual or composite topics", (line, history) ->
                    Routes.read(line).stream().anyMatch(new Routes(history)::isFed) ? keepMembers(line, name -> false) : line),
            new Filter.Rewrite("The order of messages from several destinations to one consumer", (line, history) ->
                    line.is("subscribe") && Names.areSeveral(line.get("from")) ? line.with("prefetch", 999) : line),
            new Filter.Ignore("A pattern that a consumer subscribes to", (seen, history) ->
                    seen.isCounters() && Names.areSeveral(seen.subject()) && !new Routes(history).isVirtualQueue(seen.subject())
                            && seen.fields().get("size").equals(0L)),
            new Filter.Stop("Which messages are flagged as redelivered when a consumer of several queues closes", RoutingFilters::isFlagInOtherQueue),
            new Filter.Mask("The counts in an advisory about a name that overlaps a wildcard queue's", RoutingFilters::maskSums),
            new Filter.Ignore("Creating a virtual topic's wildcard queue", (seen, history) ->
                    seen.stream().startsWith("ActiveMQ.Advisory.Queue about ") && Names.areSeveral(seen.stream())),
            new Filter.Ignore("The messages of a queue that is deleted", (seen, history) -> seen.onClassic()
                    && seen.stream().startsWith("ActiveMQ.Advisory.MessageConsumed.Queue.") && history.present().is("delete")),
            Filter.skip("Deleting a wildcard name that merely overlaps a consumer's pattern", RoutingFilters::deletesOverlappedPattern),
            new Filter.Rewrite(RETAINED, RoutingFilters::withoutRetainedAdvisories),
            Filter.skip("A virtual topic's wildcard queue that ends within the prefix or lacks the postfix, such as `Consumer.>`",
                    RoutingFilters::sharesQueueWithoutPostfix),
            Filter.skip("The order in which wildcard consumers take turns at a queue that is created after them", RoutingFilters::awaitsQueueWithAnother),
            Filter.skip("The queues that a transacted send reaches", RoutingFilters::changesRoutesOfTransaction),
            new Filter.Rewrite("A retroactive consumer of a virtual topic's queue that has a backlog", RoutingFilters::withoutRepeatedReplay),
            Filter.skip(REPLAYED, (line, history) -> line.is("browse")
                    && history.any(step -> isOwedRetained(step, history) && Routes.reads(step, line.get("from")))),
            new Filter.Rewrite(REPLAYED, (line, history) ->
                    line.is("subscribe") && isOwedRetained(line, history) ? line.with("prefetch", 999) : line),
            new Filter.Rewrite("A retained message for a virtual topic's queue, under `setOriginalDestination=\"false\"`", (line, history) ->
                    line.is("virtual") && history.written.uses("retain") ? line.with("setOriginalDestination", null) : line),
            Filter.skip("The policy of a queue whose name is a pattern", RoutingFilters::overlapsVirtualPattern),
            new Filter.Mask(REPLAYED, (seen, history) -> {
                if (seen.isCounters() && new Routes(history).isFed(seen.subject()) && history.any(line -> isOwedRetained(line, history))) {
                    seen.remove("size", "enqueueCount");
                }
            }),
            new Filter.Mask("The consumer count of a virtual topic's wildcard queue", RoutingFilters::maskConsumerCount));

    private RoutingFilters() {}

    /** Keeps the first name that a step reads, and those of the others that pass a test. */
    private static Line keepMembers(Line line, Predicate<String> test) {
        List<String> names = Routes.read(line);
        List<String> kept = names.stream().filter(name -> name.equals(names.get(0)) || test.test(name)).toList();
        return kept.size() == names.size() ? line : line.with("from", String.join(",", kept));
    }

    private static boolean overlapsVirtualPattern(Line line, History history) {
        return line.is("policy") && history.written.steps().stream()
                .flatMap(step -> Routes.read(step).stream())
                .filter(name -> Names.areSeveral(name) && new Routes(history).isVirtualQueue(name))
                .anyMatch(name -> !line.subject().equals("queue://>") && !line.subject().equals(name) && Routes.overlap(name, line.subject()));
    }

    private static boolean deletesOverlappedPattern(Line line, History history) {
        if (!line.is("delete") || !Names.areSeveral(line.get("name"))) {
            return false;
        }
        String name = line.get("name");
        boolean isRead = new Routes(history).isVirtualQueue(name) && history.subscriptions().stream().anyMatch(step -> step.has("from", name));
        return !isRead && history.subscriptions().stream().anyMatch(step -> Routes.reads(step, name));
    }

    /** Classic always retains one advisory, so such a queue is compared only on a broker that has none. */
    private static Line withoutRetainedAdvisories(Line line, History history) {
        boolean needsAdvisories = history.written.isBridged() || !history.written.all("watch").isEmpty();
        if (line.is("broker") && !needsAdvisories && history.written.steps().stream().anyMatch(step -> readsEveryTopic(step, history))) {
            return line.with("advisorySupport", "false");
        }
        boolean advises = !history.any(setting -> setting.has("advisorySupport", "false"));
        return advises && readsEveryTopic(line, history) ? line.with("from", line.get("from").replace(">", "VirtualTopic.>")) : line;
    }

    private static boolean readsEveryTopic(Line step, History history) {
        return Routes.read(step).stream().anyMatch(name -> new Routes(history).isVirtualQueue(name) && name.matches("[^.]+\\.[^.]+\\.>"));
    }

    private static boolean sharesQueueWithoutPostfix(Line line, History history) {
        var routes = new Routes(history);
        return routes.virtual().has("postfix") && Routes.read(line).stream()
                .anyMatch(name -> routes.isVirtualQueue(name) && name.endsWith(">") && overlapsAnother(name, history.written));
    }

    private static boolean overlapsAnother(String name, Scenario scenario) {
        return scenario.lines().stream().flatMap(Routes::named).anyMatch(other -> !other.equals(name) && Routes.overlap(name, other));
    }

    private static boolean awaitsQueueWithAnother(Line line, History history) {
        if (!line.is("subscribe") || !Names.areSeveral(line.get("from"))) {
            return false;
        }
        return history.written.lines().stream()
                .flatMap(Routes::named)
                .filter(name -> name.startsWith("queue") && !Names.areSeveral(name) && Routes.reads(line, name))
                .filter(queue -> history.subscriptions().stream().anyMatch(other -> Routes.reads(other, queue)))
                .anyMatch(queue -> !new Routes(history).exists(queue));
    }

    private static boolean changesRoutesOfTransaction(Line line, History history) {
        var routes = new Routes(history);
        if (history.isEnding() || routes.uncommitted().isEmpty()) {
            return false;
        }
        boolean selectorAware = routes.virtual().has("selectorAware");
        Line reader = line.is("close", "disconnect", "drop") ? history.subscription(line) : line;
        return line.is("delete")
                || Routes.read(reader).stream().anyMatch(name -> routes.isVirtualQueue(name)
                        && (selectorAware || !routes.exists(name) || BridgeFilters.isOnlyOnPeer(name, reader, history)));
    }

    private static boolean isOwedRetained(Line step, History history) {
        return Routes.read(step).stream().anyMatch(new Routes(history)::isFed)
                && history.any(policy -> policy.has("retain"))
                && (step.has("retroactive") || history.any(policy -> policy.has("alwaysRetroactive")));
    }

    /** Retained messages are compared where they go to one new queue without groups or priorities, or where a queue has consumers and so gets none. */
    private static Line withoutRepeatedReplay(Line line, History history) {
        if (!isOwedRetained(line, history)) {
            return line;
        }
        String name = line.get("from");
        boolean isNew = history.played().lines().stream().flatMap(Routes::named).noneMatch(name::equals);
        boolean isRead = history.subscriptions().stream().anyMatch(other -> BridgeFilters.areAlike(other, line, history));
        boolean spellsTopic = name.contains(".VirtualTopic.") && name.endsWith(new Routes(history).virtual().get("postfix", ""));
        boolean isOneQueue = !Names.areSeveral(name) || spellsTopic && !overlapsAnother(name, history.written);
        boolean keepsOrder = !history.written.uses("group") && !(history.written.uses("priority") && history.written.uses("prioritizedMessages"));
        if (line.is("subscribe") && isOneQueue && (isRead || isNew && keepsOrder)) {
            return line;
        }
        return history.any(policy -> policy.has("alwaysRetroactive")) ? null : line.with("retroactive", null);
    }

    private static void maskSums(Observation seen, History history) {
        String queue = seen.stream().replaceFirst("^ActiveMQ\\.Advisory\\.(Consumer|Producer)\\.Queue\\.", "queue://");
        boolean overlaps = history.played().steps().stream()
                .flatMap(step -> Routes.read(step).stream())
                .filter(name -> name.startsWith("queue://*") || Names.areSeveral(name) && new Routes(history).isVirtualQueue(name))
                .anyMatch(name -> Routes.overlap(name, queue));
        if (overlaps) {
            seen.remove("producerCount", "consumerCount");
        }
    }

    private static void maskConsumerCount(Observation seen, History history) {
        if (seen.isCounters() && Names.areSeveral(seen.subject()) && overlapsAnother(seen.subject(), history.played())) {
            seen.remove("consumerCount");
        }
    }

    /** Whether all that differs is that amqd flags messages which such a consumer has received, and Classic does not. */
    private static boolean isFlagInOtherQueue(Mismatch mismatch, History history) {
        return mismatch.isOnlyIn("\\S+ (gets|browses) from /?queue.*") && mismatch.streams().stream().allMatch(stream ->
                DurableFilters.withoutCounts(stream.classic()).equals(DurableFilters.withoutCounts(stream.amqd()))
                        && IntStream.range(0, stream.amqd().size()).allMatch(i -> {
                            String onClassic = stream.classic().get(i);
                            return onClassic.equals(stream.amqd().get(i))
                                    || !onClassic.contains("redeliver") && wasReceivedAmongQueues(onClassic.split(" ")[0], history);
                        }));
    }

    private static boolean wasReceivedAmongQueues(String body, History history) {
        return history.trace.receivers(body)
                .filter(client -> history.any(line -> line.subject().equals(client) && Names.areSeveral(line.get("from", ""))))
                .anyMatch(client -> history.trace.arrivals().map(Observation::stream)
                        .filter(stream -> stream.startsWith(client + " gets from queue")).map(stream -> stream.split(" once ")[0]).distinct().count() > 1);
    }
}
