package amqd.interop.replica;

import static amqd.interop.harness.Inbox.textOf;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.Wait;
import amqd.interop.replica.Checker.Event;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import jakarta.jms.TransactionRolledBackException;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;

/** One producer and one consumer that write what they are told into a history for the {@link Checker}. */
final class Traffic {
    private static final int BATCH = 5;

    /** Keeps the producer from burying its consumer, so that faults meet both at work. */
    private static final int MAX_LEAD = 300;

    /** Makes a long run fill the log, so that it is cut and snapshots are needed. */
    private static final String PADDING = " " + "x".repeat(2000);

    final String name;
    private final PrintWriter history;
    private final Destination destination;
    private final Client producer;
    private final Client consumer;
    private final FutureTask<Void> producing;
    private final FutureTask<Void> consuming;
    private volatile boolean stopping;
    private volatile int sent;
    private volatile int last = Integer.MAX_VALUE;
    private volatile int highest = -1;

    Traffic(String name, String url, Destination destination, int mode, PrintWriter history) throws JMSException {
        this.name = name;
        this.history = history;
        this.destination = destination;
        // Left to itself, the client would hide repeated messages.
        consumer = new Client(url, mode, "jms.clientID=" + name, "jms.checkForDuplicates=false", "jms.closeTimeout=1000",
                "jms.redeliveryPolicy.maximumRedeliveries=-1");
        Inbox inbox = destination instanceof Topic topic ? consumer.subscribe(topic, "sub") : consumer.consume(destination);
        producer = new Client(url, mode, "jms.closeTimeout=1000");
        consuming = spawn(() -> consume(inbox));
        producing = spawn(this::produce);
    }

    private FutureTask<Void> spawn(Callable<Void> work) {
        var task = new FutureTask<>(work);
        var thread = new Thread(task, name);
        thread.setDaemon(true);
        thread.start();
        return task;
    }

    private void record(Event event, int first, int last) {
        history.println(name + " " + event + " " + first + " " + last);
    }

    private Void produce() throws Exception {
        boolean transacted = producer.session.getTransacted();
        for (int round = 1; ; round++) {
            // Numbers that were lost or rolled back never arrive, so the wait has a limit.
            for (int i = 0; i < 100 && !stopping && sent - highest > MAX_LEAD; i++) {
                Thread.sleep(5);
            }
            boolean ending = stopping;
            int first = sent;
            for (int i = 0; i < (transacted ? BATCH : 1); i++) {
                producer.send(destination, sent++ + PADDING);
            }
            if (transacted && round % 10 == 0) {
                producer.session.rollback();
            } else if (transacted && !commits(producer.session)) {
                record(Event.IN_DOUBT, first, sent - 1);
            } else {
                record(Event.CONFIRMED, first, sent - 1);
                if (ending) {
                    last = sent - 1; // it flushes out whatever was in doubt before it
                    return null;
                }
            }
        }
    }

    private Void consume(Inbox inbox) throws JMSException {
        Session session = consumer.session;
        while (highest < last) {
            List<Integer> numbers = new ArrayList<>();
            Message latest = null;
            for (Message message; numbers.size() < BATCH && (message = inbox.consumer.receive(100)) != null; latest = message) {
                int number = Integer.parseInt(textOf(message).replace(PADDING, ""));
                record(message.getJMSRedelivered() ? Event.FLAGGED : Event.DELIVERED, number, number);
                numbers.add(number);
                highest = Math.max(highest, number);
            }
            if (latest == null) {
                continue;
            }
            if (!session.getTransacted()) {
                latest.acknowledge();
            } else if (commits(session)) {
                numbers.forEach(number -> record(Event.CONSUMED, number, number));
            }
        }
        return null;
    }

    /** After a reconnect the client reports a rollback, whatever became of the commit. */
    private static boolean commits(Session session) throws JMSException {
        try {
            session.commit();
            return true;
        } catch (TransactionRolledBackException inDoubt) {
            return false;
        }
    }

    int sent() {
        return sent;
    }

    /** The highest number delivered. It throws what ended a client. */
    int delivered() throws Exception {
        for (FutureTask<Void> client : List.of(producing, consuming)) {
            if (client.isDone()) {
                client.get();
            }
        }
        return highest;
    }

    /** Sends a last message and waits for it. */
    void drain() throws Exception {
        stopping = true;
        producing.get(Wait.PATIENCE.toSeconds(), TimeUnit.SECONDS);
        consuming.get(Wait.PATIENCE.toSeconds(), TimeUnit.SECONDS);
    }

    void close() {
        producer.close();
        consumer.close();
    }
}
