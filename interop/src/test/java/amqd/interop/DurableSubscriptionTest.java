package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import jakarta.jms.TemporaryTopic;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.RemoveSubscriptionInfo;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Durable subscriptions on a running broker; {@link RestartTest} has them across restarts. */
@Tag("core")
class DurableSubscriptionTest extends JmsTest {
    private Client ann;
    private Client publisher;
    private String clientId;

    @BeforeEach
    void connectClients() throws JMSException {
        clientId = unique();
        ann = connect("jms.clientID=" + clientId);
        publisher = connect();
    }

    @Test
    void backlogWaitsForAnOfflineSubscriber() throws Exception {
        var topic = topic();
        publisher.send(topic, "too early");
        ann.subscribe(topic, "sub");
        ann.close();
        publisher.send(topic, "a", "b");

        connect("jms.clientID=" + clientId).subscribe(topic, "sub").expectOnly("a", "b");
    }

    @Test
    void eachSubscriptionAcknowledgesForItself() throws Exception {
        var topic = topic();
        ann.subscribe(topic, "quick").close();
        ann.subscribe(topic, "late").close();
        publisher.send(topic, "a", "b");
        Inbox quick = ann.subscribe(topic, "quick");
        quick.expect("a", "b");
        quick.close();

        ann.subscribe(topic, "late").expectOnly("a", "b");
        ann.subscribe(topic, "quick").expectNothing();
    }

    @Test
    void nameBelongsToItsClientId() throws Exception {
        var topic = topic();
        Inbox anns = ann.subscribe(topic, "sub");
        Inbox bobs = connect("jms.clientID=" + unique()).subscribe(topic, "sub");
        publisher.send(topic, "m");

        anns.expectOnly("m");
        bobs.expectOnly("m");
    }

    @Test
    void unacknowledgedMessageComesAgainFlagged() throws Exception {
        var topic = topic();
        String id = "jms.clientID=" + unique();
        Client bob = connect(Session.CLIENT_ACKNOWLEDGE, id);
        Inbox inbox = bob.subscribe(topic, "sub");
        publisher.send(topic, "a", "b");
        inbox.expect("a").acknowledge();
        inbox.expect("b");
        bob.close();

        assertThat(connect(id).subscribe(topic, "sub").expect("b").getJMSRedelivered()).isTrue();
    }

    @Test
    void selectorAppliesWhileOffline() throws Exception {
        var topic = topic();
        ann.subscribe(topic, "sub", "n > 1", false).close();
        publisher.send(topic, text("one").with("n", 1));
        publisher.send(topic, text("two").with("n", 2));

        ann.subscribe(topic, "sub", "n > 1", false).expectOnly("two");
    }

    @Test
    void changedSelectorStartsAfresh() throws Exception {
        var topic = topic();
        ann.subscribe(topic, "sub", "n > 1", false).close();
        publisher.send(topic, text("old").with("n", 5));
        Inbox inbox = ann.subscribe(topic, "sub", "n > 2", false);
        publisher.send(topic, text("unwanted").with("n", 2));
        publisher.send(topic, text("new").with("n", 5));

        inbox.expectOnly("new");
    }

    @Test
    void changedTopicStartsAfresh() throws Exception {
        var before = topic();
        var after = topic();
        ann.subscribe(before, "sub").close();
        publisher.send(before, "old");
        Inbox inbox = ann.subscribe(after, "sub");
        publisher.send(before, "unwanted");
        publisher.send(after, "new");

        inbox.expectOnly("new");
    }

    @Test
    void noLocalSkipsTheSubscribersOwnConnection() throws Exception {
        var topic = topic();
        Inbox inbox = ann.subscribe(topic, "sub", null, true);
        ann.send(topic, "own");
        publisher.send(topic, "foreign");

        inbox.expectOnly("foreign");
    }

    @Test
    void wildcardCoversTopicsMadeWhileOffline() throws Exception {
        String root = topic().getPhysicalName();
        var pattern = new ActiveMQTopic(root + ".>");
        var later = new ActiveMQTopic(root + ".later");
        ann.subscribe(pattern, "sub").close();
        publisher.send(later, "m");

        assertThat(ann.subscribe(pattern, "sub").expect("m").getJMSDestination()).isEqualTo(later);
    }

    @Test
    void nonPersistentMessagesReachAnOnlineSubscriber() throws Exception {
        var topic = topic();
        Inbox inbox = ann.subscribe(topic, "sub");
        publisher.send(topic, text("m").nonPersistent());

        inbox.expectOnly("m");
    }

    @Test
    void unsubscribeDropsTheBacklog() throws Exception {
        var topic = topic();
        ann.subscribe(topic, "sub").close();
        publisher.send(topic, "dropped");
        ann.session.unsubscribe("sub");

        ann.subscribe(topic, "sub").expectNothing();
    }

    @Test
    void unknownSubscriptionCannotBeRemoved() {
        assertThatThrownBy(() -> ann.session.unsubscribe("never made"))
                .isInstanceOf(InvalidDestinationException.class)
                .hasMessageContaining("never made");
    }

    @Test
    void subscriptionInUseCanNeitherBeSharedNorRemoved() throws Exception {
        var topic = topic();
        Inbox inbox = ann.subscribe(topic, "sub");

        assertThatThrownBy(() -> ann.subscribe(topic, "sub")).isInstanceOf(JMSException.class).hasMessageContaining("in use");
        assertThatThrownBy(() -> ann.session.unsubscribe("sub")).isInstanceOf(JMSException.class).hasMessageContaining("in use");
        publisher.send(topic, "m");
        inbox.expectOnly("m");
    }

    @Test
    void advisoriesCountAnOfflineSubscription() throws Exception {
        var topic = topic();
        Inbox advisories = publisher.consume(advisory("Consumer", topic));
        ann.subscribe(topic, "sub").close();
        assertThat(Advisories.payload(advisories.next(), ConsumerInfo.class).getSubscriptionName()).isEqualTo("sub");
        assertThat(advisories.next().getIntProperty("consumerCount")).isEqualTo(1);
        ann.session.unsubscribe("sub");

        ActiveMQMessage removal = advisories.next();
        assertThat(Advisories.payload(removal, RemoveSubscriptionInfo.class).getClientId()).isEqualTo(clientId);
        assertThat(removal.getIntProperty("consumerCount")).isZero();
    }

    @Test
    void advisoryAndTemporaryTopicsCannotHaveOne() throws Exception {
        TemporaryTopic temporary = ann.session.createTemporaryTopic();

        assertThatThrownBy(() -> ann.subscribe(temporary, "sub")).isInstanceOf(JMSException.class);
        assertThatThrownBy(() -> ann.subscribe(advisory("Consumer", topic()), "sub")).isInstanceOf(JMSException.class);
    }
}
