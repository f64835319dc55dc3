package amqd.differential;

import amqd.differential.Filter.Observation;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.function.BiPredicate;

/** The filters about topics, their counters and their expiry. */
final class TopicFilters {
    private static final String STALE_DURABLES = "The consumer count of a virtual or composite topic";
    private static final String SEVERAL_TOPICS = "A durable subscription to several topics";
    private static final String DEQUEUES = "A topic's dequeue count";

    static final List<Filter> ALL = List.of(
            new Filter.Mask("The size of a topic", (seen, history) -> {
                if (isOfTopic(seen)) {
                    seen.remove("size", "inflightCount");
                }
            }),
            new Filter.Mask(DEQUEUES, TopicFilters::maskDequeues),
            new Filter.Mask(STALE_DURABLES, TopicFilters::maskStaleDurables),
            new Filter.Ignore(SEVERAL_TOPICS, (seen, history) ->
                    seen.stream().matches("ActiveMQ.Advisory.Topic about .*,.*")),
            new Filter.Ignore("`MessageConsumed`, for a durable subscriber's transaction", (seen, history) ->
                    seen.stream().startsWith("ActiveMQ.Advisory.MessageConsumed.Topic.") && hasUncommitted(history)),
            Filter.skip("A topic that was created automatically", (line, history) ->
                    line.is("delete") && line.get("name").startsWith("topic") && history.any(step -> step.is("restart"))),
            new Filter.Rewrite(STALE_DURABLES, (line, history) -> {
                boolean isForwarded = isDurable(line) && line.get("from").matches(".*topic://(VirtualTopic.*|in\\b.*)");
                return isForwarded && !history.written.all("restart").isEmpty() ? line.with("durable", null) : line;
            }),
            new Filter.Mask(SEVERAL_TOPICS, (seen, history) -> {
                if (countsListedTopic(seen, history)) {
                    seen.remove("consumerCount", "producerCount");
                }
            }),
            new Filter.Rewrite("A policy's prefetch, for retained messages", (line, history) -> {
                boolean leftToPolicy = line.is("subscribe") && !line.has("prefetch") && history.written.uses("topicPrefetch");
                return leftToPolicy && retains(history) ? line.with("prefetch", 999) : line;
            }),
            new Filter.Ignore("A topic that was created automatically", TopicFilters::isUnusedSinceRestart),
            new Filter.Mask("A topic that was created automatically", (seen, history) -> {
                if (isOfTopic(seen) && history.any(line -> mayHoldSinceRestart(line, seen.subject(), history))) {
                    seen.remove("dispatchCount", "dequeueCount", "expiredCount");
                }
            }),
            new Filter.Rewrite("Individual acknowledgements out of order, by a non-durable subscriber", TopicFilters::acknowledgingInOrder),
            new Filter.Ignore("A durable subscription that is replaced", (seen, history) ->
                    seen.subject().equals("RemoveSubscriptionInfo") && history.present().is("subscribe")),
            new Filter.Ignore("`MessageDelivered`, for a transaction's message to a topic", TopicFilters::announcesTransactedSend),
            new Filter.Rewrite("A non-durable subscriber's backlog, under `prioritizedMessages`", TopicFilters::withoutBacklogByPriority),
            lasting("A message that has expired when it reaches a topic", (send, history) -> history.connection(send).has("ack", "transacted")),
            lasting("A retained message that has expired", (send, history) -> retains(history)),
            lasting("A message that expires in a subscription's backlog", TopicFilters::mayWaitUnswept));

    private TopicFilters() {}

    private static boolean isOfTopic(Observation seen) {
        return seen.isCounters() && seen.subject().startsWith("topic");
    }

    static boolean isDurable(Line line) {
        return line.is("subscribe") && line.has("durable");
    }

    static boolean retains(History history) {
        return history.written.uses("retain");
    }

    static boolean isPersistent(History history) {
        return !history.written.uses("persistent") && history.written.all("plugin").stream().noneMatch(line -> line.has("persistenceFlag", "false"));
    }

    private static boolean countsListedTopic(Observation seen, History history) {
        String topic = seen.stream().replaceFirst("^ActiveMQ\\.Advisory\\.(Consumer|Producer)\\.Topic\\.", "topic://");
        return topic.startsWith("topic://") && (topic.contains("&sbquo;") // an advisory's way to write a comma
                || history.any(step -> isDurable(step) && step.get("from").contains(",") && Routes.reads(step, topic)));
    }

    private static void maskStaleDurables(Observation seen, History history) {
        String about = seen.isCounters() ? seen.subject() : seen.stream();
        if (about.matches("(topic://|ActiveMQ.Advisory.Consumer.Topic.)(VirtualTopic.*|in)") && history.count(TopicFilters::isDurable) > 1) {
            seen.remove("consumerCount");
        }
    }

    private static void maskDequeues(Observation seen, History history) {
        if (isOfTopic(seen) && history.any(TopicFilters::isDurable) && (!seen.fields().get("expiredCount").equals(0L) || hasUncommitted(history))) {
            seen.remove("dequeueCount");
        }
    }

    /** Whether a durable subscriber has received in a transaction that it then did not commit. */
    private static boolean hasUncommitted(History history) {
        var transacted = new HashMap<String, Boolean>();
        var durable = new HashSet<String>();
        var receiving = new HashSet<String>();
        for (Line step : history.played().steps()) {
            String client = step.subject();
            if (step.is("connect")) {
                transacted.put(client, step.has("ack", "transacted"));
            } else if (isDurable(step)) {
                durable.add(client);
            } else if (step.is("receive") && transacted.getOrDefault(client, false) && durable.contains(client)) {
                receiving.add(client);
            } else if (step.is("commit")) {
                receiving.remove(client);
            } else if (step.is("rollback", "disconnect") && receiving.contains(client)) {
                return true;
            }
        }
        return !receiving.isEmpty();
    }

    private static boolean isUnusedSinceRestart(Observation seen, History history) {
        return isOfTopic(seen)
                && seen.fields().get("enqueueCount").equals(0L)
                && history.any(line -> line.is("restart"))
                && history.since(line -> line.is("restart")).stream().noneMatch(line -> line.is("subscribe") && line.has("from", seen.subject())
                        && !history.written.isBridged()
                        && !(isDurable(line) && history.written.uses("rejectDurableConsumers")));
    }

    /** What a durable subscription to a pattern reads from the store is not counted until its topic is back. */
    private static boolean mayHoldSinceRestart(Line step, String topic, History history) {
        return isDurable(step) && step.get("from").matches(".*[*>].*") && Routes.reads(step, topic)
                && history.played().steps().stream().dropWhile(line -> !line.equals(step)).anyMatch(line -> line.is("restart"));
    }

    private static Line acknowledgingInOrder(Line line, History history) {
        Line subscription = history.subscription(line);
        boolean nonDurable = subscription.get("from", "").contains("topic") && !subscription.has("durable");
        return line.is("commit") && nonDurable && history.connection(line).has("ack", "individual") ? line.with("order", null) : line;
    }

    private static Line withoutBacklogByPriority(Line line, History history) {
        boolean nonDurable = line.is("subscribe") && line.get("from").contains("topic") && !line.has("durable");
        boolean bounded = line.has("prefetch") || history.written.uses("topicPrefetch");
        return nonDurable && bounded && history.written.uses("prioritizedMessages") ? line.with("prefetch", 999) : line;
    }

    private static boolean announcesTransactedSend(Observation seen, History history) {
        if (!seen.stream().startsWith("ActiveMQ.Advisory.MessageDelivered.Topic.")) {
            return false;
        }
        var connections = new HashMap<String, Line>();
        for (Line step : history.played().steps()) {
            if (step.is("connect")) {
                connections.put(step.subject(), step);
            } else if (step.is("send") && seen.stream().endsWith(" about " + step.get("body"))) {
                return connections.getOrDefault(step.subject(), step).has("ack", "transacted");
            }
        }
        return false;
    }

    /** Takes the short time to live off the sends to topics that a test picks. */
    private static Filter lasting(String name, BiPredicate<Line, History> test) {
        return new Filter.Rewrite(name, (line, history) -> {
            boolean expires = line.isShortLived() && new Routes(history).reachesTopic(line);
            return expires && test.test(line, history) ? line.with("ttl", null) : line;
        });
    }

    /** Classic sweeps only the stored messages of absent subscribers. */
    private static boolean mayWaitUnswept(Line send, History history) {
        boolean byPolicy = history.written.uses("topicPrefetch") || history.written.uses("durableTopicPrefetch");
        return !isPersistent(history) && history.any(TopicFilters::isDurable)
                || history.subscriptions().stream().anyMatch(step -> step.get("from").contains("topic") && step.number("prefetch", byPolicy ? 1 : 999) < 999);
    }
}
