package amqd.frameworks;

import amqd.frameworks.Application.Kind;
import amqd.frameworks.Instance.Health;
import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Wait;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.BooleanSupplier;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** Two instances of an application on a destination of their own, and what the broker says of them. Only the first ever fails. */
final class Trial implements AutoCloseable {
    static final Duration CHECK_PERIOD = Duration.ofSeconds(5);
    static final Duration STALLED_AFTER = Duration.ofMinutes(1);

    /** A cell of the table, and what is wrong with it. */
    record Outcome(String text, List<String> faults) {}

    private record Advisory(Instant at, String clientId, String reason, String properties) {
        boolean names(Instance instance) {
            return clientId != null && clientId.startsWith(instance.name);
        }

        @Override
        public String toString() {
            return "%tT %s %s".formatted(at.toEpochMilli(), reason, properties);
        }
    }

    private static final Duration THREE_PERIODS = CHECK_PERIOD.multipliedBy(3);
    /** A stall is found by the first check after it. The further second is for the advisory's way, and the client's. */
    private static final Duration STALL_LIMIT = STALLED_AFTER.plus(CHECK_PERIOD).plusSeconds(1);

    private final Application application;
    private final Instance first;
    private final Instance second;
    private final Client observer;
    private final Traffic traffic;
    private final List<Advisory> reports = new CopyOnWriteArrayList<>();
    private final List<Advisory> recoveries = new CopyOnWriteArrayList<>();
    private final List<String> faults = new CopyOnWriteArrayList<>();

    Trial(Broker broker, Application application, String id) throws Exception {
        this.application = application;
        String name = "app." + id + ".orders";
        ActiveMQDestination destination = application.kind() == Kind.TOPIC ? new ActiveMQTopic(name) : new ActiveMQQueue(name);
        observer = new Client(broker.url(), Session.AUTO_ACKNOWLEDGE);
        collect("SlowConsumer", destination, reports);
        collect("SlowConsumerRecovered", destination, recoveries);
        first = new Instance(broker, destination, 0);
        second = new Instance(broker, destination, 1);
        application.start().start(first);
        application.start().start(second);
        traffic = new Traffic(broker.url(), destination, application.kind() == Kind.GROUPED_QUEUE);
    }

    private void collect(String kind, ActiveMQDestination about, List<Advisory> into) throws JMSException {
        var topic = new ActiveMQTopic(
                String.join(".", "ActiveMQ.Advisory", kind, about.getDestinationTypeAsString(), about.getPhysicalName()));
        observer.session.createConsumer(topic).setMessageListener(message -> {
            try {
                into.add(new Advisory(
                        Instant.now(), message.getStringProperty("clientId"), message.getStringProperty("reason"), figuresOf(message)));
            } catch (JMSException e) {
                faults.add(e.toString());
            }
        });
    }

    private static String figuresOf(Message advisory) throws JMSException {
        var figures = new StringBuilder();
        for (String name : List.of("rate", "held", "backlog", "outcome")) {
            if (advisory.propertyExists(name)) {
                figures.append(' ').append(name).append('=').append(advisory.getObjectProperty(name));
            }
        }
        return figures.toString().strip();
    }

    /** No report may come, and every message must be handled. */
    Outcome healthy(Random random, Duration length) throws Exception {
        traffic.bursty(random, length);
        int owed = traffic.sent() * (application.kind() == Kind.TOPIC ? 2 : 1);
        traffic.steady(0, Wait.PATIENCE, () -> handled() >= owed);
        if (handled() != owed) {
            faults.add("handled %d messages of %d".formatted(handled(), owed));
        }
        reports.forEach(report -> faults.add("blamed in health: " + report));
        return new Outcome("%s in %,d messages".formatted(reports.isEmpty() ? "none" : reports.size(), owed), faults);
    }

    /** Each thread of the first instance falls to 2 messages a second, as a burst comes and heavy traffic follows. */
    Outcome slow(Random random) throws Exception {
        runHealthily(random);
        first.become(Health.SLOW);
        traffic.burst(300);
        return awaitReport(60, application.kind() == Kind.QUEUE_IN_BATCHES ? STALL_LIMIT : THREE_PERIODS);
    }

    /** The first instance hangs, with too little traffic to judge a rate by. */
    Outcome hung(Random random) throws Exception {
        runHealthily(random);
        first.become(application.kind() == Kind.QUEUE_FOR_SESSION_POOL ? Health.ALL_THREADS_HUNG : Health.ONE_THREAD_HUNG);
        traffic.steady(2, Wait.PATIENCE, first.failed::isDone);
        traffic.burst(8);
        return awaitReport(0.1, STALL_LIMIT);
    }

    /** Its length varies, so that failures begin at any point between two checks. */
    private void runHealthily(Random random) throws Exception {
        traffic.burst(100);
        traffic.steady(5, Duration.ofMillis(random.nextInt(10_000, 15_000)), () -> false);
    }

    private Outcome awaitReport(double perSecond, Duration limit) throws Exception {
        BooleanSupplier reported = () -> firstReport().isPresent();
        traffic.steady(perSecond, STALL_LIMIT.plus(THREE_PERIODS), reported);
        traffic.steady(perSecond, THREE_PERIODS, () -> !reported.getAsBoolean());
        recoveries.stream().filter(recovery -> recovery.names(first)).forEach(recovery -> faults.add("said to have recovered: " + recovery));
        reports.stream().filter(report -> !report.names(first)).forEach(report -> faults.add("the healthy instance is blamed: " + report));
        if (!first.failed.isDone() || !reported.getAsBoolean()) {
            faults.add(first.failed.isDone() ? "never reported" : "never given a message to fail at");
            return new Outcome("never", faults);
        }
        Advisory report = firstReport().orElseThrow();
        Duration delay = Duration.between(first.failed.get(), report.at());
        if (delay.isNegative() || delay.compareTo(limit) > 0) {
            faults.add("reported after %s, where the limit is %s: %s".formatted(delay, limit, report));
        }
        return new Outcome("%.0f s, `%s`".formatted(delay.toMillis() / 1000.0, report.reason()), faults);
    }

    private Optional<Advisory> firstReport() {
        return reports.stream().filter(report -> report.names(first)).findFirst();
    }

    private int handled() {
        return first.handled.get() + second.handled.get();
    }

    @Override
    public void close() throws Exception {
        observer.close();
        traffic.close();
        first.close();
        second.close();
    }
}
