package amqd.frameworks;

import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.config.DefaultJmsListenerContainerFactory;
import org.springframework.jms.support.JmsHeaders;
import org.springframework.messaging.handler.annotation.Header;

/** An ordinary Spring Boot application. Its destinations begin with the property {@code shop}. */
@SpringBootConfiguration
@EnableAutoConfiguration
public class Shop {
    /** What the listeners have seen. */
    final BlockingQueue<String> seen = new LinkedBlockingQueue<>();

    @Value("${shop}.shipments")
    private String shipments;

    /** The send is in the listener's transaction, so a failure takes it back. */
    @JmsListener(destination = "${shop}.orders", concurrency = "2-4")
    void ship(String order, @Header(JmsHeaders.REDELIVERED) boolean redelivered, Session session) throws JMSException {
        try (MessageProducer producer = session.createProducer(session.createQueue(shipments))) {
            producer.send(session.createTextMessage(order));
        }
        if (order.equals("hopeless") || order.endsWith("7") && !redelivered) {
            throw new IllegalStateException("cannot ship " + order);
        }
    }

    @JmsListener(destination = "${shop}.quotes")
    String quote(String article) {
        return "price of " + article;
    }

    @JmsListener(destination = "${shop}.alerts", selector = "level > 2")
    void alert(String text) {
        seen.add(text);
    }

    @JmsListener(id = "news", destination = "${shop}.news", containerFactory = "durable", subscription = "shop")
    void news(String text) {
        seen.add(text);
    }

    @Bean
    static DefaultJmsListenerContainerFactory durable(@Value("${spring.activemq.broker-url}") String url, @Value("${shop}") String name) {
        ConnectionFactory own = new ActiveMQConnectionFactory(url); // a client id needs its own connection
        var factory = new DefaultJmsListenerContainerFactory();
        factory.setConnectionFactory(own);
        factory.setClientId(name);
        factory.setSubscriptionDurable(true);
        return factory;
    }
}
