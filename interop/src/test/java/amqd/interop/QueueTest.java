package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Inbox.textOf;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.JMSException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Sending to queues, and how consumers share them. */
@Tag("core")
class QueueTest extends JmsTest {
    @ParameterizedTest
    @CsvSource({"jms.useAsyncSend=true,true", "jms.useAsyncSend=true,false",
            "jms.alwaysSyncSend=true,true", "jms.alwaysSyncSend=true,false"})
    void messagesArriveOnceAndInOrder(String sendMode, boolean persistent) throws Exception {
        var queue = queue();
        Inbox inbox = connect().consume(queue);
        Client ann = connect(sendMode);
        for (String number : numbers(50)) {
            ann.send(queue, persistent ? text(number) : text(number).nonPersistent());
        }

        inbox.expect(numbers(50));
        inbox.expectNothing();
    }

    @Test
    void messagesWaitForAConsumer() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, "persistent");
        ann.send(queue, text("transient").nonPersistent());
        ann.close();

        assertThat(connect().consume(queue).take(2)).containsExactlyInAnyOrder("persistent", "transient");
    }

    @Test
    void consumersTakeTurns() throws Exception {
        var queue = queue();
        Inbox ann = connect().consume(queue);
        Inbox bob = connect().consume(queue);
        connect().send(queue, numbers(6));

        assertThat(List.of(ann.take(3), bob.take(3)))
                .containsExactlyInAnyOrder(List.of("0", "2", "4"), List.of("1", "3", "5"));
    }

    @Test
    void listenerIsCalled() throws Exception {
        var queue = queue();
        var heard = new CopyOnWriteArrayList<String>();
        connect().session.createConsumer(queue).setMessageListener(message -> heard.add(textOf(message)));
        connect().send(queue, "a", "b");

        eventually(() -> assertThat(heard).containsExactly("a", "b"));
    }

    @Test
    @NeedsClient(since = "5.1", because = "its producer window never reopens in full")
    void producerWindowIsReplenished() throws Exception {
        var queue = queue();
        Client ann = connect("jms.useAsyncSend=true", "jms.producerWindowSize=4096");
        for (String number : numbers(100)) {
            ann.send(queue, text(number).paddedBy(1));
        }

        ann.consume(queue).expect(numbers(100));
    }

    @Test
    @NeedsClient(since = "5.1", because = "its producer window never reopens in full")
    void producerWindowIsReplenishedForMessagesThatGoNowhere() throws Exception {
        var topic = topic();
        var queue = queue();
        Client ann = connect("jms.useAsyncSend=true", "jms.producerWindowSize=4096");
        for (String number : numbers(50)) {
            ann.send(topic, text(number).nonPersistent());
        }
        ann.send(queue, "last");

        ann.consume(queue).expect("last");
    }

    @Test
    void queueAndTopicOfOneNameAreSeparate() throws Exception {
        var queue = queue();
        var topic = new ActiveMQTopic(queue.getPhysicalName());
        Client ann = connect();
        Inbox fromQueue = ann.consume(queue);
        Inbox fromTopic = ann.consume(topic);
        ann.send(queue, "q");
        ann.send(topic, "t");

        fromQueue.expectOnly("q");
        fromTopic.expectOnly("t");
    }

    @Test
    void destroyedQueueLosesItsMessages() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, "old");
        ann.connection.destroyDestination(queue);
        ann.send(queue, "new");

        ann.consume(queue).expectOnly("new");
    }

    @Test
    void queueWithAConsumerCannotBeDestroyed() throws Exception {
        var queue = queue();
        connect().consume(queue);

        assertThatThrownBy(() -> connect().connection.destroyDestination(queue))
                .isInstanceOf(JMSException.class)
                .hasMessageContaining(queue.getPhysicalName());
    }
}
