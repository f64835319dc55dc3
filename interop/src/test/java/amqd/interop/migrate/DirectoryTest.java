package amqd.interop.migrate;

import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Product;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/** {@code amqd migrate} from the directory of a real Classic, against what that Classic then recovers from it. */
@Timeout(600)
@Execution(ExecutionMode.SAME_THREAD)
class DirectoryTest {
    private static final Product CLASSIC = Product.UNDER_TEST == Product.AMQD ? Product.CLASSIC : Product.UNDER_TEST;

    private enum End {
        STOP,
        KILL,
        /**
         * Its files are copied while it is frozen, as a kill would leave them, and it then goes on. This is for old open transactions
         * and an index that is ahead of its checkpoint, from which Classic's own recovery loses some messages and brings back others.
         */
        FREEZE
    }

    /** How Classic runs and ends. Each life but the last ends in a kill. */
    private record Round(long seed, Product product, boolean multi, int lives, int steps, End end, boolean keepsIndex) {}

    @Test
    void aCrashedClassicArrivesAsItWouldHaveRecovered() throws Exception {
        play(new Round(103, Product.CLASSIC, false, 1, 300, End.KILL, true));
    }

    @Test
    void anOlderOneWithSeveralStoresArrivesAsItWas() throws Exception {
        play(new Round(2, Product.CLASSIC5, true, 1, 120, End.FREEZE, true));
    }

    @TestFactory
    @Tag("long")
    Stream<DynamicTest> randomRounds() {
        long first = Long.getLong("interop.seed", 100);
        return LongStream.range(first, first + Long.getLong("interop.rounds", 12)).mapToObj(seed -> {
            End end = seed % 2 == 0 ? End.FREEZE : seed % 10 == 5 ? End.STOP : End.KILL;
            var round = new Round(seed, CLASSIC, seed % 3 == 0, seed % 4 == 1 ? 2 : 1, 300, end, seed % 7 > 1);
            return DynamicTest.dynamicTest(round.toString(), () -> play(round));
        });
    }

    @TestFactory
    @Tag("long")
    Stream<DynamicTest> everyStoredOpenWireVersion() {
        return IntStream.of(1, 2, 6, 9, 10, 11, 12).mapToObj(version -> DynamicTest.dynamicTest("version " + version, () -> {
            var queue = new ActiveMQQueue("orders");
            var topic = new ActiveMQTopic("prices");
            try (var classic = broker(CLASSIC).with("attributes", "storeOpenWireVersion=\"" + version + "\""); var amqd = amqd()) {
                try (var c = new Client(classic.start().url(), AUTO_ACKNOWLEDGE, "jms.clientID=ann")) {
                    c.subscribe(topic, "all").close();
                    c.send(queue, "order");
                    c.send(topic, "price");
                    var job = c.session.createTextMessage("job");
                    job.setLongProperty("AMQ_SCHEDULED_DELAY", 3_600_000);
                    c.send(queue, job);
                }
                classic.stop();
                assertThat(migrate(classic.data(), amqd.start()).expectExit(0)).contains("scheduled jobs 1 1 0 1");
                try (var c = new Client(amqd.url(), AUTO_ACKNOWLEDGE, "jms.clientID=ann")) {
                    c.expectQueued(queue, "order");
                    c.subscribe(topic, "all").expect("price");
                }
            }
        }));
    }

    private void play(Round round) throws Exception {
        try (var classic = broker(round.product); var amqd = amqd()) {
            configure(classic, round);
            // Only the index knows of a deletion whose journal file is gone.
            var workload = new Workload(round.seed, classic.url(), round.keepsIndex);
            classic.launch();
            amqd.start();
            for (int life = 1; life <= round.lives; life++) {
                if (life > 1) {
                    classic.launch();
                }
                classic.awaitListening();
                workload.run(round.steps, round.end == End.FREEZE, life < round.lives);
                assertThat(migrate(classic.data(), amqd).expectExit(1)).contains("in use by a running broker, which holds");
                end(classic, life < round.lives ? End.KILL : round.end, workload);
            }
            Path source = copy(classic.data(), classic.home().resolve("source"), round.keepsIndex);
            if (round.end == End.FREEZE) {
                classic.signal("CONT");
                workload.disconnect();
            } else {
                classic.launch();
            }

            var before = describeFiles(source);
            migrate(source, amqd).expectExit(0);
            amqd.crashAndRestart();
            assertThat(migrate(source, amqd, "--json").expectExit(0)).contains("\"moved\"").doesNotContainPattern("\"moved\": ?[1-9]");
            assertThat(describeFiles(source)).isEqualTo(before);

            compareJobs(classic.awaitListening(), amqd);
            assertThat(values(amqd, "subscriptions", "client_id")).containsExactlyInAnyOrderElementsOf(workload.subscriptions.keySet());
            var recovered = Holdings.take(classic, workload, round.end != End.FREEZE);
            var migrated = Holdings.take(amqd, workload, round.end != End.FREEZE);
            assertThat(migrated.get(Holdings.BRANCHES)).isNotEmpty().isEqualTo(recovered.get(Holdings.BRANCHES));
            assertThat(new Comparison(migrated, recovered, workload.ledger).faults()).as("what differs; the files are in %s", source).isEmpty();
            assertThat(migrated.get("queue://slow")).isNotEmpty();
            if (!Boolean.getBoolean("interop.keep")) { // as for the files in internal/kahadb/testdata
                delete(source);
            }
        }
    }

    private static void end(Broker classic, End end, Workload workload) throws Exception {
        switch (end) {
            case STOP -> classic.stop();
            case KILL -> {
                workload.keepSending();
                classic.kill();
            }
            case FREEZE -> {
                workload.flush();
                classic.signal("STOP");
                return;
            }
        }
        workload.disconnect();
    }

    /** Gives Classic small journal files, and settings by the seed that change what it writes and when. */
    private static void configure(Broker classic, Round round) {
        var random = new Random(round.seed * 7919);
        // After a restart with a file allocated ahead, Classic writes where its own recovery does not look.
        String scope = round.lives == 1 ? "entire_journal_async" : "entire_journal";
        String adapter = """
                <kahaDB %s journalMaxFileLength="32kb" checkpointInterval="%d" cleanupInterval="%2$d" indexWriteBatchSize="%d"
                        compactAcksAfterNoGC="1" compactAcksIgnoresStoreGrowth="true" checksumJournalFiles="%b"
                        preallocationScope="%s" preallocationStrategy="%s" concurrentStoreAndDispatchQueues="%b"/>"""
                .formatted(round.multi ? "" : "directory=\"" + classic.data().resolve("kahadb") + "\"",
                        any(random, 100, 100, 2000, 60_000), round.end == End.FREEZE ? any(random, 10, 1000) : 100_000, any(random, true, true, false),
                        any(random, "entire_journal", scope, "none"), any(random, "sparse_file", "zeros"), random.nextBoolean());
        if (round.multi) {
            adapter = """
                    <mKahaDB directory="%s"><filteredPersistenceAdapters>
                      <filteredKahaDB %s><persistenceAdapter>%s</persistenceAdapter></filteredKahaDB>
                      <filteredKahaDB %s><persistenceAdapter>%3$s</persistenceAdapter></filteredKahaDB>
                    </filteredPersistenceAdapters></mKahaDB>"""
                    .formatted(classic.data().resolve("mkahadb"), any(random, "queue=\"busy\"", "topic=\"prices.>\""), adapter,
                            any(random, "", "perDestination=\"true\""));
        }
        classic.with("attributes", "storeOpenWireVersion=\"" + any(random, 9, 11, 12) + "\"")
                .with("policy", "enableAudit=\"false\" persistJMSRedelivered=\"" + (round.keepsIndex && random.nextBoolean()) + "\"")
                .with("stores", """
                        <persistenceAdapter>%s</persistenceAdapter>
                        <jobSchedulerStore>
                          <bean xmlns="http://www.springframework.org/schema/beans" class="org.apache.activemq.store.kahadb.scheduler.JobSchedulerStoreImpl">
                            <property name="directory" value="%s"/>
                            <property name="journalMaxFileLength" value="8192"/>
                            <property name="checkpointInterval" value="%d"/>
                            <property name="cleanupInterval" value="%3$d"/>
                          </bean>
                        </jobSchedulerStore>"""
                        .formatted(adapter, classic.data().resolve("localhost/scheduler"), any(random, 500, 60_000)));
    }

    @SafeVarargs
    private static <T> T any(Random random, T... choices) {
        return choices[random.nextInt(choices.length)];
    }

    /** Classic says neither when a job is due nor how often it has yet to fire, but it browses by time. */
    private static void compareJobs(Broker classic, Broker amqd) throws Exception {
        try (var theirs = new Client(classic.url(), AUTO_ACKNOWLEDGE); var ours = new Client(amqd.url(), AUTO_ACKNOWLEDGE)) {
            assertThat(Holdings.jobs(ours, 0, Long.MAX_VALUE)).isNotEmpty().isEqualTo(Holdings.jobs(theirs, 0, Long.MAX_VALUE));
            for (String due : new TreeSet<>(values(amqd, "jobs", "due"))) {
                long millis = OffsetDateTime.parse(due).toInstant().toEpochMilli();
                assertThat(Holdings.jobs(ours, millis, millis)).isNotEmpty().isEqualTo(Holdings.jobs(theirs, millis, millis));
            }
        }
        assertThat(values(amqd, "jobs", "repeats_left")).contains("1").isSubsetOf("0", "1", "5");
    }

    /** The values of one field in a list of the API. */
    private static List<String> values(Broker amqd, String list, String field) throws IOException {
        try (var in = URI.create("http://127.0.0.1:" + amqd.port("http") + "/api/v1/" + list + "?limit=1000").toURL().openStream()) {
            return Pattern.compile("\"" + field + "\":\"?([^\",}]*)").matcher(new String(in.readAllBytes())).results().map(m -> m.group(1)).toList();
        }
    }

    static Broker broker(Product product) throws IOException {
        return new Broker(product, "migrate/directory").with("attributes", "").with("policy", "").with("stores", "");
    }

    static Broker amqd() throws IOException {
        Broker amqd = broker(Product.AMQD);
        return amqd.withEnvironment("AMQD_HTTP", "127.0.0.1:" + amqd.port("http"));
    }

    static Migration migrate(Path directory, Broker amqd, String... flags) throws IOException {
        return new Migration(directory.toString(), amqd, flags);
    }

    private static List<Path> walk(Path directory) throws IOException {
        try (var paths = Files.walk(directory)) {
            return new ArrayList<>(paths.toList());
        }
    }

    static Path copy(Path from, Path to, boolean withIndex) throws IOException {
        for (Path path : walk(from)) {
            if (withIndex || !path.toString().endsWith(".data")) {
                Files.copy(path, to.resolve(from.relativize(path)));
            }
        }
        return to;
    }

    private static void delete(Path directory) throws IOException {
        List<Path> paths = walk(directory);
        for (int i = paths.size() - 1; i >= 0; i--) {
            Files.delete(paths.get(i));
        }
    }

    private static Map<Path, Object> describeFiles(Path directory) throws IOException {
        var files = new TreeMap<Path, Object>();
        for (Path path : walk(directory)) {
            files.put(path, Files.readAttributes(path, "unix:size,lastModifiedTime,ctime"));
        }
        return files;
    }
}
