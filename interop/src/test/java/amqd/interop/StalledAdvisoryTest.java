package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import org.apache.activemq.command.ConsumerInfo;
import org.junit.jupiter.api.Test;

/** Advisory subscribers that stop reading. Filling a backlog takes a flood, so they have their own broker. */
@OwnBroker("shared")
@Differs("Classic's backlog of advisories has no bound, unless a pending limit evicts any of them")
class StalledAdvisoryTest extends JmsTest {
    private static final int BOUND = 32_768;

    @Test
    void backlogIsBoundedAndKeepsTheNewest() throws Exception {
        var topic = topic("advised");
        Client watcher = connect();
        Inbox stalled = watcher.consume(prefetch(1000, advisory("NoConsumer", topic)));
        Client ann = connect();
        int count = 1000 + BOUND + 500;
        for (String number : numbers(count)) {
            ann.send(topic, text(number).nonPersistent());
        }
        ann.sync();

        assertThat(stalled.take(1000 + BOUND)).endsWith(String.valueOf(count - 1));
        stalled.expectNothing();
        assertThat(watcher.failures()).isEmpty();
    }

    @Test
    void subscriberThatWouldMissAConsumerIsDisconnectedInstead() throws Exception {
        var queue = queue();
        Client watcher = connect();
        watcher.consume(prefetch(1, advisory("Consumer", queue)));
        Client ann = connect();
        for (int i = 0; i < BOUND / 2 + 10; i++) {
            ConsumerInfo consumer = Commands.consumer(ann, queue);
            ann.connection.asyncSendPacket(consumer);
            ann.connection.asyncSendPacket(consumer.createRemoveCommand());
        }
        Inbox survivor = ann.consume(queue);

        watcher.nextFailure();
        Inbox replay = connect().consume(advisory("Consumer", queue));
        assertThat(Advisories.consumerOf(replay.next())).isEqualTo(survivor.id());
        replay.expectNothing();
    }
}
