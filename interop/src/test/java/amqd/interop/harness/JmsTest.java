package amqd.interop.harness;

import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Session;
import java.io.IOException;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.TestInfo;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * The base of tests that talk to one broker.
 *
 * <p>Tests share that broker and run at the same time, so each uses destinations of its own. The first
 * segment of a name chooses a policy from the fixture: {@code queue("prioritized")} falls under
 * {@code prioritized.>}.
 */
@ExtendWith(BrokerSupplier.class)
public abstract class JmsTest {
    protected static final ActiveMQQueue SHARED_DLQ = new ActiveMQQueue("ActiveMQ.DLQ");
    private static final AtomicInteger names = new AtomicInteger();

    protected Broker broker;
    private final Deque<AutoCloseable> resources = new ConcurrentLinkedDeque<>();
    private String testName;

    @BeforeEach
    final void rememberName(TestInfo test) {
        testName = test.getTestMethod().orElseThrow().getName();
    }

    @AfterEach
    final void closeResources() throws Exception {
        for (AutoCloseable resource : resources) {
            resource.close();
        }
    }

    /** Closes the resource after the test, latest first. */
    protected final <T extends AutoCloseable> T closing(T resource) {
        resources.push(resource);
        return resource;
    }

    protected final Client connect(String... options) throws JMSException {
        return connect(Session.AUTO_ACKNOWLEDGE, options);
    }

    protected final Client connect(int mode, String... options) throws JMSException {
        return connectTo(broker.url(), mode, options);
    }

    protected final Client connectTo(String url, int mode, String... options) throws JMSException {
        return closing(new Client(url, mode, options));
    }

    protected final Relay relay() throws IOException {
        return closing(new Relay(broker.port("openwire")));
    }

    /** A name of one segment that no other test uses. */
    protected final String unique() {
        return testName + "-" + names.incrementAndGet();
    }

    protected final ActiveMQQueue queue() {
        return queue("plain");
    }

    protected final ActiveMQQueue queue(String policy) {
        return new ActiveMQQueue(policy + "." + unique());
    }

    protected final ActiveMQTopic topic() {
        return topic("plain");
    }

    protected final ActiveMQTopic topic(String policy) {
        return new ActiveMQTopic(policy + "." + unique());
    }

    /** The queue with consumer options, such as {@code consumer.exclusive=true}. */
    protected static ActiveMQQueue with(ActiveMQQueue queue, String options) {
        return new ActiveMQQueue(queue.getPhysicalName() + "?" + options);
    }

    protected static ActiveMQTopic with(ActiveMQTopic topic, String options) {
        return new ActiveMQTopic(topic.getPhysicalName() + "?" + options);
    }

    protected static ActiveMQQueue prefetch(int size, ActiveMQQueue queue) {
        return with(queue, "consumer.prefetchSize=" + size);
    }

    protected static ActiveMQTopic prefetch(int size, ActiveMQTopic topic) {
        return with(topic, "consumer.prefetchSize=" + size);
    }

    /** The queue whose name is that of a destination behind a prefix. */
    protected static ActiveMQQueue prefixed(String prefix, ActiveMQDestination destination) {
        return new ActiveMQQueue(prefix + destination.getPhysicalName());
    }

    /** The topic {@code ActiveMQ.Advisory.<event>.<Queue or Topic>.<name>}. */
    protected static ActiveMQTopic advisory(String event, ActiveMQDestination about) {
        return advisory(event + (about.isQueue() ? ".Queue." : ".Topic.") + about.getPhysicalName());
    }

    protected static ActiveMQTopic advisory(String name) {
        return new ActiveMQTopic("ActiveMQ.Advisory." + name);
    }

    /** The texts "0", "1" and so on. */
    protected static List<String> numbers(int count) {
        return IntStream.range(0, count).mapToObj(String::valueOf).toList();
    }

    /** Sends {@link #numbers} in transactions, which spares a sync for each. */
    protected final void fill(Destination destination, int count, UnaryOperator<Draft> shape) throws JMSException {
        try (var filler = new Client(broker.url(), Session.SESSION_TRANSACTED)) {
            for (int i = 0; i < count; i++) {
                filler.send(destination, shape.apply(Draft.text(String.valueOf(i))));
                if (i % 100 == 99) {
                    filler.session.commit();
                }
            }
            filler.session.commit();
        }
    }

    protected final void fill(Destination destination, int count) throws JMSException {
        fill(destination, count, UnaryOperator.identity());
    }

    /** Consumes from the shared dead-letter queue only the message that was sent with this id. */
    protected final Inbox deadLetter(String messageId) throws JMSException {
        return connect().consume(SHARED_DLQ, "JMSMessageID = '" + messageId + "'");
    }

    /** Asks the statistics plugin for one counter of a destination. */
    protected final long statistic(ActiveMQDestination destination, String counter) throws JMSException {
        try (var client = new Client(broker.url(), Session.AUTO_ACKNOWLEDGE)) {
            Destination replies = client.session.createTemporaryQueue();
            Inbox inbox = client.consume(replies);
            Destination request = destination.createDestination(
                    "ActiveMQ.Statistics.Destination." + destination.getPhysicalName());
            client.send(request, Draft.text("").nonPersistent().replyTo(replies));
            return ((MapMessage) inbox.next()).getLong(counter);
        }
    }

    /** Runs a call that may block on a thread of its own, which is interrupted after the test. */
    protected final <T> Future<T> inBackground(Callable<T> call) {
        var task = new FutureTask<>(call);
        var thread = new Thread(task, testName);
        thread.setDaemon(true);
        thread.start();
        closing(() -> task.cancel(true));
        return task;
    }

    protected static <T> T resultOf(Future<T> task) throws Exception {
        return task.get(Wait.PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
    }

    /** Lets time go by, where a test is about what does not happen meanwhile or about a consumer's pace. */
    protected static void letPass(long millis) throws InterruptedException {
        Thread.sleep(millis);
    }

    protected static boolean clientIsAtLeast(String version) {
        return Applicability.clientIsAtLeast(version);
    }
}
