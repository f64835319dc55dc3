package amqd.interop.harness;

import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.LinkedHashMap;
import java.util.Map;

/** A text message yet to be sent: persistent, of default priority and immortal unless told otherwise. */
public final class Draft {
    private final String text;
    private final Map<String, Object> properties = new LinkedHashMap<>();
    private int deliveryMode = DeliveryMode.PERSISTENT;
    private int priority = Message.DEFAULT_PRIORITY;
    private long ttlMillis;
    private String correlationId;
    private Destination replyTo;

    private Draft(String text) {
        this.text = text;
    }

    public static Draft text(String text) {
        return new Draft(text);
    }

    public Draft with(String property, Object value) {
        properties.put(property, value);
        return this;
    }

    /** Adds bulk that leaves the text, by which tests know a message, as it is. */
    public Draft paddedBy(int kibibytes) {
        for (int i = 0; i < kibibytes; i++) {
            with("padding" + i, "x".repeat(1024));
        }
        return this;
    }

    public Draft nonPersistent() {
        deliveryMode = DeliveryMode.NON_PERSISTENT;
        return this;
    }

    public Draft priority(int priority) {
        this.priority = priority;
        return this;
    }

    public Draft ttl(long millis) {
        ttlMillis = millis;
        return this;
    }

    public Draft correlationId(String id) {
        correlationId = id;
        return this;
    }

    public Draft replyTo(Destination destination) {
        replyTo = destination;
        return this;
    }

    Message send(Session session, MessageProducer producer, Destination destination) throws JMSException {
        Message message = session.createTextMessage(text);
        message.setJMSCorrelationID(correlationId);
        message.setJMSReplyTo(replyTo);
        for (var property : properties.entrySet()) {
            message.setObjectProperty(property.getKey(), property.getValue());
        }
        producer.send(destination, message, deliveryMode, priority, ttlMillis);
        return message;
    }
}
