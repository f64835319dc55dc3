package amqd.interop.migrate;

import static jakarta.jms.DeliveryMode.PERSISTENT;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;

import amqd.interop.harness.Client;
import amqd.interop.harness.Wait;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.XASession;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.XATransactionId;
import org.apache.activemq.filter.DestinationFilter;

/** Random work for a broker, of every kind that leaves something in its store. */
final class Workload {
    /** The first two are seldom consumed, and so keep old journal files. */
    static final List<ActiveMQQueue> QUEUES = List.of("slow", "Consumer.A.VirtualTopic.news", "ranked", "orders", "grüße.😀", "busy")
            .stream().map(ActiveMQQueue::new).toList();
    static final List<ActiveMQTopic> TOPICS =
            List.of("prices.eu", "prices.us", "VirtualTopic.news").stream().map(ActiveMQTopic::new).toList();
    static final ActiveMQTopic VIRTUAL_TOPIC = TOPICS.get(2);
    static final ActiveMQQueue VIRTUAL_QUEUE = QUEUES.get(1);
    static final ActiveMQTopic SCHEDULER = new ActiveMQTopic("ActiveMQ.Scheduler.Management");
    private static final ActiveMQQueue FIRED = new ActiveMQQueue("fired");
    private static final String PULL = "jms.prefetchPolicy.all=0";
    private static final long HOUR = 3_600_000;

    /** A durable subscription, whose client id is its name. Unless above is null, it selects by the property n. */
    record Durable(String topic, Integer above) {
        String selector() {
            return above == null ? null : "n > " + above;
        }

        boolean selects(Integer n) {
            return above == null || n != null && n > above;
        }

        boolean matches(ActiveMQDestination destination) {
            return DestinationFilter.parseFilter(new ActiveMQTopic(topic)).matches(destination);
        }
    }

    final Map<String, Durable> subscriptions = new TreeMap<>();
    final Ledger ledger = new Ledger(subscriptions);
    private final Random random;
    private final String url;
    private final boolean deletes;
    private final List<Client> open = new ArrayList<>();
    private final List<Thread> senders = new ArrayList<>();
    private boolean leavesTransactions, leavesAcks;
    private int serial;

    /** Without deletes, it removes no destination or subscription. */
    Workload(long seed, String url, boolean deletes) {
        this.random = new Random(seed);
        this.url = url;
        this.deletes = deletes;
    }

    /**
     * Takes so many steps, and leaves transactions open and prepared: from any step, or else only from the last few.
     * Before a restart it leaves no prepared acks, after which Classic miscounts its messages and holds some back.
     */
    void run(int steps, boolean oldTransactions, boolean beforeRestart) throws Exception {
        Client c = client(Client.INDIVIDUAL_ACKNOWLEDGE);
        leavesTransactions = oldTransactions;
        leavesAcks = !beforeRestart;
        ledger.restarted();
        while (resolveBranch()) {
            // They are from before a restart.
        }
        c.consume(VIRTUAL_QUEUE).close();
        beginRepeatingJob(c);
        for (int step = 0; step < steps; step++) {
            int dice = random.nextInt(100);
            if (dice < 30) {
                ledger.sent(send(c, 1 + random.nextInt(6)));
            } else if (dice < 40) {
                passThrough(c);
            } else if (dice < 52) {
                acknowledgeSome(c);
            } else if (dice < 62) {
                localTransaction(leavesTransactions ? random.nextInt(8) : 1 + random.nextInt(7));
            } else if (dice < 72) {
                branch(leavesTransactions ? random.nextInt(8) : 1 + random.nextInt(4));
            } else if (dice < 76) {
                resolveBranch();
            } else if (dice < 88) {
                useSubscription();
            } else if (dice < 91 && deletes) {
                unsubscribe();
            } else if (dice < 92 && deletes) {
                c.connection.destroyDestination(QUEUES.get(3));
                ledger.deleted(QUEUES.get(3).toString());
            } else {
                schedule(c);
            }
        }
        leavesTransactions = true;
        for (int i = 0; i < 4; i++) {
            localTransaction(i);
            branch(List.of(0, 5, 5, 5).get(i));
        }
    }

    /** Returns once all before is in the journals, which a send that is waited for ensures. */
    void flush() throws JMSException {
        Client c = client(AUTO_ACKNOWLEDGE);
        for (Destination each : Stream.concat(QUEUES.stream(), TOPICS.stream()).toList()) {
            Message last = c.session.createTextMessage("last");
            c.send(each, last);
            ledger.sent(List.of(last));
        }
    }

    /** Returns once two clients are sending without pause, the one in transactions, until the broker dies. */
    void keepSending() throws Exception {
        var started = new CountDownLatch(20);
        for (int mode : List.of(AUTO_ACKNOWLEDGE, SESSION_TRANSACTED)) {
            Client c = client(mode);
            senders.add(new Thread(() -> {
                try {
                    for (int i = 0; i < 2000; i++) {
                        sendTwo(c, i);
                        started.countDown();
                    }
                } catch (JMSException expected) {
                    // The broker has died.
                }
            }));
            senders.get(senders.size() - 1).start();
        }
        started.await();
    }

    private void sendTwo(Client c, int i) throws JMSException {
        List<Message> two = List.of(c.session.createTextMessage("late " + i), c.session.createTextMessage("late " + i));
        try {
            c.send(QUEUES.get(5), two.get(0));
            c.send(i % 2 == 0 ? QUEUES.get(0) : TOPICS.get(0), two.get(1));
            if (c.session.getTransacted()) {
                c.session.commit();
            }
        } catch (JMSException died) {
            ledger.unconfirmed(two);
            throw died;
        }
        ledger.sent(two);
    }

    /** Closes its connections, which rolls back what is open. */
    void disconnect() throws InterruptedException {
        for (Thread sender : senders) {
            sender.join();
        }
        open.forEach(Client::close);
        open.clear();
        senders.clear();
    }

    private Client client(int mode, String... options) throws JMSException {
        var client = new Client(url + "?jms.watchTopicAdvisories=false&" + PULL, mode, options);
        open.add(client);
        return client;
    }

    private <T> T any(List<T> all) {
        return all.get(random.nextInt(all.size()));
    }

    private ActiveMQQueue queueToConsume() {
        return any(random.nextInt(10) == 0 ? QUEUES : QUEUES.subList(2, QUEUES.size()));
    }

    private Message message(Client c) throws JMSException {
        String text = ++serial + " " + "é".repeat(random.nextInt(60) == 0 ? 40_000 : random.nextInt(300));
        Message m = c.session.createTextMessage(text);
        if (random.nextInt(4) == 0) {
            var map = c.session.createMapMessage();
            map.setString("text", text);
            map.setJMSType("map");
            map.setJMSCorrelationID("c" + serial);
            map.setJMSReplyTo(TOPICS.get(1));
            m = map;
        }
        m.setIntProperty("n", random.nextInt(8));
        m.setLongProperty("serial", serial);
        return m;
    }

    private List<Message> send(Client c, int count) throws JMSException {
        var sent = new ArrayList<Message>();
        var producer = c.session.createProducer(null);
        for (int i = 0; i < count; i++) {
            ActiveMQDestination to = random.nextBoolean() ? any(QUEUES) : any(TOPICS);
            if (c.session.getTransacted() && to.isTopic() && subscriptions.values().stream().noneMatch(d -> d.matches(to))) {
                continue; // Classic would keep it in memory alone, for whoever subscribes before the commit
            }
            if (c.session instanceof XASession && to == QUEUES.get(3)) {
                continue; // if it is removed before the commit, Classic hides the message until it restarts
            }
            Message m = message(c);
            sent.add(m);
            // KahaDB keeps three priorities apart.
            producer.send(to, m, PERSISTENT, any(List.of(1, 4, 9)), random.nextInt(5) == 0 ? 10 * HOUR : 0);
        }
        producer.close();
        return sent;
    }

    /** Fills journal files that nothing needs for long. */
    private void passThrough(Client c) throws JMSException {
        var passing = new ActiveMQQueue("passing");
        var consumer = c.session.createConsumer(passing);
        for (int i = 0; i < 4; i++) {
            c.send(passing, "x".repeat(20_000));
            consumer.receive(Wait.PATIENCE.toMillis()).acknowledge();
        }
        consumer.close();
    }

    private List<Message> receive(MessageConsumer consumer, int most) throws JMSException {
        var received = new ArrayList<Message>();
        for (Message m; received.size() < most && (m = consumer.receive(20)) != null; ) {
            received.add(m);
        }
        return received;
    }

    private void acknowledgeSome(Client c) throws JMSException {
        var queue = queueToConsume();
        var consumer = c.session.createConsumer(queue);
        for (Message m : receive(consumer, random.nextInt(12))) {
            if (random.nextInt(5) > 0) {
                m.acknowledge();
                ledger.acknowledged(queue.toString(), List.of(m));
            }
        }
        consumer.close();
    }

    /** The outcome is 0 to stay open, 1 or 2 to roll back, and more to commit. */
    private void localTransaction(int outcome) throws JMSException {
        Client c = client(SESSION_TRANSACTED);
        List<Message> sent = send(c, random.nextInt(5));
        List<Message> received = List.of();
        var queue = queueToConsume();
        if (outcome > 0 || queue != QUEUES.get(3)) { // which could not be removed under an open consumer
            received = receive(c.session.createConsumer(queue), random.nextInt(4));
        }
        if (outcome == 0) {
            return;
        } else if (outcome < 3) {
            c.session.rollback();
        } else {
            c.session.commit();
            ledger.committed(new Ledger.Work(sent, queue.toString(), received));
        }
        c.close();
    }

    /** The outcome is 0 to stay open, 1 to commit in one phase, 2 or 3 in two, 4 to roll back, and more to stay prepared. */
    private void branch(int outcome) throws Exception {
        var xid = new XATransactionId();
        xid.setFormatId(4711);
        xid.setGlobalTransactionId(("g" + ++serial).getBytes());
        xid.setBranchQualifier(new byte[] {0, -1});
        // After a restart, Classic delivers what a prepared branch has acknowledged for a wildcard subscription.
        var names = subscriptions.keySet().stream().filter(each -> TOPICS.contains(new ActiveMQTopic(subscriptions.get(each).topic))).toList();
        String name = names.isEmpty() || outcome == 0 || random.nextBoolean() ? null : any(names);
        Client c = name == null ? client(Client.XA) : client(Client.XA, "jms.clientID=" + name);
        c.xa().start(xid, XAResource.TMNOFLAGS);
        Message first = message(c);
        c.send(QUEUES.get(5), first);
        List<Message> sent = send(c, random.nextInt(4));
        sent.add(first);
        var queue = name == null ? any(List.of(QUEUES.get(2), QUEUES.get(5))) : null;
        var consumer = name == null ? c.session.createConsumer(queue) : subscribe(c, name);
        List<Message> received = receive(consumer, outcome > 4 && !leavesAcks ? 0 : random.nextInt(4));
        var work = new Ledger.Work(sent, name == null ? queue.toString() : Ledger.subscription(name), received);
        c.xa().end(xid, XAResource.TMSUCCESS);
        if (outcome == 0) {
            return;
        }
        if (outcome > 1) {
            c.xa().prepare(xid);
        }
        if (outcome < 4) {
            c.xa().commit(xid, outcome == 1);
            ledger.committed(work);
        } else if (outcome == 4) {
            c.xa().rollback(xid);
        } else {
            ledger.prepared(xid, work);
        }
        c.close();
    }

    static List<Xid> inDoubt(Client c) throws Exception {
        var all = new ArrayList<>(List.of(c.xa().recover(XAResource.TMSTARTRSCAN)));
        all.sort(Comparator.comparing(Object::toString));
        return all;
    }

    private boolean resolveBranch() throws Exception {
        Client c = client(Client.XA);
        List<Xid> all = inDoubt(c);
        if (!all.isEmpty() && random.nextBoolean()) {
            c.xa().commit(all.get(0), false);
            ledger.resolved(all.get(0), true);
        } else if (!all.isEmpty()) {
            c.xa().rollback(all.get(0));
            ledger.resolved(all.get(0), false);
        }
        c.close();
        return !all.isEmpty();
    }

    MessageConsumer subscribe(Client c, String name) throws JMSException {
        Durable d = subscriptions.get(name);
        return c.session.createDurableSubscriber(new ActiveMQTopic(d.topic), name, d.selector(), false);
    }

    private void useSubscription() throws JMSException {
        String name = any(List.of("ann", "bob", "cé:d", "eve"));
        if (!subscriptions.containsKey(name) || deletes && random.nextInt(10) == 0) {
            String topic = any(List.of("prices.eu", "prices.us", "prices.>", "prices.*", "VirtualTopic.news"));
            var durable = new Durable(topic, random.nextBoolean() ? null : random.nextInt(6));
            Durable old = subscriptions.put(name, durable);
            if (old != null && !old.equals(durable)) {
                ledger.replaced(name, old);
            }
        }
        Client c = client(AUTO_ACKNOWLEDGE, "jms.clientID=" + name);
        ledger.acknowledged(Ledger.subscription(name), receive(subscribe(c, name), random.nextInt(random.nextBoolean() ? 5 : 40)));
        c.close();
    }

    private void unsubscribe() throws JMSException {
        if (subscriptions.isEmpty()) {
            return;
        }
        String name = any(List.copyOf(subscriptions.keySet()));
        Client c = client(AUTO_ACKNOWLEDGE, "jms.clientID=" + name);
        c.session.unsubscribe(name);
        subscriptions.remove(name);
        ledger.deleted(Ledger.subscription(name));
        c.close();
    }

    /** Leaves a job that has fired once, and has two more times to go. */
    private void beginRepeatingJob(Client c) throws JMSException {
        Message m = c.session.createTextMessage("begun");
        m.setLongProperty("AMQ_SCHEDULED_DELAY", 1);
        m.setLongProperty("AMQ_SCHEDULED_PERIOD", HOUR);
        m.setIntProperty("AMQ_SCHEDULED_REPEAT", 2);
        c.send(FIRED, m);
        var consumer = c.session.createConsumer(FIRED);
        consumer.receive(Wait.PATIENCE.toMillis()).acknowledge();
        consumer.close();
    }

    private void schedule(Client c) throws JMSException {
        Message m = message(c);
        switch (random.nextInt(6)) {
            case 0 -> m.setStringProperty("AMQ_SCHEDULED_CRON", "0 0 1 " + ((LocalDate.now().getMonthValue() + 5) % 12 + 1) + " *");
            case 1 -> {
                m.setLongProperty("AMQ_SCHEDULED_PERIOD", 2 * HOUR);
                m.setIntProperty("AMQ_SCHEDULED_REPEAT", 5);
            }
            case 2 -> {
                m.setStringProperty("AMQ_SCHEDULER_ACTION", "REMOVEALL");
                m.setLongProperty("ACTION_START_TIME", System.currentTimeMillis() + 3 * HOUR + HOUR / 2);
                m.setLongProperty("ACTION_END_TIME", System.currentTimeMillis() + 5 * HOUR);
                c.send(SCHEDULER, m);
                return;
            }
            default -> m.setLongProperty("AMQ_SCHEDULED_DELAY", (3 + random.nextInt(2)) * HOUR);
        }
        c.send(FIRED, m);
    }
}
