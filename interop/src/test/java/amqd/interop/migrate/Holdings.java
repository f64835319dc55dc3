package amqd.interop.migrate;

import static jakarta.jms.DeliveryMode.PERSISTENT;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Wait;
import jakarta.jms.Destination;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.ActiveMQMessage;

/** Takes all that a broker holds after a {@link Workload}, as clients see it. */
final class Holdings {
    /** Lists the backlogs that did not deliver even a new message. */
    static final String STALLS = "stalls";
    static final String BRANCHES = "branches";
    /** Ends the name of what a backlog has after the branches are resolved. */
    static final String RESOLVED = ", once resolved";

    private final String url;
    private final Workload workload;
    private final boolean exact;
    private final Map<String, List<String>> found = new TreeMap<>();

    private Holdings(String url, Workload workload, boolean exact) {
        this.exact = exact;
        this.url = url;
        this.workload = workload;
    }

    /**
     * Empties the backlogs, commits and rolls back prepared branches in turn, and empties them again.
     * Unless exact, it leaves out order and redelivery counts, which a broker changes in memory alone.
     */
    static Map<String, List<String>> take(Broker broker, Workload workload, boolean exact) throws Exception {
        String url = broker.url();
        var holdings = new Holdings(url, workload, exact);
        holdings.drain(false);
        try (var c = new Client(url, Client.XA)) {
            List<Xid> branches = Workload.inDoubt(c);
            holdings.found.put(BRANCHES, branches.stream().map(Object::toString).toList());
            for (int i = 0; i < branches.size(); i++) {
                if (commits(i)) {
                    c.xa().commit(branches.get(i), false);
                } else {
                    c.xa().rollback(branches.get(i));
                }
            }
        }
        broker.restart(); // until then, Classic may hide or double what the branches gave to subscriptions
        holdings.drain(true);
        return holdings.found;
    }

    static boolean commits(int branch) {
        return branch % 2 == 1;
    }

    /** The jobs that are due within two times, both included. */
    static List<String> jobs(Client c, long from, long to) throws Exception {
        var replies = c.session.createTemporaryQueue();
        var consumer = c.session.createConsumer(replies);
        Message request = c.session.createMessage();
        request.setJMSReplyTo(replies);
        request.setStringProperty("AMQ_SCHEDULER_ACTION", "BROWSE");
        request.setLongProperty("ACTION_START_TIME", from);
        request.setLongProperty("ACTION_END_TIME", to);
        c.send(Workload.SCHEDULER, request);
        sendEnd(c, replies);
        var jobs = new ArrayList<String>();
        for (ActiveMQMessage m = next(consumer); !m.propertyExists("end"); m = next(consumer)) {
            jobs.add(m.getStringProperty("scheduledJobId") + " " + new TreeMap<>(m.getProperties()) + " " + body(m));
        }
        consumer.close();
        return jobs.stream().sorted().toList();
    }

    private void drain(boolean resolved) throws Exception {
        try (var c = new Client(url, AUTO_ACKNOWLEDGE)) {
            for (var topic : Workload.TOPICS) {
                sendEnd(c, topic);
            }
            for (var queue : Workload.QUEUES) {
                sendEnd(c, queue);
                take(c.session.createConsumer(queue), queue.toString(), List.of(queue), resolved);
            }
        }
        for (var entry : workload.subscriptions.entrySet()) {
            try (var c = new Client(url, AUTO_ACKNOWLEDGE, "jms.clientID=" + entry.getKey())) {
                var topics = Workload.TOPICS.stream().filter(entry.getValue()::matches).toList();
                take(workload.subscribe(c, entry.getKey()), Ledger.subscription(entry.getKey()), topics, resolved);
            }
        }
    }

    /** Receives up to the end mark of each destination. What a resolved branch lets go has no order. */
    private void take(MessageConsumer consumer, String name, List<? extends Destination> destinations, boolean resolved) throws Exception {
        for (var awaited = new ArrayList<>(destinations); !awaited.isEmpty(); ) {
            var m = (ActiveMQMessage) consumer.receive(Wait.PATIENCE.toMillis());
            if (m == null) {
                found.computeIfAbsent(STALLS, absent -> new ArrayList<>()).add(name);
                break;
            }
            if (m.propertyExists("end")) {
                int ended = m.getIntProperty("end");
                awaited.removeIf(each -> each.toString().hashCode() == ended);
                continue;
            }
            String key = name + (m.getDestination().isTopic() ? " from " + m.getDestination() : "") + (resolved ? RESOLVED : "");
            var list = found.computeIfAbsent(key, absent -> new ArrayList<>());
            list.add(describe(m) + (resolved || !exact ? "" : " redelivered " + m.getRedeliveryCounter()));
            if (resolved || !exact) {
                list.sort(null);
            }
        }
        consumer.close();
    }

    private static void sendEnd(Client c, Destination to) throws Exception {
        Message end = c.session.createMessage();
        end.setIntProperty("end", to.toString().hashCode()); // a property would garble some names
        end.setIntProperty("n", 100);
        var producer = c.session.createProducer(to);
        producer.send(end, PERSISTENT, 0, 0);
        producer.close();
    }

    private static ActiveMQMessage next(MessageConsumer consumer) throws Exception {
        Message m = consumer.receive(Wait.PATIENCE.toMillis());
        assertThat(m).as("a message for %s", consumer).isNotNull();
        return (ActiveMQMessage) m;
    }

    static String describe(ActiveMQMessage m) throws Exception {
        return Arrays.asList(m.getJMSMessageID(), m.getClass().getSimpleName(), m.getJMSDestination(), m.getJMSTimestamp(),
                        m.getJMSExpiration(), m.getJMSPriority(), m.getJMSDeliveryMode(), m.getJMSCorrelationID(), m.getJMSReplyTo(),
                        m.getJMSType(), new TreeMap<>(m.getProperties()), body(m))
                .toString();
    }

    private static int body(ActiveMQMessage m) {
        var content = m.getContent();
        return Arrays.hashCode(Arrays.copyOfRange(content.data, content.offset, content.offset + content.length));
    }
}
