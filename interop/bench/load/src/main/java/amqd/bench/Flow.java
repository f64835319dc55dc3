package amqd.bench;

import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** Accounts for the messages of one run. Each body opens with its producer, its number and the time of its send. */
final class Flow {
    static final long PATIENCE_MILLIS = 10_000;

    // Producers stay at most this far ahead of their consumers.
    private static final int WINDOW_MESSAGES = 2000;
    private static final int WINDOW_BYTES = 64 << 20;
    private static final int STAMP_SIZE = 16;

    private final Run run;
    private final int window;
    private final AtomicLong sent = new AtomicLong();
    private final List<Recipient> recipients = new ArrayList<>();

    Flow(Run run) {
        this.run = run;
        window = Math.min(WINDOW_MESSAGES, WINDOW_BYTES / run.job.size());
    }

    Sender sender(int index) {
        return new Sender(index);
    }

    Recipient addRecipient() {
        Recipient recipient = new Recipient();
        recipients.add(recipient);
        return recipient;
    }

    /** Adds a thread that repeats send while the window has room. */
    void produce(Run.Step send) {
        run.repeat(() -> {
            if (outstanding() < window) {
                send.run();
            } else {
                LockSupport.parkNanos(TimeUnit.MICROSECONDS.toNanos(500));
            }
        });
    }

    /** Measures, waits for the deliveries that are still owed for as long as they keep coming, and counts the rest as lost. */
    void play() throws InterruptedException {
        run.measure();
        long owed = outstanding();
        long moved = System.nanoTime();
        while (owed > 0 && System.nanoTime() - moved < TimeUnit.MILLISECONDS.toNanos(PATIENCE_MILLIS)) {
            Thread.sleep(1);
            long still = outstanding();
            if (still != owed) {
                owed = still;
                moved = System.nanoTime();
            }
        }
        recipients.forEach(recipient -> run.lost.add(sent.get() - recipient.arrived));
    }

    /** Returns how far the slowest recipient is behind. */
    private long outstanding() {
        long least = Long.MAX_VALUE;
        for (Recipient recipient : recipients) {
            least = Math.min(least, recipient.arrived);
        }
        return sent.get() - least;
    }

    /** Makes one producer's messages. */
    final class Sender {
        private final int index;
        private final byte[] filler = new byte[run.job.size() - STAMP_SIZE];
        private int number;

        private Sender(int index) {
            this.index = index;
            ThreadLocalRandom.current().nextBytes(filler);
        }

        /** Returns a message that every recipient is now owed. */
        Message next(Session session) throws JMSException {
            BytesMessage message = session.createBytesMessage();
            message.setStringProperty("key", "val");
            message.writeInt(index);
            message.writeInt(number++);
            message.writeLong(System.nanoTime());
            message.writeBytes(filler);
            sent.incrementAndGet();
            return message;
        }
    }

    /** Must get each message once: all the consumers of a queue together, or one subscriber of a topic. */
    final class Recipient {
        private final BitSet[] seen = new BitSet[run.job.connections()];
        private volatile long arrived;

        private Recipient() {
            Arrays.setAll(seen, i -> new BitSet());
        }

        Receiver receiver() {
            return new Receiver(this);
        }

        /** Reports whether the message is new. */
        private synchronized boolean enter(int producer, int number) {
            if (seen[producer].get(number)) {
                return false;
            }
            seen[producer].set(number);
            arrived++;
            return true;
        }
    }

    /** Checks what one consumer is given. */
    final class Receiver {
        private final Recipient recipient;
        private final int[] latest = new int[run.job.connections()];

        private Receiver(Recipient recipient) {
            this.recipient = recipient;
        }

        void receive(Message message) throws JMSException {
            if (!(message instanceof BytesMessage body) || body.getBodyLength() != run.job.size()) {
                run.foreign.increment();
                return;
            }
            int producer = body.readInt();
            int number = body.readInt();
            if (!recipient.enter(producer, number)) {
                run.duplicated.increment();
                return;
            }
            if (number < latest[producer]) {
                run.reordered.increment();
            }
            latest[producer] = Math.max(latest[producer], number);
            run.completed(body.readLong());
        }
    }
}
