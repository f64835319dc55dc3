package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.DUPS_OK_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Amqd;
import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Product;
import jakarta.jms.Destination;
import jakarta.jms.Message;
import java.util.ArrayList;
import java.util.List;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/** What amqd trace tells of the real client's messages, and what amqd replay sends it. */
@Differs("Classic keeps no history")
@NeedsClient(since = "5.10", because = "older ones acknowledge in other ways, and so have other stories")
@Execution(ExecutionMode.SAME_THREAD)
class HistoryTest {
    private static final ActiveMQQueue ORDERS = new ActiveMQQueue("orders");
    private static final String SHOP = "client \"shop\" (user \"ann\")";
    private static final String WORKER = "client \"worker\" (user \"bob\")";
    private static final String SENT = "Sent to queue://orders by " + SHOP + ".";
    private static final String DELIVERED = "Delivered from queue://orders to " + WORKER + ".";
    private static final String ROLLED_BACK = "Rolled back by " + WORKER + ".";
    private static final String ACKNOWLEDGED = "Acknowledged by " + WORKER + ".";

    private final List<AutoCloseable> open = new ArrayList<>();
    private Broker broker;
    private Client shop;

    @BeforeEach
    void start() throws Exception {
        broker = start("west", "[]");
        shop = connect(broker, "shop", "ann", AUTO_ACKNOWLEDGE);
    }

    @AfterEach
    void close() throws Exception {
        for (int i = open.size() - 1; i >= 0; i--) {
            open.get(i).close();
        }
    }

    @Test
    void everyModeOfAcknowledgement() throws Exception {
        for (int mode : List.of(AUTO_ACKNOWLEDGE, CLIENT_ACKNOWLEDGE, DUPS_OK_ACKNOWLEDGE, Client.INDIVIDUAL_ACKNOWLEDGE)) {
            String stored = send(ORDERS, Draft.text("stored"));
            String unstored = send(ORDERS, Draft.text("unstored").nonPersistent());
            try (Client worker = worker(mode)) {
                Inbox inbox = worker.consume(ORDERS);
                inbox.expect("stored").acknowledge();
                inbox.expect("unstored").acknowledge();
            }
            expectStory(stored, SENT, DELIVERED, ACKNOWLEDGED);
            expectStory(unstored, SENT, DELIVERED, ACKNOWLEDGED);
        }
    }

    @Test
    void aRollbackAndItsCommitOutliveACrash() throws Exception {
        String id = send(ORDERS, Draft.text("order"));
        Client worker = worker(SESSION_TRANSACTED);
        Inbox inbox = worker.consume(ORDERS);
        inbox.expect("order");
        worker.session.rollback();
        inbox.expect("order");
        worker.session.commit();
        broker.crashAndRestart();
        expectStory(id, SENT, DELIVERED, ROLLED_BACK, ACKNOWLEDGED);
    }

    @Test
    void aBranchThatCommitsAfterACrash() throws Exception {
        String id = send(ORDERS, Draft.text("order"));
        Client worker = worker(Client.XA);
        Inbox inbox = worker.consume(ORDERS);
        Xid xid = Branches.prepared(worker, () -> inbox.expect("order"));
        broker.crashAndRestart();
        connect(broker, "manager", "bob", Client.XA).xa().commit(xid, false);
        expectStory(id, SENT, DELIVERED, ACKNOWLEDGED);
    }

    @Test
    void retriesADeadLetterAndAnOperator() throws Exception {
        var queue = new ActiveMQQueue("retried.orders");
        String id = send(queue, Draft.text("order"));
        try (Client worker = worker(SESSION_TRANSACTED, Poison.NO_RETRIES)) {
            Poison poison = Poison.on(worker, queue);
            poison.reject("order");
            poison.reject("order");
            eventually(() -> assertThat(operator(broker).story(id)).anyMatch(line -> line.startsWith("Dead-lettered")));
        }
        operator(broker).run("retry");
        assertThat(String.join("\n", operator(broker).story(id))).containsSubsequence(
                "Sent to queue://retried.orders by " + SHOP,
                "Delivered from queue://retried.orders to " + WORKER,
                "Rejected in queue://retried.orders, and scheduled for another try after 100ms.",
                "Came due, and the scheduler sent it to queue://retried.orders.",
                "Dead-lettered from queue://retried.orders to queue://ActiveMQ.DLQ: java.lang.Throwable: ",
                "Moved from queue://ActiveMQ.DLQ to queue://retried.orders by the operator \"root\".",
                "It waits in queue://retried.orders.");
    }

    @Test
    void aVirtualTopicAndADurableSubscription() throws Exception {
        var topic = new ActiveMQTopic("VirtualTopic.events");
        Client worker = worker(AUTO_ACKNOWLEDGE);
        worker.subscribe(topic, "audit").close();
        Inbox inbox = worker.consume(new ActiveMQQueue("Consumer.a.VirtualTopic.events"));
        String id = send(topic, Draft.text("event"));
        inbox.expect("event");
        expectStory(id,
                "Sent to topic://VirtualTopic.events by " + SHOP + ".",
                "Routed to the subscription \"worker:audit\" to topic://VirtualTopic.events.",
                "Routed to queue://Consumer.a.VirtualTopic.events.",
                "Delivered from queue://Consumer.a.VirtualTopic.events to " + WORKER + ".",
                ACKNOWLEDGED,
                "It waits in the subscription \"worker:audit\" to topic://VirtualTopic.events.");
    }

    @Test
    void eachBrokerOfANetworkNamesTheOther() throws Exception {
        Broker east = start("east", "[{to: '" + broker.url() + "', duplex: true, user: root, password: secret}]");
        Client worker = connect(east, "worker", "bob", AUTO_ACKNOWLEDGE);
        var topic = new ActiveMQTopic("prices");
        Inbox prices = worker.consume(topic);
        Inbox orders = worker.consume(ORDERS);
        String id = send(ORDERS, Draft.text("order"));
        orders.expect("order");
        expectStory(id, SENT, "Handed to the bridge to broker \"east\".", "Forwarded from queue://orders to broker \"east\".");
        eventually(() -> assertThat(operator(east).story(id))
                .containsExactly("Arrived for queue://orders from broker \"west\".", DELIVERED, ACKNOWLEDGED));

        eventually(() -> assertThat(operator(broker).run("consumers", "topic://prices")).contains("prices"));
        String price = send(topic, Draft.text("price"));
        prices.expect("price");
        eventually(() -> assertThat(operator(broker).story(price)).last().asString().matches("Forwarded from .* to broker \"east\"\\."));
    }

    @Test
    void aReplayReachesAFailoverClientThatHasSeenTheMessages() throws Exception {
        var worker = new Client(broker.failoverUrl(), AUTO_ACKNOWLEDGE, "jms.userName=bob", "jms.password=secret");
        open.add(worker);
        Inbox inbox = worker.consume(ORDERS);
        var ids = new ArrayList<String>();
        for (int n = 0; n < 3; n++) {
            ids.add(send(ORDERS, Draft.text("order " + n).with("n", n)));
            inbox.expect("order " + n);
        }
        worker.sync();
        assertThat(operator(broker).run("replay", "orders", "--selector", "n > 0", "--yes")).contains("Replayed 2 messages");
        for (int n = 1; n < 3; n++) {
            Message again = inbox.expect("order " + n);
            assertThat(again.getJMSMessageID()).isEqualTo(ids.get(n));
            assertThat(again.getIntProperty("n")).isEqualTo(n);
            assertThat(again.getStringProperty("amqdReplayedFrom")).isEqualTo("queue://orders");
            assertThat(again.getLongProperty("amqdReplayedAt")).isGreaterThanOrEqualTo(again.getJMSTimestamp());
        }
        inbox.expectNothing();
        assertThat(operator(broker).story(ids.get(1)))
                .contains("Replayed to queue://orders from the history of queue://orders by the operator \"root\".");
    }

    private Broker start(String name, String network) throws Exception {
        var started = new Broker(Product.AMQD, "history").with("name", name).with("network", network);
        open.add(started);
        return started.start();
    }

    private Client connect(Broker to, String clientId, String user, int mode, String... options) throws Exception {
        var all = new ArrayList<>(List.of("jms.clientID=" + clientId, "jms.userName=" + user, "jms.password=secret"));
        all.addAll(List.of(options));
        var client = new Client(to.url(), mode, all.toArray(String[]::new));
        open.add(client);
        return client;
    }

    private Client worker(int mode, String... options) throws Exception {
        return connect(broker, "worker", "bob", mode, options);
    }

    private String send(Destination to, Draft draft) throws Exception {
        return shop.send(to, draft).getJMSMessageID();
    }

    private static Amqd operator(Broker of) {
        return new Amqd(of, "--user", "root", "--password", "secret");
    }

    private void expectStory(String messageId, String... sentences) {
        eventually(() -> assertThat(operator(broker).story(messageId)).containsExactly(sentences));
    }
}
