package amqd.differential;

import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.ScheduledMessage;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ConsumerControl;
import org.apache.activemq.command.FlushCommand;
import org.apache.activemq.command.MessageDispatch;
import org.apache.activemq.transport.DefaultTransportListener;
import org.apache.activemq.transport.tcp.TcpTransport;
import org.springframework.core.NestedExceptionUtils;

/** A client that uses Classic's own Java library. It records each message when it arrives, and again when it is received. */
final class JmsClient implements Client {
    private static final Map<String, Integer> MODES = Map.of(
            "auto", Session.AUTO_ACKNOWLEDGE,
            "client", Session.CLIENT_ACKNOWLEDGE,
            "individual", ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE,
            "transacted", Session.SESSION_TRANSACTED);

    private final String name;
    private final Recorder recorder;
    private final ActiveMQConnection connection;
    private final Session session;
    private final List<Message> unacknowledged = new ArrayList<>();
    private MessageConsumer consumer;
    private boolean receivesAll;
    private volatile boolean browsing;

    JmsClient(Line connect, Node node, Recorder recorder) throws Exception {
        this.name = connect.subject();
        this.recorder = recorder;
        connection = open(node, connect.get("password", "secret"));
        connection.getRedeliveryPolicy().setMaximumRedeliveries(connect.number("redeliveries", -1));
        connection.getRedeliveryPolicy().setInitialRedeliveryDelay(0);
        connection.getRedeliveryPolicy().setRedeliveryDelay(0);
        connection.addTransportListener(new DefaultTransportListener() {
            @Override
            public void onCommand(Object command) {
                arrived(command);
            }
        });
        logIn();
        int mode = MODES.get(connect.get("ack", "auto"));
        session = connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    /** Opens a connection whose sends wait for their answer, and whose messages are ready as soon as they arrive. */
    static ActiveMQConnection open(Node node, String password) throws JMSException {
        var factory = new ActiveMQConnectionFactory(node.url() + "?useInactivityMonitor=false");
        factory.setWatchTopicAdvisories(false);
        factory.setAlwaysSessionAsync(false);
        factory.setAlwaysSyncSend(true);
        factory.setSendTimeout((int) Player.PATIENCE.toMillis());
        factory.setConnectResponseTimeout((int) Player.PATIENCE.toMillis());
        return (ActiveMQConnection) factory.createConnection("app", password);
    }

    private void logIn() throws Exception {
        var failure = new CompletableFuture<JMSException>();
        connection.setExceptionListener(failure::complete);
        try {
            connection.setClientID(name);
            connection.start();
        } catch (JMSSecurityException refused) {
            JMSException heard = failure.get(Player.PATIENCE.toSeconds(), TimeUnit.SECONDS);
            recorder.add(name + "'s listener hears", NestedExceptionUtils.getMostSpecificCause(heard).getClass().getName());
            drop();
            throw refused;
        }
    }

    private void arrived(Object command) {
        if (command instanceof MessageDispatch dispatch && dispatch.getMessage() != null && !browsing) {
            recorder.message(name + " gets", dispatch.getDestination(), dispatch.getMessage());
        } else if (command instanceof ConsumerControl control && !browsing) {
            recorder.add(name + " is told", control.isClose() ? "close" : "prefetch=" + control.getPrefetch());
        }
    }

    @Override
    public void play(Line step) throws Exception {
        switch (step.verb()) {
            case "send" -> send(step);
            case "jobs" -> manageJobs(step);
            case "subscribe" -> subscribe(step);
            case "receive" -> receive();
            case "commit" -> commit(step.has("order", "reverse"));
            case "rollback" -> rollback();
            case "browse" -> browse(step);
            case "close" -> closeConsumer();
            case "unsubscribe" -> session.unsubscribe(name);
            case "delete" -> delete(step);
            case "disconnect" -> connection.close();
            default -> throw new IllegalArgumentException("there is no such step: " + step);
        }
    }

    static ActiveMQDestination destination(String name) {
        return ActiveMQDestination.createDestination(name, ActiveMQDestination.QUEUE_TYPE);
    }

    private void send(Line step) throws JMSException {
        Message message = session.createTextMessage(step.get("body"));
        message.setJMSCorrelationID(step.get("body"));
        message.setJMSType(step.get("type"));
        if (step.has("n")) {
            message.setIntProperty("n", step.number("n", 0));
        }
        if (step.has("replyTo")) {
            message.setJMSReplyTo(destination(step.get("replyTo")));
        }
        if (step.has("group")) {
            message.setStringProperty("JMSXGroupID", step.get("group"));
            message.setIntProperty("JMSXGroupSeq", step.number("sequence", 0));
        }
        if (step.has("delay")) {
            message.setLongProperty(ScheduledMessage.AMQ_SCHEDULED_DELAY, step.number("delay", 0));
        }
        int mode = step.has("persistent", "false") ? DeliveryMode.NON_PERSISTENT : DeliveryMode.PERSISTENT;
        try (MessageProducer producer = session.createProducer(destination(step.get("to")))) {
            producer.send(message, mode, step.number("priority", 4), step.number("ttl", 0));
        }
    }

    /** The answers go to a queue, which is read at the end like any other. */
    private void manageJobs(Line step) throws JMSException {
        Message request = session.createMessage();
        request.setStringProperty(ScheduledMessage.AMQ_SCHEDULER_ACTION, step.get("action", "BROWSE"));
        request.setJMSReplyTo(destination("jobs"));
        if (step.has("end")) {
            request.setStringProperty(ScheduledMessage.AMQ_SCHEDULER_ACTION_START_TIME, "0");
            request.setStringProperty(ScheduledMessage.AMQ_SCHEDULER_ACTION_END_TIME, step.get("end"));
        }
        try (MessageProducer producer = session.createProducer(session.createTopic(ScheduledMessage.AMQ_SCHEDULER_MANAGEMENT_DESTINATION))) {
            producer.send(request);
        }
    }

    private void subscribe(Line step) throws JMSException {
        if (consumer != null) {
            return;
        }
        var options = new StringJoiner("&", "?", "").setEmptyValue("");
        for (String key : List.of("prefetch", "retroactive", "exclusive", "priority")) {
            if (step.has(key)) {
                options.add("consumer." + key.replace("prefetch", "prefetchSize") + "=" + step.get(key));
            }
        }
        ActiveMQDestination from = destination(step.get("from") + options);
        receivesAll = from.isComposite() || from.isPattern();
        consumer = step.has("durable") && from instanceof Topic topic
                ? session.createDurableSubscriber(topic, name, step.get("selector"), step.has("noLocal"))
                : session.createConsumer(from, step.get("selector"), step.has("noLocal"));
    }

    /** The order among several destinations is not promised, so a consumer of several takes all that it has. */
    private void receive() throws JMSException {
        var bodies = new ArrayList<String>();
        Message message = consumer == null ? null : consumer.receiveNoWait();
        while (message != null) {
            bodies.add(Recorder.body(message));
            unacknowledged.add(message);
            message = receivesAll ? consumer.receiveNoWait() : null;
        }
        Collections.sort(bodies);
        if (session.getAcknowledgeMode() == Session.AUTO_ACKNOWLEDGE) {
            bodies.forEach(body -> recorder.acknowledged(name, body));
            unacknowledged.clear();
        }
        recorder.add(name + " receives", bodies.toString());
    }

    private void commit(boolean reverse) throws JMSException {
        if (reverse) {
            Collections.reverse(unacknowledged);
        }
        try {
            if (session.getTransacted()) {
                session.commit();
            }
            for (Message message : unacknowledged) {
                message.acknowledge();
                recorder.acknowledged(name, Recorder.body(message));
            }
        } finally {
            unacknowledged.clear();
        }
    }

    private void rollback() throws JMSException {
        unacknowledged.clear();
        if (session.getTransacted()) {
            session.rollback();
        } else {
            session.recover();
        }
    }

    private void browse(Line step) throws JMSException {
        if (!(destination(step.get("from")) instanceof Queue queue)) {
            return;
        }
        browsing = true;
        try (Session own = connection.createSession(); QueueBrowser browser = own.createBrowser(queue, step.get("selector"))) {
            for (var all = browser.getEnumeration(); all.hasMoreElements(); ) {
                if (all.nextElement() instanceof org.apache.activemq.command.Message message) {
                    recorder.message(name + " browses", message.getDestination(), message);
                }
            }
        } finally {
            browsing = false;
        }
    }

    private void closeConsumer() throws JMSException {
        if (consumer != null) {
            MessageConsumer closing = consumer;
            consumer = null;
            if (!session.getTransacted()) { // whose commit still covers them
                unacknowledged.clear();
            }
            closing.close();
        }
    }

    private void delete(Line step) throws JMSException {
        connection.destroyDestination(destination(step.get("name")));
    }

    @Override
    public void flush() {
        try {
            connection.syncSendPacket(new FlushCommand(), (int) Player.PATIENCE.toMillis());
        } catch (JMSException e) {
            recorder.replace(name + " is", "disconnected");
        }
    }

    @Override
    public void drop() {
        drop(connection);
    }

    static void drop(ActiveMQConnection connection) {
        try (connection) {
            connection.getTransport().narrow(TcpTransport.class).stop();
        } catch (Exception expected) {
            // The library frees its threads, and then complains of the socket.
        }
    }
}
