package amqd.bench;

import static jakarta.jms.DeliveryMode.NON_PERSISTENT;
import static jakarta.jms.DeliveryMode.PERSISTENT;

import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** The workloads that move messages. */
final class Flows {
    private static final int BATCH = 100;

    private interface Listener {
        void receive(Message message) throws JMSException;
    }

    private Flows() {}

    static void queue(Run run, int deliveryMode) throws Exception {
        Flow flow = new Flow(run);
        Queue queue = new ActiveMQQueue(run.job.destination());
        addConsumers(run, flow, queue);
        addProducers(run, flow, queue, deliveryMode);
        flow.play();
    }

    static void fanOut(Run run) throws Exception {
        Flow flow = new Flow(run);
        Topic topic = new ActiveMQTopic(run.job.destination());
        for (int i = 0; i < run.job.consumers(); i++) {
            listen(run.connect().createConsumer(topic), flow.addRecipient().receiver()::receive);
        }
        addProducers(run, flow, topic, NON_PERSISTENT);
        flow.play();
    }

    static void durable(Run run) throws Exception {
        Flow flow = new Flow(run);
        Topic topic = new ActiveMQTopic(run.job.destination());
        Map<Session, MessageConsumer> subscribers = new LinkedHashMap<>();
        for (int i = 0; i < run.job.consumers(); i++) {
            ActiveMQConnectionFactory factory = run.factory();
            factory.setClientID(run.job.destination() + "." + i);
            Session session = run.connect(factory, Session.AUTO_ACKNOWLEDGE);
            MessageConsumer subscriber = session.createDurableSubscriber(topic, "bench");
            listen(subscriber, flow.addRecipient().receiver()::receive);
            subscribers.put(session, subscriber);
        }
        addProducers(run, flow, topic, PERSISTENT);
        flow.play();
        for (var subscriber : subscribers.entrySet()) {
            subscriber.getValue().close();
            subscriber.getKey().unsubscribe("bench");
        }
    }

    static void virtualTopic(Run run) throws Exception {
        Flow flow = new Flow(run);
        String topic = "VirtualTopic." + run.job.destination();
        for (int i = 0; i < run.job.consumers(); i++) {
            Queue queue = new ActiveMQQueue("Consumer." + i + "." + topic);
            listen(run.connect().createConsumer(queue), flow.addRecipient().receiver()::receive);
        }
        addProducers(run, flow, new ActiveMQTopic(topic), PERSISTENT);
        flow.play();
    }

    static void oneAtATime(Run run) throws Exception {
        Flow flow = new Flow(run);
        Queue queue = new ActiveMQQueue(run.job.destination());
        MessageConsumer consumer = run.connect().createConsumer(queue);
        Flow.Receiver receiver = flow.addRecipient().receiver();
        Session session = run.connect();
        MessageProducer producer = producer(session, queue, NON_PERSISTENT);
        Flow.Sender sender = flow.sender(0);
        run.repeat(() -> {
            producer.send(sender.next(session));
            awaitMessage(consumer, receiver);
        });
        flow.play();
    }

    /** There is one consumer, so that it is never left with part of a batch. */
    static void transacted(Run run) throws Exception {
        Flow flow = new Flow(run);
        Queue queue = new ActiveMQQueue(run.job.destination());
        Session receiving = run.connect(run.factory(), Session.SESSION_TRANSACTED);
        Flow.Receiver receiver = flow.addRecipient().receiver();
        AtomicLong received = new AtomicLong();
        listen(receiving.createConsumer(queue), message -> {
            // The commit comes first, since the run may end as soon as its last message is counted.
            if (received.incrementAndGet() % BATCH == 0) {
                receiving.commit();
            }
            receiver.receive(message);
        });
        Session sending = run.connect(run.factory(), Session.SESSION_TRANSACTED);
        MessageProducer producer = producer(sending, queue, PERSISTENT);
        Flow.Sender sender = flow.sender(0);
        flow.produce(() -> {
            for (int i = 0; i < BATCH; i++) {
                producer.send(sender.next(sending));
            }
            sending.commit();
        });
        flow.play();
    }

    /** A reply has its request's body, so the account of replies covers both. */
    static void requestAndReply(Run run) throws Exception {
        Flow flow = new Flow(run);
        Queue requests = new ActiveMQQueue(run.job.destination());
        for (int i = 0; i < run.job.consumers(); i++) {
            addResponder(run, requests);
        }
        Flow.Recipient requesters = flow.addRecipient();
        for (int i = 0; i < run.job.connections(); i++) {
            Session session = run.connect();
            Queue replies = session.createTemporaryQueue();
            MessageConsumer consumer = session.createConsumer(replies);
            MessageProducer producer = producer(session, requests, NON_PERSISTENT);
            Flow.Sender sender = flow.sender(i);
            Flow.Receiver receiver = requesters.receiver();
            run.repeat(() -> {
                Message request = sender.next(session);
                request.setJMSReplyTo(replies);
                producer.send(request);
                awaitMessage(consumer, receiver);
            });
        }
        flow.play();
    }

    private static void addResponder(Run run, Queue requests) throws JMSException {
        ActiveMQConnectionFactory factory = run.factory();
        // Or it would refuse to reply to a queue whose advisory has not come, and Artemis by default sends none.
        factory.setWatchTopicAdvisories(false);
        Session session = run.connect(factory, Session.AUTO_ACKNOWLEDGE);
        MessageProducer producer = producer(session, null, NON_PERSISTENT);
        byte[] body = new byte[run.job.size()];
        listen(session.createConsumer(requests), request -> {
            BytesMessage reply = session.createBytesMessage();
            reply.writeBytes(body, 0, ((BytesMessage) request).readBytes(body));
            reply.setJMSCorrelationID(request.getJMSMessageID());
            producer.send(request.getJMSReplyTo(), reply);
        });
    }

    /** Each send is made as Spring's JmsTemplate makes it without a pool. */
    static void unpooled(Run run) throws Exception {
        Flow flow = new Flow(run);
        Queue queue = new ActiveMQQueue(run.job.destination());
        addConsumers(run, flow, queue);
        ActiveMQConnectionFactory factory = run.factory();
        for (int i = 0; i < run.job.connections(); i++) {
            Flow.Sender sender = flow.sender(i);
            flow.produce(() -> {
                try (Connection connection = factory.createConnection();
                        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
                        MessageProducer producer = producer(session, queue, PERSISTENT)) {
                    producer.send(sender.next(session));
                }
            });
        }
        flow.play();
    }

    private static void addConsumers(Run run, Flow flow, Queue queue) throws JMSException {
        Flow.Recipient recipient = flow.addRecipient();
        for (int i = 0; i < run.job.consumers(); i++) {
            listen(run.connect().createConsumer(queue), recipient.receiver()::receive);
        }
    }

    private static void addProducers(Run run, Flow flow, Destination destination, int deliveryMode) throws JMSException {
        for (int i = 0; i < run.job.connections(); i++) {
            Session session = run.connect();
            MessageProducer producer = producer(session, destination, deliveryMode);
            Flow.Sender sender = flow.sender(i);
            flow.produce(() -> producer.send(sender.next(session)));
        }
    }

    private static MessageProducer producer(Session session, Destination destination, int deliveryMode) throws JMSException {
        MessageProducer producer = session.createProducer(destination);
        producer.setDeliveryMode(deliveryMode);
        return producer;
    }

    /** The client would catch a listener's exception, and have the message redelivered. Here it ends the run. */
    private static void listen(MessageConsumer consumer, Listener listener) throws JMSException {
        consumer.setMessageListener(message -> {
            try {
                listener.receive(message);
            } catch (JMSException | RuntimeException e) {
                Load.fail(e);
            }
        });
    }

    /** A message that never comes is counted as lost at the end. */
    private static void awaitMessage(MessageConsumer consumer, Flow.Receiver receiver) throws JMSException {
        Message message = consumer.receive(Flow.PATIENCE_MILLIS);
        if (message != null) {
            receiver.receive(message);
        }
    }
}
