package amqd.interop.replica;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Two groups on a bridge. `make chaos-bridge` runs it. */
@Tag("long")
@Differs("Classic has no replicated store")
class BridgedGroupsTest {
    private static final int MESSAGES = 5000;

    @Test
    @Timeout(value = 10, unit = TimeUnit.MINUTES)
    void messagesCrossOnceAndInOrderThoughEitherLeaderDies() throws Exception {
        try (var east = new Group("2s"); var west = new Group("2s")) {
            west.with("name", "west").launch();
            east.with("name", "east").with("network", "[{to: \"" + west.failoverUrl("") + "\"}]").launch();
            cross(east, west, east, new ActiveMQQueue("sender.dies"));
            cross(east, west, west, new ActiveMQQueue("receiver.dies"));
        }
    }

    private static void cross(Group from, Group to, Group victim, Queue queue) throws Exception {
        List<String> texts = IntStream.range(0, MESSAGES).mapToObj(i -> "m" + i).toList();
        from.launch().awaitWhole();
        to.launch().awaitWhole();
        try (var sender = connect(from, Session.SESSION_TRANSACTED); var receiver = connect(to, Session.SESSION_TRANSACTED)) {
            sender.send(queue, texts);
            sender.session.commit();
            String leader = victim.awaitLeader();

            // The consumer only draws the messages over, so that a repeat would show in the queue.
            var inbox = receiver.consume(queue);
            inbox.next();
            victim.node(leader).kill();
            System.out.println(queue + ": killed with " + sender.browse(queue).size() + " of " + MESSAGES + " still to cross");
            eventually(() -> assertThat(sender.browse(queue)).isEmpty());
            try (var witness = connect(to, Session.AUTO_ACKNOWLEDGE)) {
                receiver.close();
                eventually(() -> assertThat(witness.browse(queue)).isEqualTo(texts));
            }
        }
    }

    private static Client connect(Group group, int mode) throws Exception {
        return new Client(group.failoverUrl("") + "?maxReconnectDelay=200", mode, "jms.checkForDuplicates=false");
    }
}
