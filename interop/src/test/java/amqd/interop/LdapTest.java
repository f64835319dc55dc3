package amqd.interop;

import static amqd.interop.Logins.senderAsSeen;
import static amqd.interop.PermissionTest.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNoException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Product;
import amqd.interop.harness.Wait;
import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** LDAPLoginModule and cachedLDAPAuthorizationMap, against OpenLDAP with the entries of directory.ldif. */
class LdapTest {
    private static final String ENCRYPTED_PASSWORD = "ENC(YW1xZHRlc3S70WdK/drZe0XwL0AXL51H)";

    private static Guarded shared;

    /** A broker with a directory of its own. */
    private record Guarded(Broker broker, Slapd slapd) implements AutoCloseable {
        /** The legacy one also has an encrypted password, and logs in without TLS. */
        static Guarded start(boolean legacy) throws Exception {
            var broker = new Broker("ldap").withFiles("ldap/login.config");
            var slapd = new Slapd(broker.home(), broker.port("ldap"), broker.port("ldaps"));
            broker.with("legacy", legacy)
                    .with("tree", legacy ? "legacy" : "destinations")
                    .with("module", legacy ? "EncryptableLDAPLoginModule" : "LDAPLoginModule")
                    .with("password", legacy ? ENCRYPTED_PASSWORD : "broker-secret")
                    .with("server", legacy ? "ldap://localhost:" + broker.port("ldap") : "ldaps://localhost:" + broker.port("ldaps"))
                    .withEnvironment(Product.UNDER_TEST == Product.AMQD ? "ACTIVEMQ_OPTS" : "JAVA_OPTS", slapd.trustOptions());
            return new Guarded(broker.start(), slapd);
        }

        String sender(String user, String password) throws JMSException {
            return senderAsSeen(new ActiveMQConnectionFactory(broker.url()), user, password, "orders");
        }

        /** Runs some work in a session of a user whose password is its name and "-secret". */
        void as(String user, Work work) throws Exception {
            Connection connection = new ActiveMQConnectionFactory(broker.url()).createConnection(user, user + "-secret");
            try {
                connection.start();
                work.run(connection.createSession(false, Session.AUTO_ACKNOWLEDGE));
            } finally {
                connection.close();
            }
        }

        @Override
        public void close() {
            broker.close();
            slapd.close();
        }
    }

    private interface Work {
        void run(Session session) throws Exception;
    }

    @BeforeAll
    static void start() throws Exception {
        shared = Guarded.start(false);
    }

    @AfterAll
    static void stop() {
        shared.close();
    }

    @Test
    void directoryChecksThePassword() throws Exception {
        assertThat(shared.sender("ann", "ann-secret")).isEqualTo("ann");
        assertThat(shared.sender("ANN", "ann-secret")).isEqualTo("ANN");
        assertRefused(() -> shared.sender("ann", "bob-secret"));
        assertRefused(() -> shared.sender("eve", "ann-secret"));
        assertRefused(() -> shared.sender(null, null));
    }

    @Test
    void nameIsNoFilter() {
        assertRefused(() -> shared.sender("an*", "ann-secret"));
        assertRefused(() -> shared.sender("ann)(uid=*", "ann-secret"));
    }

    @Test
    void emptyPasswordIsRefused() {
        assertRefused(() -> shared.sender("ann", ""));
        assertRefused(() -> shared.sender("ann", null));
    }

    @Test
    void groupsAndUsersHaveTheRightsThatTheDirectoryGives() throws Exception {
        shared.as("bob", session -> {
            send(session, "orders.new");
            assertRefused(() -> consume(session, "orders.new"));
            assertRefused(() -> send(session, "private.cy"));
            assertRefused(session::createTemporaryQueue);
        });
        shared.as("cy", session -> {
            send(session, "private.cy");
            assertRefused(() -> send(session, "orders.new"));
        });
        shared.as("ann", session -> session.createTemporaryQueue().delete());
    }

    @Test
    void nestedGroupsCountDespiteACycle() throws Exception {
        shared.as("dee", session -> consume(session, "news"));
        shared.as("ann", session -> assertRefused(() -> consume(session, "news")));
    }

    @Test
    void changedPermissionsReachAnOpenConnection() throws Exception {
        shared.as("dee", session -> {
            assertRefused(() -> consume(session, "private.cy"));
            shared.slapd.addMember("cn=Read,cn=private.cy,ou=Queue,ou=destinations", "cn=senders,ou=groups");
            shared.as("cy", own -> send(own, "private.cy")); // which creates it
            Wait.eventually(() -> assertThatNoException().isThrownBy(() -> consume(session, "private.cy")));
        });
    }

    @Test
    void legacyMapAndOpenConnectionsOutlastTheDirectory() throws Exception {
        try (Guarded own = Guarded.start(true)) {
            own.as("bob", session -> {
                session.createTemporaryQueue().delete(); // the directory says nothing of these
                own.slapd.close();
                assertThatThrownBy(() -> own.sender("ann", "ann-secret")).isInstanceOf(JMSException.class);
                send(session, "any");
                assertRefused(() -> consume(session, "any"));
            });
        }
    }

    @Test
    @Differs("Classic says that the name or the password is invalid")
    void directoryThatIsDownIsNoWrongPassword() throws Exception {
        try (Guarded own = Guarded.start(false)) {
            own.slapd.close();
            assertThatThrownBy(() -> own.sender("ann", "ann-secret")).hasMessageContaining("the directory is unavailable");
            assertThat(own.broker.log()).contains("connection refused").doesNotContain("-secret");
        }
    }

    private static void send(Session session, String queue) throws JMSException {
        session.createProducer(session.createQueue(queue)).send(session.createMessage());
    }

    private static void consume(Session session, String queue) throws JMSException {
        session.createConsumer(session.createQueue(queue)).close();
    }
}
