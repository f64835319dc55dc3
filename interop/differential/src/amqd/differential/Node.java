package amqd.differential;

import amqd.interop.harness.Ports;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetAddress;
import java.net.Socket;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.broker.BrokerFactory;
import org.apache.activemq.broker.BrokerService;

/** One broker, which keeps its ports from one scenario to the next. */
abstract class Node {
    /** What scenarios call it. */
    final String name;
    /** Differs among the Classics in this JVM, which find each other by it. */
    final String brokerName;

    final int openWirePort = Ports.reserve();
    final int stompPort = Ports.reserve();

    private Node(String name) {
        this.name = name;
        brokerName = name + "-" + openWirePort;
    }

    String url() {
        return "tcp://127.0.0.1:" + openWirePort;
    }

    abstract void start(Path config) throws Exception;

    /** Stops the broker cleanly. */
    abstract void stop() throws Exception;

    /** Stops the broker in the quickest way, if it runs. */
    abstract void discard() throws Exception;

    /** Classic runs in this JVM, since a new one would take seconds for each scenario. Clients reach it over TCP. */
    static final class Classic extends Node {
        private BrokerService broker;

        Classic(String name) {
            super(name);
        }

        @Override
        void start(Path config) throws Exception {
            broker = BrokerFactory.createBroker(URI.create("xbean:" + config + "?validate=false"), true);
        }

        @Override
        void stop() throws Exception {
            broker.stop();
            broker = null;
        }

        @Override
        void discard() throws Exception {
            if (broker != null) {
                stop();
            }
        }
    }

    static final class Amqd extends Node {
        private volatile Process process;

        Amqd(String name) {
            super(name);
            Runtime.getRuntime().addShutdownHook(new Thread(this::discard));
        }

        @Override
        void start(Path config) throws Exception {
            Path log = config.resolveSibling("amqd.log");
            var command = new ArrayList<>(List.of(System.getProperty("interop.amqd"), "serve", "--config", config.toString()));
            Path yaml = config.resolveSibling("amqd.yaml");
            if (Files.exists(yaml)) {
                command.addAll(List.of("--config", yaml.toString()));
            }
            var builder = new ProcessBuilder(command)
                    .redirectErrorStream(true)
                    .redirectOutput(Redirect.appendTo(log.toFile()));
            builder.environment().keySet().removeIf(variable -> variable.matches("(AMQD|ACTIVEMQ)_.*"));
            process = builder.start();
            long deadline = System.nanoTime() + Player.PATIENCE.toNanos();
            while (!isOpen(openWirePort) || !isOpen(stompPort)) {
                if (process.waitFor(5, TimeUnit.MILLISECONDS) || System.nanoTime() > deadline) {
                    throw new IOException("amqd did not start: " + Files.readString(log).strip());
                }
            }
        }

        private static boolean isOpen(int port) {
            try (var socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
                return socket.isConnected();
            } catch (IOException refused) {
                return false;
            }
        }

        @Override
        void stop() throws Exception {
            process.destroy();
            if (!process.waitFor(Player.PATIENCE.toSeconds(), TimeUnit.SECONDS)) {
                throw new IOException("amqd does not stop");
            }
        }

        @Override
        void discard() {
            if (process != null) {
                process.destroyForcibly().onExit().join();
            }
        }
    }
}
