package amqd.differential;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;

/**
 * What the clients of one product have seen, as named streams. Order counts within a stream and not between streams,
 * so things whose order no broker promises go into different ones.
 */
final class Observations {
    private final Map<String, List<String>> streams = new TreeMap<>();

    synchronized void add(String stream, String observation) {
        streams.computeIfAbsent(stream, name -> new ArrayList<>()).add(observation);
    }

    /** Replaces the streams whose names have a prefix by readings, such as counters, that have no history. */
    synchronized void replace(String prefix, Map<String, String> readings) {
        streams.keySet().removeIf(name -> name.startsWith(prefix));
        readings.forEach((name, reading) -> add(prefix + name, reading));
    }

    private synchronized Map<String, List<String>> copy() {
        var copy = new TreeMap<String, List<String>>();
        streams.forEach((name, stream) -> copy.put(name, List.copyOf(stream)));
        return copy;
    }

    static Mismatch compare(Observations onClassic, Observations onAmqd) {
        Map<String, List<String>> classic = onClassic.copy();
        Map<String, List<String>> amqd = onAmqd.copy();
        var names = new TreeSet<>(classic.keySet());
        names.addAll(amqd.keySet());
        var differing = new ArrayList<Mismatch.Stream>();
        for (String name : names) {
            List<String> expected = classic.getOrDefault(name, List.of());
            List<String> got = amqd.getOrDefault(name, List.of());
            if (expected.equals(got)) {
                continue;
            }
            int same = 0;
            while (same < expected.size() && same < got.size() && expected.get(same).equals(got.get(same))) {
                same++;
            }
            differing.add(new Mismatch.Stream(name, same, expected.subList(same, expected.size()), got.subList(same, got.size())));
        }
        return new Mismatch(differing);
    }
}
