package amqd.interop.harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A broker in a child process, configured by a fixture.
 *
 * <p>The fixture {@code x} is the resource {@code brokers/x.xml}, an activemq.xml that amqd and Classic both
 * read, and optionally {@code brokers/x.yaml}, which amqd lays over it. In both, {@code {{port.NAME}}} stands
 * for a free port, {@code {{data}}} for the data directory, {@code {{home}}} for the directory of the files, and any
 * other {@code {{key}}} for a value given to {@link #with}.
 *
 * <p>Files and log stay under {@code target/brokers}; the data is deleted on {@link #close}.
 */
public final class Broker implements AutoCloseable {
    private static final Pattern PLACEHOLDER = Pattern.compile("\\{\\{([\\w.]+)}}");
    private static final Duration START_LIMIT = Wait.PATIENCE.multipliedBy(3);

    private final Product product;
    private final String fixture;
    private final Path home;
    private final Map<String, String> values = new ConcurrentHashMap<>();
    private final Map<String, String> environment = new ConcurrentHashMap<>();
    private final List<String> companions = new CopyOnWriteArrayList<>();
    private volatile Process process;

    /** Prepares, but does not start, the product under test. */
    public Broker(String fixture) throws IOException {
        this(Product.UNDER_TEST, fixture);
    }

    public Broker(Product product, String fixture) throws IOException {
        this.product = product;
        this.fixture = fixture;
        Path brokers = Files.createDirectories(Product.INTEROP_DIR.resolve("target/brokers"));
        home = Files.createTempDirectory(brokers, fixture.replace('/', '-') + "-");
        values.put("home", home.toString());
        values.put("data", home.resolve("data").toString());
        Runtime.getRuntime().addShutdownHook(new Thread(this::close));
    }

    /** Sets a placeholder for the next start. */
    public Broker with(String key, Object value) {
        values.put(key, value.toString());
        return this;
    }

    /** Puts further resources of {@code brokers/} beside the fixture, with their placeholders filled. */
    public Broker withFiles(String... names) {
        companions.addAll(List.of(names));
        return this;
    }

    /** Sets a variable for the next start: {@code AMQD_*} for amqd, {@code JAVA_OPTS} for Classic. */
    public Broker withEnvironment(String name, String value) {
        environment.put(name, value);
        return this;
    }

    /** The working directory, which holds the configuration and the log. */
    public Path home() {
        return home;
    }

    /** The port behind {@code {{port.NAME}}}. It is known before the start, and survives restarts. */
    public int port(String name) {
        return Integer.parseInt(values.computeIfAbsent("port." + name, key -> String.valueOf(Ports.reserve())));
    }

    public String url() {
        return "tcp://127.0.0.1:" + port("openwire");
    }

    /** A URL whose client reconnects promptly and for ever. */
    public String failoverUrl() {
        return Client.failover(url());
    }

    public Path data() {
        return Path.of(values.get("data"));
    }

    /** Starts the broker and waits until it serves. */
    public Broker start() throws IOException {
        return launch().awaitListening();
    }

    /** Starts the process without waiting, as a standby needs. */
    public Broker launch() throws IOException {
        var configs = new ArrayList<Path>();
        for (String name : List.of(fixture + ".xml", fixture + ".yaml")) {
            if (Broker.class.getResource("/brokers/" + name) != null) {
                configs.add(install(name));
            }
        }
        if (configs.isEmpty()) {
            throw new IOException("there is no fixture brokers/" + fixture + ".xml");
        }
        for (String name : companions) {
            install(name);
        }
        var builder = new ProcessBuilder(product.command(configs, data()))
                .directory(home.toFile())
                .redirectErrorStream(true)
                .redirectOutput(Redirect.appendTo(logFile().toFile()));
        builder.environment().keySet().removeIf(name -> name.startsWith("AMQD_") || name.equals("JAVA_OPTS"));
        builder.environment().putAll(environment);
        process = builder.start();
        return this;
    }

    public Broker awaitListening() {
        Wait.atMost(START_LIMIT, "the broker to listen; see " + logFile()).until(() -> !isAlive() || isListening());
        if (!isAlive()) {
            String lastWords = log().lines().filter(line -> !line.startsWith("\t")).reduce("", (earlier, line) -> line);
            throw new IllegalStateException(
                    "the broker exited with code " + process.exitValue() + ": " + lastWords + "; see " + logFile());
        }
        return this;
    }

    public boolean isAlive() {
        return process != null && process.isAlive();
    }

    public boolean isListening() {
        try (var probe = new Socket(InetAddress.getLoopbackAddress(), port("openwire"))) {
            return probe.isConnected();
        } catch (IOException refused) {
            return false;
        }
    }

    /** Sends SIGTERM and returns the exit code. */
    public int stop() throws InterruptedException {
        process.destroy();
        if (!process.waitFor(START_LIMIT.toSeconds(), TimeUnit.SECONDS)) {
            throw new IllegalStateException("the broker ignores SIGTERM; see " + logFile());
        }
        return process.exitValue();
    }

    /** Sends SIGKILL and waits until the process is gone. */
    public void kill() {
        process.destroyForcibly().onExit().join();
    }

    /** Sends a signal by name, such as STOP to freeze the broker and CONT to thaw it. */
    public void signal(String name) throws IOException, InterruptedException {
        if (new ProcessBuilder("sh", "-c", "kill -" + name + " " + process.pid()).inheritIO().start().waitFor() != 0) {
            throw new IOException("could not send SIG" + name + " to the broker");
        }
    }

    /** Stops the broker cleanly and starts it again on the same data and ports. */
    public void restart() throws IOException, InterruptedException {
        stop();
        start();
    }

    /** Kills the broker and starts it again on the same data and ports. */
    public void crashAndRestart() throws IOException {
        kill();
        start();
    }

    /** All that the broker has printed, over all its starts. */
    public String log() {
        try {
            return new String(Files.readAllBytes(logFile()), UTF_8);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    @Override
    public synchronized void close() {
        if (process != null) {
            kill();
        }
        Path ownData = home.resolve("data");
        if (!Files.exists(ownData)) {
            return;
        }
        try (var paths = Files.walk(ownData)) {
            for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
                Files.delete(path);
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private Path logFile() {
        return home.resolve("broker.log");
    }

    private Path install(String resource) throws IOException {
        try (InputStream in = Broker.class.getResourceAsStream("/brokers/" + resource)) {
            if (in == null) {
                throw new IOException("there is no resource brokers/" + resource);
            }
            Path file = home.resolve(Path.of(resource).getFileName());
            return Files.writeString(file, fill(new String(in.readAllBytes(), UTF_8)));
        }
    }

    private String fill(String template) {
        return PLACEHOLDER.matcher(template).replaceAll(match -> Matcher.quoteReplacement(value(match.group(1))));
    }

    private String value(String key) {
        if (key.startsWith("port.")) {
            return String.valueOf(port(key.substring("port.".length())));
        }
        if (!values.containsKey(key)) {
            throw new IllegalStateException("the fixture " + fixture + " needs a value for {{" + key + "}}");
        }
        return values.get(key);
    }
}
