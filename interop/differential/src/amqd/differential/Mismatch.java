package amqd.differential;

import static java.util.stream.Collectors.joining;

import java.util.List;
import java.util.function.Function;

/** The streams on which the two sides disagree, each from its first difference. */
record Mismatch(List<Stream> streams) {
    record Stream(String name, int alike, List<String> classic, List<String> amqd) {}

    boolean isEmpty() {
        return streams.isEmpty();
    }

    /** Whether all that differs is which messages came, to clients and from destinations whose streams match a pattern. */
    boolean isOnlyIn(String pattern) {
        return streams.stream().allMatch(stream -> stream.name().matches(pattern));
    }

    /** The bodies of the messages that one side has there. */
    List<String> bodies(Function<Stream, List<String>> side) {
        return streams.stream().flatMap(stream -> side.apply(stream).stream()).map(text -> text.split(" ")[0]).toList();
    }

    /** Whether the same messages came to the same clients in the same order, so that only their headers differ. */
    boolean isOnlyInHeaders() {
        return streams.stream().map(stream -> new Mismatch(List.of(stream))).allMatch(one -> one.bodies(Stream::classic).equals(one.bodies(Stream::amqd)));
    }

    @Override
    public String toString() {
        return streams.stream()
                .map(stream -> "%s%s\n  Classic: %s\n  amqd:    %s\n".formatted(
                        stream.name(), stream.alike() == 0 ? "" : ", after " + stream.alike() + " alike", stream.classic(), stream.amqd()))
                .collect(joining());
    }
}
