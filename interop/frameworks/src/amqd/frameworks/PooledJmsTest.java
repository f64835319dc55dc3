package amqd.frameworks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.Wait;
import jakarta.jms.Connection;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSContext;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.jupiter.api.Test;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;
import org.springframework.jms.core.JmsTemplate;

/** pooled-jms lends the same connections, sessions and producers to one user after another. */
class PooledJmsTest extends JmsTest {
    private JmsPoolConnectionFactory pool(String url, int connections) {
        var pool = new JmsPoolConnectionFactory();
        pool.setConnectionFactory(new ActiveMQConnectionFactory(url));
        pool.setMaxConnections(connections);
        closing(pool::stop);
        return pool;
    }

    @Test
    void manyThreadsShareFewConnections() throws Exception {
        var jms = new JmsTemplate(pool(broker.url(), 2));
        var queue = queue();
        var senders = numbers(100).stream().map(n -> inBackground(() -> {
            jms.convertAndSend(queue, n);
            return n;
        })).toList();
        for (var sender : senders) {
            resultOf(sender);
        }
        assertThat(connect().browse(queue)).containsExactlyInAnyOrderElementsOf(numbers(100));
    }

    @Test
    void aReturnedSessionLeavesNothingOfItsTransaction() throws Exception {
        var pool = pool(broker.url(), 1);
        Queue in = queue();
        Queue out = queue();
        connect().send(in, "order");
        for (boolean commits : new boolean[] {false, true}) {
            try (JMSContext context = pool.createContext(Session.SESSION_TRANSACTED)) {
                var order = context.createConsumer(in).receive(Wait.PATIENCE.toMillis());
                assertThat(order.getJMSRedelivered()).isEqualTo(commits);
                context.createProducer().send(out, "committed: " + commits);
                if (commits) {
                    context.commit();
                }
            }
        }
        connect().expectQueued(in);
        connect().expectQueued(out, "committed: true");
    }

    @Test
    void aReturnedConnectionLosesItsTemporaryQueues() throws Exception {
        Client other = connect();
        Queue temporary;
        try (Connection lent = pool(broker.url(), 1).createConnection()) {
            temporary = lent.createSession().createTemporaryQueue();
            other.awaitNewsOf(temporary).send(temporary, "in time");
        }
        Wait.eventually(() -> assertThatThrownBy(() -> other.send(temporary, "late")).isInstanceOf(InvalidDestinationException.class));
    }

    @Test
    void aBrokenConnectionIsReplaced() throws Exception {
        var relay = relay();
        var jms = new JmsTemplate(pool(relay.url(), 1));
        var queue = queue();
        jms.convertAndSend(queue, "before");
        relay.cut();
        Wait.eventually(() -> assertThatCode(() -> jms.convertAndSend(queue, "after")).doesNotThrowAnyException());
        connect().expectQueued(queue, "before", "after");
    }
}
