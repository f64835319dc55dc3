package amqd.bench;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** One run of one workload, written as {@code name=value} pairs between spaces. */
record Job(
        String workload,
        List<String> brokers,
        String destination,
        int size,
        int connections,
        int consumers,
        int depth,
        long pauseMillis,
        long warmUpMillis,
        long durationMillis) {

    static Job parse(String line) {
        Map<String, String> pairs = new HashMap<>();
        for (String pair : line.trim().split(" +")) {
            String[] parts = pair.split("=", 2);
            pairs.put(parts[0], parts[1]);
        }
        return new Job(
                pairs.get("workload"),
                List.of(pairs.get("brokers").split(",")),
                pairs.get("destination"),
                Integer.parseInt(pairs.get("size")),
                Integer.parseInt(pairs.get("connections")),
                Integer.parseInt(pairs.get("consumers")),
                Integer.parseInt(pairs.get("depth")),
                Long.parseLong(pairs.get("pause")),
                Long.parseLong(pairs.get("warmup")),
                Long.parseLong(pairs.get("duration")));
    }
}
