package amqd.interop.migrate;

import jakarta.jms.JMSException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.Stream;

/**
 * Compares the {@link Holdings} of amqd and Classic. Each backlog must be the same in both, unless the {@link Ledger} shows that
 * Classic is wrong there and amqd is right. After it has recovered prepared branches, Classic may hold back messages
 * that its index has, even across a restart, or deliver others twice.
 */
final class Comparison {
    private final Map<String, List<String>> migrated, recovered;
    private final Ledger ledger;
    private final Map<String, Set<String>> expected;
    private final List<String> stalled;

    Comparison(Map<String, List<String>> migrated, Map<String, List<String>> recovered, Ledger ledger) throws JMSException {
        this.migrated = migrated;
        this.recovered = recovered;
        this.ledger = ledger;
        expected = ledger.take(migrated.get(Holdings.BRANCHES));
        stalled = recovered.getOrDefault(Holdings.STALLS, List.of());
    }

    /** Describes what amqd has wrong, and prints what Classic has. */
    List<String> faults() {
        var faults = new ArrayList<String>();
        migrated.getOrDefault(Holdings.STALLS, List.of()).forEach(backlog -> faults.add(backlog + " stalled in amqd"));
        var backlogs = new TreeSet<String>();
        Stream.concat(migrated.keySet().stream(), recovered.keySet().stream()).forEach(key -> backlogs.add(backlogOf(key)));
        backlogs.removeAll(List.of(Holdings.BRANCHES, Holdings.STALLS));
        for (String backlog : backlogs) {
            var ours = part(migrated, backlog);
            var theirs = part(recovered, backlog);
            if (ours.equals(theirs)) {
                continue;
            }
            List<String> classicErrors = errors(backlog, theirs);
            if (stalled.contains(backlog)) {
                classicErrors.add(backlog + " does not deliver a new message");
            }
            if (classicErrors.isEmpty()) {
                faults.add(backlog + " has " + ours + ", and in Classic " + theirs);
                continue;
            }
            System.out.println("In Classic, " + classicErrors);
            faults.addAll(errors(backlog, ours));
            faults.addAll(changed(ours, theirs));
        }
        return faults;
    }

    private List<String> errors(String backlog, Map<String, List<String>> part) {
        var errors = new ArrayList<String>();
        for (boolean resolved : List.of(false, true)) {
            String name = backlog + (resolved ? Holdings.RESOLVED : "");
            var missing = new TreeSet<>(expected.getOrDefault(name, Set.of()));
            var keys = part.keySet().stream().filter(key -> key.endsWith(Holdings.RESOLVED) == resolved);
            var extra = new ArrayList<>(keys.flatMap(key -> part.get(key).stream()).map(Comparison::idOf).filter(ledger::isConfirmed).toList());
            extra.removeIf(missing::remove);
            extra.forEach(id -> errors.add(name + " should not have " + id));
            missing.forEach(id -> errors.add(name + " lacks " + id));
        }
        return errors;
    }

    /** The messages that both have, but with other headers, properties or bodies. */
    private static List<String> changed(Map<String, List<String>> ours, Map<String, List<String>> theirs) {
        var originals = new TreeMap<String, String>();
        contents(theirs).forEach(m -> originals.put(idOf(m), m));
        return contents(ours).filter(m -> !originals.getOrDefault(idOf(m), m).equals(m)).map(m -> m + " is in Classic " + originals.get(idOf(m))).toList();
    }

    private static Stream<String> contents(Map<String, List<String>> part) {
        return part.values().stream().flatMap(List::stream).map(m -> m.replaceAll(" redelivered \\d+$", ""));
    }

    private static Map<String, List<String>> part(Map<String, List<String>> holdings, String backlog) {
        var part = new TreeMap<>(holdings);
        part.keySet().removeIf(key -> !backlogOf(key).equals(backlog));
        return part;
    }

    private static String backlogOf(String key) {
        return key.replace(Holdings.RESOLVED, "").replaceAll(" from topic://.*", "");
    }

    private static String idOf(String description) {
        return description.substring(1, description.indexOf(','));
    }
}
