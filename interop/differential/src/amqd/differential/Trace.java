package amqd.differential;

import static java.util.stream.Collectors.joining;

import amqd.differential.Filter.Observation;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Each step of a play with all that the clients saw after it, untouched by any filter. */
final class Trace {
    record Step(Line line, List<Observation> seen) {
        boolean failed() {
            return seen.stream().anyMatch(observation -> observation.stream().equals(line.subject() + " fails to " + line.verb()));
        }
    }

    private final List<Step> steps = new ArrayList<>(List.of(new Step(new Line("start", "all"), new ArrayList<>())));

    synchronized void add(Line line) {
        steps.add(new Step(line, new ArrayList<>()));
    }

    synchronized void add(Observation seen) {
        steps.get(steps.size() - 1).seen().add(new Observation(seen.onClassic(), seen.stream(), seen.subject(), new TreeMap<>(seen.fields())));
    }

    synchronized List<Step> steps() {
        return steps.stream().map(step -> new Step(step.line(), List.copyOf(step.seen()))).toList();
    }

    Stream<Observation> arrivals() {
        return steps().stream().flatMap(step -> step.seen().stream()).filter(Observation::isArrival);
    }

    /** The clients whose applications have received a message. */
    Stream<String> receivers(String body) {
        return steps().stream().flatMap(step -> step.seen().stream())
                .filter(seen -> seen.stream().endsWith(" receives") && seen.subject().matches(".*\\b" + body + "\\b.*"))
                .map(Observation::client);
    }

    @Override
    public String toString() {
        return steps().stream().map(step -> step.line() + "\n" + text(step, true) + text(step, false)).collect(joining());
    }

    private static String text(Step step, boolean onClassic) {
        return step.seen().stream()
                .filter(seen -> seen.onClassic() == onClassic)
                .map(seen -> "    %-8s %s: %s %s\n".formatted(onClassic ? "Classic" : "amqd", seen.stream(), seen.subject(), seen.fields()))
                .collect(joining());
    }
}
