package amqd.interop.harness;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** A broker program that the tests can start. */
public enum Product {
    AMQD,
    CLASSIC,
    CLASSIC5;

    public static final Path INTEROP_DIR = Path.of(System.getProperty("interop.dir")).normalize();
    public static final String AMQD_BINARY = System.getProperty("interop.amqd");

    /** The one chosen by {@code make interop BROKER=...}. */
    public static final Product UNDER_TEST =
            valueOf(System.getProperty("interop.broker").toUpperCase(Locale.ROOT));

    /** Classic reads only the first of the configuration files, which is the activemq.xml. */
    List<String> command(List<Path> configs, Path data) {
        return this == AMQD ? amqd(configs, data) : classic(configs.get(0));
    }

    private static List<String> amqd(List<Path> configs, Path data) {
        var command = new ArrayList<>(List.of(AMQD_BINARY, "serve", "--data", data.toString()));
        configs.forEach(config -> command.addAll(List.of("--config", config.toString())));
        return command;
    }

    private List<String> classic(Path config) {
        String profile = name().toLowerCase(Locale.ROOT);
        return List.of("env", "PROFILE=" + profile, INTEROP_DIR.resolve("classic").toString(), config.toString());
    }
}
