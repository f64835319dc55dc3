package amqd.interop.migrate;

import static amqd.interop.harness.Draft.text;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;

import amqd.interop.harness.Client;
import jakarta.jms.BytesMessage;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageEOFException;
import jakarta.jms.ObjectMessage;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.activemq.command.ActiveMQMapMessage;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQTopic;

/** Messages of every kind, and all that an application can see of them. */
final class Bodies {
    private static final List<Object> PROPERTIES = List.of(true, (byte) -1, (short) 2, 3, Long.MAX_VALUE, 0.1f, -0.0, Double.NaN, "", "é✓");

    private Bodies() {}

    static void sendEveryKind(String url, Destination to) throws JMSException {
        for (boolean compressed : List.of(false, true)) {
            try (var c = new Client(url, AUTO_ACKNOWLEDGE, "jms.useCompression=" + compressed)) {
                c.send(to, text("😀 \0 \ud83d alone").ttl(3_600_000).priority(7).correlationId("").replyTo(new ActiveMQTopic("a")).with("JMSXGroupID", "g"));
                var plain = c.session.createMessage();
                var map = c.session.createMapMessage();
                var stream = c.session.createStreamMessage();
                for (int i = 0; i < PROPERTIES.size(); i++) {
                    plain.setObjectProperty("p" + i, PROPERTIES.get(i));
                    map.setObject("e" + i, PROPERTIES.get(i));
                    stream.writeObject(PROPERTIES.get(i));
                }
                plain.setJMSType("plain");
                map.setBytes("bytes", new byte[] {-1, 0});
                map.setChar("char", '\ud800');
                stream.writeString("😀 \udc00");
                var bytes = c.session.createBytesMessage();
                bytes.writeBytes(new byte[] {-1, -2, 0});
                for (Message m : List.of(plain, map, stream, bytes, c.session.createObjectMessage("object"), c.session.createTextMessage(),
                        c.session.createTextMessage(""), c.session.createMapMessage(), c.session.createBytesMessage())) {
                    c.send(to, m);
                }
            }
        }
    }

    static List<String> describe(List<Message> messages) throws JMSException, IOException {
        var all = new ArrayList<String>();
        for (Message each : messages) {
            var m = (ActiveMQMessage) each;
            all.add(Arrays.asList(m.getClass(), m.getJMSMessageID(), m.getJMSDestination(), m.getOriginalDestination(), m.getJMSTimestamp(),
                            m.getJMSExpiration(), m.getJMSPriority(), m.getJMSDeliveryMode(), m.getJMSCorrelationID(), m.getJMSReplyTo(), m.getJMSType(),
                            m.getJMSRedelivered(), m.getGroupID(), m.getGroupSequence(), m.isCompressed(), typed(m.getProperties()), body(m))
                    .toString());
        }
        return all;
    }

    private static Object body(ActiveMQMessage m) throws JMSException {
        if (m instanceof TextMessage text) {
            return text.getText();
        } else if (m instanceof ObjectMessage object) {
            return object.getObject();
        } else if (m instanceof ActiveMQMapMessage map) {
            return typed(map.getContentMap());
        } else if (m instanceof BytesMessage bytes) {
            var content = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(content);
            return typed(content);
        } else if (m instanceof StreamMessage stream) {
            var values = new ArrayList<String>();
            try {
                while (true) {
                    values.add(typed(stream.readObject()));
                }
            } catch (MessageEOFException end) {
                return values;
            }
        }
        return null;
    }

    private static Map<String, String> typed(Map<String, Object> entries) {
        var sorted = new TreeMap<String, String>();
        entries.forEach((name, value) -> sorted.put(name, typed(value)));
        return sorted;
    }

    private static String typed(Object value) {
        return value.getClass() + " " + (value instanceof byte[] bytes ? Arrays.toString(bytes) : value);
    }
}
