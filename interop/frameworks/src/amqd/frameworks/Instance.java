package amqd.frameworks;

import amqd.interop.harness.Broker;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;

/** One running copy of an application, as one process would be. It has its own connections, and a handler that can be made to fail. */
final class Instance implements AutoCloseable {
    enum Health { HEALTHY, SLOW, ONE_THREAD_HUNG, ALL_THREADS_HUNG }

    interface Step {
        void run() throws Exception;
    }

    private static final Duration SLOW_WORK = Duration.ofMillis(500);
    private static final Duration PAUSE = Duration.ofMillis(1500);
    private static final int MESSAGES_BETWEEN_PAUSES = 300;

    final Broker broker;
    final ActiveMQDestination destination;
    final int index;
    /** Its client ids begin with this. */
    final String name;
    final AtomicInteger handled = new AtomicInteger();
    /** When it began the first message that it failed at. */
    final CompletableFuture<Instant> failed = new CompletableFuture<>();

    private final Deque<AutoCloseable> resources = new ArrayDeque<>();
    private final CountDownLatch closed = new CountDownLatch(1);
    private volatile Health health = Health.HEALTHY;

    Instance(Broker broker, ActiveMQDestination destination, int index) {
        this.broker = broker;
        this.destination = destination;
        this.index = index;
        name = destination.getPhysicalName() + "-" + index;
    }

    /** Each option is one of the client's, such as {@code jms.optimizeAcknowledge=true}. */
    String url(String... options) {
        return broker.url() + "?jms.clientIDPrefix=" + name + (options.length == 0 ? "" : "&" + String.join("&", options));
    }

    ActiveMQConnectionFactory factory(String... options) {
        return new ActiveMQConnectionFactory(url(options));
    }

    void become(Health health) {
        this.health = health;
    }

    /** Does the work of one message. In health that takes 5 to 35 ms, and now and then a pause, as for a garbage collection. */
    void handle() {
        Health now = health;
        boolean firstToFail = now != Health.HEALTHY && failed.complete(Instant.now());
        if (now == Health.ALL_THREADS_HUNG || now == Health.ONE_THREAD_HUNG && firstToFail) {
            workFor(Duration.ofDays(1));
        }
        workFor(now == Health.SLOW ? SLOW_WORK : Duration.ofMillis(ThreadLocalRandom.current().nextInt(5, 36)));
        if (handled.incrementAndGet() % MESSAGES_BETWEEN_PAUSES == 0) {
            workFor(PAUSE);
        }
    }

    private void workFor(Duration time) {
        try {
            closed.await(time.toMillis(), TimeUnit.MILLISECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** Repeats the step on a thread of its own. Its failure is thrown by {@link #close}. */
    void repeat(Step step) {
        var ended = new CompletableFuture<Void>();
        new Thread(() -> {
            try {
                while (isOpen()) {
                    step.run();
                }
                ended.complete(null);
            } catch (Exception e) {
                ended.completeExceptionally(e);
            }
        }, name).start();
        closing(ended::get);
    }

    boolean isOpen() {
        return closed.getCount() > 0;
    }

    <T extends AutoCloseable> T closing(T resource) {
        resources.push(resource);
        return resource;
    }

    @Override
    public void close() throws Exception {
        closed.countDown();
        for (AutoCloseable resource : resources) {
            resource.close();
        }
    }
}
