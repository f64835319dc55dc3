package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.apache.activemq.command.ActiveMQMessage;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Bodies, headers and properties arrive as they were sent. */
@Tag("core")
class MessageTest extends JmsTest {
    private static final String AWKWARD_TEXT = "nul \0, é, €, 😀";

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void everyKindOfBody(boolean compressed) throws Exception {
        Client ann = connect("jms.useCompression=" + compressed);
        Session session = ann.session;
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeLong(Long.MIN_VALUE);
        MapMessage map = session.createMapMessage();
        map.setChar("char", '€');
        map.setBytes("bytes", new byte[] {1, 2});
        StreamMessage stream = session.createStreamMessage();
        stream.writeFloat(1.5f);
        stream.writeString(AWKWARD_TEXT);
        var queue = queue();
        for (Message message : List.of(session.createTextMessage(AWKWARD_TEXT), bytes, map, stream,
                session.createObjectMessage("serialized"), session.createMessage())) {
            ann.send(queue, message);
        }

        Inbox inbox = connect().consume(queue);
        inbox.expect(AWKWARD_TEXT);
        assertThat(((BytesMessage) inbox.next()).readLong()).isEqualTo(Long.MIN_VALUE);
        map = (MapMessage) inbox.next();
        assertThat(map.getChar("char")).isEqualTo('€');
        assertThat(map.getBytes("bytes")).containsExactly(1, 2);
        stream = (StreamMessage) inbox.next();
        assertThat(stream.readFloat()).isEqualTo(1.5f);
        assertThat(stream.readString()).isEqualTo(AWKWARD_TEXT);
        assertThat(((ObjectMessage) inbox.next()).getObject()).isEqualTo("serialized");
        assertThat(inbox.next()).isExactlyInstanceOf(ActiveMQMessage.class);
    }

    @Test
    void nullAndEmptyTextsStayApart() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, text(null));
        ann.send(queue, text(""));

        assertThat(ann.consume(queue).take(2)).containsExactly(null, "");
    }

    @Test
    void largeBody() throws Exception {
        byte[] body = new byte[3 << 20];
        new Random(1).nextBytes(body);
        var queue = queue();
        Client ann = connect();
        BytesMessage message = ann.session.createBytesMessage();
        message.writeBytes(body);
        ann.send(queue, message);

        var received = (BytesMessage) ann.consume(queue).next();
        byte[] read = new byte[(int) received.getBodyLength()];
        received.readBytes(read);
        assertThat(Arrays.mismatch(read, body)).isEqualTo(-1);
    }

    @Test
    void propertiesKeepTheirTypes() throws Exception {
        Map<String, Object> properties = Map.of("bool", true, "byte", (byte) -1, "short", (short) -2, "int", -3,
                "long", -4L, "float", 0.5f, "double", 0.25, "string", "é, €", "big", "y".repeat(70_000));
        Draft draft = text("m");
        properties.forEach(draft::with);
        var queue = queue();
        connect().send(queue, draft);

        Message received = connect().consume(queue).next();
        for (var property : properties.entrySet()) {
            assertThat(received.getObjectProperty(property.getKey())).isEqualTo(property.getValue());
        }
    }

    @Test
    void headers() throws Exception {
        var queue = queue();
        var replyTo = topic();
        Message sent = connect().send(queue,
                text("m").priority(7).ttl(3_600_000).correlationId("c-1").replyTo(replyTo).with("JMSType", "order"));

        ActiveMQMessage received = connect().consume(queue).next();
        assertThat(received.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(received.getJMSTimestamp()).isEqualTo(sent.getJMSTimestamp());
        assertThat(received.getJMSExpiration()).isEqualTo(sent.getJMSExpiration());
        assertThat(received.getJMSDestination()).isEqualTo(queue);
        assertThat(received.getJMSReplyTo()).isEqualTo(replyTo);
        assertThat(received.getJMSCorrelationID()).isEqualTo("c-1");
        assertThat(received.getJMSType()).isEqualTo("order");
        assertThat(received.getJMSPriority()).isEqualTo(7);
        assertThat(received.getJMSDeliveryMode()).isEqualTo(DeliveryMode.PERSISTENT);
        assertThat(received.getJMSRedelivered()).isFalse();
        assertThat(received.getOriginalDestination()).isNull();
        assertThat(received.getBrokerInTime()).isBetween(sent.getJMSTimestamp(), received.getBrokerOutTime());
    }
}
