package amqd.frameworks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Wait;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.ConnectionRequestInfo;
import jakarta.resource.spi.ManagedConnection;
import jakarta.resource.spi.ManagedConnectionFactory;
import java.util.Set;
import org.apache.activemq.ra.ActiveMQManagedConnectionFactory;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** activemq-ra's outbound side. With a client id, it logs out after each use and logs in again on the same socket. */
@OwnBroker("guarded")
class ManagedConnectionTest extends JmsTest {
    private String clientId;
    private ConnectionFactory factory;
    private ManagedConnection socket;

    @BeforeEach
    void openAPoolOfOne() throws ResourceException {
        var managed = new ActiveMQManagedConnectionFactory();
        managed.setServerUrl(broker.url());
        managed.setUseSessionArgs(true);
        managed.setClientid(clientId = unique());
        factory = (ConnectionFactory) managed.createConnectionFactory(this::lend);
    }

    private Object lend(ManagedConnectionFactory managed, ConnectionRequestInfo request) throws ResourceException {
        if (socket == null) {
            socket = managed.createManagedConnection(null, request);
            closing(socket::destroy);
        } else {
            assertThat(managed.matchManagedConnections(Set.of(socket), null, request)).isSameAs(socket);
        }
        return socket.getConnection(null, request);
    }

    private interface Use {
        void of(Session session) throws JMSException;
    }

    private void as(String user, Use use) throws Exception {
        try (Connection connection = factory.createConnection(user, user + "-secret")) {
            connection.start();
            use.of(connection.createSession(false, Session.CLIENT_ACKNOWLEDGE));
        }
        socket.cleanup();
    }

    private Client root(String... options) throws JMSException {
        return connectTo(broker.url() + "?jms.userName=root&jms.password=root-secret", Session.AUTO_ACKNOWLEDGE, options);
    }

    private static void send(Session session, Queue queue, String text) throws JMSException {
        session.createProducer(queue).send(session.createTextMessage(text));
    }

    @Test
    void eachUseOfTheSocketIsDelivered() throws Exception {
        var queue = queue("open");
        for (String n : numbers(20)) {
            as("ann", session -> send(session, queue, n));
        }
        root().consume(queue).expect(numbers(20));
    }

    @Test
    void whatOneUseLeftUnacknowledgedGoesToTheNext() throws Exception {
        var queue = queue("open");
        root().send(queue, "order");
        for (boolean again : new boolean[] {false, true}) {
            as("ann", session -> {
                Message order = session.createConsumer(queue).receive(Wait.PATIENCE.toMillis());
                assertThat(Inbox.textOf(order)).isEqualTo("order");
                assertThat(order.getJMSRedelivered()).isEqualTo(again);
            });
        }
    }

    @Test
    void theClientIdIsFreeBetweenUses() throws Exception {
        var queue = queue("open");
        as("ann", session -> send(session, queue, "first"));
        try (Client namesake = root("jms.clientID=" + clientId)) {
            namesake.send(queue, "second");
        }
        as("ann", session -> send(session, queue, "third"));
        root().consume(queue).expect("first", "second", "third");
    }

    @Test
    void eachUseHasItsOwnUsersNameAndRights() throws Exception {
        var secret = queue("secret");
        var open = queue("open");
        as("root", session -> send(session, secret, "allowed"));
        as("ann", session -> {
            assertThatThrownBy(() -> send(session, secret, "denied")).isInstanceOf(JMSSecurityException.class);
            send(session, open, "allowed");
        });
        assertThat(root().consume(open).next().getUserID()).isEqualTo("ann");
        root().consume(secret).expectOnly("allowed");
    }
}
