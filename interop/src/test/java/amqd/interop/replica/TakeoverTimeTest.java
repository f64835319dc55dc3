package amqd.interop.replica;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Measures how long a stock failover: client goes unserved when the leader is killed. `make bench-takeover` runs it. */
@Tag("long")
@Differs("Classic has no replicated store")
class TakeoverTimeTest {
    private static final int DEPTH = Integer.getInteger("takeover.depth", 1_000_000);
    private static final int KILLS = Integer.getInteger("takeover.kills", 5);
    private static final int BATCH = 500;
    private static final Queue DEEP = new ActiveMQQueue("deep");

    @Test
    @Timeout(value = 1, unit = TimeUnit.HOURS)
    void measure() throws Exception {
        try (var group = new Group("500ms")) {
            group.launch().awaitLeader();
            killLeaders(group, 0);
            fill(group);
            killLeaders(group, DEPTH);
        }
    }

    /** Two clients keep the group busy while each waits for its commit. */
    private static void fill(Group group) throws Exception {
        long began = System.nanoTime();
        Callable<Void> half = () -> send(group, DEPTH / 2);
        ExecutorService clients = Executors.newFixedThreadPool(2);
        try {
            for (Future<Void> done : clients.invokeAll(List.of(half, half))) {
                done.get();
            }
        } finally {
            clients.shutdown();
        }
        System.out.printf("filled in %d s%n", TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - began));
    }

    private static Void send(Group group, int count) throws JMSException {
        var body = new byte[1024];
        var random = new Random(1);
        try (var client = new Client(group.failoverUrl(""), Session.SESSION_TRANSACTED)) {
            for (int sent = 0; sent < count; ) {
                int batch = Math.min(BATCH, count - sent);
                for (int i = 0; i < batch; i++) {
                    random.nextBytes(body);
                    BytesMessage message = client.session.createBytesMessage();
                    message.writeBytes(body);
                    client.send(DEEP, message);
                }
                try {
                    client.session.commit();
                    sent += batch;
                } catch (TransactionRolledBackException e) {
                    System.out.println("the leader changed during the fill");
                }
            }
        }
        return null;
    }

    /** Served means that a send to the queue is confirmed, and a new consumer has the queue's first message. */
    private static void killLeaders(Group group, int depth) throws Exception {
        var millis = new ArrayList<Long>();
        try (var client = new Client(group.failoverUrl(""), Session.AUTO_ACKNOWLEDGE)) {
            for (int i = 0; i < KILLS; i++) {
                group.launch().awaitWhole();
                Thread.sleep(1000); // for the node that was killed to catch up
                String leader = group.awaitLeader();
                long began = System.nanoTime();
                group.node(leader).kill();
                client.send(DEEP, "after");
                var consumer = client.session.createConsumer(DEEP);
                assertThat(consumer.receive(60_000)).isNotNull();
                millis.add(TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - began));
                consumer.close();
            }
        }
        group.launch().awaitWhole();
        Collections.sort(millis);
        System.out.printf("%,d messages stored: served again after %d ms at the median and %d ms at worst, of %s%n",
                depth, millis.get(KILLS / 2), millis.get(KILLS - 1), millis);
    }
}
