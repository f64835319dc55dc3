package amqd.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Message;
import jakarta.jms.MessageListener;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;
import org.springframework.jms.connection.JmsTransactionManager;
import org.springframework.jms.connection.SingleConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/** Spring workers that open a consumer for each message. The threshold is 1 a second, checked every 4 seconds. */
@Differs("Classic measures no rate")
class SlowWorkerTest extends JmsTest {
    private static final long PERIOD_MILLIS = 4000;
    private static final int QUICK_MILLIS = 100;
    private static final int SLOW_MILLIS = 2000;

    enum Kind { ONE_CONNECTION, POOL, CONNECTION_FOR_EACH_MESSAGE, POOLED_TEMPLATE }

    @ParameterizedTest
    @EnumSource
    void theSlowOneIsOneEpisodeAndTheQuickOneNone(Kind kind) throws Exception {
        var queue = queue("rated.worker");
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        Inbox recoveries = connect().consume(advisory("SlowConsumerRecovered", queue));
        fill(queue, 2000);
        var pace = new AtomicInteger(SLOW_MILLIS);
        AtomicInteger takenByQuick = start(kind, "quick", queue, new AtomicInteger(QUICK_MILLIS));
        start(kind, "slow", queue, pace);

        Message report = advisories.next();
        assertThat(report.getStringProperty("userName")).isEqualTo("slow");
        assertThat(report.getStringProperty("reason")).isEqualTo("rate");
        assertThat(report.getLongProperty("backlog")).isPositive();
        letPass(2 * PERIOD_MILLIS);
        recoveries.expectNothing();

        pace.set(QUICK_MILLIS);
        Message recovery = recoveries.next();
        assertThat(recovery.getLongProperty("episode")).isEqualTo(report.getLongProperty("episode"));
        assertThat(recovery.getStringProperty("outcome")).isEqualTo("recovered");
        assertThat(recovery.getStringProperty("consumerId")).isNotEqualTo(report.getStringProperty("consumerId"));
        assertThat(takenByQuick).hasPositiveValue();
        advisories.expectNothing();
    }

    /** Returns the count of the messages that the worker has taken. */
    private AtomicInteger start(Kind kind, String user, ActiveMQQueue queue, AtomicInteger paceMillis) {
        var taken = new AtomicInteger();
        MessageListener listener = message -> {
            taken.incrementAndGet();
            long end = System.nanoTime() + paceMillis.get() * 1_000_000L;
            while (System.nanoTime() < end) {
                LockSupport.parkNanos(end - System.nanoTime());
            }
        };
        ConnectionFactory factory = factory(kind, user);
        if (kind == Kind.POOLED_TEMPLATE) {
            var template = new JmsTemplate(factory);
            inBackground(() -> {
                while (!Thread.interrupted()) {
                    listener.onMessage(template.receive(queue));
                }
                return null;
            });
            return taken;
        }
        var container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setTransactionManager(new JmsTransactionManager(factory));
        container.setDestination(queue);
        container.setMessageListener(listener);
        container.afterPropertiesSet();
        container.start();
        closing(container::destroy);
        return taken;
    }

    private ConnectionFactory factory(Kind kind, String user) {
        var plain = new ActiveMQConnectionFactory(user, "", broker.url() + "?jms.prefetchPolicy.queuePrefetch=10");
        if (kind == Kind.CONNECTION_FOR_EACH_MESSAGE) {
            return plain;
        }
        if (kind == Kind.ONE_CONNECTION) {
            var single = new SingleConnectionFactory(plain);
            closing(single::destroy);
            return single;
        }
        var pool = new JmsPoolConnectionFactory();
        pool.setConnectionFactory(plain);
        pool.setMaxConnections(4);
        closing(pool::stop);
        return pool;
    }
}
