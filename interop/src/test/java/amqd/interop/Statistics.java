package amqd.interop;

import static amqd.interop.harness.Draft.text;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import java.util.ArrayList;
import java.util.List;
import org.apache.activemq.command.ActiveMQQueue;

/** Requests to the statistics plugin. */
final class Statistics {
    static final String DESTINATION = "ActiveMQ.Statistics.Destination.";

    private Statistics() {}

    static MapMessage broker(Client client) throws JMSException {
        return all(client, new ActiveMQQueue("ActiveMQ.Statistics.Broker")).get(0);
    }

    static List<MapMessage> all(Client client, Destination request) throws JMSException {
        return all(client, request, text(""));
    }

    static List<MapMessage> all(Client client, Destination request, Draft draft) throws JMSException {
        Destination replyTo = client.session.createTemporaryQueue();
        Inbox inbox = client.consume(replyTo);
        client.send(request, draft.replyTo(replyTo));
        client.awaitNewsOf(replyTo).send(replyTo, text("end").nonPersistent());
        var replies = new ArrayList<MapMessage>();
        while (inbox.next() instanceof MapMessage reply) {
            replies.add(reply);
        }
        inbox.close();
        return replies;
    }
}
