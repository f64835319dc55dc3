package amqd.interop.replica;

import static amqd.interop.harness.Wait.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Product;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.List;
import javax.transaction.xa.XAResource;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.XATransactionId;
import org.junit.jupiter.api.Test;

/** What a group keeps when its leader is lost, and what it shows its operator. */
@Differs("Classic has no replicated store")
class GroupTest {
    private static final Queue ORDERS = new ActiveMQQueue("orders");
    private static final Queue PREPARED = new ActiveMQQueue("prepared");
    private static final Queue SCHEDULED = new ActiveMQQueue("scheduled");
    private static final Queue BRIDGED = new ActiveMQQueue("bridged");
    private static final Topic NEWS = new ActiveMQTopic("news");

    /** Long enough that a busy machine causes no election. */
    private static final String PATIENT = "2s";

    private static Client connect(Group group, int mode, String... options) throws Exception {
        return new Client(group.failoverUrl("") + "?maxReconnectDelay=200", mode, options);
    }

    @Test
    void everyKindOfStateOutlivesTheLeadersDisk() throws Exception {
        try (var group = new Group(PATIENT); var other = new Broker(Product.AMQD, "plain").start()) {
            group.with("network", "[{to: \"" + other.url() + "\"}]").launch().awaitWhole();
            var xid = new XATransactionId();
            xid.setGlobalTransactionId(new byte[] {1});
            xid.setBranchQualifier(new byte[] {2});
            Message sent;
            try (var client = connect(group, Session.AUTO_ACKNOWLEDGE, "jms.clientID=ann"); var xa = connect(group, Client.XA)) {
                sent = client.send(ORDERS, Draft.text("consumed"));
                client.send(ORDERS, "waiting");
                var inbox = client.consume(ORDERS);
                inbox.expect("consumed");
                inbox.close();
                client.subscribe(NEWS, "sub").close();
                client.send(NEWS, "missed");
                xa.xa().start(xid, XAResource.TMNOFLAGS);
                xa.send(PREPARED, "in doubt");
                xa.xa().end(xid, XAResource.TMSUCCESS);
                xa.xa().prepare(xid);
                client.send(SCHEDULED, Draft.text("due").with("AMQ_SCHEDULED_DELAY", 2000L)); // less than the election takes
            }

            group.wipe(group.awaitLeader());

            try (var client = connect(group, Session.AUTO_ACKNOWLEDGE, "jms.clientID=ann"); var xa = connect(group, Client.XA);
                    var beyond = new Client(other.url(), Session.AUTO_ACKNOWLEDGE)) {
                var repeat = (ActiveMQMessage) ((ActiveMQMessage) sent).copy();
                client.connection.syncSendPacket(repeat);
                assertThat(client.browse(ORDERS)).containsExactly("waiting");
                client.subscribe(NEWS, "sub").expect("missed");
                client.consume(SCHEDULED).expect("due");
                assertThat(xa.xa().recover(XAResource.TMSTARTRSCAN)).containsExactly(xid);
                xa.xa().commit(xid, false);
                assertThat(client.browse(PREPARED)).containsExactly("in doubt");
                client.send(BRIDGED, "across");
                beyond.consume(BRIDGED).expect("across");
            }
        }
    }

    @Test
    void anOperatorSeesRolesAndChangesTheGroup() throws Exception {
        try (var group = new Group(PATIENT)) {
            group.launch().awaitWhole();
            String first = group.awaitLeader();
            String heir = Group.others(first).get(0);
            Broker follower = group.node(heir);
            eventually(() -> assertThat(get(group.node(first), "/readyz")).isEqualTo("200 ready: leader, lag 0\n"));
            eventually(() -> assertThat(get(follower, "/readyz")).isEqualTo("503 not ready: follower, lag 0\n"));
            assertThat(get(follower, "/metrics"))
                    .contains("amqd_replication_role{node=\"" + heir + "\",role=\"follower\"} 1", "amqd_replication_lag_entries 0");
            eventually(() -> assertThat(cluster(follower, "status")).containsPattern("(?m)^" + first + " .* leader +yes +0"));

            assertThat(cluster(follower, "transfer", heir)).isEqualTo("0 Node " + heir + " leads the group.\n");
            assertThat(group.awaitLeader()).isEqualTo(heir);
            assertThat(cluster(follower, "remove", "x", "--yes")).startsWith("1 ").contains("there is no node \"x\"");
            assertThat(cluster(follower, "add", "x/y", group.address(first))).startsWith("1 ").contains("cannot be a node's id");
            assertThat(cluster(follower, "remove", first, "--yes")).startsWith("0 ").contains("Warning: with 2 voters left");
            assertThat(cluster(follower, "remove", heir, "--yes")).startsWith("1 ").contains("down to one voter");
            Broker removed = group.node(first);
            eventually(() -> assertThat(removed.isAlive()).isFalse());
            assertThat(removed.log()).contains("is no longer a member");

            assertThat(amqd("cluster", "detach", "--data", removed.data().toString(), "--yes")).startsWith("0 ");
            group.wipe(first);
            group.launch();
            eventually(() -> assertThat(cluster(follower, "add", first, group.address(first))).startsWith("0 "));
            group.awaitWhole();
        }
    }

    private static String get(Broker node, String path) throws Exception {
        var request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + node.port("http") + path)).build();
        var response = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        return response.statusCode() + " " + response.body();
    }

    private static String cluster(Broker node, String... arguments) throws Exception {
        var all = new ArrayList<>(List.of(arguments));
        all.add(0, "cluster");
        all.add("--http=127.0.0.1:" + node.port("http"));
        return amqd(all.toArray(String[]::new));
    }

    /** Returns the exit code and all that was printed. */
    private static String amqd(String... arguments) throws Exception {
        var command = new ArrayList<>(List.of(arguments));
        command.add(0, Product.AMQD_BINARY);
        Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
        String output = new String(process.getInputStream().readAllBytes(), UTF_8);
        return process.waitFor() + " " + output;
    }
}
