package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.Destination;
import jakarta.jms.Message;
import java.util.List;
import java.util.Map;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Wildcards and composite names. */
@Tag("core")
class DestinationNameTest extends JmsTest {
    @ParameterizedTest
    @CsvSource({"*, a", "a.*, a.b", "*.b, a.b", "*.*.c, a.b.c", "a.>, a a.b a.b.c", ">, a a.b a.b.c"})
    void topicWildcard(String pattern, String matches) throws Exception {
        String root = topic().getPhysicalName() + ".";
        Client ann = connect();
        Inbox inbox = ann.consume(new ActiveMQTopic(root + pattern));
        for (String name : List.of("a", "a.b", "a.b.c")) {
            ann.send(new ActiveMQTopic(root + name), name);
        }

        inbox.expectOnly(matches.split(" "));
    }

    @Test
    void queueWildcardCoversQueuesOldAndNew() throws Exception {
        String root = queue().getPhysicalName();
        var old = new ActiveMQQueue(root + ".old");
        var fresh = new ActiveMQQueue(root + ".fresh");
        Client ann = connect();
        ann.send(old, "old");
        Inbox inbox = ann.consume(new ActiveMQQueue(root + ".*"));
        assertThat(inbox.expect("old").getJMSDestination()).isEqualTo(old);
        ann.send(fresh, "fresh");
        assertThat(inbox.expect("fresh").getJMSDestination()).isEqualTo(fresh);

        inbox.close();
        ann.expectQueued(old);
        ann.expectQueued(fresh);
    }

    @Test
    void wildcardConsumerSharesOnePrefetchAmongItsQueues() throws Exception {
        String root = queue().getPhysicalName();
        Client ann = connect();
        for (String name : numbers(4)) {
            ann.send(new ActiveMQQueue(root + "." + name), name);
        }

        Inbox inbox = ann.consume(prefetch(2, new ActiveMQQueue(root + ".*")));
        inbox.expectPrefetched(2);
        assertThat(inbox.take(4)).containsExactlyInAnyOrderElementsOf(numbers(4));
    }

    @Test
    void sendToACompositeReachesEachMember() throws Exception {
        var first = queue();
        var second = queue();
        var topic = topic();
        var composite = new ActiveMQQueue(
                first.getPhysicalName() + "," + second.getPhysicalName() + "," + topic.getQualifiedName());
        Client ann = connect();
        Map<Destination, Inbox> members =
                Map.of(first, ann.consume(first), second, ann.consume(second), topic, ann.consume(topic));
        Message sent = ann.send(composite, text("m"));

        for (var member : members.entrySet()) {
            ActiveMQMessage copy = member.getValue().expect("m");
            assertThat(copy.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
            assertThat(copy.getJMSDestination()).isEqualTo(member.getKey());
            assertThat(copy.getOriginalDestination().getCompositeDestinations())
                    .containsExactlyInAnyOrder(first, second, topic);
        }
    }

    @Test
    void compositeConsumerReadsEachMember() throws Exception {
        var first = queue();
        var second = queue();
        Client ann = connect();
        ann.send(first, "first");
        Inbox inbox = ann.consume(new ActiveMQQueue(first.getPhysicalName() + "," + second.getPhysicalName()));
        ann.send(second, "second");

        assertThat(inbox.take(2)).containsExactlyInAnyOrder("first", "second");
        inbox.close();
        ann.expectQueued(first);
        ann.expectQueued(second);
    }

    @Test
    void namesMayHoldAnyText() throws Exception {
        var queue = new ActiveMQQueue(queue().getPhysicalName() + ".Größe 名前/a:b");
        Client ann = connect();
        ann.send(queue, "m");

        assertThat(ann.consume(queue).expect("m").getJMSDestination()).isEqualTo(queue);
    }
}
