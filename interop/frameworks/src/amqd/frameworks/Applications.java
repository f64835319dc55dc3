package amqd.frameworks;

import static amqd.frameworks.Application.Kind.GROUPED_QUEUE;
import static amqd.frameworks.Application.Kind.QUEUE;
import static amqd.frameworks.Application.Kind.QUEUE_FOR_SESSION_POOL;
import static amqd.frameworks.Application.Kind.QUEUE_IN_BATCHES;
import static amqd.frameworks.Application.Kind.TOPIC;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.springframework.jms.listener.DefaultMessageListenerContainer.CACHE_CONNECTION;
import static org.springframework.jms.listener.DefaultMessageListenerContainer.CACHE_CONSUMER;
import static org.springframework.jms.listener.DefaultMessageListenerContainer.CACHE_NONE;
import static org.springframework.jms.listener.DefaultMessageListenerContainer.CACHE_SESSION;

import amqd.interop.harness.Client;
import amqd.interop.harness.Product;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageListener;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import jakarta.transaction.TransactionManager;
import java.net.SocketTimeoutException;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.ra.ActiveMQActivationSpec;
import org.apache.activemq.transport.stomp.StompConnection;
import org.apache.activemq.transport.stomp.StompFrame;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.activemq.ActiveMQComponent;
import org.apache.camel.impl.DefaultCamelContext;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;
import org.springframework.jms.connection.JmsTransactionManager;
import org.springframework.jms.connection.SingleConnectionFactory;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.transaction.jta.JtaTransactionManager;

/** The rows of the table in docs/slow-consumer-clients.md. What a row does not set has its library's default, the prefetch above all. */
final class Applications {
    private static final Narayana NARAYANA = new Narayana(Product.INTEROP_DIR.resolve("target/narayana"));
    private static final Duration RECEIVE_TIMEOUT = Duration.ofSeconds(1);

    static final List<Application> ALL = List.of(
            new Application("Listener", QUEUE, app -> listen(app, app.destination, null)),
            new Application("Listener with `optimizeAcknowledge`", QUEUE,
                    app -> listen(app, app.destination, null, "jms.optimizeAcknowledge=true")),
            new Application("`receive` in transactions, prefetch 0", QUEUE,
                    app -> batches(app, SESSION_TRANSACTED, 1, "jms.prefetchPolicy.all=0")),
            new Application("`CLIENT_ACKNOWLEDGE` after 20 messages", QUEUE_IN_BATCHES, app -> batches(app, CLIENT_ACKNOWLEDGE, 20)),
            new Application("Transactions of 100 messages", QUEUE_IN_BATCHES, app -> batches(app, SESSION_TRANSACTED, 100)),
            new Application("Transactions of 30 seconds", QUEUE_IN_BATCHES, app -> timedBatches(app, Duration.ofSeconds(30))),
            new Application("Spring, 1 to 4 threads, no transactions", QUEUE,
                    app -> spring(app, app.factory(), container -> container.setConcurrency("1-4"))),
            new Application("Spring, `CACHE_CONSUMER`", QUEUE, app -> springCaching(app, CACHE_CONSUMER)),
            new Application("Spring, `CACHE_SESSION`", QUEUE, app -> springCaching(app, CACHE_SESSION)),
            new Application("Spring, `CACHE_CONNECTION`", QUEUE, app -> springCaching(app, CACHE_CONNECTION)),
            new Application("Spring, `CACHE_NONE`", QUEUE, app -> springCaching(app, CACHE_NONE)),
            new Application("Spring, `JmsTransactionManager`, one connection", QUEUE, app -> springManaged(app, single(app))),
            new Application("Spring, `JmsTransactionManager`, pool of 4", QUEUE, app -> springManaged(app, pool(app))),
            new Application("Spring, Narayana, XA pool", QUEUE, Applications::springXa),
            new Application("Camel", QUEUE, app -> camel(app, app.factory(), "concurrentConsumers=2")),
            new Application("Camel, transacted, pool of 4", QUEUE, app -> camel(app, pool(app), "concurrentConsumers=2&transacted=true")),
            new Application("`activemq-ra`, 3 sessions", QUEUE_FOR_SESSION_POOL, app -> bean(app, null)),
            new Application("`activemq-ra`, 3 sessions, XA", QUEUE_FOR_SESSION_POOL, app -> bean(app, NARAYANA.manager)),
            new Application("Message groups", GROUPED_QUEUE, app -> listen(app, app.destination, null)),
            new Application("Selectors, one matching 1 in 50", QUEUE,
                    app -> listen(app, app.destination, app.index == 0 ? "number % 50 <> 0" : "number % 50 = 0")),
            new Application("Exclusive consumer and its standby", QUEUE,
                    app -> listen(app, new ActiveMQQueue(app.destination.getPhysicalName() + "?consumer.exclusive=true"), null)),
            new Application("Topic subscriber", TOPIC, app -> listen(app, app.destination, null)),
            new Application("Wildcard subscriber", TOPIC,
                    app -> listen(app, new ActiveMQTopic(app.destination.getPhysicalName().replace(".orders", ".*")), null)),
            new Application("Durable subscriber", TOPIC, Applications::durable),
            new Application("Durable subscriber, Spring, `JmsTransactionManager`", TOPIC, Applications::springDurable),
            new Application("STOMP, `client-individual`, queue", QUEUE, app -> stomp(app, "client-individual")),
            new Application("STOMP, `client`, topic", TOPIC, app -> stomp(app, "client")));

    private Applications() {}

    private static Session session(Instance app, int mode, String... options) throws JMSException {
        return app.closing(new Client(app.url(options), mode)).session;
    }

    private static void listen(Instance app, Destination from, String selector, String... options) throws JMSException {
        session(app, AUTO_ACKNOWLEDGE, options).createConsumer(from, selector).setMessageListener(message -> app.handle());
    }

    private static void durable(Instance app) throws JMSException {
        session(app, AUTO_ACKNOWLEDGE, "jms.clientID=" + app.name)
                .createDurableSubscriber((Topic) app.destination, "orders")
                .setMessageListener(message -> app.handle());
    }

    /** Ends a batch when it is full, or when no message has come for a second. */
    private static void batches(Instance app, int mode, int size, String... options) throws JMSException {
        Session session = session(app, mode, options);
        MessageConsumer consumer = session.createConsumer(app.destination);
        app.repeat(() -> {
            Message last = null;
            for (int i = 0; i < size; i++) {
                Message message = consumer.receive(RECEIVE_TIMEOUT.toMillis());
                if (message == null) {
                    break;
                }
                app.handle();
                last = message;
            }
            if (last != null && session.getTransacted()) {
                session.commit();
            } else if (last != null) {
                last.acknowledge();
            }
        });
    }

    /** Commits by the clock, as a job that writes a file for each half minute does. */
    private static void timedBatches(Instance app, Duration length) throws JMSException {
        Session session = session(app, SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(app.destination);
        app.repeat(() -> {
            for (Instant end = Instant.now().plus(length); Instant.now().isBefore(end) && app.isOpen(); ) {
                if (consumer.receive(RECEIVE_TIMEOUT.toMillis()) != null) {
                    app.handle();
                }
            }
            session.commit();
        });
    }

    private static SingleConnectionFactory single(Instance app) {
        var single = new SingleConnectionFactory(app.factory());
        app.closing(single::destroy);
        return single;
    }

    private static ConnectionFactory pool(Instance app) {
        var pool = new JmsPoolConnectionFactory();
        pool.setConnectionFactory(app.factory());
        pool.setMaxConnections(4);
        app.closing(pool::stop);
        return pool;
    }

    private static void spring(Instance app, ConnectionFactory factory, Consumer<DefaultMessageListenerContainer> settings) {
        var container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestination(app.destination);
        container.setMessageListener((MessageListener) message -> app.handle());
        container.setConcurrency("2-2");
        settings.accept(container);
        container.afterPropertiesSet();
        container.start();
        app.closing(container::shutdown);
    }

    private static void springCaching(Instance app, int cacheLevel) {
        spring(app, app.factory(), container -> {
            container.setSessionTransacted(true);
            container.setCacheLevel(cacheLevel);
        });
    }

    private static void springManaged(Instance app, ConnectionFactory factory) {
        spring(app, factory, container -> container.setTransactionManager(new JmsTransactionManager(factory)));
    }

    private static void springXa(Instance app) {
        var pool = NARAYANA.pool(app.url());
        app.closing(pool::stop);
        spring(app, pool, container -> container.setTransactionManager(new JtaTransactionManager(NARAYANA.manager)));
    }

    private static void springDurable(Instance app) throws JMSException {
        SingleConnectionFactory factory = single(app);
        factory.setClientId(app.name);
        try (Session session = factory.createConnection().createSession()) { // the container subscribes in the background
            session.createDurableSubscriber((Topic) app.destination, "orders");
        }
        spring(app, factory, container -> {
            container.setTransactionManager(new JmsTransactionManager(factory));
            container.setDurableSubscriptionName("orders");
            container.setConcurrency("1");
        });
    }

    private static void camel(Instance app, ConnectionFactory factory, String options) throws Exception {
        var camel = app.closing(new DefaultCamelContext());
        var activemq = new ActiveMQComponent();
        activemq.setConnectionFactory(factory);
        camel.addComponent("activemq", activemq);
        RouteBuilder.addRoutes(camel, route ->
                route.from("activemq:queue:" + app.destination.getPhysicalName() + "?" + options).process(exchange -> app.handle()));
        camel.start();
    }

    private static void bean(Instance app, TransactionManager manager) throws Exception {
        var spec = new ActiveMQActivationSpec();
        spec.setDestination(app.destination.getPhysicalName());
        spec.setDestinationType("jakarta.jms.Queue");
        spec.setMaxSessions("3");
        app.closing(new Container(app.url())).deploy(spec, manager, message -> app.handle());
    }

    private static void stomp(Instance app, String ack) throws Exception {
        var stomp = new StompConnection();
        stomp.open("127.0.0.1", app.broker.port("stomp"));
        app.closing(stomp::close);
        stomp.connect("", "", app.name);
        String destination = (app.destination.isQueue() ? "/queue/" : "/topic/") + app.destination.getPhysicalName();
        stomp.subscribe(destination, ack, new HashMap<>(Map.of("receipt", "subscribed")));
        stomp.receive();
        app.repeat(() -> {
            StompFrame message;
            try {
                message = stomp.receive(RECEIVE_TIMEOUT.toMillis());
            } catch (SocketTimeoutException none) {
                return;
            }
            app.handle();
            stomp.ack(message);
        });
    }
}
