package amqd.interop.replica;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * Reads a history and lists the promises that were broken.
 *
 * <p>Each line is {@code FLOW EVENT FIRST LAST}, for the messages numbered FIRST to LAST, in the order that the clients
 * saw things. A flow has one producer, which counts up, and one consumer. Lines that start with # are remarks.
 */
final class Checker {
    enum Event {
        /** The send or its commit returned. */
        CONFIRMED,
        /** The commit threw, so all of them were stored or none. */
        IN_DOUBT,
        DELIVERED,
        /** Delivered with JMSRedelivered. */
        FLAGGED,
        /** The consumer's commit returned. */
        CONSUMED
    }

    private final Map<String, Flow> flows = new TreeMap<>();
    private final List<String> faults = new ArrayList<>();

    Checker(Stream<String> history) {
        history.filter(line -> !line.startsWith("#")).map(line -> line.split(" ")).forEach(words -> flows
                .computeIfAbsent(words[0], Flow::new)
                .see(Event.valueOf(words[1]), Integer.parseInt(words[2]), Integer.parseInt(words[3])));
        flows.values().forEach(Flow::end);
    }

    List<String> faults() {
        return faults;
    }

    List<String> summary() {
        return flows.values().stream().map(Flow::toString).toList();
    }

    private final class Flow {
        private final String name;
        private final BitSet confirmed = new BitSet();
        private final BitSet delivered = new BitSet();
        private final BitSet consumed = new BitSet();
        private final List<int[]> inDoubt = new ArrayList<>();
        private int repeats;

        Flow(String name) {
            this.name = name;
        }

        void see(Event event, int first, int last) {
            switch (event) {
                case CONFIRMED -> confirmed.set(first, last + 1);
                case IN_DOUBT -> inDoubt.add(new int[] {first, last + 1});
                case CONSUMED -> consumed.set(first, last + 1);
                case DELIVERED, FLAGGED -> deliver(first, event == Event.FLAGGED);
            }
        }

        private void deliver(int number, boolean flagged) {
            if (consumed.get(number)) {
                fault(number, "came back after its consumption was committed");
            }
            if (delivered.get(number)) {
                repeats++;
                if (!flagged) {
                    fault(number, "came again without JMSRedelivered");
                }
            } else if (number < delivered.length()) {
                fault(number, "arrived after message " + (delivered.length() - 1));
            }
            delivered.set(number);
        }

        void end() {
            confirmed.stream().filter(n -> !delivered.get(n)).forEach(n -> fault(n, "was confirmed and never arrived"));
            var unexplained = (BitSet) delivered.clone();
            unexplained.andNot(confirmed);
            for (int[] batch : inDoubt) {
                int arrived = delivered.get(batch[0], batch[1]).cardinality();
                if (arrived > 0 && arrived < batch[1] - batch[0]) {
                    fault(batch[0], "is in a transaction of which only part arrived");
                }
                unexplained.clear(batch[0], batch[1]);
            }
            unexplained.stream().forEach(n -> fault(n, "arrived though it was rolled back"));
        }

        private void fault(int number, String what) {
            faults.add(name + ": message " + number + " " + what);
        }

        @Override
        public String toString() {
            return "%s: %d confirmed, %d transactions in doubt, %d delivered, %d delivered again"
                    .formatted(name, confirmed.cardinality(), inDoubt.size(), delivered.cardinality(), repeats);
        }
    }
}
