package amqd.bench;

import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** The workloads that move messages. Each body opens with its producer, its number and the time of its send. */
final class Flow {
    private static final int WINDOW = 2000;
    private static final int STAMP_SIZE = 16;
    private static final long PATIENCE_MILLIS = 10_000;

    private final Run run;
    private final Destination destination;
    private final AtomicLong sent = new AtomicLong();
    private final List<Ledger> ledgers = new ArrayList<>();

    Flow(Run run) {
        this.run = run;
        String name = run.job.destination();
        destination = run.job.workload().equals("fanout") ? new ActiveMQTopic(name) : new ActiveMQQueue(name);
    }

    void play() throws Exception {
        for (int i = 0; i < run.job.consumers(); i++) {
            run.connect().createConsumer(destination).setMessageListener(new Receiver()::receive);
        }
        for (int i = 0; i < run.job.connections(); i++) {
            Sender sender = new Sender(i);
            run.repeat(() -> {
                if (outstanding() < WINDOW) {
                    sender.send();
                } else {
                    LockSupport.parkNanos(TimeUnit.MICROSECONDS.toNanos(500));
                }
            });
        }
        run.measure();
        settle();
    }

    void playOneAtATime() throws Exception {
        MessageConsumer consumer = run.connect().createConsumer(destination);
        Receiver receiver = new Receiver();
        Sender sender = new Sender(0);
        run.repeat(() -> {
            sender.send();
            Message message = consumer.receive(PATIENCE_MILLIS);
            if (message != null) {
                receiver.receive(message);
            }
        });
        run.measure();
        settle();
    }

    /** Returns how far the slowest of those who must each get every message is behind. */
    private long outstanding() {
        long least = Long.MAX_VALUE;
        for (Ledger ledger : ledgers) {
            least = Math.min(least, ledger.arrived);
        }
        return sent.get() - least;
    }

    private void settle() throws InterruptedException {
        long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(PATIENCE_MILLIS);
        while (outstanding() > 0 && System.nanoTime() - deadline < 0) {
            Thread.sleep(1);
        }
        ledgers.forEach(ledger -> run.lost.add(sent.get() - ledger.arrived));
    }

    private final class Sender {
        private final int index;
        private final Session session = run.connect();
        private final MessageProducer producer = session.createProducer(destination);
        private final byte[] filler = new byte[run.job.size() - STAMP_SIZE];
        private int next;

        Sender(int index) throws JMSException {
            this.index = index;
            boolean persistent = run.job.workload().equals("persistent");
            producer.setDeliveryMode(persistent ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT);
            ThreadLocalRandom.current().nextBytes(filler);
        }

        void send() throws JMSException {
            BytesMessage message = session.createBytesMessage();
            message.setStringProperty("key", "val");
            message.writeInt(index);
            message.writeInt(next++);
            message.writeLong(System.nanoTime());
            message.writeBytes(filler);
            sent.incrementAndGet();
            producer.send(message);
        }
    }

    private final class Receiver {
        private final Ledger ledger;
        private final int[] latest = new int[run.job.connections()];

        /** A queue's consumers share one ledger; a topic's subscribers each have their own. */
        Receiver() {
            if (ledgers.isEmpty() || destination instanceof ActiveMQTopic) {
                ledgers.add(new Ledger(latest.length));
            }
            ledger = ledgers.get(ledgers.size() - 1);
        }

        void receive(Message message) {
            try {
                BytesMessage body = (BytesMessage) message;
                int producer = body.readInt();
                int number = body.readInt();
                if (!ledger.enter(producer, number)) {
                    run.duplicated.increment();
                    return;
                }
                if (number < latest[producer]) {
                    run.reordered.increment();
                }
                latest[producer] = Math.max(latest[producer], number);
                run.completed(body.readLong());
            } catch (JMSException | RuntimeException e) {
                Load.fail(e);
            }
        }
    }

    private static final class Ledger {
        private final BitSet[] seen;
        volatile long arrived;

        Ledger(int producers) {
            seen = new BitSet[producers];
            Arrays.setAll(seen, i -> new BitSet());
        }

        /** Reports whether the message is new. */
        synchronized boolean enter(int producer, int number) {
            if (seen[producer].get(number)) {
                return false;
            }
            seen[producer].set(number);
            arrived++;
            return true;
        }
    }
}
