package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.OwnBroker;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** A policy's messageGroupMapFactory. */
@OwnBroker("group-maps")
class GroupMapTest extends JmsTest {
    @Test
    void groupsOfOneBucketShareAnOwner() throws Exception {
        var queue = queue("bucket");
        Inbox ann = connect().consume(queue);
        Inbox bob = connect().consume(queue);
        Client producer = connect();

        for (String group : List.of("a", "c", "e", "b", "d")) {
            producer.send(queue, text(group).with("JMSXGroupID", group));
        }

        ann.expectOnly("a", "c", "e");
        bob.expectOnly("b", "d");
    }

    @Test
    @NeedsClient(since = "5.9", because = "its protocol version has no field for the mark")
    void cacheForgetsTheLeastRecentlyUsed() throws Exception {
        var queue = queue("cached");
        Client ann = connect();
        Inbox inbox = ann.consume(queue);
        var firsts = new ArrayList<Boolean>();

        for (String group : List.of("a", "b", "a", "c", "a", "b")) {
            ann.send(queue, text(group).with("JMSXGroupID", group));
            firsts.add(inbox.expect(group).getBooleanProperty("JMSXGroupFirstForConsumer"));
        }

        assertThat(firsts).containsExactly(true, true, false, true, false, true);
    }
}
