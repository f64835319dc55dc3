package amqd.differential;

import jakarta.jms.DeliveryMode;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.activemq.ActiveMQConnection;

/** The one step that is concurrent: several producers publish at once, and the subscribers compare their orders. */
final class Race {
    static final String TOPIC = "tester.race.strict.order";
    private static final int PRODUCERS = 4;
    private static final int SUBSCRIBERS = 12;
    private static final int MESSAGES = 150;

    private Race() {}

    static boolean allSeeOneOrder(Node node) throws Exception {
        ExecutorService producers = Executors.newFixedThreadPool(PRODUCERS);
        try (ActiveMQConnection connection = JmsClient.open(node, "secret")) {
            connection.start();
            Session session = connection.createSession(Session.DUPS_OK_ACKNOWLEDGE);
            var subscribers = new ArrayList<MessageConsumer>();
            for (int i = 0; i < SUBSCRIBERS; i++) {
                subscribers.add(session.createConsumer(session.createTopic(TOPIC + "?consumer.prefetchSize=9999")));
            }
            for (Future<Void> sent : producers.invokeAll(Collections.<Callable<Void>>nCopies(PRODUCERS, () -> publish(node)))) {
                sent.get();
            }
            var orders = new HashSet<List<String>>();
            for (MessageConsumer subscriber : subscribers) {
                var order = new ArrayList<String>();
                for (int i = 0; i < PRODUCERS * MESSAGES; i++) {
                    order.add(subscriber.receive(Player.PATIENCE.toMillis()).getJMSMessageID());
                }
                orders.add(order);
            }
            return orders.size() == 1;
        } finally {
            producers.shutdownNow();
        }
    }

    private static Void publish(Node node) throws Exception {
        try (ActiveMQConnection connection = JmsClient.open(node, "secret")) {
            connection.setAlwaysSyncSend(false);
            connection.setSendTimeout(0);
            Session session = connection.createSession();
            MessageProducer producer = session.createProducer(session.createTopic(TOPIC));
            producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
            for (int i = 0; i < MESSAGES; i++) {
                producer.send(session.createMessage());
            }
        }
        return null;
    }
}
