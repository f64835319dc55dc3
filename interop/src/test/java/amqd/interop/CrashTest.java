package amqd.interop;

import static amqd.interop.harness.Inbox.textOf;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Kills the broker again and again under failover: clients, and accounts for every message. `make crash` runs it at length. */
@OwnBroker("plain")
@NeedsClient(since = "5.10", because = "it hides repeated messages, and repeats a commit whose outcome it does not know")
@Differs("after a crash Classic repeats messages without flagging them")
class CrashTest extends JmsTest {
    private static final int ROUNDS = Integer.getInteger("interop.rounds", 3);
    static final int BATCH = 5;

    /** Keeps producers from burying their consumers, so that kills meet both at work. */
    static final int MAX_LEAD = 500;

    final List<Future<?>> producers = new ArrayList<>();
    final List<Future<?>> consumers = new ArrayList<>();
    final Map<Ledger, ActiveMQDestination> flows = new HashMap<>();
    volatile boolean producing = true;
    volatile boolean consuming = true;

    @Test
    @Timeout(value = 12, unit = TimeUnit.HOURS) // each wait inside has its own limit
    void noMessageIsLostOrSilentlyRepeated() throws Exception {
        startFlow("queue, auto-acknowledged", queue(), Session.AUTO_ACKNOWLEDGE);
        startFlow("queue, transacted", queue(), Session.SESSION_TRANSACTED);
        startFlow("durable subscription, client-acknowledged", topic(), Session.CLIENT_ACKNOWLEDGE);
        startFlow("durable subscription, transacted", topic(), Session.SESSION_TRANSACTED);

        var random = new Random(ROUNDS);
        for (int round = 0; round < ROUNDS; round++) {
            awaitProgress(1 + random.nextInt(50));
            broker.crashAndRestart();
        }
        awaitProgress(1);
        drain();

        for (Ledger ledger : flows.keySet()) {
            System.out.println(ROUNDS + " kills; " + ledger);
            assertThat(ledger.faults()).as("%s", ledger).isEmpty();
        }
    }

    void startFlow(String name, ActiveMQDestination destination, int mode) throws Exception {
        var ledger = new Ledger(name);
        flows.put(ledger, destination);
        Client consumer = connectTo(broker.failoverUrl(), mode, "jms.clientID=" + unique(),
                "jms.checkForDuplicates=false", "jms.redeliveryPolicy.maximumRedeliveries=-1");
        Inbox inbox = destination instanceof ActiveMQTopic topic
                ? consumer.subscribe(topic, "sub")
                : consumer.consume(destination);
        Client producer = connectTo(broker.failoverUrl(), mode);
        consumers.add(inBackground(() -> consume(consumer.session, inbox, ledger)));
        producers.add(inBackground(() -> produce(producer, destination, ledger)));
    }

    private Void produce(Client client, Destination destination, Ledger ledger) throws Exception {
        boolean transacted = client.session.getTransacted();
        for (int number = 0; producing; number++) {
            while (producing && ledger.lead() > MAX_LEAD) {
                letPass(5);
            }
            String prefix = number + ".";
            List<String> ids = numbers(transacted ? BATCH : 1).stream().map(prefix::concat).toList();
            client.send(destination, ids);
            if (transacted && number % 10 == 9) {
                client.session.rollback();
            } else if (!transacted || commits(client.session)) {
                ledger.confirmed(ids);
            } else {
                ledger.inDoubt(ids);
            }
        }
        return null;
    }

    private Void consume(Session session, Inbox inbox, Ledger ledger) throws JMSException {
        while (consuming) {
            var ids = new ArrayList<String>();
            Message last = null;
            for (Message message; ids.size() < BATCH && (message = inbox.consumer.receive(100)) != null; last = message) {
                ids.add(textOf(message));
                ledger.delivered(textOf(message), message.getJMSRedelivered());
            }
            if (last == null) {
                continue;
            }
            if (!session.getTransacted()) {
                last.acknowledge();
            } else if (commits(session)) {
                ledger.committedAsConsumed(ids);
            }
        }
        return null;
    }

    /** After a reconnect the client reports a rollback, whatever became of the commit. */
    private static boolean commits(Session session) throws JMSException {
        try {
            session.commit();
            return true;
        } catch (TransactionRolledBackException inDoubt) {
            return false;
        }
    }

    private void awaitProgress(int messages) throws Exception {
        var targets = new HashMap<Ledger, Integer>();
        flows.keySet().forEach(ledger -> targets.put(ledger, ledger.progress() + messages));
        eventually(() -> {
            rethrowClientFailures();
            targets.forEach((ledger, target) -> assertThat(ledger.progress()).as("%s", ledger).isGreaterThanOrEqualTo(target));
        });
    }

    private void drain() throws Exception {
        producing = false;
        for (Future<?> producer : producers) {
            resultOf(producer);
        }
        Client finisher = connect();
        for (var flow : flows.entrySet()) {
            // A last message flushes out whatever was in doubt before it.
            finisher.send(flow.getValue(), "last");
            flow.getKey().confirmed(List.of("last"));
            eventually(() -> assertThat(flow.getKey().undelivered()).as("lost from %s", flow.getKey()).isEmpty());
        }
        consuming = false;
        for (Future<?> consumer : consumers) {
            resultOf(consumer);
        }
        assertThat(finisher.browse(SHARED_DLQ)).as("dead letters").isEmpty();
    }

    private void rethrowClientFailures() throws Exception {
        for (Future<?> client : Stream.concat(producers.stream(), consumers.stream()).filter(Future::isDone).toList()) {
            client.get();
        }
    }
}
