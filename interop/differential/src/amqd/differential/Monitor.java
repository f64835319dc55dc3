package amqd.differential;

import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.activemq.ActiveMQConnection;

/** The tester's own connection to one broker. It reads counters and advisories, and tells when a bridge has caught up. */
final class Monitor {
    private static final String STATISTICS = "ActiveMQ.Statistics.Destination.";
    private static final List<String> COUNTERS =
            List.of("size", "enqueueCount", "dequeueCount", "dispatchCount", "inflightCount", "expiredCount", "consumerCount");

    private final ActiveMQConnection connection;
    private final Session session;
    private final MessageProducer producer;
    private final Destination replyTo;
    private final MessageConsumer replies;
    private int markers;

    Monitor(Node node) throws JMSException {
        connection = JmsClient.open(node, "secret");
        connection.start();
        session = connection.createSession();
        producer = session.createProducer(null);
        producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        replyTo = session.createTopic("tester.replies." + node.name); // a Classic can lose a temporary queue when a bridge returns
        replies = consume(replyTo);
    }

    /** A prefetch of its own keeps the scenario's policies from slowing the tester. */
    private MessageConsumer consume(Destination from) throws JMSException {
        connection.getPrefetchPolicy().setAll(999);
        return session.createConsumer(from);
    }

    void watch(String advisories, Recorder recorder) throws JMSException {
        connection.createSession()
                .createConsumer(session.createTopic("ActiveMQ.Advisory." + advisories + "?consumer.prefetchSize=9999"))
                .setMessageListener(advisory -> recorder.advisory((org.apache.activemq.command.Message) advisory));
    }

    /** Returns the counters of the scenario's destinations, by name. */
    Map<String, Map<String, Object>> counters() throws JMSException {
        var all = new TreeMap<String, Map<String, Object>>();
        for (Destination kind : List.of(session.createQueue(STATISTICS + ">"), session.createTopic(STATISTICS + ">"))) {
            for (MapMessage reply : ask(kind)) {
                var counters = new TreeMap<String, Object>();
                for (String counter : COUNTERS) {
                    counters.put(counter, reply.getLong(counter));
                }
                all.put(reply.getString("destinationName"), counters);
            }
        }
        all.keySet().removeIf(name -> Names.isTesters(name) || Names.isAdvisory(name));
        return all;
    }

    private List<MapMessage> ask(Destination about) throws JMSException {
        Message request = session.createMessage();
        request.setJMSReplyTo(replyTo);
        request.setBooleanProperty(STATISTICS + "List.End.With.Null", true);
        producer.send(about, request);
        var all = new ArrayList<MapMessage>();
        while (true) {
            var reply = (MapMessage) next(replies, "statistics");
            if (!reply.itemExists("destinationName")) {
                return all;
            }
            all.add(reply);
        }
    }

    /** Waits until the bridge to the peer has seen the peer's consumers, and has forwarded what came before. */
    void awaitBridgeTo(Monitor peer, String name) throws JMSException {
        markers++;
        Destination queue = session.createQueue("tester." + name + markers % 2); // the last one's demand may linger
        try (MessageConsumer consumer = peer.consume(queue)) {
            producer.send(queue, session.createMessage());
            next(consumer, "a message across the bridge");
        }
    }

    private static Message next(MessageConsumer consumer, String what) throws JMSException {
        Message message = consumer.receive(Player.PATIENCE.toMillis());
        if (message == null) {
            throw new IllegalStateException("waited in vain for " + what);
        }
        return message;
    }

    void drop() {
        JmsClient.drop(connection);
    }
}
