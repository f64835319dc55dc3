package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.Wait;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSException;
import java.net.InetAddress;
import java.net.Socket;
import java.net.SocketException;
import java.util.HexFormat;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQTextMessage;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.ExceptionResponse;
import org.apache.activemq.util.ByteSequence;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Bad input costs its sender a reply or a connection, and nobody else anything. */
class BadInputTest extends JmsTest {
    @Test
    @Tag("core")
    void badSelectorIsRefusedByTheBrokerToo() throws Exception {
        Client ann = connect();
        ConsumerInfo consumer = Commands.consumer(ann, queue());
        consumer.setSelector("colour == 'red'");

        assertThatThrownBy(() -> ann.connection.syncSendPacket(consumer))
                .isInstanceOf(InvalidSelectorException.class)
                .hasMessageContaining("colour == 'red'");
        ann.sync();
    }

    @Test
    void unreadablePropertiesAreRefusedAtTheSend() throws Exception {
        var queue = queue();
        Client ann = connect();
        ActiveMQTextMessage message = Commands.message(ann, queue, "m");
        message.setMarshalledProperties(new ByteSequence(new byte[] {0, 0, 0, 1, 0, 1, 'k', 99}));

        assertThatThrownBy(() -> ann.connection.syncSendPacket(message))
                .isInstanceOf(JMSException.class);
        ann.expectQueued(queue);
    }

    @Test
    void oversizedMessageCostsOnlyItsConnection() throws Exception {
        var queue = queue();
        Inbox bystander = connect().consume(queue);
        // Newer clients would refuse the frame themselves.
        Client ann = clientIsAtLeast("5.17") ? connect("wireFormat.maxFrameSizeEnabled=false") : connect();

        assertThatThrownBy(() -> ann.send(queue, "x".repeat(11 << 20))).isInstanceOf(JMSException.class);
        connect().send(queue, "small");
        bystander.expectOnly("small");
    }

    @ParameterizedTest
    @CsvSource({"7fffffff01, a huge length", "0000000563ffffffff, an unknown type",
            "0000000e014e6f744d512121210000000c00, a wrong magic", "474554202f20485454502f312e310d0a0d0a, an HTTP request"})
    void malformedFrameCostsOnlyItsConnection(String hex, String fault) throws Exception {
        Client bystander = connect();
        try (var socket = new Socket(InetAddress.getLoopbackAddress(), broker.port("openwire"))) {
            socket.getOutputStream().write(HexFormat.of().parseHex(hex));
            socket.setSoTimeout((int) Wait.PATIENCE.toMillis());

            Throwable end = catchThrowable(socket.getInputStream()::readAllBytes);
            assertThat(end == null || end instanceof SocketException).as("closed after %s, but %s", fault, end).isTrue();
        }
        bystander.sync();
    }

    @Test
    void truncatedFrameCostsOnlyItsConnection() throws Exception {
        Client bystander = connect();
        try (var socket = new Socket(InetAddress.getLoopbackAddress(), broker.port("openwire"))) {
            socket.getOutputStream().write(new byte[] {0, 0, 1, 0, 1, 'A', 'c', 't'});
        }

        var queue = queue();
        bystander.send(queue, "m");
        connect().consume(queue).expect("m");
    }

    @Test
    @Differs("Classic passes a nested command on to consumers")
    void exceptionInsideAMessageIsNotRelayed() throws Exception {
        var queue = queue();
        Client ann = connect();
        ActiveMQTextMessage message = Commands.message(ann, queue, "m");
        message.setDataStructure(new ExceptionResponse(new IllegalStateException("chosen by the sender")));
        ann.connection.syncSendPacket(message);

        assertThat(connect().consume(queue).expect("m").getDataStructure()).isNull();
    }

    @Test
    @Differs("Classic accepts 200 levels of nesting")
    void deeplyNestedFrameCostsOnlyItsConnection() throws Exception {
        var queue = queue();
        Inbox bystander = connect().consume(queue);
        Client ann = connect();
        ActiveMQTextMessage outermost = Commands.message(ann, queue, "nested");
        ActiveMQMessage inner = outermost;
        for (int depth = 0; depth < 200; depth++) {
            var next = new ActiveMQMessage();
            inner.setDataStructure(next);
            inner = next;
        }

        assertThatThrownBy(() -> ann.connection.syncSendPacket(outermost)).isInstanceOf(JMSException.class);
        connect().send(queue, "flat");
        bystander.expectOnly("flat");
    }
}
