package amqd.interop.harness;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.SessionId;
import org.apache.activemq.command.SessionInfo;
import org.apache.activemq.util.IntrospectionSupport;

/** One started connection with one session. Like a session, it is for one thread at a time. */
public final class Client implements AutoCloseable {
    /** A session mode beside those of JMS: the session takes part in XA transactions. */
    public static final int XA = -1;

    /** ActiveMQ's own mode, which older clients have no constant for. */
    public static final int INDIVIDUAL_ACKNOWLEDGE = 4;

    public final ActiveMQConnection connection;
    public final Session session;
    private final MessageProducer producer;
    private final BlockingQueue<JMSException> failures = new LinkedBlockingQueue<>();

    /** Each option is one of the client's URL options, such as {@code jms.clientID=ann}. */
    public Client(String url, int mode, String... options) throws JMSException {
        String full = options.length == 0 ? url : url + (url.contains("?") ? "&" : "?") + String.join("&", options);
        var factory = mode == XA ? new ActiveMQXAConnectionFactory(full) : new ActiveMQConnectionFactory(full);
        factory.getRedeliveryPolicy().setInitialRedeliveryDelay(0);
        IntrospectionSupport.setProperty(factory.getRedeliveryPolicy(), "redeliveryDelay", "0"); // not in old clients
        connection = (ActiveMQConnection) factory.createConnection();
        try {
            connection.setExceptionListener(failures::add);
            connection.start();
            boolean transacted = mode == XA || mode == Session.SESSION_TRANSACTED;
            session = connection.createSession(transacted, transacted ? Session.SESSION_TRANSACTED : mode);
            producer = session.createProducer(null);
        } catch (JMSException e) {
            close();
            throw e;
        }
    }

    /** A {@code failover:} URL that reconnects promptly and for ever. */
    public static String failover(String... urls) {
        return "failover:(" + String.join(",", urls) + ")?initialReconnectDelay=50&maxReconnectDelay=200";
    }

    public void send(Destination destination, String... texts) throws JMSException {
        send(destination, List.of(texts));
    }

    public void send(Destination destination, List<String> texts) throws JMSException {
        for (String text : texts) {
            send(destination, Draft.text(text));
        }
    }

    /** Returns the message as sent, with its id and times. */
    public Message send(Destination destination, Draft draft) throws JMSException {
        return draft.send(session, producer, destination);
    }

    public void send(Destination destination, Message message) throws JMSException {
        producer.send(destination, message);
    }

    public Inbox consume(Destination destination) throws JMSException {
        return consume(destination, null);
    }

    public Inbox consume(Destination destination, String selector) throws JMSException {
        return new Inbox(this, session.createConsumer(destination, selector));
    }

    /** Opens a durable subscription. */
    public Inbox subscribe(Topic topic, String name) throws JMSException {
        return subscribe(topic, name, null, false);
    }

    public Inbox subscribe(Topic topic, String name, String selector, boolean noLocal) throws JMSException {
        return new Inbox(this, session.createDurableSubscriber(topic, name, selector, noLocal));
    }

    public List<Message> browseMessages(Queue queue, String selector) throws JMSException {
        QueueBrowser browser = session.createBrowser(queue, selector);
        try {
            var messages = new ArrayList<Message>();
            for (Enumeration<?> all = browser.getEnumeration(); all.hasMoreElements(); ) {
                // An old client can promise an element just before it learns that the browse has ended.
                if (all.nextElement() instanceof Message message) {
                    messages.add(message);
                }
            }
            return messages;
        } finally {
            browser.close();
        }
    }

    public List<String> browse(Queue queue, String selector) throws JMSException {
        return browseMessages(queue, selector).stream().map(Inbox::textOf).toList();
    }

    public List<String> browse(Queue queue) throws JMSException {
        return browse(queue, null);
    }

    /** Waits until the queue holds exactly these texts, in flight or not. */
    public void expectQueued(Queue queue, String... texts) {
        Wait.eventually(() -> assertThat(browse(queue)).as("%s", queue).containsExactly(texts));
    }

    /** Returns once the broker has read all that this connection sent, including what needs no reply. */
    public void sync() throws JMSException {
        var probe = new SessionInfo(new SessionId(connection.getConnectionInfo().getConnectionId(), Integer.MAX_VALUE));
        connection.syncSendPacket(probe);
        connection.asyncSendPacket(probe.createRemoveCommand());
    }

    /** Waits until the client has heard of a temporary destination, before which it refuses to send there. */
    public Client awaitNewsOf(Destination temporary) {
        Wait.eventually(() -> assertThat(connection.isDeleted((ActiveMQDestination) temporary)).as("unknown").isFalse());
        return this;
    }

    public XAResource xa() {
        return ((ActiveMQSession) session).getTransactionContext();
    }

    public String connectionId() throws JMSException {
        return connection.getConnectionInfo().getConnectionId().toString();
    }

    /** Waits for the next call of the connection's ExceptionListener. */
    public JMSException nextFailure() throws InterruptedException {
        JMSException failure = failures.poll(Wait.PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
        assertThat(failure).as("a call of the ExceptionListener").isNotNull();
        return failure;
    }

    public List<JMSException> failures() {
        return List.copyOf(failures);
    }

    @Override
    public void close() {
        try {
            connection.close();
        } catch (JMSException expected) {
            // Many tests break their connection on purpose, and closing a broken one throws.
        }
    }
}
