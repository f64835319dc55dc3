package amqd.interop.migrate;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Product;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** One run of {@code amqd migrate}, in a child process. */
final class Migration {
    final Process process;
    private final Path output;

    Migration(String from, Broker target, String... flags) throws IOException {
        this("--from", from, target, flags);
    }

    Migration(String direction, String classic, Broker target, String... flags) throws IOException {
        var command = new ArrayList<>(
                List.of(Product.AMQD_BINARY, "migrate", direction, classic, "--http", "127.0.0.1:" + target.port("http")));
        command.addAll(List.of(flags));
        output = Files.createTempFile(target.home(), "migrate-", ".log");
        process = new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(output.toFile()).start();
    }

    /** Waits for the end, and returns all that was printed, with single spaces between columns. */
    String expectExit(int code) throws IOException, InterruptedException {
        if (!process.waitFor(4, TimeUnit.MINUTES)) {
            process.destroyForcibly();
        }
        String printed = Files.readString(output).replaceAll(" +", " ");
        assertThat(process.waitFor()).as("the exit code, after:%n%s", printed).isEqualTo(code);
        return printed;
    }
}
