package amqd.interop;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** What the clients of one destination were told, and whether the broker kept its word. */
final class Ledger {
    private final String name;
    private final Set<String> confirmed = new HashSet<>();
    private final List<List<String>> batchesInDoubt = new ArrayList<>();
    private final Set<String> delivered = new HashSet<>();
    private final Set<String> committedAsConsumed = new HashSet<>();
    private final List<String> faults = new ArrayList<>();
    private int repeats;

    Ledger(String name) {
        this.name = name;
    }

    /** The send or commit of these messages returned. */
    synchronized void confirmed(List<String> ids) {
        confirmed.addAll(ids);
    }

    /** The commit of these messages threw, so either all of them were stored or none. */
    synchronized void inDoubt(List<String> ids) {
        batchesInDoubt.add(ids);
    }

    synchronized void delivered(String id, boolean flagged) {
        if (committedAsConsumed.contains(id)) {
            faults.add(id + " came back after its consumption was committed");
        }
        if (!delivered.add(id)) {
            repeats++;
            if (!flagged) {
                faults.add(id + " came again without JMSRedelivered");
            }
        }
    }

    synchronized void committedAsConsumed(List<String> ids) {
        committedAsConsumed.addAll(ids);
    }

    /** How many messages have gone all the way. */
    synchronized int progress() {
        return delivered.size();
    }

    /** Roughly how far the producer is ahead of the consumer. */
    synchronized int lead() {
        return confirmed.size() - delivered.size();
    }

    synchronized List<String> undelivered() {
        return confirmed.stream().filter(id -> !delivered.contains(id)).sorted().toList();
    }

    /** Everything wrong but losses; to be asked once the destination is drained. */
    synchronized List<String> faults() {
        var all = new ArrayList<>(faults);
        var unexplained = new HashSet<>(delivered);
        unexplained.removeAll(confirmed);
        for (List<String> batch : batchesInDoubt) {
            if (!delivered.containsAll(batch) && !Collections.disjoint(delivered, batch)) {
                all.add("only part of the transaction " + batch + " arrived");
            }
            batch.forEach(unexplained::remove);
        }
        unexplained.forEach(id -> all.add(id + " arrived though it was rolled back"));
        return all;
    }

    @Override
    public synchronized String toString() {
        return "%s: %d confirmed, %d transactions in doubt, %d delivered, %d delivered again"
                .formatted(name, confirmed.size(), batchesInDoubt.size(), delivered.size(), repeats);
    }
}
