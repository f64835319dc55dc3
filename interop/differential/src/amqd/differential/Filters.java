package amqd.differential;

import amqd.differential.Filter.Observation;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The filters in force. */
record Filters(List<Filter> all) {
    /** Returns every filter but those whose names contain a text, once it is sure that the manual explains each. */
    static Filters without(String text) throws IOException {
        String manual = Files.readString(Main.INTEROP.resolveSibling("docs/compatibility.md"));
        // STOMP's filters respell a selector, which those for durables then compare with the one played before.
        List<Filter> all = Stream.of(
                        QueueFilters.ALL, TopicFilters.ALL, StompFilters.ALL, DurableFilters.ALL, RoutingFilters.ALL, CopyFilters.ALL, BridgeFilters.ALL)
                .flatMap(List::stream)
                .toList();
        List<String> unexplained = all.stream().map(Filter::name).filter(name -> !manual.contains("\n| " + name + " |")).toList();
        if (!unexplained.isEmpty()) {
            throw new IOException("docs/compatibility.md has no row for these filters: " + unexplained);
        }
        return new Filters(all.stream().filter(filter -> text == null || !filter.name().contains(text)).toList());
    }

    /** Returns null if the line is not to be played. */
    Line rewrite(Line line, History history) {
        for (Filter filter : all) {
            if (line != null && filter instanceof Filter.Rewrite rewrite) {
                line = rewrite.rule().apply(line, history);
            }
        }
        return line;
    }

    String rename(String stream, History history) {
        for (Filter filter : all) {
            if (filter instanceof Filter.Rename rename) {
                stream = rename.rule().apply(stream, history);
            }
        }
        return stream;
    }

    void mask(Observation observation, History history) {
        for (Filter filter : all) {
            if (filter instanceof Filter.Mask mask) {
                mask.rule().accept(observation, history);
            }
        }
    }

    boolean ignore(Observation observation, History history) {
        return all.stream().anyMatch(filter -> filter instanceof Filter.Ignore ignore && ignore.rule().test(observation, history));
    }

    boolean unorder(Observation observation, History history) {
        return all.stream().anyMatch(filter -> filter instanceof Filter.Unorder unorder && unorder.rule().test(observation, history));
    }

    Optional<String> explain(Mismatch mismatch, History history) {
        return all.stream()
                .filter(filter -> filter instanceof Filter.Stop stop && stop.rule().test(mismatch, history))
                .map(Filter::name)
                .findFirst();
    }
}
