package amqd.differential;

import amqd.differential.Filter.Observation;
import amqd.differential.Mismatch.Stream;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.function.BiPredicate;
import java.util.function.UnaryOperator;
import org.apache.activemq.filter.DestinationFilter;

/** The filters about topics and durable subscriptions. */
final class TopicFilters {
    private static final String DEQUEUES = "A topic's dequeue count";
    private static final String MIXED_BACKLOG = "Retained and persistent messages in a durable subscription's backlog";

    static final List<Filter> ALL = List.of(
            new Filter.Mask("The size of a topic", (seen, history) -> {
                if (isOfTopic(seen)) {
                    seen.remove("size", "inflightCount");
                }
            }),
            new Filter.Mask(DEQUEUES, TopicFilters::maskDequeues),
            new Filter.Ignore("A topic that came of mere use", TopicFilters::isUnusedSinceRestart),
            new Filter.Rewrite("Individual acknowledgements out of order, by a non-durable subscriber", TopicFilters::acknowledgingInOrder),
            new Filter.Rewrite("A new durable subscription under `alwaysRetroactive`", TopicFilters::askingForRetained),
            new Filter.Rewrite("A retroactive durable subscriber that returns to a backlog", TopicFilters::withoutSecondReplay),
            new Filter.Rewrite("A policy's prefetch, for a durable subscriber that returns", TopicFilters::ownPrefetchOnReturn),
            new Filter.Rewrite(MIXED_BACKLOG, (line, history) ->
                    isDurable(line) && line.has("retroactive") && retains(history) ? line.with("prefetch", 999) : line),
            new Filter.Stop(MIXED_BACKLOG, TopicFilters::isOrderOfRetained),
            new Filter.Stop("The messages that are flagged when a durable subscriber closes", TopicFilters::isFlagBySequence),
            Filter.skip("A non-persistent message for a durable subscriber that has not returned since a restart", TopicFilters::missesAbsentSubscriber),
            new Filter.Rewrite("A durable subscription to a pattern that matches no topic yet", TopicFilters::durableOnlyIfStored),
            new Filter.Rewrite("What a durable subscriber's `noLocal` has left out, after a restart", TopicFilters::withoutNoLocal),
            Filter.skip("A topic's first durable subscription, made while a transaction has sent there", TopicFilters::beginsDuringTransaction),
            new Filter.Ignore("A durable subscription that is replaced", (seen, history) ->
                    seen.subject().equals("RemoveSubscriptionInfo") && history.present().is("subscribe")),
            new Filter.Rewrite("A message that a durable subscription's selector or `noLocal` refuses", TopicFilters::withoutConsumedAdvisory),
            new Filter.Ignore("`MessageDelivered`, for a transaction's message to a topic", TopicFilters::announcesTransactedSend),
            new Filter.Rewrite("A non-durable subscriber's backlog, under `prioritizedMessages`", TopicFilters::withoutBacklogByPriority),
            lasting("A message that has expired when it reaches a topic", (send, history) -> history.connection(send).has("ack", "transacted")),
            lasting("A retained message that has expired", (send, history) -> retains(history)),
            lasting("A message that expires in a subscription's backlog", TopicFilters::mayWaitUnswept));

    private TopicFilters() {}

    private static boolean isOfTopic(Observation seen) {
        return seen.isCounters() && seen.subject().startsWith("topic");
    }

    private static boolean isDurable(Line line) {
        return line.is("subscribe") && line.has("durable");
    }

    private static boolean retains(History history) {
        return history.written.uses("retain");
    }

    private static boolean isPersistent(History history) {
        return !history.written.uses("persistent") && history.written.all("plugin").stream().noneMatch(line -> line.has("persistenceFlag", "false"));
    }

    /** The client's durable subscribe steps so far, since it last unsubscribed. */
    private static List<Line> durableSteps(String client, History history) {
        List<Line> steps = history.played().steps().stream().filter(line -> line.subject().equals(client)).toList();
        return steps.stream().skip(steps.lastIndexOf(new Line("unsubscribe", client)) + 1).filter(TopicFilters::isDurable).toList();
    }

    /** Whether a step opens the subscription that its client has already. */
    private static boolean returns(Line step, History history) {
        List<Line> earlier = durableSteps(step.subject(), history);
        return isDurable(step) && !earlier.isEmpty() && isSameSubscription(step, earlier.get(earlier.size() - 1));
    }

    private static boolean isSameSubscription(Line a, Line b) {
        return List.of("from", "selector", "noLocal").stream().allMatch(key -> a.get(key, "").equals(b.get(key, "")));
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
                && history.since(line -> line.is("restart")).stream().noneMatch(line -> line.is("subscribe") && line.has("from", seen.subject()));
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

    private static Line askingForRetained(Line line, History history) {
        return isDurable(line) && history.written.uses("alwaysRetroactive") && !returns(line, history) ? line.with("retroactive", true) : line;
    }

    /** Classic sees only what is stored as a backlog, and so neither non-persistent messages nor those of an earlier replay. */
    private static Line withoutSecondReplay(Line line, History history) {
        if (!returns(line, history) || !retains(history)) {
            return line;
        }
        boolean replayed = history.played().steps().stream()
                .dropWhile(step -> !step.is("send"))
                .anyMatch(step -> step.subject().equals(line.subject()) && isDurable(step) && step.has("retroactive"));
        return replayed || !isPersistent(history) ? line.with("retroactive", null) : line;
    }

    private static Line ownPrefetchOnReturn(Line line, History history) {
        boolean leftToPolicy = line.number("prefetch", 1000) == 1000 && history.written.uses("durableTopicPrefetch");
        return leftToPolicy && returns(line, history) ? line.with("prefetch", 999) : line;
    }

    /** Whether all that differs is the order or the redelivery counts of what a durable subscriber is handed. */
    private static boolean isSameToDurable(Mismatch mismatch, History history, UnaryOperator<List<String>> arrange) {
        return mismatch.isOnlyIn("\\S+ gets from /?topic.*") && mismatch.streams().stream().allMatch(stream ->
                durableSteps(client(stream), history).size() > 1
                        && arrange.apply(withoutCounts(stream.classic())).equals(arrange.apply(withoutCounts(stream.amqd()))));
    }

    private static String client(Stream stream) {
        return stream.name().split(" ")[0];
    }

    private static List<String> withoutCounts(List<String> messages) {
        return messages.stream().map(text -> text.replaceAll("redeliver(ies|ed)=\\w+|[{}, ]", "")).toList();
    }

    private static boolean isOrderOfRetained(Mismatch mismatch, History history) {
        return retains(history)
                && isSameToDurable(mismatch, history, messages -> messages.stream().sorted().toList())
                && durableSteps(client(mismatch.streams().get(0)), history).stream().anyMatch(step -> step.has("retroactive"));
    }

    /** It shows only if the subscriber has received messages in another order than that of their sends. */
    private static boolean isFlagBySequence(Mismatch mismatch, History history) {
        if (!isSameToDurable(mismatch, history, messages -> messages)) {
            return false;
        }
        String client = client(mismatch.streams().get(0));
        return history.written.uses("prioritizedMessages")
                || history.any(line -> line.has("ack", "transacted") || line.is("rollback") && line.subject().equals(client))
                || durableSteps(client, history).stream().anyMatch(step -> Names.areSeveral(step.get("from")));
    }

    private static boolean restarts(History history) {
        return !history.written.all("restart").isEmpty();
    }

    private static boolean hears(Line subscribe, String name) {
        return DestinationFilter.parseFilter(JmsClient.destination(subscribe.get("from"))).matches(JmsClient.destination(name));
    }

    /** A composite destination may forward to any topic. */
    private static boolean mayReach(Line send, Line subscribe, History history) {
        return Arrays.stream(send.get("to").split(",")).anyMatch(name ->
                hears(subscribe, name) || history.any(line -> line.is("composite") && line.subject().equals(name)));
    }

    private static boolean missesAbsentSubscriber(Line send, History history) {
        if (!send.is("send") || isPersistent(history) || !history.any(line -> line.is("restart"))) {
            return false;
        }
        List<Line> sinceRestart = history.since(line -> line.is("restart"));
        return history.any(earlier -> isDurable(earlier) && mayReach(send, earlier, history)
                && sinceRestart.stream().noneMatch(line -> isDurable(line) && line.subject().equals(earlier.subject())));
    }

    private static Line durableOnlyIfStored(Line line, History history) {
        if (!isDurable(line) || !Names.areSeveral(line.get("from")) || !restarts(history)) {
            return line;
        }
        return history.any(send -> send.is("send") && !send.has("delay") && hears(line, send.get("to"))) ? line : line.with("durable", null);
    }

    private static Line withoutNoLocal(Line line, History history) {
        boolean sends = history.written.all("send").stream().anyMatch(send -> send.subject().equals(line.subject()));
        return isDurable(line) && sends && restarts(history) ? line.with("noLocal", null) : line;
    }

    /** Classic does not store those messages, which shows in a restart and to a retroactive durable subscriber. */
    private static boolean beginsDuringTransaction(Line line, History history) {
        if (!isDurable(line) || !restarts(history) && !history.written.uses("retroactive")) {
            return false;
        }
        return history.any(send -> send.is("send") && isUncommitted(send, history) && mayReach(send, line, history)
                && !history.any(earlier -> isDurable(earlier) && mayReach(send, earlier, history)));
    }

    private static boolean isUncommitted(Line send, History history) {
        return history.connection(send).has("ack", "transacted") && history.since(send::equals).stream().noneMatch(line ->
                line.is("restart") || line.is("commit", "rollback", "disconnect", "drop") && line.subject().equals(send.subject()));
    }

    private static Line withoutConsumedAdvisory(Line line, History history) {
        boolean refuses = history.written.steps().stream().anyMatch(step -> isDurable(step) && (step.has("selector") || step.has("noLocal")));
        return line.is("policy") && !line.subject().startsWith("queue") && refuses ? line.with("advisoryForConsumed", null) : line;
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
            boolean expires = line.number("ttl", 0) == Player.SHORT_TTL_MILLIS && line.get("to").contains("topic");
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
