package amqd.differential;

import amqd.differential.Filter.Observation;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Follows which queue messages Classic's consumers hold, and which they have given back. It errs towards holding. */
final class Returns {
    private static final Pattern ARRIVAL = Pattern.compile("(\\S+) gets from /?queue(?:://|/)(\\S+).*");

    private record Held(String queue, int number) {}

    private final Map<String, List<Held>> held = new HashMap<>();
    private final Map<String, Set<Integer>> received = new HashMap<>();
    private final Set<Held> waiting = new HashSet<>();

    synchronized void note(Observation seen) {
        String client = seen.client();
        Matcher arrival = ARRIVAL.matcher(seen.stream());
        if (arrival.matches() && seen.subject().matches("m\\d+")) {
            var message = new Held(arrival.group(2), Integer.parseInt(seen.subject().substring(1)));
            heldBy(client).add(message);
            waiting.remove(message);
        } else if (seen.stream().endsWith(" receives")) {
            Pattern.compile("\\d+").matcher(seen.subject()).results().forEach(number -> receivedBy(client).add(Integer.valueOf(number.group())));
        }
    }

    /** The connection is the one in force before the step. */
    synchronized void note(Line step, Line connection) {
        String client = step.subject();
        if (step.is("commit")) {
            acknowledge(client);
        } else if (step.is("rollback") && connection.has("ack")) {
            receivedBy(client).clear();
        } else if (step.is("close", "disconnect", "drop")) {
            waiting.addAll(unacknowledged(connection));
            held.remove(client);
            received.remove(client);
        } else if (step.is("restart")) {
            List.of(held.keySet(), received.keySet(), waiting).forEach(Collection::clear);
        }
    }

    /** Whether the client's messages, given back behind those that wait already, would be out of the order in which they were sent. */
    synchronized boolean wouldDisorder(Line connection) {
        List<Held> messages = unacknowledged(connection);
        for (String queue : messages.stream().map(Held::queue).toList()) {
            var order = new ArrayList<>(waiting.stream().filter(m -> m.queue().equals(queue)).map(Held::number).sorted().toList());
            order.addAll(messages.stream().filter(m -> m.queue().equals(queue)).map(Held::number).toList());
            if (!order.equals(order.stream().sorted().toList())) {
                return true;
            }
        }
        return false;
    }

    private List<Held> unacknowledged(Line connection) {
        String client = connection.subject();
        if (connection.has("ack")) {
            return heldBy(client);
        }
        boolean consumesAsWritten = connection.has("protocol", "stomp");
        return heldBy(client).stream().filter(message -> !consumesAsWritten && !receivedBy(client).contains(message.number())).toList();
    }

    private void acknowledge(String client) {
        heldBy(client).removeIf(message -> receivedBy(client).contains(message.number()));
        receivedBy(client).clear();
    }

    private List<Held> heldBy(String client) {
        return held.computeIfAbsent(client, name -> new ArrayList<>());
    }

    private Set<Integer> receivedBy(String client) {
        return received.computeIfAbsent(client, name -> new HashSet<>());
    }
}
