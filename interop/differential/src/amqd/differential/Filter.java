package amqd.differential;

import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import java.util.function.BiPredicate;

/**
 * Keeps one deliberate difference, or one thing that Classic does by chance, from being reported.
 * Its name is the first cell of the row in docs/compatibility.md that gives the reason.
 */
sealed interface Filter {
    String name();

    /** Changes a line before it is played on both sides, or leaves it out by returning null. Doing so twice changes no more. */
    record Rewrite(String name, BiFunction<Line, History, Line> rule) implements Filter {}

    /** Removes fields from an observation. */
    record Mask(String name, BiConsumer<Observation, History> rule) implements Filter {}

    /** Gives the name of an observation's stream, which says where a message came from. */
    record Rename(String name, BiFunction<String, History, String> rule) implements Filter {}

    /** Leaves an observation out. */
    record Ignore(String name, BiPredicate<Observation, History> rule) implements Filter {}

    /** Compares an observation, but not its place among the others. */
    record Unorder(String name, BiPredicate<Observation, History> rule) implements Filter {}

    /** Recognises the difference once it shows. The rest of the scenario is not played, so this is the last resort. */
    record Stop(String name, BiPredicate<Mismatch, History> rule) implements Filter {}

    /** Leaves out the lines that a test picks. */
    static Filter skip(String name, BiPredicate<Line, History> test) {
        return new Rewrite(name, (line, history) -> test.test(line, history) ? null : line);
    }

    /** A message's subject is its body. That of counters is their destination. */
    record Observation(boolean onClassic, String stream, String subject, Map<String, Object> fields) {
        boolean isCounters() {
            return stream.equals("counters");
        }

        boolean isArrival() {
            return stream.contains(" gets from ");
        }

        /** The client that saw it, if one did. */
        String client() {
            return stream.split(" ")[0];
        }

        void remove(String... names) {
            for (String name : names) {
                fields.remove(name);
            }
        }
    }
}
