package amqd.interop;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import org.apache.activemq.command.ActiveMQMessage;

/** A consumer that gives up on each message at its first rollback. */
record Poison(Client client, Inbox inbox) {
    static final String NO_RETRIES = "jms.redeliveryPolicy.maximumRedeliveries=0";

    /** The client must be transacted, and have the option {@link #NO_RETRIES}. */
    static Poison on(Client client, Destination source) throws JMSException {
        return new Poison(client, client.consume(source));
    }

    ActiveMQMessage reject(String text) throws JMSException {
        ActiveMQMessage message = inbox.expect(text);
        client.session.rollback();
        client.sync();
        return message;
    }
}
