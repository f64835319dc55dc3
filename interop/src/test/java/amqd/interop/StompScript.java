package amqd.interop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Product;
import amqd.interop.harness.Wait;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.command.ActiveMQDestination;

/** A real STOMP client in a child process, playing one role of a script in {@code interop/stomp}. */
final class StompScript implements AutoCloseable {
    private static final Path TOOLS = Product.INTEROP_DIR.resolveSibling(".tools/stomp");

    private final Process process;
    private final Path output;

    StompScript(String file, String role, String version, String url, ActiveMQDestination destination, String text)
            throws IOException {
        assertThat(TOOLS.resolve("versions")).as("the STOMP clients; run `make stomp-clients`").exists();
        output = Files.createTempFile(Product.INTEROP_DIR.resolve("target"), "stomp-" + role, ".log");
        var builder = new ProcessBuilder(
                        file.endsWith(".py") ? "python3" : "node",
                        Product.INTEROP_DIR.resolve("stomp").resolve(file).toString(),
                        role,
                        version,
                        url,
                        (destination.isQueue() ? "/queue/" : "/topic/") + destination.getPhysicalName(),
                        HexFormat.of().formatHex(text.getBytes(UTF_8))) // whatever the locale
                .redirectErrorStream(true)
                .redirectOutput(output.toFile());
        builder.environment().put("PYTHONPATH", TOOLS.resolve("python").toString());
        builder.environment().put("NODE_PATH", TOOLS.resolve("node_modules").toString());
        process = builder.start();
    }

    void awaitReady() {
        Wait.eventually(() -> assertThat(printed()).startsWith("ready"));
    }

    /** Waits for the role's end, and fails unless its assertions held. */
    void finish() throws IOException, InterruptedException {
        boolean ended = process.waitFor(2 * Wait.PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
        assertThat(ended && process.exitValue() == 0).withFailMessage("the STOMP client failed:%n%s", printed()).isTrue();
    }

    private String printed() throws IOException {
        return new String(Files.readAllBytes(output), UTF_8);
    }

    @Override
    public void close() throws IOException {
        process.destroyForcibly();
        Files.delete(output);
    }
}
