package amqd.differential;

import static amqd.differential.TopicFilters.isDurable;
import static amqd.differential.TopicFilters.isPersistent;
import static amqd.differential.TopicFilters.retains;

import amqd.differential.Mismatch.Stream;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.activemq.filter.DestinationFilter;

/** The filters about durable subscriptions. */
final class DurableFilters {
    private static final String MIXED_BACKLOG = "Retained and persistent messages in a durable subscription's backlog";
    private static final String REFUSED = "Stored messages that do not match the selector of a new retroactive durable subscription";

    static final List<Filter> ALL = List.of(
            new Filter.Rewrite("A durable subscription to a pattern that matches no topic yet", DurableFilters::durableOnlyIfStored),
            new Filter.Rewrite("A durable subscriber's `noLocal`, for a backlog that is read from the store", DurableFilters::withoutNoLocal),
            new Filter.Rewrite("A new durable subscription under `alwaysRetroactive`", DurableFilters::askingForRetained),
            new Filter.Rewrite("A retroactive durable subscriber that reconnects to a backlog", DurableFilters::withoutSecondReplay),
            new Filter.Rewrite("A policy's prefetch, for a durable subscriber that reconnects", DurableFilters::ownPrefetchOnReturn),
            new Filter.Rewrite(MIXED_BACKLOG, (line, history) ->
                    isDurable(line) && line.has("retroactive") && retains(history) ? line.with("prefetch", 999) : line),
            new Filter.Stop(MIXED_BACKLOG, DurableFilters::isOrderOfRetained),
            new Filter.Stop("Which messages are flagged as redelivered when a durable subscriber closes", DurableFilters::isFlagBySequence),
            new Filter.Stop("A durable subscriber that reconnects to a prioritized backlog that is read from the store", DurableFilters::isRepeatByPriority),
            new Filter.Stop("A high-priority message for a durable subscriber whose backlog is from before a restart", DurableFilters::isUrgentBehindPage),
            new Filter.Stop(REFUSED, DurableFilters::isKeptByRefusal),
            new Filter.Stop(REFUSED, DurableFilters::isReplayStoppedByRefusal),
            Filter.skip("A non-persistent message for a durable subscriber that has not reconnected since a restart", DurableFilters::missesAbsentSubscriber),
            Filter.skip("A topic's first durable subscription, created while an open transaction has sent to the topic", DurableFilters::beginsDuringTransaction),
            new Filter.Rewrite("A message that a durable subscription's selector or `noLocal` filters out", DurableFilters::withoutConsumedAdvisory));

    private DurableFilters() {}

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

    static boolean isSameSubscription(Line a, Line b) {
        return List.of("from", "selector", "noLocal").stream().allMatch(key -> a.get(key, "").equals(b.get(key, "")));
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

    static List<String> withoutCounts(List<String> messages) {
        return messages.stream().map(text -> text.replaceAll("redeliver(ies|ed)=\\w+|[{}, ]", "")).toList();
    }

    private static boolean isOrderOfRetained(Mismatch mismatch, History history) {
        return retains(history)
                && isSameToDurable(mismatch, history, messages -> messages.stream().sorted().toList())
                && durableSteps(client(mismatch.streams().get(0)), history).stream().anyMatch(step -> step.has("retroactive"));
    }

    /** It shows only if messages were received in another order than that of Classic's numbers, which a restart sets back. */
    private static boolean isFlagBySequence(Mismatch mismatch, History history) {
        if (!isSameToDurable(mismatch, history, messages -> messages)) {
            return false;
        }
        String client = client(mismatch.streams().get(0));
        return history.written.uses("prioritizedMessages")
                || history.any(line -> line.has("ack", "transacted") || line.is("restart") || line.is("rollback") && line.subject().equals(client))
                || durableSteps(client, history).stream().anyMatch(step -> Names.areSeveral(step.get("from")));
    }

    private static boolean restarts(History history) {
        return !history.written.all("restart").isEmpty();
    }

    /** Classic otherwise serves so short a backlog from memory. */
    private static boolean readsFromStore(History history) {
        return restarts(history) || history.written.uses("retroactive") || history.written.uses("alwaysRetroactive");
    }

    private static boolean isRepeatByPriority(Mismatch mismatch, History history) {
        List<String> onAmqd = mismatch.bodies(Stream::amqd);
        List<String> onClassic = mismatch.bodies(Stream::classic);
        return history.written.uses("prioritizedMessages") && readsFromStore(history) && isDurable(history.present())
                && durableSteps(history.present().subject(), history).size() > 1
                && mismatch.isOnlyIn(history.present().subject() + " gets from /?topic.*")
                && onClassic.size() > onAmqd.size() && onClassic.containsAll(onAmqd)
                && onClassic.stream().allMatch(body -> onAmqd.contains(body) || history.arrivals(body) > 1);
    }

    private static boolean isUrgentBehindPage(Mismatch mismatch, History history) {
        List<String> onAmqd = mismatch.bodies(Stream::amqd);
        List<String> onClassic = mismatch.bodies(Stream::classic);
        String client = client(mismatch.streams().get(0));
        return history.written.uses("prioritizedMessages") && mismatch.isOnlyIn(client + " gets from /?topic.*")
                && durableSteps(client, history).size() > 1 && onAmqd.size() == onClassic.size()
                && onClassic.stream().anyMatch(history::restartedSince) && !onAmqd.stream().allMatch(history::restartedSince)
                && priorities(onAmqd, history) > priorities(onClassic, history);
    }

    private static int priorities(List<String> bodies, History history) {
        return bodies.stream().mapToInt(body -> history.send(body).number("priority", 4)).sum();
    }

    /** Classic hands a further retroactive subscription messages that have been consumed already, and otherwise the same. */
    private static boolean isKeptByRefusal(Mismatch mismatch, History history) {
        Line present = history.present();
        List<String> onAmqd = mismatch.bodies(Stream::amqd);
        List<String> onClassic = mismatch.bodies(Stream::classic);
        return isDurable(present) && present.has("retroactive") && mismatch.isOnlyIn(present.subject() + " gets from /?topic.*")
                && history.any(line -> isDurable(line) && line.has("retroactive") && line.has("selector") && !line.subject().equals(present.subject()))
                && onClassic.stream().anyMatch(body -> !onAmqd.contains(body))
                && (present.number("prefetch", 999) < 999 || onClassic.containsAll(onAmqd))
                && onClassic.stream().allMatch(body -> onAmqd.contains(body) || history.arrivals(body) > 1);
    }

    /** Classic replays no retained message while the topic's store has any for the subscription, wanted or not. */
    private static boolean isReplayStoppedByRefusal(Mismatch mismatch, History history) {
        Line present = history.present();
        return retains(history) && isDurable(present) && present.has("retroactive") && present.has("selector")
                && history.any(line -> isDurable(line) && !line.equals(present))
                && mismatch.isOnlyIn(present.subject() + " gets from /?topic.*")
                && mismatch.streams().stream().allMatch(stream -> stream.classic().isEmpty());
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
        return isDurable(line) && sends && readsFromStore(history) ? line.with("noLocal", null) : line;
    }

    /** Classic does not store those messages, which shows in a restart and to a retroactive durable subscriber. */
    private static boolean beginsDuringTransaction(Line line, History history) {
        if (!isDurable(line) || !readsFromStore(history)) {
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
}
