import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import java.util.Enumeration;
import org.apache.activemq.ActiveMQConnectionFactory;

/** The program of docs/tutorial.md. It is plain JMS on ActiveMQ's own client, and knows nothing of amqd. */
public final class Orders {
    private static final int COUNT = 2000;

    private Orders() {}

    public static void main(String[] args) throws JMSException, InterruptedException {
        if (args.length == 0) {
            throw new IllegalArgumentException("say send, browse SELECTOR or work");
        }
        try (Connection connection = new ActiveMQConnectionFactory("tcp://localhost:61616").createConnection()) {
            connection.setClientID("shop-" + args[0]);
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            Queue orders = session.createQueue("orders");
            switch (args[0]) {
                case "send" -> send(session, orders);
                case "browse" -> browse(session, orders, args.length > 1 ? args[1] : null);
                case "work" -> workSlowly(session, orders);
                default -> throw new IllegalArgumentException("say send, browse SELECTOR or work");
            }
        }
    }

    private static void send(Session session, Queue orders) throws JMSException {
        MessageProducer producer = session.createProducer(orders);
        for (int number = 1; number <= COUNT; number++) {
            TextMessage order = session.createTextMessage("order " + number);
            order.setStringProperty("region", number % 2 == 0 ? "eu" : "us");
            order.setIntProperty("total", number);
            producer.send(order);
        }
        System.out.println("sent " + COUNT + " orders");
    }

    private static void browse(Session session, Queue orders, String selector) throws JMSException {
        QueueBrowser browser = session.createBrowser(orders, selector);
        for (Enumeration<?> found = browser.getEnumeration(); found.hasMoreElements(); ) {
            TextMessage order = (TextMessage) found.nextElement();
            System.out.println(order.getText() + " from " + order.getStringProperty("region"));
        }
    }

    /** Takes two orders a second, until the broker says that this is too slow. */
    private static void workSlowly(Session session, Queue orders) throws JMSException, InterruptedException {
        MessageConsumer advisories = session.createConsumer(session.createTopic("ActiveMQ.Advisory.SlowConsumer.Queue.orders"));
        MessageConsumer worker = session.createConsumer(orders);
        Message advisory;
        do {
            if (worker.receive(5000) == null) {
                throw new IllegalStateException("there are no orders; send some first");
            }
            Thread.sleep(500);
            advisory = advisories.receiveNoWait();
        } while (advisory == null);
        System.out.printf("slow consumer: %s takes %.1f orders a second, below the threshold of %.0f%n",
                advisory.getStringProperty("clientId"), advisory.getDoubleProperty("rate"), advisory.getDoubleProperty("threshold"));
    }
}
