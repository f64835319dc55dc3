package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.util.List;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Virtual topics and configured composites. The composites have fixed names, so each has one test. */
class VirtualDestinationTest extends JmsTest {
    @Test
    @Tag("core")
    void eachConsumerQueueOfAVirtualTopicGetsACopy() throws Exception {
        var topic = topic("VirtualTopic");
        var queueA = prefixed("Consumer.A.", topic);
        Client ann = connect();
        Inbox a = ann.consume(queueA);
        ann.consume(prefixed("Consumer.B.", topic)).close();
        Inbox plain = ann.consume(topic);
        Message sent = ann.send(topic, text("m"));

        ActiveMQMessage copy = a.expect("m");
        assertThat(copy.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(copy.getJMSDestination()).isEqualTo(queueA);
        assertThat(copy.getOriginalDestination()).isEqualTo(topic);
        assertThat(plain.expect("m").getJMSDestination()).isEqualTo(topic);
        ann.consume(prefixed("Consumer.B.", topic)).expectOnly("m");
        ann.consume(prefixed("Consumer.Late.", topic)).expectNothing();
    }

    @Test
    void wildcardConsumerQueueCollectsFromManyVirtualTopics() throws Exception {
        String root = topic("VirtualTopic").getPhysicalName();
        Client ann = connect();
        Inbox inbox = ann.consume(new ActiveMQQueue("Consumer.A." + root + ".>"));
        ann.send(new ActiveMQTopic(root + ".x"), "x");
        ann.send(new ActiveMQTopic(root + ".y"), "y");

        assertThat(inbox.take(2)).containsExactlyInAnyOrder("x", "y");
        inbox.expectNothing();
    }

    @Test
    void prefixAndPostfixNameTheQueues() throws Exception {
        var topic = topic("Affixed");
        Client ann = connect();
        Inbox named = ann.consume(new ActiveMQQueue("Reader.A." + topic.getPhysicalName() + ".in"));
        Inbox usual = ann.consume(prefixed("Consumer.A.", topic));
        ann.send(topic, "m");

        named.expectOnly("m");
        usual.expectNothing();
    }

    @Test
    void selectorAwareTopicSkipsWhatNoConsumerWants() throws Exception {
        var topic = topic("Choosy");
        var queue = prefixed("Chooser.A.", topic);
        Client ann = connect();
        Inbox inbox = ann.consume(queue, "wanted");
        ann.send(topic, "unwanted");
        ann.send(topic, text("wanted").with("wanted", true));
        inbox.expect("wanted");
        inbox.close();
        ann.send(topic, text("unheard").with("wanted", true));

        assertThat(ann.browse(queue)).isEmpty();
    }

    @Test
    void fanOutIsPartOfTheSendersTransaction() throws Exception {
        var topic = topic("VirtualTopic");
        Client bob = connect();
        List<Inbox> readers = List.of(bob.consume(prefixed("Consumer.A.", topic)), bob.consume(prefixed("Consumer.B.", topic)));
        Client ann = connect(Session.SESSION_TRANSACTED);
        ann.send(topic, "dropped");
        ann.session.rollback();
        ann.send(topic, "kept");
        ann.session.commit();

        for (Inbox reader : readers) {
            reader.expectOnly("kept");
        }
    }

    @Test
    void eachConsumerQueueDeadLettersItsOwnCopy() throws Exception {
        var topic = topic("VirtualTopic");
        var failing = prefixed("Consumer.A.", topic);
        Poison consumer = Poison.on(connect(Session.SESSION_TRANSACTED, Poison.NO_RETRIES), failing);
        Inbox healthy = connect().consume(prefixed("Consumer.B.", topic));
        Message sent = connect().send(topic, text("m"));
        consumer.reject("m");

        assertThat(deadLetter(sent.getJMSMessageID()).expect("m").getOriginalDestination()).isEqualTo(failing);
        healthy.expectOnly("m");
    }

    @Test
    void compositeQueueForwardsAndKeepsNothing() throws Exception {
        var source = new ActiveMQQueue("composite.split");
        Client ann = connect();
        Inbox fromTopic = ann.consume(new ActiveMQTopic("composite.split-topic"));
        ann.send(source, "m");

        var target = new ActiveMQQueue("composite.split-queue");
        ActiveMQMessage copy = ann.consume(target).expect("m");
        assertThat(copy.getJMSDestination()).isEqualTo(target);
        assertThat(copy.getOriginalDestination()).isEqualTo(source);
        fromTopic.expectOnly("m");
        assertThat(ann.browse(source)).isEmpty();
    }

    @Test
    void compositeQueueMayKeepTheOriginal() throws Exception {
        Client ann = connect();
        ann.send(new ActiveMQQueue("composite.tapped"), "m");

        ann.consume(new ActiveMQQueue("composite.tapped")).expectOnly("m");
        ann.consume(new ActiveMQQueue("composite.tap")).expectOnly("m");
    }

    @Test
    void filteredTargetsGetWhatTheySelect() throws Exception {
        var source = new ActiveMQQueue("composite.sorted");
        Client ann = connect();
        for (int size : new int[] {1, 7, 20}) {
            ann.send(source, text(String.valueOf(size)).with("size", size));
        }
        ann.send(source, "unmatched");

        ann.consume(new ActiveMQQueue("composite.sorted-small")).expectOnly("1", "7");
        ann.consume(new ActiveMQQueue("composite.sorted-large")).expectOnly("7", "20");
        assertThat(ann.browse(source)).isEmpty();
    }

    @Test
    void compositeTopicFeedsQueuesAndTopics() throws Exception {
        var source = new ActiveMQTopic("composite.news");
        Client ann = connect();
        Inbox direct = ann.consume(source);
        Inbox alerts = ann.consume(new ActiveMQTopic("composite.news-alerts"));
        ann.send(source, "calm");
        ann.send(source, text("urgent").with("urgent", true));

        alerts.expectOnly("urgent");
        ann.consume(new ActiveMQQueue("composite.news-archive")).expectOnly("calm", "urgent");
        direct.expectNothing();
    }
}
