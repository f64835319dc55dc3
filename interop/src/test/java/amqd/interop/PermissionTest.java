package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Wait;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.transport.Transport;
import org.apache.activemq.transport.TransportFilter;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;

/** Inline logins and permissions. The group users has {@code open.>}, and {@code fixed.>} but for creating. */
@OwnBroker("guarded")
class PermissionTest extends JmsTest {
    @Test
    void wrongNameAndWrongPasswordAreRefused() {
        assertRefused(() -> connect("jms.userName=ann", "jms.password=bob-secret"));
        assertRefused(() -> connect("jms.userName=eve", "jms.password=ann-secret"));
        assertRefused(() -> connect("jms.userName=ann"));
    }

    @Test
    @NeedsClient(since = "5.14", because = "it does not tell its listener of a refused login")
    void exceptionListenerHearsOfTheRefusal() throws Exception {
        var connection = new ActiveMQConnectionFactory(broker.url()) {
            @Override
            protected Transport createTransport() throws JMSException {
                return new TransportFilter(super.createTransport()) {
                    @Override
                    public Object request(Object command) throws IOException {
                        Object response = next.request(command);
                        // An early end of the stream would reach the listener meanwhile.
                        LockSupport.parkNanos(Wait.QUIET.toNanos());
                        return response;
                    }
                };
            }
        }.createConnection("ann", "wrong");
        closing(connection::close);
        var heard = new CompletableFuture<JMSException>();
        connection.setExceptionListener(heard::complete);

        assertRefused(connection::start);

        assertThat(resultOf(heard)).hasRootCauseInstanceOf(SecurityException.class);
    }

    @Test
    void anonymousClientHasItsGroupsRights() throws Exception {
        var queue = queue("open");
        as("ann").send(queue, "for anyone");

        Client visitor = connect();
        visitor.consume(queue).expect("for anyone");
        assertRefused(() -> visitor.send(queue, "refused"));
    }

    @Test
    void sendingNeedsWrite() throws Exception {
        var queue = holding(queue("secret"));
        Client ann = as("ann");

        assertRefused(() -> ann.send(queue, "refused"));
        assertRefused(() -> ann.session.createProducer(queue));
        assertThat(as("root").browse(queue)).containsExactly("secret");
    }

    @Test
    void consumingAndBrowsingNeedRead() throws Exception {
        var queue = holding(queue("secret"));
        Client ann = as("ann");

        assertRefused(() -> ann.consume(queue));
        assertRefused(() -> ann.browse(queue));
        assertRefused(() -> ann.consume(new ActiveMQQueue("secret.>")));
        assertRefused(() -> ann.consume(new ActiveMQQueue(">")));
    }

    @Test
    void creatingNeedsAdmin() throws Exception {
        var queue = queue("fixed");
        Client ann = as("ann");
        assertRefused(() -> ann.send(queue, "too early"));

        ann.send(holding(queue), "in time");
        assertThat(ann.browse(queue)).containsExactly("secret", "in time");
    }

    @Test
    @Differs("Classic 5.18 lets any user delete a destination that exists")
    void deletingNeedsAdmin() throws Exception {
        var queue = holding(queue("fixed"));
        Client ann = as("ann");

        assertRefused(() -> ann.connection.destroyDestination(queue));
        assertThat(ann.browse(queue)).containsExactly("secret");
    }

    @Test
    void grantsOfAllMatchingEntriesAddUp() throws Exception {
        var queue = holding(queue("secret.audited"));

        assertThat(as("bob").browse(queue)).containsExactly("secret");
        assertThat(as("root").browse(queue)).containsExactly("secret");
        assertRefused(() -> as("ann").browse(queue));
    }

    @Test
    void compositeNeedsTheRightOnEveryMember() throws Exception {
        var open = holding(queue("open"));
        var both = new ActiveMQQueue(open.getPhysicalName() + "," + holding(queue("secret")).getPhysicalName());
        Client ann = as("ann");

        assertRefused(() -> ann.send(both, "refused"));
        assertRefused(() -> ann.consume(both));
        assertThat(ann.browse(open)).containsExactly("secret");
    }

    @Test
    void forwardingNeedsTheRightOnItsSourceAlone() throws Exception {
        Inbox target = as("root").consume(new ActiveMQQueue("secret.relayed"));
        as("ann").send(new ActiveMQQueue("open.relay"), "relayed");
        target.expect("relayed");
    }

    @Test
    void virtualTopicAndItsQueuesAreGuarded() throws Exception {
        var topic = topic("VirtualTopic");
        var queue = new ActiveMQQueue("Consumer.a." + topic.getPhysicalName());
        Client root = as("root");
        Inbox inbox = root.consume(queue);
        root.send(topic, "granted");

        assertRefused(() -> as("ann").send(topic, "refused"));
        assertRefused(() -> as("ann").consume(queue));
        inbox.expectOnly("granted");
    }

    @Test
    void durableSubscriptionNeedsRead() throws Exception {
        var topic = topic("secret");
        as("root").send(topic, "creates it");
        assertRefused(() -> as("ann", "jms.clientID=" + unique()).subscribe(topic, "all"));
    }

    @Test
    @Differs("Classic lets whoever knows the client id delete a durable subscription")
    void deletingADurableSubscriptionNeedsRead() throws Exception {
        var topic = topic("secret");
        String clientId = "jms.clientID=" + unique();
        try (Client root = as("root", clientId)) {
            root.subscribe(topic, "all");
        }
        as("root").send(topic, "kept");

        try (Client ann = as("ann", clientId)) {
            assertRefused(() -> ann.session.unsubscribe("all"));
        }
        as("root", clientId).subscribe(topic, "all").expect("kept");
    }

    @Test
    void temporaryDestinationsHaveTheirOwnEntry() throws Exception {
        Client bob = as("bob");
        var temporary = bob.session.createTemporaryQueue();
        Client ann = as("ann", "jms.watchTopicAdvisories=false");

        assertRefused(ann.session::createTemporaryQueue);
        assertRefused(() -> ann.send(temporary, "refused"));
        bob.send(temporary, "granted");
        bob.consume(temporary).expectOnly("granted");
    }

    @Test
    void advisoriesAreGuardedLikeTopics() throws Exception {
        assertRefused(() -> as("ann").consume(advisory("Connection")));
        assertRefused(() -> as("ann").send(advisory("Connection"), "forged"));
    }

    @Test
    @Differs("Classic shows the message to whoever may read the advisory's topic")
    void advisoryThatCarriesAMessageNeedsReadOnItsDestination() throws Exception {
        var secret = queue("secret");
        var open = queue("open");
        var expired = new ActiveMQTopic("ActiveMQ.Advisory.Expired.Queue.>");
        Inbox ann = as("ann").consume(expired);
        Client root = as("root");
        Inbox witness = root.consume(expired);
        for (var queue : List.of(secret, open)) {
            root.send(queue, text("m").ttl(1));
            Thread.sleep(2);
            root.consume(queue);
            assertThat(((ActiveMQMessage) witness.next().getDataStructure()).getDestination()).isEqualTo(queue);
        }

        assertThat(((ActiveMQMessage) ann.next().getDataStructure()).getDestination()).isEqualTo(open);
    }

    @Test
    @Differs("Classic shows the selector to whoever may read the advisory's topic")
    void selectorInAnAdvisoryNeedsReadOnItsDestination() throws Exception {
        var secret = queue("secret");
        var open = queue("open");
        Client root = as("root");
        root.consume(secret, "account = 42");
        root.consume(open, "account = 42");
        Client ann = as("ann");

        assertThat(((ConsumerInfo) ann.consume(advisory("Consumer", secret)).next().getDataStructure()).getSelector()).isNull();
        assertThat(((ConsumerInfo) ann.consume(advisory("Consumer", open)).next().getDataStructure()).getSelector()).isEqualTo("account = 42");
    }

    @Test
    void statisticsNeedWriteOnTheRequestsName() throws Exception {
        var request = new ActiveMQQueue("ActiveMQ.Statistics.Broker");
        Client root = as("root");
        var replies = queue("open");
        Inbox inbox = root.consume(replies);

        assertRefused(() -> as("ann").send(request, text("").replyTo(replies)));
        inbox.expectNothing();
        root.send(request, text("").replyTo(replies));
        assertThat(inbox.next()).isInstanceOf(MapMessage.class);
    }

    @Test
    void connectionAdvisoryHoldsNoPassword() throws Exception {
        Inbox connections = as("root").consume(new ActiveMQTopic("ActiveMQ.Advisory.Connection"));
        String clientId = unique();
        as("ann", "jms.clientID=" + clientId);

        var info = (ConnectionInfo) connections.nextMatching(message ->
                message.getDataStructure() instanceof ConnectionInfo c && clientId.equals(c.getClientId())).getDataStructure();
        assertThat(info.getPassword()).isNullOrEmpty();
    }

    @Test
    void userIdIsTheLoginWhateverTheClientSays() throws Exception {
        var queue = queue("open");
        Client ann = as("ann");
        var forged = (ActiveMQMessage) ann.session.createTextMessage("forged");
        forged.setUserID("root");
        ann.send(queue, forged);

        assertThat(ann.consume(queue, "JMSXUserID = 'ann'").expect("forged").getStringProperty("JMSXUserID")).isEqualTo("ann");
    }

    @Test
    void userIdPropertyCannotStandInForTheLogin() throws Exception {
        var queue = queue("open");
        Client ann = as("ann");
        ann.send(queue, text("forged").with("JMSXUserID", "root"));

        assertThat(ann.browse(queue, "JMSXUserID = 'root'")).isEmpty();
        assertThat(ann.consume(queue).expect("forged").getStringProperty("JMSXUserID")).isEqualTo("ann");
    }

    private Client as(String user, String... options) throws JMSException {
        String login = "jms.userName=" + user + "&jms.password=" + user + "-secret";
        return connect(options.length == 0 ? login : login + "&" + String.join("&", options));
    }

    /** Creates the queue with the one message "secret". */
    private ActiveMQQueue holding(ActiveMQQueue queue) throws JMSException {
        as("root").send(queue, "secret");
        return queue;
    }

    /** Newer clients wrap the broker's SecurityException in a JMSSecurityException, and older ones in a JMSException. */
    static void assertRefused(ThrowingCallable call) {
        assertThatThrownBy(call).isInstanceOf(JMSException.class).hasCauseInstanceOf(SecurityException.class);
    }
}
