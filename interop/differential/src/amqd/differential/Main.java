package amqd.differential;

import amqd.differential.Features.Feature;
import amqd.differential.Player.Difference;
import amqd.differential.Player.Pace;
import amqd.differential.Player.Result;
import amqd.differential.Player.Stopped;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.apache.activemq.broker.BrokerStoppedException;

/** Plays scenarios against ActiveMQ Classic and amqd, and reports where clients can tell them apart. */
public final class Main {
    static final Path INTEROP = Path.of(System.getProperty("interop.dir"));
    private static final PrintStream REPORT = System.out;
    private static final Set<String> OPTIONS = Set.of("seed", "scenarios", "players", "differences", "shrink", "with", "without", "unfiltered");

    private final Line options;
    private final Filters filters;
    private final Queue<Map.Entry<String, Scenario>> waiting = new ConcurrentLinkedQueue<>();
    private final AtomicInteger agreed = new AtomicInteger();
    private final AtomicInteger replayed = new AtomicInteger();
    private final AtomicInteger differed = new AtomicInteger();
    private final Map<String, Integer> stops = new ConcurrentSkipListMap<>();

    private Main(Line options) throws IOException {
        this.options = options;
        filters = Filters.without(options.get("unfiltered"));
    }

    public static void main(String[] args) {
        System.setOut(new PrintStream(OutputStream.nullOutputStream())); // one of Classic's plugins prints a number
        Thread.setDefaultUncaughtExceptionHandler((thread, e) -> {
            if (!(e instanceof BrokerStoppedException)) { // Classic's bridges throw it at every stop
                e.printStackTrace();
            }
        });
        try {
            System.exit(run(args) ? 0 : 1);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(2); // Classic's threads would keep the JVM alive
        }
    }

    private static boolean run(String[] args) throws Exception {
        var options = new Line("differential", "run");
        var files = new ArrayList<Path>();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            if (pair.length == 1) {
                files.add(Path.of(arg));
            } else if (OPTIONS.contains(pair[0])) {
                options = options.with(pair[0], pair[1]);
            } else {
                throw new IllegalArgumentException(pair[0] + " is not one of the options " + OPTIONS);
            }
        }
        return new Main(options).play(files);
    }

    private boolean play(List<Path> files) throws Exception {
        for (Path file : files) {
            waiting.add(Map.entry(file.getFileName().toString().replace(".txt", ""), Scenario.read(file)));
        }
        int count = options.number("scenarios", files.isEmpty() ? 500 : 0);
        long first = options.number("seed", ThreadLocalRandom.current().nextInt(1_000_000_000));
        for (long seed = first; seed < first + count; seed++) {
            waiting.add(Map.entry("seed-" + seed, Scenario.generate(seed, features("with"), features("without"))));
        }
        REPORT.printf("Playing %d files, and %d scenarios from seed %d.%n", files.size(), count, first);

        var stomp = new StompProcess();
        int players = options.number("players", 2 * Runtime.getRuntime().availableProcessors());
        Callable<Void> work = () -> work(new Player(stomp, filters));
        for (Future<Void> done : Executors.newFixedThreadPool(players).invokeAll(Collections.nCopies(players, work))) {
            done.get();
        }
        REPORT.printf("%s agreed (%s of them only at a slower pace), %s differed, %d were not played.%n",
                agreed, replayed, differed, waiting.size());
        stops.forEach((filter, times) -> REPORT.printf("%d agreed only up to a known difference: %s%n", times, filter));
        return differed.get() == 0;
    }

    private List<Feature> features(String option) {
        return options.has(option) ? Stream.of(options.get(option).split(",")).map(Feature::valueOf).toList() : List.of();
    }

    private Void work(Player player) throws Exception {
        while (differed.get() < options.number("differences", 1)) {
            Map.Entry<String, Scenario> next = waiting.poll();
            if (next == null) {
                break;
            }
            judge(player, next.getKey(), next.getValue());
        }
        return null;
    }

    /** A step may begin before a broker has finished with the last, so only a difference at every pace counts. */
    private void judge(Player player, String name, Scenario scenario) throws Exception {
        Difference difference = null;
        for (Pace pace : Pace.values()) {
            Result result = player.play(scenario, pace);
            if (!(result instanceof Difference found)) {
                noteAgreement(name, result, difference);
                return;
            }
            difference = found;
        }
        differed.incrementAndGet();
        if (options.has("shrink", "false")) {
            REPORT.println(save("differences", name, difference) + " differs.");
        } else {
            difference = new Shrinker(player, difference).shrink();
            REPORT.printf("%n%s differs:%n%s", save("differences", name, difference), difference);
        }
    }

    private void noteAgreement(String name, Result result, Difference whenQuicker) throws IOException {
        if (whenQuicker != null) {
            replayed.incrementAndGet();
            save("replayed", name, whenQuicker);
        }
        if (result instanceof Stopped stop) {
            stops.merge(stop.filter(), 1, Integer::sum);
        }
        int count = agreed.incrementAndGet();
        if (count % 250 == 0) {
            REPORT.println(count + " have agreed.");
        }
    }

    private static Path save(String folder, String name, Difference difference) throws IOException {
        Path directory = Files.createDirectories(INTEROP.resolve("target/differential").resolve(folder));
        Files.writeString(directory.resolve(name + ".log"), difference.trace().toString());
        return Files.writeString(directory.resolve(name + ".txt"), difference.toString());
    }
}
