package amqd.interop.replica;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Random;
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
    private static final int KILLS = Integer.getInteger("takeover.kills", 10);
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

    private static void fill(Group group) throws JMSException {
        var body = new byte[1024];
        var random = new Random(1);
        try (var client = new Client(group.failoverUrl(""), Session.SESSION_TRANSACTED)) {
            for (int i = 1; i <= DEPTH; i++) {
                random.nextBytes(body);
                BytesMessage message = client.session.createBytesMessage();
                message.writeBytes(body);
                client.send(DEEP, message);
                if (i % BATCH == 0 || i == DEPTH) {
                    client.session.commit();
                }
            }
        }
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
