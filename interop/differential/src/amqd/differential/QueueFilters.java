package amqd.differential;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toList;

import amqd.differential.Filter.Observation;
import amqd.differential.Mismatch.Stream;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.activemq.command.ActiveMQDestination;

/** The filters about policies, queues, acknowledgements, dead letters and restarts. */
final class QueueFilters {
    private static final String RETURNS = "The order of messages that consumers return unacknowledged";
    private static final String POLICY_PREFETCH = "A prefetch that a policy sets";
    private static final String RESTARTED = "A message that may have been delivered before a stop or crash";
    private static final String WINDOW = "The prefetch window after a rollback, a rejection, an individual acknowledgement or an expiry in the client";

    static final List<Filter> ALL = List.of(
            Filter.skip("Policy entries that Classic cannot rank, such as `a.*` and `a.>`, or the same pattern twice", QueueFilters::isAmbiguous),
            new Filter.Rewrite("Persistent and non-persistent messages in one backlog", QueueFilters::oneDeliveryMode),
            new Filter.Rewrite("A message group whose owner is on standby behind an exclusive consumer", QueueFilters::withoutStandbyGroups),
            new Filter.Rewrite("A `JMSXGroupSeq` of 1 in a group that has an owner", QueueFilters::withoutRestartedGroups),
            new Filter.Rewrite("A delay, without `schedulerSupport`", QueueFilters::onlyWithScheduler),
            new Filter.Rewrite("A `BROWSE` in a transaction, or of a job that was sent in one", QueueFilters::jobsOutsideTransactions),
            new Filter.Rewrite("A message that expires deep in a queue without consumers", QueueFilters::expiringOnTime),
            new Filter.Ignore(POLICY_PREFETCH, (seen, history) -> seen.subject().startsWith("prefetch=")),
            new Filter.Rewrite(POLICY_PREFETCH, QueueFilters::ownPrefetch),
            new Filter.Rewrite(WINDOW, QueueFilters::wideWindow),
            Filter.skip(RETURNS, (line, history) -> line.is("close", "disconnect", "drop") && !history.isEnding()
                    && history.returns.wouldDisorder(history.connection(line))),
            new Filter.Ignore(RETURNS, (seen, history) -> history.isEnding() && seen.isArrival() && !seen.stream().startsWith("last-")),
            new Filter.Unorder(RETURNS, (seen, history) -> history.isEnding()),
            new Filter.Mask(RETURNS, QueueFilters::maskWhatTheEndingChanges),
            new Filter.Stop(RETURNS, QueueFilters::isOrderOfReturns),
            new Filter.Ignore("Dispatch during a clean stop", (seen, history) ->
                    seen.onClassic() && seen.isArrival() && history.present().is("restart")),
            new Filter.Mask(RESTARTED, (seen, history) -> {
                if (history.restartedSince(seen.subject())) {
                    seen.remove("redeliveries", "redelivered");
                }
            }),
            new Filter.Mask("`JMSXGroupFirstForConsumer` after a restart", (seen, history) -> {
                if (history.restartedSince(seen.subject())) {
                    seen.remove("firstForConsumer", "JMSXGroupFirstForConsumer");
                }
            }),
            new Filter.Rewrite(RESTARTED, (line, history) ->
                    line.is("connect") && history.any(earlier -> earlier.is("restart")) ? line.with("redeliveries", null) : line),
            new Filter.Mask("The messages that a browser is shown", (seen, history) -> {
                if (history.any(line -> line.is("browse"))) {
                    seen.remove("dispatchCount");
                }
                if (seen.stream().contains(" browses ")) {
                    seen.remove("firstForConsumer");
                }
            }),
            Filter.skip("Browsing an expired message that a consumer holds", (line, history) ->
                    line.is("browse") && history.any(send -> send.isShortLived())),
            Filter.skip("`MessageConsumed` for a queue's message that is rejected or rolled back", (line, history) ->
                    line.is("watch") && line.subject().startsWith("MessageConsumed") && mayGiveUp(history.written)),
            new Filter.Rewrite("Messages committed together to a prioritized queue that has a waiting consumer", QueueFilters::onePriorityInTransactions),
            Filter.skip("An expired message that a consumer returns", (line, history) -> line.is("close", "disconnect", "drop")
                    && !history.isEnding() && history.any(Line::isShortLived)
                    && history.subscriptions().size() > (history.written.uses("group") ? 1 : 2)),
            new Filter.Mask("The headers of a dead letter", QueueFilters::maskDeadLetter),
            new Filter.Rewrite("The destination of a scheduled message that has no producer, as in STOMP", (line, history) ->
                    line.has("delay") && history.isStomp(line) && !isOpenedElsewhere(line, history) ? line.with("delay", null) : line),
            new Filter.Rewrite("The expiration of a job that `BROWSE` shows", (line, history) ->
                    !line.has("delay") || history.written.all("jobs").isEmpty() ? line
                            : line.with(history.written.uses("zeroExpirationOverride") ? "delay" : "ttl", null)),
            Filter.skip("Browsing a queue with message groups, under `strictOrderDispatch`", (line, history) ->
                    line.is("browse") && history.written.uses("group") && history.written.uses("strictOrderDispatch")),
            new Filter.Mask("`JMSXGroupFirstForConsumer` on a returned message, if its group was closed or the queue is prioritized", (seen, history) -> {
                boolean mayFollowAnother = history.any(send -> send.has("sequence", "-1") && send.has("group", history.send(seen.subject()).get("group", "")))
                        || history.written.uses("prioritizedMessages");
                if (mayFollowAnother && history.any(line -> line.is("close", "disconnect", "drop"))) {
                    seen.remove("firstForConsumer");
                }
            }),
            new Filter.Stop("A message that was rolled back, when its consumer closes", QueueFilters::isFlagAfterRollback),
            new Filter.Stop("Which messages are flagged as redelivered when a consumer closes, if its last message is from before a restart", QueueFilters::isFlagByOldNumber),
            new Filter.Stop("The waiting messages of a group that a later message closes", QueueFilters::isFreedByEndOfGroup),
            new Filter.Stop("`allConsumersExclusiveByDefault`, once the last consumer that asked to be exclusive has left", QueueFilters::isSharedAfterExclusive),
            new Filter.Rewrite("A delayed message for a composite name", (line, history) ->
                    line.get("to", "").contains(",") && !history.written.all("jobs").isEmpty() ? line.with("delay", null) : line),
            new Filter.Mask("The text of an error", (seen, history) ->
                    seen.fields().computeIfPresent("dlqDeliveryFailureCause", (name, text) -> text.toString().split("[:.] ")[0])));

    private QueueFilters() {}

    /** Whether Classic's own comparison fails to put this policy and the earlier ones into one order. */
    private static boolean isAmbiguous(Line line, History history) {
        if (!line.is("policy")) {
            return false;
        }
        var patterns = new ArrayList<>(history.played().all("policy").stream().map(Line::subject).toList());
        if (patterns.contains(line.subject())) {
            return true;
        }
        patterns.add(line.subject());
        patterns.remove("default");
        // In a total order, each has a different number of others before it.
        long places = patterns.stream().map(a -> patterns.stream().filter(b -> compare(a, b) > 0).count()).distinct().count();
        return places < patterns.size()
                || patterns.stream().anyMatch(a -> patterns.stream().anyMatch(b -> compare(a, b) != -compare(b, a)));
    }

    private static int compare(String a, String b) {
        return Integer.signum(ActiveMQDestination.compare(JmsClient.destination(a), JmsClient.destination(b)));
    }

    private static Line onePriorityInTransactions(Line line, History history) {
        boolean readsQueues = history.written.all("subscribe").stream().anyMatch(step -> step.get("from").contains("queue"));
        boolean transacted = line.is("send") && history.connection(line).has("ack", "transacted");
        return transacted && readsQueues && history.written.uses("prioritizedMessages") ? line.with("priority", null) : line;
    }

    private static boolean isDeadLetter(Observation seen) {
        return seen.stream().matches(".* from \\S*/(ActiveMQ\\.DLQ|dead\\d).*");
    }

    private static void maskDeadLetter(Observation seen, History history) {
        if (!isDeadLetter(seen)) {
            return;
        }
        seen.remove("user", "JMSXUserID");
        if (history.written.uses("protocol")) {
            seen.remove("dlqDeliveryFailureCause");
        }
        if (history.written.uses("useMirroredQueues") || seen.stream().contains("VirtualTopic")) {
            seen.remove("originalExpiration");
        }
    }

    private static boolean isOpenedElsewhere(Line send, History history) {
        return history.subscriptions().stream().anyMatch(step -> step.has("from", send.get("to")));
    }

    private static boolean mayGiveUp(Scenario scenario) {
        return scenario.uses("redeliveries") || !scenario.all("rollback").isEmpty();
    }

    private static Line oneDeliveryMode(Line line, History history) {
        return line.is("send") ? line.with("persistent", history.written.all("send").get(0).get("persistent")) : line;
    }

    private static Line withoutStandbyGroups(Line line, History history) {
        boolean exclusive = history.written.uses("exclusive") || history.written.uses("allConsumersExclusiveByDefault");
        return exclusive ? line.with("group", null).with("sequence", null) : line;
    }

    /** Only a group's first message keeps its 1, and only if no later one can overtake it. */
    private static Line withoutRestartedGroups(Line line, History history) {
        if (!line.has("sequence", "1")) {
            return line;
        }
        boolean overtaken = history.connection(line).has("ack", "transacted") || history.written.uses("priority") || history.written.uses("selector");
        return overtaken || history.any(earlier -> earlier.has("group", line.get("group", ""))) ? line.with("sequence", null) : line;
    }

    private static Line onlyWithScheduler(Line line, History history) {
        if (history.written.uses("schedulerSupport")) {
            return line;
        }
        return line.is("jobs") ? null : line.with("delay", null);
    }

    private static Line jobsOutsideTransactions(Line line, History history) {
        if (!history.connection(line).has("ack", "transacted") || history.written.all("jobs").isEmpty()) {
            return line;
        }
        return line.is("jobs") ? null : line.with("delay", null);
    }

    /** Has Classic look for expired messages often, which only a default policy can ask of every destination. */
    private static Line expiringOnTime(Line line, History history) {
        String shortTtl = String.valueOf(Player.SHORT_TTL_MILLIS);
        if (line.is("policy") && history.written.all("send").stream().anyMatch(send -> send.has("ttl", shortTtl))) {
            return line.with("expireMessagesPeriod", 100);
        }
        boolean sweeps = history.any(policy -> policy.is("policy") && policy.subject().equals("default"));
        return line.has("ttl", shortTtl) && !sweeps ? line.with("ttl", null) : line;
    }

    /** Whether a Java client tells the broker what its application has received, which widens its window. */
    private static boolean reportsReceipts(Line step, History history) {
        return history.connection(step).has("ack") && !history.isStomp(step);
    }

    /** A client that is told its prefetch reports sooner. */
    private static Line ownPrefetch(Line line, History history) {
        boolean told = history.any(policy -> policy.options().keySet().stream().anyMatch(key -> key.endsWith("Prefetch")));
        return line.is("subscribe") && !line.has("prefetch") && reportsReceipts(line, history) && told ? line.with("prefetch", 999) : line;
    }

    private static Line wideWindow(Line line, History history) {
        boolean widens = reportsReceipts(line, history) || history.connection(line).has("cumulative");
        if (!line.is("subscribe") || !line.has("prefetch") || !widens) {
            return line;
        }
        boolean rollsBack = history.written.all("rollback").stream().anyMatch(step -> step.subject().equals(line.subject()));
        boolean givesUp = history.connection(line).has("redeliveries") || history.written.uses("ttl");
        boolean reportsLate = history.connection(line).has("ack", "individual") && line.number("prefetch", 0) > 2;
        return rollsBack || givesUp || reportsLate ? line.with("prefetch", 999) : line;
    }

    /** As the clients leave one by one, the others are handed their messages. */
    private static void maskWhatTheEndingChanges(Observation seen, History history) {
        if (history.isEnding()) {
            seen.remove("dispatchCount", "firstForConsumer");
        }
        // Which of them a client flags as it leaves depends on which it was handed, and in what order.
        if (seen.stream().startsWith("last-") && !handedOn(true, history).equals(handedOn(false, history))) {
            seen.remove("redeliveries");
        }
    }

    /** What each client of one side has got in the ending, in order. */
    private static Map<String, List<String>> handedOn(boolean onClassic, History history) {
        return history.ending().stream()
                .flatMap(step -> step.seen().stream())
                .filter(seen -> seen.onClassic() == onClassic && seen.isArrival() && !seen.stream().startsWith("last-"))
                .collect(groupingBy(Observation::client, mapping(Observation::subject, toList())));
    }

    /** Classic numbers messages from 0 after a restart, and a consumer that closes names its last message by that number. */
    private static boolean isFlagByOldNumber(Mismatch mismatch, History history) {
        boolean oldOneCame = history.trace.arrivals().anyMatch(seen -> history.restartedSince(seen.subject()));
        return oldOneCame && mismatch.isOnlyIn("\\S+ (gets|browses) from /?queue.*")
                && history.since(line -> line.is("restart")).stream().anyMatch(line -> line.is("close", "disconnect"))
                && mismatch.streams().stream().allMatch(QueueFilters::isFlaggedOnlyOnClassic);
    }

    /** Classic passes over its messages once for each dispatch, and has passed these when their group ends. */
    private static boolean isFreedByEndOfGroup(Mismatch mismatch, History history) {
        return history.written.uses("selector") && mismatch.isOnlyIn("\\S+ gets from /?queue.*")
                && mismatch.bodies(Stream::classic).isEmpty()
                && mismatch.bodies(Stream::amqd).stream().allMatch(body -> history.since(send -> send.has("body", body)).stream()
                        .anyMatch(later -> later.has("sequence", "-1") && later.has("group", history.send(body).get("group", ""))));
    }

    private static boolean isSharedAfterExclusive(Mismatch mismatch, History history) {
        return history.written.uses("allConsumersExclusiveByDefault") && !mismatch.isOnlyInHeaders()
                && mismatch.isOnlyIn("\\S+ gets from /?queue.*")
                && mismatch.streams().stream().allMatch(stream -> hasLostItsExclusive(stream.name().split(" ")[3].replace("/queue/", "queue://"), history));
    }

    private static boolean hasLostItsExclusive(String queue, History history) {
        var asking = new HashSet<String>();
        boolean lost = false;
        for (Line step : history.played().steps()) {
            if (step.is("restart")) {
                asking.clear();
                lost = false;
            } else if (step.has("exclusive") && Routes.reads(step, queue)) {
                asking.add(step.subject());
            } else if (step.is("close", "disconnect", "drop") && asking.contains(step.subject())) {
                asking.remove(step.subject());
                lost |= asking.isEmpty();
            }
        }
        return lost;
    }

    private static boolean isFlaggedOnlyOnClassic(Stream stream) {
        return DurableFilters.withoutCounts(stream.classic()).equals(DurableFilters.withoutCounts(stream.amqd()))
                && IntStream.range(0, stream.amqd().size()).allMatch(i ->
                        stream.amqd().get(i).equals(stream.classic().get(i)) || stream.classic().get(i).contains("redeliver"));
    }

    private static boolean isFlagAfterRollback(Mismatch mismatch, History history) {
        return mismatch.isOnlyIn("\\S+ gets from queue.*")
                && history.any(line -> line.is("rollback")) && history.any(line -> line.has("ack", "transacted"))
                && mismatch.streams().stream().allMatch(stream -> isCountedOnceMore(stream, history));
    }

    /** Whether all that differs is that amqd counts one more redelivery of messages which a client has received. */
    private static boolean isCountedOnceMore(Stream stream, History history) {
        return DurableFilters.withoutCounts(stream.classic()).equals(DurableFilters.withoutCounts(stream.amqd()))
                && IntStream.range(0, stream.amqd().size()).allMatch(i -> {
                    String onAmqd = stream.amqd().get(i);
                    int more = redeliveries(onAmqd) - redeliveries(stream.classic().get(i));
                    return more == 0 || more == 1 && history.trace.receivers(onAmqd.split(" ")[0]).findAny().isPresent();
                });
    }

    private static int redeliveries(String message) {
        return message.contains("redeliveries=") ? Integer.parseInt(message.replaceAll(".*redeliveries=(\\d+).*", "$1")) : 0;
    }

    /** It takes two returns, or one and a consumer that has passed messages over, for Classic to lose the order. */
    private static boolean isOrderOfReturns(Mismatch mismatch, History history) {
        long returns = history.count(line -> line.is("close", "disconnect", "drop"));
        boolean passesOver = history.written.uses("selector") || history.written.uses("group") || history.written.uses("priority")
                || history.written.isBridged();
        boolean windowsFill = passesOver && history.subscriptions().stream().anyMatch(step -> step.number("prefetch", 999) < 999);
        return returns >= (passesOver ? 1 : 2)
                && !mismatch.isOnlyInHeaders()
                && mismatch.isOnlyIn("\\S+ (gets|browses) from /?queue.*")
                && mismatch.bodies(Stream::classic).stream().anyMatch(body -> history.arrivals(body) > 1)
                && (windowsFill || mismatch.bodies(Stream::classic).size() == mismatch.bodies(Stream::amqd).size());
    }
}
