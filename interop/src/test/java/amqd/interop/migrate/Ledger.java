package amqd.interop.migrate;

import amqd.interop.migrate.Workload.Durable;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.activemq.command.ActiveMQDestination;

/** The ids that each backlog must hold, by what the clients of a {@link Workload} were told. It decides where two brokers differ. */
final class Ledger {
    /** What a transaction has sent, and what it has received from one backlog. */
    record Work(List<Message> sent, String backlog, List<Message> received) {}

    private final Map<String, Durable> subscriptions;
    private final Map<String, Set<String>> waiting = new HashMap<>();
    private final Map<String, Work> prepared = new HashMap<>();
    private final Set<String> unconfirmed = new HashSet<>();
    private final Map<String, List<Durable>> replaced = new HashMap<>();

    Ledger(Map<String, Durable> subscriptions) {
        this.subscriptions = subscriptions;
    }

    static String subscription(String name) {
        return "subscription " + name;
    }

    synchronized void sent(List<Message> messages) throws JMSException {
        for (Message m : messages) {
            var to = (ActiveMQDestination) m.getJMSDestination();
            if (to.isQueue()) {
                backlog(to.toString()).add(m.getJMSMessageID());
                continue;
            }
            boolean virtual = to.equals(Workload.VIRTUAL_TOPIC);
            if (virtual) {
                backlog(Workload.VIRTUAL_QUEUE.toString()).add(m.getJMSMessageID());
            }
            Integer n = (Integer) m.getObjectProperty("n");
            for (var entry : subscriptions.entrySet()) {
                boolean dropped = virtual && replaced.getOrDefault(entry.getKey(), List.of()).stream().anyMatch(old -> !old.selects(n));
                if (entry.getValue().matches(to) && entry.getValue().selects(n) && !dropped) {
                    backlog(subscription(entry.getKey())).add(m.getJMSMessageID());
                }
            }
        }
    }

    /** The broker died before it answered, so it may have these or not. */
    synchronized void unconfirmed(List<Message> messages) throws JMSException {
        for (Message m : messages) {
            unconfirmed.add(m.getJMSMessageID());
        }
    }

    void acknowledged(String backlog, List<Message> messages) throws JMSException {
        for (Message m : messages) {
            backlog(backlog).remove(m.getJMSMessageID());
        }
    }

    void committed(Work work) throws JMSException {
        acknowledged(work.backlog, work.received);
        sent(work.sent);
    }

    void prepared(Object xid, Work work) throws JMSException {
        acknowledged(work.backlog, work.received);
        prepared.put(xid.toString(), work);
    }

    void resolved(Object xid, boolean commit) throws JMSException {
        Work work = prepared.remove(xid.toString());
        if (commit) {
            sent(work.sent);
            return;
        }
        for (Message m : work.received) {
            backlog(work.backlog).add(m.getJMSMessageID());
        }
    }

    /** A backlog has been deleted, and a rollback no longer gives it anything. */
    void deleted(String backlog) {
        waiting.remove(backlog);
        prepared.replaceAll((xid, work) -> work.backlog.equals(backlog) ? new Work(work.sent, backlog, List.of()) : work);
    }

    /**
     * A client has subscribed with another topic or selector. On a virtual topic Classic keeps the old subscription in memory
     * until it restarts, and stores an ack in the new one's name for each message that the old selector rejects.
     * A running Classic may still deliver those from its cache, but its files do not have them.
     */
    void replaced(String name, Durable old) {
        deleted(subscription(name));
        if (old.matches(Workload.VIRTUAL_TOPIC)) {
            replaced.computeIfAbsent(name, absent -> new ArrayList<>()).add(old);
        }
    }

    void restarted() {
        replaced.clear();
    }

    /** Returns what {@link Holdings#take} must find, in which the branches were these. */
    Map<String, Set<String>> take(List<String> branches) throws JMSException {
        var expected = new HashMap<>(waiting);
        waiting.clear();
        for (int i = 0; i < branches.size(); i++) {
            resolved(branches.get(i), Holdings.commits(i));
        }
        waiting.forEach((backlog, ids) -> expected.put(backlog + Holdings.RESOLVED, ids));
        return expected;
    }

    boolean isConfirmed(String id) {
        return !unconfirmed.contains(id);
    }

    private Set<String> backlog(String name) {
        return waiting.computeIfAbsent(name, absent -> new TreeSet<>());
    }
}
