package amqd.differential;

import amqd.differential.Filter.Observation;
import amqd.differential.StompProcess.Frame;
import jakarta.jms.JMSException;
import jakarta.jms.TextMessage;
import java.io.IOException;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.DestinationInfo;
import org.apache.activemq.command.Message;

/** Turns what clients see into observations, without the ids and clock readings that no two runs share. */
final class Recorder {
    private static final Set<String> IDS_AND_TIMES = Set.of("message-id", "ack", "timestamp", "scheduledJobId", "orignalMessageId",
            "originBrokerId", "originBrokerName", "originBrokerURL", "consumerId", "producerId");
    private static final Set<String> EXPIRATIONS = Set.of("expires", "originalExpiration");

    final Observations observations = new Observations();
    private final boolean onClassic;
    private final Filters filters;
    private final History history;

    Recorder(boolean onClassic, Filters filters, History history) {
        this.onClassic = onClassic;
        this.filters = filters;
        this.history = history;
    }

    void add(String stream, String subject) {
        record(stream, null, subject, new TreeMap<>());
    }

    /** Notes for the trace that a client has consumed a message. It is the client's own doing, and so is not compared. */
    void acknowledged(String client, String body) {
        history.trace.add(new Observation(onClassic, client + " acknowledges", body, Map.of()));
    }

    /** Replaces the last reading of a broker's counters. */
    void counters(Node node, Map<String, Map<String, Object>> byDestination) {
        var readings = new TreeMap<String, String>();
        byDestination.forEach((destination, counters) ->
                filtered(new Observation(onClassic, "counters", destination, counters)).ifPresent(text -> readings.put(destination, text)));
        observations.replace("counters on " + node.name + " of ", readings);
    }

    void replace(String stream, String reading) {
        observations.replace(stream, Map.of("", reading));
    }

    void failure(String stream, Exception failure) {
        add(stream, failure instanceof JMSException ? failure.getClass().getSimpleName() : failure.toString());
    }

    /** Messages from different destinations, and dead letters from different sources, have no order among them. */
    void message(String stream, ActiveMQDestination from, Message message) {
        Map<String, Object> fields = fields(message);
        put(fields, "destination", message.getDestination(), from);
        record(stream + " from " + from, message.getOriginalDestination(), body(message), fields);
    }

    void frame(String stream, Frame frame) {
        var fields = new TreeMap<String, Object>(frame.headers());
        record(stream + " from " + fields.remove("destination"), fields.remove("original-destination"), frame.body(), fields);
    }

    void advisory(Message advisory) {
        String topic = advisory.getDestination().getPhysicalName();
        Map<String, Object> fields = new TreeMap<>(properties(advisory));
        Object data = advisory.getDataStructure();
        String about = data == null ? body(advisory) : data.getClass().getSimpleName();
        if (data instanceof DestinationInfo info) {
            topic += " about " + info.getDestination();
            about = info.isAddOperation() ? "created" : "deleted";
        } else if (data instanceof ConsumerInfo info) {
            about += " selector=" + info.getSelector() + " durable=" + info.isDurable() + " browser=" + info.isBrowser();
        } else if (data instanceof Message message) {
            topic += " about " + message.getCorrelationId(); // the body is left out
        }
        if (!Names.isTesters(topic) && !Names.isAdvisory(topic.substring(1))) {
            record(topic, null, about, fields);
        }
    }

    private void record(String stream, Object original, String body, Map<String, Object> fields) {
        fields.replaceAll(Recorder::comparable);
        String name = original == null ? stream : stream + " once " + original;
        history.trace.add(new Observation(onClassic, name, body, fields));
        var seen = new Observation(onClassic, filters.rename(name, history), body, fields);
        boolean unordered = filters.unorder(seen, history);
        filtered(seen).ifPresent(text -> observations.add(unordered ? seen.stream() + ", " + body : seen.stream(), text));
        if (onClassic) {
            history.note(seen);
        }
    }

    private Optional<String> filtered(Observation seen) {
        if (filters.ignore(seen, history)) {
            return Optional.empty();
        }
        filters.mask(seen, history);
        return Optional.of(seen.fields().isEmpty() ? seen.subject() : seen.subject() + " " + seen.fields());
    }

    private static Object comparable(String field, Object value) {
        if (IDS_AND_TIMES.contains(field)) {
            return "*";
        }
        if (EXPIRATIONS.contains(field) && !value.toString().equals("0")) {
            long millis = Long.parseLong(value.toString()) - System.currentTimeMillis();
            return Math.round((double) millis / TimeUnit.HOURS.toMillis(1)) + "h";
        }
        return value;
    }

    /** Leaves out the headers that have their default values. */
    private static Map<String, Object> fields(Message message) {
        var fields = new TreeMap<>(properties(message));
        put(fields, "redeliveries", message.getRedeliveryCounter(), 0);
        put(fields, "persistent", message.isPersistent(), true);
        put(fields, "priority", (int) message.getPriority(), 4);
        put(fields, "expires", message.getExpiration(), 0L);
        put(fields, "correlationId", message.getCorrelationId(), body(message));
        put(fields, "type", message.getType(), null);
        put(fields, "replyTo", message.getReplyTo(), null);
        put(fields, "group", message.getGroupID(), null);
        put(fields, "sequence", message.getGroupSequence(), 0);
        put(fields, "firstForConsumer", message.isJMSXGroupFirstForConsumer(), false);
        put(fields, "user", message.getUserID(), null);
        return fields;
    }

    private static void put(Map<String, Object> fields, String name, Object value, Object usual) {
        if (value != null && !value.equals(usual)) {
            fields.put(name, value.toString());
        }
    }

    private static Map<String, Object> properties(Message message) {
        try {
            return message.getProperties();
        } catch (IOException e) {
            return Map.of("unreadable", e.toString());
        }
    }

    static String body(Object message) {
        try {
            return message instanceof TextMessage text ? text.getText() : "(no text)";
        } catch (JMSException e) {
            return e.toString();
        }
    }
}
