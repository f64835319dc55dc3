package amqd.interop.harness;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** The amqd command, as an operator runs it against a broker's HTTP port. */
public record Amqd(Broker broker, String... flags) {
    /** Returns what a command prints, which must succeed. */
    public String run(String... arguments) throws IOException, InterruptedException {
        var command = new ArrayList<>(List.of(Product.AMQD_BINARY));
        command.addAll(List.of(arguments));
        command.addAll(List.of("--http", "127.0.0.1:" + broker.port("http")));
        command.addAll(List.of(flags));
        Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
        String output = new String(process.getInputStream().readAllBytes(), UTF_8);
        assertThat(process.waitFor()).as(output).isZero();
        return output;
    }

    /** Returns the sentences of a message's story, without their times. */
    public List<String> story(String messageId) throws IOException, InterruptedException {
        String time = "^  (\\d{4}-\\S+ \\S+|now) +";
        return run("trace", messageId).lines().filter(line -> line.matches(time + ".*")).map(line -> line.replaceFirst(time, "")).toList();
    }
}
