package amqd.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.frameworks.Trial.Outcome;
import amqd.interop.harness.Broker;
import amqd.interop.harness.Differs;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Runs every application healthy, slow and hung, side by side on one broker, and prints the table of docs/slow-consumer-clients.md. */
@Tag("long")
@Differs("Classic measures no rate")
class SlowApplicationsTest {
    private enum Form { HEALTHY, SLOW, HUNG }

    private static final Duration LENGTH = Duration.ofMinutes(Long.getLong("applications.minutes", 10));
    private static final Pattern ONLY = Pattern.compile(System.getProperty("applications.only", ""));
    private static final long SEED = Long.getLong("applications.seed", 1);
    /** About the longest that an unhealthy trial takes. */
    private static final Duration TRIAL = Duration.ofSeconds(100);

    private final ExecutorService threads = Executors.newCachedThreadPool();

    @Test
    @Timeout(value = 1, unit = TimeUnit.DAYS)
    void everyUnhealthyApplicationIsReportedAndNoHealthyOne() throws Exception {
        List<Application> applications = Applications.ALL.stream().filter(app -> ONLY.matcher(app.name()).find()).toList();
        assertThat(applications).as("the applications that match %s", ONLY).isNotEmpty();
        try (Broker broker = new Broker("applications").start()) {
            Map<Application, List<Future<Outcome>>> rows = new LinkedHashMap<>();
            for (Application application : applications) {
                // The unhealthy trials are spread over the run, so that their heavy traffic does not all come at once.
                long delayMillis = Math.max(0, LENGTH.minus(TRIAL).toMillis()) * rows.size() / applications.size();
                List<Future<Outcome>> row = new ArrayList<>();
                for (Form form : Form.values()) {
                    row.add(threads.submit(() -> play(broker, application, form, delayMillis)));
                }
                rows.put(application, row);
                Thread.sleep(500);
            }
            List<String> faults = printTable(rows);
            faults.forEach(System.out::println);
            assertThat(faults.size()).as("wrong verdicts; the broker's log is in %s", broker.home()).isZero();
        } finally {
            threads.shutdownNow();
        }
    }

    private static Outcome play(Broker broker, Application application, Form form, long delayMillis) throws Exception {
        String id = Applications.ALL.indexOf(application) + "." + form;
        var random = new Random(SEED * 1_000_003 + id.hashCode());
        Thread.sleep(form == Form.HEALTHY ? 0 : delayMillis);
        try (var trial = new Trial(broker, application, id)) {
            return switch (form) {
                case HEALTHY -> trial.healthy(random, LENGTH);
                case SLOW -> trial.slow(random);
                case HUNG -> trial.hung(random);
            };
        }
    }

    /** Waits for each outcome, and returns the faults. */
    private static List<String> printTable(Map<Application, List<Future<Outcome>>> rows) throws Exception {
        List<String> faults = new ArrayList<>();
        System.out.println("| Application | Healthy: reports | Slow: reported after | Hung: reported after |\n| --- | --- | --- | --- |");
        for (var row : rows.entrySet()) {
            var line = new StringBuilder("| " + row.getKey().name() + " |");
            for (Form form : Form.values()) {
                Outcome outcome = row.getValue().get(form.ordinal()).get(LENGTH.plus(TRIAL.multipliedBy(3)).toSeconds(), TimeUnit.SECONDS);
                line.append(' ').append(outcome.text()).append(" |");
                outcome.faults().forEach(fault -> faults.add(row.getKey().name() + ", " + form + ": " + fault));
            }
            System.out.println(line);
        }
        return faults;
    }
}
