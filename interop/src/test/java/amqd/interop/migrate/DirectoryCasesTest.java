package amqd.interop.migrate;

import static amqd.interop.migrate.DirectoryTest.amqd;
import static amqd.interop.migrate.DirectoryTest.copy;
import static amqd.interop.migrate.DirectoryTest.migrate;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Product;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import javax.management.ObjectName;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXServiceURL;
import javax.transaction.xa.XAResource;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.XATransactionId;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/** What the random work of {@link DirectoryTest} does not do, with results that are known beforehand. */
@Timeout(600)
@Execution(ExecutionMode.SAME_THREAD)
class DirectoryCasesTest {
    private static final ActiveMQQueue ORDERS = new ActiveMQQueue("orders");
    private static final ActiveMQQueue PURGED = new ActiveMQQueue("purged");
    private static final ActiveMQTopic PRICES = new ActiveMQTopic("prices");
    private static final String BROKER_BEAN = "org.apache.activemq:type=Broker,brokerName=localhost";
    private static final String LOGINS = """
            <plugins>
              <simpleAuthenticationPlugin anonymousAccessAllowed="true"><users>
                <authenticationUser username="root" password="secret" groups="admins"/>
                <authenticationUser username="ann" password="secret" groups="users"/>
              </users></simpleAuthenticationPlugin>
              <authorizationPlugin><map><authorizationMap><authorizationEntries>
                <authorizationEntry queue=">" read="admins,users" write="admins,users" admin="admins"/>
                <authorizationEntry topic=">" read="admins,users,anonymous" write="admins" admin="admins,users,anonymous"/>
              </authorizationEntries></authorizationMap></map></authorizationPlugin>
            </plugins>""";

    @TempDir
    Path copies;

    @Test
    void aPurgeAndARetroactiveSubscriptionArriveWithAnyIndex() throws Exception {
        try (var classic = new Broker(Product.CLASSIC, "migrate/managed").start()) {
            try (var c = new Client(classic.url(), AUTO_ACKNOWLEDGE, "jms.clientID=ann")) {
                var inbox = c.subscribe(PRICES, "early");
                c.send(PRICES, "p1", "p2", "p3");
                inbox.expect("p1");
                inbox.close();
                c.send(PURGED, "gone", "gone");
                c.send(ORDERS, "o1");
            }
            collectGarbage(classic);
            Path old = copy(classic.data(), copies.resolve("old"), true);

            invoke(classic, BROKER_BEAN + ",destinationType=Queue,destinationName=purged", "purge");
            try (var c = new Client(classic.url(), AUTO_ACKNOWLEDGE, "jms.clientID=ann")) {
                c.subscribe(new ActiveMQTopic("prices?consumer.retroactive=true"), "retroactive").close();
                c.subscribe(PRICES, "late").close();
                c.send(PRICES, "p4");
                c.send(PURGED, "kept");
                c.send(ORDERS, "o2");
            }
            expectMigrated(copy(classic.data(), copies.resolve("before the checkpoint"), true));
            expectMigrated(copy(classic.data(), copies.resolve("no index"), false));

            try (var c = new Client(classic.url(), AUTO_ACKNOWLEDGE)) {
                var passing = new ActiveMQQueue("passing");
                var inbox = c.consume(passing);
                for (int i = 0; i < 10; i++) {
                    c.send(passing, "x".repeat(20_000));
                    inbox.next();
                }
                inbox.close();
                c.send(passing, "last"); // which puts the acks in the journal
            }
            collectGarbage(classic);
            classic.kill();
            expectMigrated(copy(classic.data(), copies.resolve("after the checkpoint"), true));

            // Classic has since deleted files that the old index would have replayed, which nothing can tell from their loss.
            Path stale = copy(classic.data(), copies.resolve("old index"), false);
            for (String name : List.of("kahadb/db.data", "kahadb/db.redo")) {
                Files.copy(old.resolve(name), stale.resolve(name), REPLACE_EXISTING);
            }
            try (var amqd = amqd().start()) {
                assertThat(migrate(stale, amqd).expectExit(1)).contains("db.data is an old copy, and should be moved away");
                Files.delete(stale.resolve("kahadb/db.data"));
                migrate(stale, amqd).expectExit(0);
                expectHoldings(amqd);
            }
            expectHoldings(classic.start());
        }
    }

    private static void expectMigrated(Path source) throws Exception {
        try (var amqd = amqd().start()) {
            migrate(source, amqd).expectExit(0);
            expectHoldings(amqd);
        }
    }

    private static void expectHoldings(Broker broker) throws Exception {
        try (var c = new Client(broker.url(), AUTO_ACKNOWLEDGE, "jms.clientID=ann")) {
            c.expectQueued(ORDERS, "o1", "o2");
            c.expectQueued(PURGED, "kept");
            c.send(PRICES, "end");
            c.subscribe(PRICES, "early").expect("p2", "p3", "p4", "end");
            c.subscribe(PRICES, "retroactive").expect("p2", "p3", "p4", "end");
            c.subscribe(PRICES, "late").expect("p4", "end");
        }
    }

    /** Takes a checkpoint, and deletes the journal files that it does not need. */
    private static void collectGarbage(Broker classic) throws Exception {
        invoke(classic, BROKER_BEAN, "gc");
    }

    private static void invoke(Broker classic, String bean, String operation) throws Exception {
        var url = new JMXServiceURL("service:jmx:rmi:///jndi/rmi://127.0.0.1:" + classic.port("jmx") + "/jmxrmi");
        try (var connector = JMXConnectorFactory.connect(url)) {
            connector.getMBeanServerConnection().invoke(new ObjectName(bean), operation, null, null);
        }
    }

    @Test
    void aBranchIsGuardedAsAnotherUsersAndRollsBackInPlace() throws Exception {
        var xid = new XATransactionId();
        xid.setGlobalTransactionId(new byte[] {1});
        xid.setBranchQualifier(new byte[] {2});
        try (var classic = DirectoryTest.broker(Product.CLASSIC).start(); var amqd = amqd().with("stores", LOGINS).start()) {
            try (var c = new Client(classic.url(), AUTO_ACKNOWLEDGE)) {
                c.send(ORDERS, "a");
                var b = c.session.createTextMessage("b");
                b.setJMSType("held");
                c.send(ORDERS, b);
                c.send(ORDERS, "c");
            }
            try (var c = new Client(classic.url(), Client.XA)) {
                c.xa().start(xid, XAResource.TMNOFLAGS);
                c.consume(ORDERS, "JMSType = 'held'").expect("b");
                c.xa().end(xid, XAResource.TMSUCCESS);
                c.xa().prepare(xid);
            }
            classic.kill();
            assertThat(migrate(classic.data(), amqd, "--user=root", "--password=secret").expectExit(0))
                    .contains("prepared XA branches 1 1 0 1", "admin on the queue >");
            expectRefused(amqd, xid);
            amqd.crashAndRestart();
            expectRefused(amqd, xid);
            try (var c = new Client(amqd.url(), Client.XA, "jms.userName=root", "jms.password=secret")) {
                assertThat(Workload.inDoubt(c)).containsExactly(xid);
                c.xa().rollback(xid);
            }
            try (var c = new Client(amqd.url(), AUTO_ACKNOWLEDGE, "jms.userName=ann", "jms.password=secret")) {
                c.consume(ORDERS).expect("a", "b", "c");
            }
        }
    }

    private static void expectRefused(Broker amqd, XATransactionId xid) throws Exception {
        for (String[] login : new String[][] {{}, {"jms.userName=ann", "jms.password=secret"}}) {
            try (var c = new Client(amqd.url(), Client.XA, login)) {
                assertThat(Workload.inDoubt(c)).isEmpty();
                assertThatThrownBy(() -> c.xa().commit(xid, false)).hasMessageContaining("prepared by another user");
                assertThatThrownBy(() -> c.xa().rollback(xid)).hasMessageContaining("prepared by another user");
                assertThatThrownBy(() -> c.xa().forget(xid)).hasMessageContaining("prepared by another user");
            }
        }
    }
}
