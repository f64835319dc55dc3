package amqd.differential;

import amqd.differential.Filter.Observation;
import java.util.List;

/** The filters about the copies that a send makes, which all have one message id. */
final class CopyFilters {
    private static final String TWO_ROUTES = "A message that reaches a destination by two routes, or a topic that two virtual destinations match";
    private static final String DEAD_COPIES = "Copies of one message that go to one dead-letter queue";
    private static final String MIRROR_LIFE = "A mirror's topic";
    private static final String MIRROR = "topic://VirtualTopic.Mirror.";
    private static final String SHARED_DEAD_LETTERS = "(queue://|/queue/)(ActiveMQ\\.DLQ|dead\\d+\\.all)";

    static final List<Filter> ALL = List.of(
            new Filter.Rewrite(TWO_ROUTES, CopyFilters::byOneRoute),
            Filter.skip(TWO_ROUTES, CopyFilters::reachesQueueByTwoTopics),
            new Filter.Ignore(DEAD_COPIES, CopyFilters::isAboutDeadCopies),
            new Filter.Ignore("`NoConsumer`, for several copies of one message", (seen, history) ->
                    seen.stream().startsWith("ActiveMQ.Advisory.NoConsumer.")
                            && history.any(send -> send.has("body", seen.subject()) && new Routes(history).makesCopies(send))),
            Filter.skip("A subscriber to several topics that one send reaches", CopyFilters::reachesSubscriberTwice),
            Filter.skip("One acknowledgement for several copies of a message", CopyFilters::receivesCopies),
            new Filter.Mask("`JMSXGroupFirstForConsumer` on a message for a composite name", (seen, history) -> {
                if (history.send(seen.subject()).get("to", "").contains(",")) {
                    seen.remove("firstForConsumer");
                }
            }),
            Filter.skip("Browsing several queues that hold copies of one message", (line, history) ->
                    line.is("browse") && readsCopies(line, history)),
            new Filter.Rewrite("A copy under `setOriginalDestination=\"false\"` that is dead-lettered or bridged", (line, history) ->
                    line.is("virtual") && mayMove(history.written) ? line.with("setOriginalDestination", null) : line),
            new Filter.Rename("A copy under `setOriginalDestination=\"false\"` that came through a composite", (stream, history) ->
                    history.any(line -> line.has("setOriginalDestination"))
                            ? stream.replaceAll("(from \\S*/(Consumer|VT|VirtualTopic)\\.\\S+) once \\S+", "$1") : stream),
            new Filter.Ignore(MIRROR_LIFE, (seen, history) -> seen.stream().contains("about " + MIRROR)
                    || seen.isCounters() && seen.subject().startsWith(MIRROR) && seen.fields().get("enqueueCount").equals(0L)),
            Filter.skip(MIRROR_LIFE, CopyFilters::deletesMirror),
            Filter.skip("A queue that collects from every mirror", CopyFilters::collectsMirrors),
            new Filter.Rename("A mirrored queue's copy", (stream, history) ->
                    stream.replaceAll("(from \\S*topic\\S+VirtualTopic.Mirror\\S+) once \\S+", "$1")));

    private CopyFilters() {}

    private static boolean mayMove(Scenario scenario) {
        return scenario.uses("redeliveries") || scenario.uses("ttl") || scenario.isBridged();
    }

    private static boolean deletesMirror(Line line, History history) {
        if (!line.is("delete") || !new Routes(history).mirrors() || !line.get("name").startsWith("topic")) {
            return false;
        }
        return new Routes(history).exists(line.get("name").replace(MIRROR, "queue://").replace("topic://", "queue://"));
    }

    private static boolean collectsMirrors(Line line, History history) {
        return new Routes(history).mirrors()
                && Routes.read(line).stream().anyMatch(name -> name.matches("queue://Consumer\\.[^.]+\\.(VirtualTopic\\.)?>"));
    }

    private static Line byOneRoute(Line line, History history) {
        if (!line.is("send")) {
            return line;
        }
        List<String> reached = new Routes(history).reached(line);
        return reached.stream().distinct().count() < reached.size() ? line.with("to", Routes.members(line.get("to")).get(0)) : line;
    }

    private static boolean reachesQueueByTwoTopics(Line line, History history) {
        var routes = new Routes(history);
        return line.is("send")
                && routes.reached(line).stream().filter(name -> name.startsWith("topic://VirtualTopic.")).count() > 1
                && routes.holders(line).stream().anyMatch(Names::areSeveral);
    }

    private static boolean reachesSubscriberTwice(Line line, History history) {
        boolean dropsRepeats = history.any(step -> step.has("durable") || step.is("policy") && !step.subject().startsWith("queue"));
        if (!line.is("send") || !dropsRepeats) {
            return false;
        }
        List<String> topics = new Routes(history).reached(line).stream().filter(name -> name.startsWith("topic")).toList();
        Scenario readers = TopicFilters.retains(history) ? history.written : history.played(); // a later one gets what is retained
        return readers.steps().stream().anyMatch(step -> topics.stream().filter(topic -> Routes.reads(step, topic)).count() > 1);
    }

    private static boolean isAboutDeadCopies(Observation seen, History history) {
        boolean counts = seen.isCounters() && seen.subject().matches(SHARED_DEAD_LETTERS);
        if (!counts && !seen.stream().matches(".* from " + SHARED_DEAD_LETTERS + "( .*)?")) {
            return false;
        }
        return history.played().all("send").stream()
                .filter(send -> counts || send.has("body", seen.subject()))
                .anyMatch(send -> new Routes(history).holders(send).size() > 1);
    }

    /** What such a consumer is sent is still compared. */
    private static boolean receivesCopies(Line line, History history) {
        return line.is("receive") && history.connection(line).has("ack") && readsCopies(history.subscription(line), history);
    }

    private static boolean readsCopies(Line step, History history) {
        return Names.areSeveral(step.get("from", "")) && history.played().all("send").stream()
                .anyMatch(send -> new Routes(history).holders(send).stream().filter(name -> Routes.reads(step, name)).count() > 1);
    }
}
