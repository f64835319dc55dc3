package amqd.frameworks;

import amqd.interop.harness.Client;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.BooleanSupplier;
import org.apache.activemq.command.ActiveMQDestination;

/** A producer of persistent messages. */
final class Traffic implements AutoCloseable {
    private enum Spell { BURST, BURST_AND_IDLE, STEADY, TRICKLE, IDLE }

    private static final int GROUPS = 8;

    private final Client client;
    private final ActiveMQDestination destination;
    private final boolean grouped;
    private int sent;

    Traffic(String url, ActiveMQDestination destination, boolean grouped) throws JMSException {
        client = new Client(url, Session.AUTO_ACKNOWLEDGE, "jms.useAsyncSend=true"); // or the disk would flatten the bursts
        this.destination = destination;
        this.grouped = grouped;
    }

    int sent() {
        return sent;
    }

    void burst(int count) throws JMSException {
        for (int i = 0; i < count; i++) {
            Message message = client.session.createTextMessage("order " + sent);
            message.setIntProperty("number", sent);
            if (grouped) {
                message.setStringProperty("JMSXGroupID", "customer-" + sent % GROUPS);
            }
            client.send(destination, message);
            sent++;
        }
    }

    /** Sends at a rate for a time, or until done. */
    void steady(double perSecond, Duration length, BooleanSupplier done) throws JMSException, InterruptedException {
        Instant began = Instant.now();
        int before = sent;
        for (long millis = 0; millis < length.toMillis() && !done.getAsBoolean(); millis = Duration.between(began, Instant.now()).toMillis()) {
            burst((int) (perSecond * millis / 1000) - (sent - before));
            Thread.sleep(50);
        }
    }

    /** Plays rounds of every kind of spell, each round in a new order. The idle spell after a burst outlasts stalled_after. */
    void bursty(Random random, Duration length) throws JMSException, InterruptedException {
        Instant end = Instant.now().plus(length);
        BooleanSupplier over = () -> Instant.now().isAfter(end);
        List<Spell> round = new ArrayList<>();
        while (!over.getAsBoolean()) {
            if (round.isEmpty()) {
                round.addAll(List.of(Spell.values()));
                Collections.shuffle(round, random);
            }
            Duration spell = Duration.ofSeconds(random.nextInt(5, 25));
            switch (round.remove(0)) {
                case BURST -> burst(random.nextInt(100, 400));
                case BURST_AND_IDLE -> {
                    burst(random.nextInt(100, 400));
                    steady(0, Duration.ofSeconds(80), over);
                }
                case STEADY -> steady(random.nextInt(12, 45), spell, over);
                case TRICKLE -> steady(random.nextDouble(0.3, 5), spell, over);
                case IDLE -> steady(0, spell, over);
            }
        }
    }

    @Override
    public void close() {
        client.close();
    }
}
