package amqd.differential;

import amqd.differential.Filter.Observation;
import java.util.List;

/** The filters about STOMP. */
final class StompFilters {
    static final List<Filter> ALL = List.of(
            new Filter.Mask("The group of a message that a STOMP client gets", (seen, history) -> {
                if (isFrame(seen)) {
                    seen.remove("JMSXGroupID", "JMSXGroupSeq", "JMSXGroupFirstForConsumer");
                }
            }),
            new Filter.Mask("A message that is redelivered to a durable STOMP subscriber", (seen, history) -> {
                if (isFromResumedDurable(seen, history)) {
                    seen.remove("redelivered");
                }
            }),
            new Filter.Rewrite("A SUBSCRIBE with a receipt, to a wildcard or composite of queues", StompFilters::withoutReceipt),
            new Filter.Rewrite("A selector that a STOMP client has also used", (line, history) ->
                    line.has("selector") && history.isStomp(line) && !line.get("selector").startsWith("(")
                            ? line.with("selector", "(" + line.get("selector") + ")") : line),
            Filter.skip("NACK and browsers in STOMP 1.0", StompFilters::needsVersion11),
            new Filter.Rewrite("In STOMP 1.2, an ACK of a message that its transaction has acknowledged already", StompFilters::acksInOrder));

    private StompFilters() {}

    private static boolean isFrame(Observation seen) {
        return seen.stream().contains(" from /");
    }

    private static boolean isFromResumedDurable(Observation seen, History history) {
        String client = seen.client();
        return seen.stream().contains(" gets from /topic/")
                && history.count(line -> line.subject().equals(client) && line.has("durable")) > 1;
    }

    private static Line withoutReceipt(Line step, History history) {
        boolean toSeveralQueues = step.is("subscribe") && step.get("from").contains("queue://") && Names.areSeveral(step.get("from"));
        return toSeveralQueues && history.isStomp(step) ? step.with("receipt", false) : step;
    }

    private static boolean isNack(Line step, History history) {
        return step.is("rollback") && history.isStomp(step) && !history.connection(step).has("ack", "transacted");
    }

    private static boolean needsVersion11(Line step, History history) {
        return history.connection(step).has("version", "1.0") && (step.is("browse") || isNack(step, history));
    }

    private static Line acksInOrder(Line step, History history) {
        Line connection = history.connection(step);
        boolean coversEarlier = connection.has("cumulative") && connection.get("version", "1.2").equals("1.2");
        return step.is("commit") && coversEarlier ? step.with("order", null) : step;
    }
}
