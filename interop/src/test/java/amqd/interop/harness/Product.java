package amqd.interop.harness;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** A broker program that the tests can start. */
public enum Product {
    AMQD,
    CLASSIC,
    CLASSIC5;

    static final Path INTEROP_DIR = Path.of(System.getProperty("interop.dir")).normalize();

    /** The one chosen by {@code make interop BROKER=...}. */
    public static final Product UNDER_TEST =
            valueOf(System.getProperty("interop.broker").toUpperCase(Locale.ROOT));

    /** Classic reads only the first of the configuration files, which is the activemq.xml. */
    List<String> command(List<Path> configs, Path data) throws IOException {
        return this == AMQD ? amqd(configs, data) : classic(configs.get(0));
    }

    private static List<String> amqd(List<Path> configs, Path data) {
        var command = new ArrayList<>(List.of(System.getProperty("interop.amqd"), "serve", "--data", data.toString()));
        configs.forEach(config -> command.addAll(List.of("--config", config.toString())));
        return command;
    }

    private List<String> classic(Path config) throws IOException {
        String name = name().toLowerCase(Locale.ROOT);
        Path target = INTEROP_DIR.resolve("classic/target");
        Path libraries = target.resolve(name + ".classpath");
        if (!Files.exists(libraries)) {
            throw new IOException(libraries + " is missing; run `make " + name + "`");
        }
        return List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto", "-Xmx1g",
                "-cp", target.resolve(name) + File.pathSeparator + Files.readString(libraries).strip(),
                "amqd.interop.Classic", config.getFileName().toString());
    }
}
