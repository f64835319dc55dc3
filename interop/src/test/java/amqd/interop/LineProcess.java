package amqd.interop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Wait;
import java.io.IOException;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** A real client in a child process, which reads and prints lines. */
final class LineProcess implements AutoCloseable {
    private final Process process;
    private final BlockingQueue<String> lines = new LinkedBlockingQueue<>();

    LineProcess(ProcessBuilder command) throws IOException {
        process = command.redirectErrorStream(true).start();
        var reader = new Thread(() -> {
            try (var output = process.inputReader(UTF_8)) {
                for (String line; (line = output.readLine()) != null; ) {
                    lines.add(line);
                }
            } catch (IOException closed) {
                // The test is over.
            }
        });
        reader.setDaemon(true);
        reader.start();
    }

    void write(String line) throws IOException {
        process.getOutputStream().write((line + "\n").getBytes(UTF_8));
        process.getOutputStream().flush();
    }

    /** Returns the next line, or null if none comes in time. */
    String poll(long millis) throws InterruptedException {
        return lines.poll(millis, TimeUnit.MILLISECONDS);
    }

    String next() throws InterruptedException {
        String line = poll(Wait.PATIENCE.toMillis());
        assertThat(line).as("the client's next line").isNotNull();
        return line;
    }

    /** Waits for the client's end, and fails unless it has succeeded. */
    void finish() throws InterruptedException {
        boolean ended = process.waitFor(Wait.PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
        assertThat(ended && process.exitValue() == 0).withFailMessage("the client failed: %s", lines).isTrue();
    }

    @Override
    public void close() {
        process.destroyForcibly();
    }
}
