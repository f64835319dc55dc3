package amqd.interop;

import amqd.interop.harness.Client;
import jakarta.jms.JMSException;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQTextMessage;
import org.apache.activemq.command.ConsumerId;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.command.ProducerId;
import org.apache.activemq.command.ProducerInfo;
import org.apache.activemq.command.SessionId;

/** OpenWire commands built by hand, to reach checks that the client would otherwise make itself. */
final class Commands {
    private static final AtomicLong ids = new AtomicLong(1_000_000);

    private Commands() {}

    static ConsumerInfo consumer(Client client, ActiveMQDestination destination) throws JMSException {
        var info = new ConsumerInfo(new ConsumerId(sessionOf(client), ids.incrementAndGet()));
        info.setDestination(destination);
        info.setPrefetchSize(1);
        return info;
    }

    /** A persistent text message from a producer that the broker has been told of. */
    static ActiveMQTextMessage message(Client client, ActiveMQDestination destination, String text) throws JMSException {
        var producer = new ProducerInfo(new ProducerId(sessionOf(client), ids.incrementAndGet()));
        client.connection.syncSendPacket(producer);
        var message = new ActiveMQTextMessage();
        message.setProducerId(producer.getProducerId());
        message.setMessageId(new MessageId(producer.getProducerId(), 1));
        message.setDestination(destination);
        message.setPersistent(true);
        message.setText(text);
        return message;
    }

    private static SessionId sessionOf(Client client) throws JMSException {
        return new SessionId(client.connection.getConnectionInfo().getConnectionId(), 1);
    }
}
