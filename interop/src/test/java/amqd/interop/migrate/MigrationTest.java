package amqd.interop.migrate;

import static amqd.interop.harness.Draft.text;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.Product;
import amqd.interop.harness.Wait;
import jakarta.jms.Message;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import javax.transaction.xa.XAResource;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.XATransactionId;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/** {@code amqd migrate} from a real Classic, which BROKER chooses. The real client fills the one and reads the other. */
@Tag("long")
@Timeout(600)
@Execution(ExecutionMode.SAME_THREAD)
class MigrationTest {
    private static final Product CLASSIC = Product.UNDER_TEST == Product.AMQD ? Product.CLASSIC : Product.UNDER_TEST;
    private static final Path KEYS = Product.INTEROP_DIR.resolve("../internal/auth/testdata").normalize();
    private static final ActiveMQQueue ORDERS = new ActiveMQQueue("orders");
    private static final ActiveMQTopic PRICES = new ActiveMQTopic("prices.eu");

    private final List<AutoCloseable> open = new ArrayList<>();
    private Broker classic = broker(CLASSIC);
    private final Broker amqd = broker(Product.AMQD);

    MigrationTest() throws IOException {
        amqd.with("memory", "256 mb").withEnvironment("AMQD_HTTP", "127.0.0.1:" + amqd.port("http"));
    }

    @AfterEach
    void closeAll() throws Exception {
        Collections.reverse(open);
        for (AutoCloseable each : open) {
            each.close();
        }
    }

    @Test
    void everythingArrivesAsItWas() throws Exception {
        start();
        List<String> orders, deadLetters;
        try (var c = client(classic); var ann = client(classic, "jms.clientID=ann")) {
            for (String name : List.of("empty", "Consumer.A.VirtualTopic.news", "Consumer.B.VirtualTopic.>")) {
                c.consume(new ActiveMQQueue(name)).close();
            }
            ann.subscribe(PRICES, "large", "n > 1", true).close();
            ann.subscribe(new ActiveMQTopic("prices.>"), "all").close();
            ann.subscribe(new ActiveMQTopic("VirtualTopic.news"), "news").close();
            ann.subscribe(new ActiveMQTopic("quiet,still"), "idle").close();

            c.send(ORDERS, text("plain").with("n", 1).with("pi", 3.14).with("ü", "✓").correlationId("c").replyTo(PRICES));
            c.send(ORDERS, text("lasting").ttl(3_600_000).priority(7).with("JMSXGroupID", "a"));
            c.send(ORDERS, text("grouped").with("JMSXGroupID", "b"));
            var map = c.session.createMapMessage();
            map.setLong("total", 120);
            map.setJMSType("invoice");
            c.send(ORDERS, map);
            c.send(ORDERS, text("fleeting").nonPersistent());
            c.send(new ActiveMQQueue("ranked"), text("low").priority(1));
            c.send(new ActiveMQQueue("ranked"), text("high").priority(9));
            c.send(new ActiveMQQueue("relay"), "relayed once");
            c.send(new ActiveMQTopic("VirtualTopic.news"), "news once");
            c.send(PRICES, text("one").with("n", 1));
            c.send(new ActiveMQTopic("prices.us"), text("two").with("n", 2));
            c.send(PRICES, text("three").with("n", 3));
            c.send(PRICES, text("four").with("n", 4).nonPersistent());
            c.send(new ActiveMQQueue("stale"), text("dead").ttl(300));
            Wait.untilPast(System.currentTimeMillis() + 300);
            c.expectQueued(new ActiveMQQueue("stale"));
            c.expectQueued(new ActiveMQQueue("ActiveMQ.DLQ"), "dead");
            orders = describe(c.browseMessages(ORDERS, null));
            deadLetters = describe(c.browseMessages(new ActiveMQQueue("ActiveMQ.DLQ"), null));
        }

        assertThat(migrate("--dry-run").expectExit(0))
                .contains("queue://orders 0 5 0", "subscription all of ann 0 4 0", "subscription large of ann 0 2 0");
        assertThat(get("queues")).contains("\"total\":0");
        assertThat(migrate().expectExit(0))
                .contains("queue://orders 5 0 5", "queue://empty 0 0 0", "subscription all of ann 4 0 4", "Nothing is left");
        assertThat(migrate().expectExit(0)).contains("queue://orders 0 0 5", "subscription all of ann 0 0 4");
        assertThat(get("queues")).contains("\"empty\"").doesNotContain("amqd.migration");

        var c = client(amqd);
        assertThat(describe(c.browseMessages(ORDERS, null))).hasSize(5).isEqualTo(orders);
        assertThat(describe(c.browseMessages(new ActiveMQQueue("ActiveMQ.DLQ"), null))).isEqualTo(deadLetters);
        c.consume(new ActiveMQQueue("ranked")).expectOnly("high", "low");
        c.consume(new ActiveMQQueue("relayed")).expectOnly("relayed once");
        c.consume(new ActiveMQQueue("relay")).expectOnly("relayed once");
        c.consume(new ActiveMQQueue("Consumer.A.VirtualTopic.news")).expectOnly("news once");
        c.consume(new ActiveMQQueue("Consumer.B.VirtualTopic.>")).expectOnly("news once");
        c.send(new ActiveMQTopic("still"), "later");
        var ann = client(amqd, "jms.clientID=ann");
        ann.subscribe(PRICES, "large", "n > 1", true).expectOnly("four", "three"); // Classic sends the non-persistent first
        ann.subscribe(new ActiveMQTopic("VirtualTopic.news"), "news").expectOnly("news once");
        ann.subscribe(new ActiveMQTopic("quiet,still"), "idle").expectOnly("later");
        var all = ann.subscribe(new ActiveMQTopic("prices.>"), "all");
        var received = new ArrayList<String>();
        for (int i = 0; i < 4; i++) {
            var m = all.next();
            received.add(Inbox.textOf(m) + " " + m.getJMSDestination() + " " + m.getJMSRedelivered());
        }
        assertThat(received)
                .containsExactlyInAnyOrder("one topic://prices.eu false", "two topic://prices.us false",
                        "three topic://prices.eu false", "four topic://prices.eu false")
                .containsSubsequence("one topic://prices.eu false", "three topic://prices.eu false");
        all.expectNothing();
    }

    @Test
    void jobsKeepTheirTimes() throws Exception {
        start();
        var ticks = new ActiveMQQueue("ticks");
        long sent;
        try (var c = client(classic)) {
            for (int i = 0; i < 200; i++) {
                c.send(ORDERS, text("later").with("AMQ_SCHEDULED_DELAY", 86_400_000L + i * 100));
            }
            c.send(ORDERS, text("yearly").with("AMQ_SCHEDULED_CRON", "0 0 1 7 *"));
            sent = c.send(ORDERS, text("soon").with("AMQ_SCHEDULED_DELAY", 15_000L).with("n", 1)).getJMSTimestamp();
            c.send(ticks, text("tick").with("AMQ_SCHEDULED_PERIOD", 2000L).with("AMQ_SCHEDULED_REPEAT", 6));
            c.expectQueued(ticks, "tick", "tick");
        }
        assertThat(migrate("--dry-run").expectExit(0)).contains("scheduled jobs 0 203 0");
        assertThat(migrate().expectExit(0)).contains("scheduled jobs 203 0", "repeats left are estimates");
        long moved = System.currentTimeMillis();

        var c = client(amqd);
        var soon = c.consume(ORDERS).expect("soon");
        assertThat(soon.getBrokerInTime()).isBetween(sent + 15_000, Math.max(sent + 15_000, moved) + 5000);
        assertThat(soon.getIntProperty("n")).isEqualTo(1);
        assertThat(soon.getJMSMessageID()).isEqualTo(soon.getStringProperty("scheduledJobId"));
        Wait.eventually(() -> assertThat(get("broker")).contains("\"jobs\":201"));
        assertThat(c.browse(ticks)).hasSize(7);
        assertThat(get("jobs?limit=1000")).contains("-07-01T00:00:00");
    }

    @Test
    void aQuickJobIsNotTakenForAHiddenOne() throws Exception {
        start();
        try (var c = client(classic)) {
            for (int i = 0; i < 100; i++) {
                c.send(ORDERS, text("later").with("AMQ_SCHEDULED_DELAY", 86_400_000L));
            }
            c.send(PRICES, text("tick").with("AMQ_SCHEDULED_PERIOD", 1L).with("AMQ_SCHEDULED_REPEAT", 1000));
        }
        assertThat(migrate("--dry-run").expectExit(0)).contains("scheduled jobs 0 101 0");
    }

    @Test
    void anyProcessMayDie() throws Exception {
        start();
        List<String> texts = IntStream.range(0, 20_000).mapToObj(String::valueOf).toList();
        try (var c = new Client(classic.url(), SESSION_TRANSACTED, "jms.clientID=ann")) {
            c.subscribe(PRICES, "all").close();
            for (int i = 0; i < texts.size(); i += 250) {
                c.send(ORDERS, texts.subList(i, i + 250));
                c.send(PRICES, texts.subList(i, i + 250));
                c.session.commit();
            }
        }
        classic.with("memory", "4 mb").restart();
        for (String backlog : List.of("queues/orders", "subscriptions")) {
            for (int kill = 0; kill < 3; kill++) {
                underWay(backlog).process.destroyForcibly().waitFor();
            }
            var run = underWay(backlog);
            new ProcessBuilder("sh", "-c", "kill -INT " + run.process.pid()).start().waitFor();
            assertThat(run.expectExit(1)).contains("run it again");
            for (Broker victim : List.of(amqd, classic)) {
                run = underWay(backlog);
                victim.kill();
                assertThat(run.expectExit(1)).contains("run it again");
                victim.start();
            }
        }
        assertThat(migrate().expectExit(0)).contains(" 0 20000\nsubscription all of ann ", " 0 20000\nscheduled");
        var c = client(amqd, "jms.clientID=ann");
        for (Inbox inbox : List.of(c.consume(ORDERS), c.subscribe(PRICES, "all"))) {
            inbox.expect(texts);
            inbox.expectNothing();
        }
    }

    @Test
    void largeMessagesWaitForSpace() throws Exception {
        classic.with("memory", "400 mb").with("scheduler", false);
        amqd.with("store", "10 mb");
        start();
        List<String> texts = IntStream.range(0, 100).mapToObj(String::valueOf).toList();
        try (var c = client(classic)) {
            for (String each : texts) {
                c.send(ORDERS, text(each).paddedBy(each.equals("50") ? 20_000 : 1000));
            }
        }
        assertThat(migrate().expectExit(1)).contains("amqd: queue://orders: ", "store limit is reached");
        amqd.with("store", "1 gb").restart();
        assertThat(migrate().expectExit(0)).contains(" 0 100\n");
        assertThat(client(amqd).consume(ORDERS).expect(texts).getJMSRedelivered()).isFalse();
    }

    /** With its memory full, Classic shows other queues as empty, and holds back what is sent to it. */
    @Test
    void aFullClassicIsNotTakenForEmpty() throws Exception {
        classic.with("scheduler", false);
        start();
        var hogged = new ActiveMQQueue("hogged");
        try (var c = client(classic)) {
            c.send(hogged, text("large").paddedBy(3000));
            c.send(ORDERS, "hidden");
        }
        classic.with("memory", "2 mb").restart();
        try (var hog = new Client(classic.url(), SESSION_TRANSACTED)) {
            hog.consume(hogged).expect("large");
            assertThat(migrate().expectExit(1)).contains("queue://orders 0 ? 0", "memory is full");
        }
        assertThat(migrate("--dry-run").expectExit(0)).contains("queue://orders 0 ? 0", "memory is full");
        assertThat(migrate().expectExit(0)).contains("queue://hogged 1 0 1", "queue://orders 1 0 1");
    }

    @Test
    void whatStaysIsNamed() throws Exception {
        start();
        var busy = client(classic, "jms.clientID=busy");
        busy.subscribe(PRICES, "live");
        busy.consume(new ActiveMQQueue("live.>?consumer.exclusive=true"));
        busy.session.createProducer(new ActiveMQQueue("fed"));
        busy.send(new ActiveMQQueue("live.a"), "held");
        busy.send(new ActiveMQQueue("withheld"), "stuck");
        busy.send(ORDERS, "free");
        busy.send(ORDERS, text("unseen").with("AMQ_SCHEDULED_DELAY", 86_400_000L).ttl(1));
        busy.send(busy.session.createTemporaryQueue(), text("homeless").with("AMQ_SCHEDULED_DELAY", 86_400_000L));
        busy.send(ORDERS, text("movable").with("AMQ_SCHEDULED_DELAY", 86_400_000L));
        var xid = new XATransactionId();
        xid.setGlobalTransactionId(new byte[] {1});
        xid.setBranchQualifier(new byte[] {2});
        try (var c = new Client(classic.url(), Client.XA)) {
            c.xa().start(xid, XAResource.TMNOFLAGS);
            c.send(ORDERS, "in doubt");
            c.xa().end(xid, XAResource.TMSUCCESS);
            c.xa().prepare(xid);
        }

        String[] foreseen = {
            "amqd: queue://live.a: client busy at", "amqd: subscription live of busy: client busy at",
            "amqd: queue://fed: client busy",
            "amqd: XID:[0,globalId=1,branchId=2]: ", "Classic will not show 1 "
        };
        assertThat(migrate("--dry-run").expectExit(1)).contains(foreseen);
        assertThat(migrate().expectExit(1))
                .contains(foreseen)
                .contains("queue://orders 1 0 1", "queue://withheld 0 ? 0", "amqd: queue://withheld: nothing came")
                .contains("scheduled jobs 1 2 1", "which cannot exist on this broker");
        assertThat(get("subscriptions")).contains("\"live\"");
    }

    @Test
    void aBusyProducerEndsTheRun() throws Exception {
        start();
        var c = client(classic);
        var sending = new AtomicBoolean(true);
        var sent = new ArrayList<String>();
        var producer = new FutureTask<Void>(() -> {
            while (sending.get()) {
                sent.add(Inbox.textOf(c.send(ORDERS, text("m" + sent.size()))));
            }
            return null;
        });
        c.consume(ORDERS).close();
        new Thread(producer).start();
        try {
            assertThat(migrate().expectExit(1)).contains("amqd: queue://orders: messages keep arriving");
        } finally {
            sending.set(false);
        }
        producer.get();
        assertThat(migrate().expectExit(0)).contains("still connected to Classic");
        assertThat(client(amqd).browse(ORDERS)).isEqualTo(sent);
    }

    @Test
    void loginsAndRightsAreRespected() throws Exception {
        classic = new Broker(CLASSIC, "migrate/guarded").with("keys", KEYS);
        open.add(classic);
        start();
        try (var c = client(classic, "jms.userName=root", "jms.password=root-secret")) {
            c.send(new ActiveMQQueue("open"), "anybody's");
            c.send(ORDERS, "secret");
        }
        assertThat(migrate().expectExit(1)).contains("cannot connect to Classic", "password is invalid");
        assertThat(migrate("--from-user=bob", "--from-password=bob-secret").expectExit(1))
                .contains("ActiveMQ.Advisory.Connection", "not authorized");
        assertThat(migrate("--from-user=ann", "--from-password=ann-secret").expectExit(1))
                .contains("queue://open 1 0 1", "queue://orders 0 ? 0", "not authorized to read from: queue://orders");
        new Migration("ssl://localhost:" + classic.port("mutual"), amqd, "--from-user=root", "--from-password=root-secret",
                        "--from-ca", KEYS + "/broker.pem", "--from-cert", KEYS + "/client.pem", "--from-key", KEYS + "/client-key.pem")
                .expectExit(0);
        assertThat(client(amqd).consume(ORDERS).expect("secret").getStringProperty("JMSXUserID")).isEqualTo("root");
    }

    @Test
    void withoutAdvisoriesItDoesNotBegin() throws Exception {
        classic.with("advisories", false);
        start();
        assertThat(migrate().expectExit(1)).contains("advisorySupport=\"true\"");
    }

    @Test
    void aBridgeTakesQueuesBack() throws Exception {
        start();
        String id;
        try (var c = client(classic)) {
            id = c.send(ORDERS, text("moved")).getJMSMessageID();
        }
        migrate().expectExit(0);
        client(amqd).send(ORDERS, "new");
        classic.restart();
        Path back = Files.writeString(amqd.home().resolve("back.yaml"),
                "network:\n  - to: " + classic.url() + "\n    static: [\"queue://>\"]\n");
        amqd.stop();
        var bridged = new ProcessBuilder(Product.AMQD_BINARY, "serve", "--data", amqd.data().toString(),
                        "--config", amqd.home().resolve("broker.xml").toString(), "--config", back.toString(), "--name", "leaving")
                .redirectErrorStream(true).redirectOutput(amqd.home().resolve("back.log").toFile()).start();
        open.add(bridged::destroyForcibly);
        var inbox = client(classic).consume(ORDERS);
        assertThat(inbox.expect("moved").getJMSMessageID()).isEqualTo(id);
        inbox.expectOnly("new");
    }

    private Broker broker(Product product) throws IOException {
        var broker = new Broker(product, "migrate/broker");
        open.add(broker);
        return broker.with("advisories", true).with("scheduler", true).with("memory", "64 mb").with("store", "1 gb");
    }

    private void start() throws IOException {
        classic.launch();
        amqd.start();
        classic.awaitListening();
    }

    private Client client(Broker broker, String... options) throws Exception {
        var client = new Client(broker.url(), AUTO_ACKNOWLEDGE, options);
        open.add(client);
        return client;
    }

    private Migration migrate(String... flags) throws IOException {
        var run = new Migration(classic.url(), amqd, flags);
        open.add(run.process::destroyForcibly);
        return run;
    }

    /** Starts a run, and returns once it has added to a backlog, when Classic has yet to hear of that. */
    private Migration underWay(String backlog) throws Exception {
        var run = migrate();
        for (int batch = 0; batch < 2; batch++) { // the first may be that of a run that was killed
            for (long before = size(backlog); size(backlog) == before; Thread.sleep(5)) {
                assertThat(run.process.isAlive()).as("the run goes on").isTrue();
            }
        }
        return run;
    }

    private long size(String backlog) {
        try {
            var size = Pattern.compile("\"(?:size|pending)\":(\\d+)").matcher(get(backlog));
            return size.find() ? Long.parseLong(size.group(1)) : 0;
        } catch (IOException notCreatedYet) {
            return 0;
        }
    }

    private String get(String path) throws IOException {
        try (var in = URI.create("http://127.0.0.1:" + amqd.port("http") + "/api/v1/" + path).toURL().openStream()) {
            return new String(in.readAllBytes());
        }
    }

    /** All that an application can see of each message. */
    private static List<String> describe(List<Message> messages) throws Exception {
        var all = new ArrayList<String>();
        for (Message each : messages) {
            var m = (ActiveMQMessage) each;
            var properties = new TreeMap<String, String>();
            m.getProperties().forEach((name, value) -> properties.put(name, value.getClass() + " " + value));
            var body = m.getContent();
            all.add(Arrays.asList(m.getClass(), m.getJMSMessageID(), m.getJMSDestination(), m.getOriginalDestination(),
                            m.getJMSTimestamp(), m.getJMSExpiration(), m.getJMSPriority(), m.getJMSDeliveryMode(),
                            m.getJMSCorrelationID(), m.getJMSReplyTo(), m.getJMSType(), m.getJMSRedelivered(),
                            m.getGroupID(), m.getGroupSequence(), m.getBrokerInTime(), properties,
                            new String(body.data, body.offset, body.length))
                    .toString());
        }
        return all;
    }
}
