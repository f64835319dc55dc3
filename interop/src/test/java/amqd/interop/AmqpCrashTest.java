package amqd.interop;

import static amqd.interop.harness.Inbox.textOf;

import amqd.interop.harness.Differs;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.qpid.jms.JmsConnectionFactory;

/**
 * {@link CrashTest} with Qpid JMS. Its clients reconnect by themselves, since a {@code failover:} one repeats
 * an unconfirmed send, which AMQP gives a broker no way to recognize.
 */
@OwnBroker("amqp-crash")
@Differs("after a crash Classic repeats messages without flagging them")
class AmqpCrashTest extends CrashTest {
    private interface Work {
        void run(Session session) throws Exception;
    }

    @Override
    void startFlow(String name, ActiveMQDestination destination, int mode) throws JMSException {
        var ledger = new Ledger("AMQP " + name);
        flows.put(ledger, destination);
        String subscriber = unique();
        try (Connection first = open(subscriber)) {
            consumer(first.createSession(), destination); // a subscription must exist before the first send
        }
        var batches = new AtomicInteger();
        consumers.add(inBackground(() -> reconnecting(subscriber, mode, () -> consuming, s -> consume(s, destination, ledger))));
        producers.add(inBackground(() -> reconnecting(unique(), mode, () -> producing, s -> produce(s, destination, ledger, batches))));
    }

    private Connection open(String clientId) throws JMSException {
        return new JmsConnectionFactory("amqp://127.0.0.1:" + broker.port("amqp") + "?jms.clientID=" + clientId).createConnection();
    }

    private Void reconnecting(String clientId, int mode, BooleanSupplier wanted, Work work) throws Exception {
        while (wanted.getAsBoolean()) {
            try (Connection connection = open(clientId)) {
                connection.start();
                work.run(connection.createSession(mode));
            } catch (JMSException brokerIsDown) {
                letPass(50);
            }
        }
        return null;
    }

    private static MessageConsumer consumer(Session session, ActiveMQDestination from) throws JMSException {
        return from.isTopic()
                ? session.createDurableConsumer(session.createTopic(from.getPhysicalName()), "sub")
                : session.createConsumer(session.createQueue(from.getPhysicalName()));
    }

    private void produce(Session session, ActiveMQDestination to, Ledger ledger, AtomicInteger batches) throws Exception {
        String name = to.getPhysicalName();
        MessageProducer producer = session.createProducer(to.isTopic() ? session.createTopic(name) : session.createQueue(name));
        boolean transacted = session.getTransacted();
        while (producing) {
            if (ledger.lead() > MAX_LEAD) {
                letPass(5);
                continue;
            }
            int number = batches.getAndIncrement();
            List<String> ids = numbers(transacted ? BATCH : 1).stream().map((number + ".")::concat).toList();
            boolean rollsBack = transacted && number % 10 == 9;
            try {
                for (String id : ids) {
                    producer.send(session.createTextMessage(id));
                }
                if (rollsBack) {
                    session.rollback();
                    continue;
                }
                if (transacted) {
                    session.commit();
                }
                ledger.confirmed(ids);
            } catch (JMSException e) {
                if (!rollsBack) {
                    ledger.inDoubt(ids);
                }
                throw e;
            }
        }
    }

    private void consume(Session session, ActiveMQDestination from, Ledger ledger) throws JMSException {
        MessageConsumer consumer = consumer(session, from);
        while (consuming) {
            var ids = new ArrayList<String>();
            Message last = null;
            for (Message message; ids.size() < BATCH && (message = consumer.receive(100)) != null; last = message) {
                ids.add(textOf(message));
                ledger.delivered(textOf(message), message.getJMSRedelivered());
            }
            if (last != null && session.getTransacted()) {
                session.commit();
                ledger.committedAsConsumed(ids);
            } else if (last != null) {
                last.acknowledge();
            }
        }
    }
}
