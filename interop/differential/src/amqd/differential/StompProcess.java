package amqd.differential;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.lang.ProcessBuilder.Redirect;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/** The Python process that holds stomp.py's connections. It ends with this one, when its input closes. */
final class StompProcess {
    record Frame(String client, String command, Map<String, String> headers, String body) {}

    private static final ObjectMapper JSON = new ObjectMapper();

    private final Map<String, Consumer<Frame>> listeners = new ConcurrentHashMap<>();
    private final Writer requests;
    private int clients;

    StompProcess() throws IOException {
        var builder = new ProcessBuilder("python3", Main.INTEROP.resolve("stomp/remote.py").toString()).redirectError(Redirect.INHERIT);
        builder.environment().put("PYTHONPATH", Main.INTEROP.resolveSibling(".tools/stomp/python").toString());
        Process process = builder.start();
        requests = process.outputWriter(UTF_8);
        var reader = new Thread(() -> process.inputReader(UTF_8).lines().forEach(this::deliver));
        reader.setDaemon(true);
        reader.start();
    }

    private void deliver(String line) {
        try {
            Frame frame = JSON.readValue(line, Frame.class);
            listeners.getOrDefault(frame.client(), ignored -> {}).accept(frame);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Returns the name of a new client, whose frames go to the listener. */
    synchronized String register(Consumer<Frame> listener) {
        clients++;
        listeners.put(String.valueOf(clients), listener);
        return String.valueOf(clients);
    }

    void close(String client) {
        if (listeners.remove(client) != null) {
            send(new Frame(client, "CLOSE", Map.of(), ""));
        }
    }

    synchronized void send(Frame frame) {
        try {
            requests.write(JSON.writeValueAsString(frame) + "\n");
            requests.flush();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
