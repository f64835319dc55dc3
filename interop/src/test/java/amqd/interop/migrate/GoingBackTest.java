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
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import javax.transaction.xa.XAResource;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.XATransactionId;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/** {@code amqd migrate --to} a real Classic, which BROKER chooses. The real client fills the one and reads the other. */
@Tag("long")
@Timeout(600)
@Execution(ExecutionMode.SAME_THREAD)
class GoingBackTest {
    private static final Product CLASSIC = Product.UNDER_TEST == Product.AMQD ? Product.CLASSIC : Product.UNDER_TEST;
    private static final ActiveMQQueue ORDERS = new ActiveMQQueue("orders");
    private static final ActiveMQTopic PRICES = new ActiveMQTopic("prices.eu");
    private static final ActiveMQTopic ALL_PRICES = new ActiveMQTopic("prices.>");
    private static final long DAY = 86_400_000L;

    private final List<AutoCloseable> open = new ArrayList<>();
    private Broker classic = broker(CLASSIC);
    private final Broker amqd = broker(Product.AMQD);

    GoingBackTest() throws IOException {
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
    void everythingGoesBackAsItWas() throws Exception {
        start();
        try (var c = client(classic, "jms.clientID=ann")) {
            c.subscribe(PRICES, "large", "n > 1", true).close();
            c.subscribe(ALL_PRICES, "all").close();
            c.subscribe(PRICES, "gaps").close();
            c.subscribe(PRICES, "left").close();
            c.subscribe(PRICES, "changed").close();
        }
        try (var c = client(classic)) {
            c.send(ORDERS, "there and back");
            c.send(PRICES, text("one").with("n", 1));
            c.send(PRICES, text("two").with("n", 2));
        }
        new Migration(classic.url(), amqd).expectExit(0);

        List<String> orders;
        String id;
        try (var c = new Client(amqd.url(), Client.INDIVIDUAL_ACKNOWLEDGE, "jms.clientID=ann")) {
            c.session.unsubscribe("left");
            c.subscribe(PRICES, "changed", "n = 4", false).close();
            c.subscribe(new ActiveMQTopic("prices.us,quiet"), "new").close();
            id = c.send(PRICES, text("three").with("n", 3)).getJMSMessageID();
            c.send(PRICES, text("four").with("n", 4));
            c.send(new ActiveMQTopic("prices.us"), text("five").nonPersistent());
            var gaps = c.subscribe(PRICES, "gaps");
            gaps.expect("one", "two").acknowledge();
            gaps.close();
            c.consume(new ActiveMQQueue("empty")).close();
            Bodies.sendEveryKind(amqd.url(), ORDERS);
            c.send(new ActiveMQQueue("ranked"), text("low").priority(1));
            c.send(new ActiveMQQueue("ranked"), text("high").priority(9));
            orders = Bodies.describe(c.browseMessages(ORDERS, null));
        }

        assertThat(goBack("--dry-run").expectExit(0)).contains("queue://ranked 0 2", "subscription all of ann 0 5");
        assertThat(goBack().expectExit(0))
                .contains("queue://ranked 2 0", "subscription all of ann 5 0", "Classic has subscription left of ann", "Nothing is left in amqd");
        assertThat(goBack().expectExit(0)).contains("queue://ranked 0 0");
        classic.restart();

        assertThat(new Migration(classic.url(), amqd, "--dry-run").expectExit(0)).contains("queue://empty 0 0 0").doesNotContain("amqd.return");
        var c = client(classic, "jms.clientID=ann");
        assertThat(Bodies.describe(c.browseMessages(ORDERS, null))).isEqualTo(orders);
        c.consume(new ActiveMQQueue("ranked")).expectOnly("high", "low");
        var large = c.subscribe(PRICES, "large", "n > 1", true);
        assertThat(large.expect("two", "three").getJMSMessageID()).isEqualTo(id);
        large.expectOnly("four");
        c.subscribe(PRICES, "gaps").expectOnly("one", "three", "four");
        c.subscribe(PRICES, "left").expectNothing();
        c.subscribe(PRICES, "changed", "n = 4", false).expectOnly("four");
        c.subscribe(new ActiveMQTopic("prices.us,quiet"), "new").expectOnly("five");
        var all = c.subscribe(ALL_PRICES, "all");
        assertThat(all.take(5)).contains("five").containsSubsequence("one", "two", "three", "four");
        all.expectNothing();
    }

    @Test
    void jobsKeepTheirTimes() throws Exception {
        start();
        var ticks = new ActiveMQQueue("ticks");
        var minutes = new ActiveMQQueue("minutes");
        Message sent;
        try (var c = client(amqd)) {
            for (int i = 0; i < 150; i++) {
                c.send(ORDERS, text("later").with("AMQ_SCHEDULED_DELAY", DAY).ttl(1));
            }
            c.send(minutes, text("cron").with("AMQ_SCHEDULED_CRON", "* * * * *"));
            sent = c.send(ORDERS, text("soon").with("AMQ_SCHEDULED_DELAY", 30_000L).with("n", 1).ttl(20_000));
            c.send(ticks, text("tick").with("AMQ_SCHEDULED_PERIOD", 2000L).with("AMQ_SCHEDULED_REPEAT", 9));
            c.expectQueued(ticks, "tick", "tick");
        }
        importLines("{'destination':'orders','job':{'due':'2090-01-01T00:00:00Z','repeats_left':2000},"
                + "'properties':{'scheduledJobId':'often','AMQ_SCHEDULED_PERIOD':{'long':1},'AMQ_SCHEDULED_REPEAT':{'int':2000}}}");
        assertThat(goBack().expectExit(1)).contains("scheduled jobs 153 1", "amqd: scheduled jobs: job often: ");
        assertThat(get("jobs")).contains("\"due\":\"20");
        long moved = System.currentTimeMillis();

        var c = client(classic);
        var inbox = c.consume(ORDERS);
        Wait.untilPast(sent.getJMSTimestamp() + 30_000);
        var soon = inbox.expect("soon");
        assertThat(soon.getBrokerInTime()).isBetween(sent.getJMSTimestamp() + 30_000, Math.max(sent.getJMSTimestamp() + 30_000, moved) + 5000);
        assertThat(soon.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(soon.getJMSExpiration() - soon.getJMSTimestamp()).isEqualTo(20_000);
        Wait.eventually(() -> assertThat(c.browse(ticks)).hasSize(10));
        Wait.untilPast((moved / 60_000 + 1) * 60_000);
        Wait.eventually(() -> assertThat(c.browseMessages(minutes, "JMSActiveMQBrokerInTime > " + moved)).isNotEmpty());
        assertThat(c.browse(ticks)).hasSize(10);
        c.close();
        assertThat(new Migration(classic.url(), amqd, "--dry-run").expectExit(0)).contains("scheduled jobs 0 151 1");
    }

    @Test
    void anyProcessMayDie() throws Exception {
        start();
        List<String> texts = numbers(16_000);
        try (var c = new Client(amqd.url(), SESSION_TRANSACTED, "jms.clientID=ann")) {
            c.subscribe(PRICES, "all").close();
            for (int i = 0; i < texts.size(); i += 250) {
                if (i == 12_000) {
                    c.subscribe(PRICES, "late").close();
                }
                c.send(ORDERS, texts.subList(i, i + 250));
                c.send(PRICES, texts.subList(i, i + 250));
                c.session.commit();
            }
            for (int i = 0; i < 2000; i++) {
                c.send(ORDERS, text("job").with("AMQ_SCHEDULED_DELAY", DAY));
            }
            c.session.commit();
        }
        for (String backlog : List.of("broker", "subscriptions", "queues/orders")) {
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
        goBack().expectExit(0);
        classic.restart();
        assertThat(new Migration(classic.url(), amqd, "--dry-run").expectExit(0)).contains("scheduled jobs 0 2000 0");
        var c = client(classic, "jms.clientID=ann");
        for (Inbox inbox : List.of(c.consume(ORDERS), c.subscribe(PRICES, "all"))) {
            assertThat(inbox.expect(texts).getJMSRedelivered()).isFalse();
            inbox.expectNothing();
        }
        var late = c.subscribe(PRICES, "late");
        late.expect(texts.subList(12_000, texts.size()));
        late.expectNothing();
    }

    @Test
    void whatStaysIsNamedAndGoesLater() throws Exception {
        start();
        var news = new ActiveMQTopic("VirtualTopic.news");
        List<ActiveMQQueue> readers = List.of(new ActiveMQQueue("Consumer.A.VirtualTopic.news"), new ActiveMQQueue("Consumer.B.VirtualTopic.>"));
        var xid = new XATransactionId();
        xid.setGlobalTransactionId(new byte[] {1});
        xid.setBranchQualifier(new byte[] {2});
        var xa = new Client(amqd.url(), Client.XA);
        open.add(xa);
        try (var c = client(amqd, "jms.clientID=ann")) {
            c.subscribe(news, "news").close();
            for (var each : readers) {
                c.consume(each).close();
            }
            c.send(news, "once");
            c.send(ORDERS, "taken", "behind");
            xa.xa().start(xid, XAResource.TMNOFLAGS);
            var inbox = xa.consume(ORDERS);
            inbox.expect("taken");
            xa.send(new ActiveMQQueue("invoices"), "in doubt");
            xa.xa().end(xid, XAResource.TMSUCCESS);
            xa.xa().prepare(xid);
            xa.close();
        }
        assertThat(goBack().expectExit(1)).contains(
                "amqd: subscription news of ann: its messages would also reach queue://Consumer.",
                "amqd: queue://orders: a transaction or a prepared XA branch holds 1", "amqd: XID:[0,globalId=1,branchId=2]: ");

        try (var c = new Client(amqd.url(), Client.XA)) {
            c.xa().commit(xid, false);
        }
        classic.with("virtual", false).with("scheduler", false).restart();
        goBack().expectExit(0);
        classic.with("virtual", true).restart();
        var c = client(classic, "jms.clientID=ann");
        c.subscribe(news, "news").expectOnly("once");
        for (var each : readers) {
            c.consume(each).expectOnly("once");
        }
        c.consume(ORDERS).expectOnly("behind");
        c.consume(new ActiveMQQueue("invoices")).expectOnly("in doubt");
    }

    /** A batch that fills a queue's memory is sent again in parts. A withdrawal from behind more than fits waits for a later run. */
    @Test
    void classicsMemoryIsALimitAndNoLoss() throws Exception {
        classic.with("memory", "4 mb");
        start();
        var narrow = new ActiveMQQueue("narrow");
        List<String> texts = numbers(6000);
        try (var c = new Client(amqd.url(), SESSION_TRANSACTED, "jms.clientID=ann")) {
            c.subscribe(PRICES, "all").close();
            c.send(narrow, texts.subList(0, 1000));
            c.send(PRICES, texts);
            c.session.commit();
        }
        importLines("{'subscription':{'client_id':'bob','name':'own','topic':'prices.eu'},'body':'only for bob'}");
        assertThat(goBack().expectExit(1)).contains("subscription all of ann has got 1 messages", "higher memoryUsage");
        classic.with("memory", "64 mb").restart();
        goBack().expectExit(0);
        var c = client(classic, "jms.clientID=ann");
        var all = c.subscribe(PRICES, "all");
        all.expect(texts);
        all.expectNothing();
        var inbox = c.consume(narrow);
        inbox.expect(texts.subList(0, 1000));
        inbox.expectNothing();
        client(classic, "jms.clientID=bob").subscribe(PRICES, "own").expectOnly("only for bob");
    }

    @Test
    void loginsAndRightsAreRespected() throws Exception {
        classic = new Broker(CLASSIC, "migrate/guarded").with("keys", Product.INTEROP_DIR.resolve("../internal/auth/testdata").normalize());
        open.add(classic);
        start();
        client(amqd).send(ORDERS, "secret");
        assertThat(goBack().expectExit(1)).contains("cannot connect to Classic");
        assertThat(goBack("--to-user=ann", "--to-password=ann-secret").expectExit(1)).contains("not authorized");
        assertThat(goBack("--to-user=root", "--to-password=root-secret").expectExit(0)).contains("queue://orders 1 0");
        client(classic, "jms.userName=root", "jms.password=root-secret").consume(ORDERS).expectOnly("secret");
    }

    /** What the real client has written passes through an export, jq and an import, and it reads the same. */
    @Test
    void anExportKeepsAllThatAClientSees() throws Exception {
        amqd.start();
        Bodies.sendEveryKind(amqd.url(), ORDERS);
        var c = client(amqd);
        List<String> before = Bodies.describe(c.browseMessages(ORDERS, null));
        shell("$0 export orders a.jsonl && $0 purge orders --yes && jq -c . a.jsonl | $0 import -");
        assertThat(Files.readString(amqd.home().resolve("a.jsonl"))).doesNotContain("raw_");
        assertThat(Bodies.describe(c.browseMessages(ORDERS, null))).isNotEmpty().isEqualTo(before);
    }

    private static List<String> numbers(int count) {
        return IntStream.range(0, count).mapToObj(String::valueOf).toList();
    }

    private Broker broker(Product product) throws IOException {
        var broker = new Broker(product, "migrate/back");
        open.add(broker);
        return broker.with("virtual", true).with("scheduler", true).with("memory", "64 mb");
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

    private Migration goBack(String... flags) throws IOException {
        var run = new Migration("--to", classic.url(), amqd, flags);
        open.add(run.process::destroyForcibly);
        return run;
    }

    /** Runs a script in amqd's folder, with amqd as $0. */
    private void shell(String script) throws Exception {
        var builder = new ProcessBuilder("sh", "-c", script, Product.AMQD_BINARY).directory(amqd.home().toFile()).redirectErrorStream(true);
        builder.environment().put("AMQD_HTTP", "127.0.0.1:" + amqd.port("http"));
        var process = builder.start();
        String printed = new String(process.getInputStream().readAllBytes());
        assertThat(process.waitFor()).as(printed).isZero();
    }

    private void importLines(String lines) throws Exception {
        Files.writeString(amqd.home().resolve("lines.jsonl"), lines.replace('\'', '"'));
        shell("$0 import lines.jsonl");
    }

    /** Starts a run, and returns at some moment after it has taken from a backlog. */
    private Migration underWay(String backlog) throws Exception {
        var run = goBack();
        for (int batch = 0; batch < 2; batch++) { // the first may be that of a run that was killed
            for (long before = size(backlog); size(backlog) == before; Thread.sleep(5)) {
                if (!run.process.isAlive()) {
                    throw new AssertionError("the run has ended early: " + run.expectExit(0));
                }
            }
        }
        Thread.sleep((long) (Math.random() * 60)); // so that the runs die at different steps
        return run;
    }

    /** The first count of messages or jobs in an answer. */
    private long size(String backlog) throws IOException {
        var size = Pattern.compile("\"(?:size|pending|jobs)\":(\\d+)").matcher(get(backlog));
        assertThat(size.find()).isTrue();
        return Long.parseLong(size.group(1));
    }

    private String get(String path) throws IOException {
        try (var in = URI.create("http://127.0.0.1:" + amqd.port("http") + "/api/v1/" + path).toURL().openStream()) {
            return new String(in.readAllBytes());
        }
    }
}
