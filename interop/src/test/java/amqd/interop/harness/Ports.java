package amqd.interop.harness;

import java.io.IOException;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;

/**
 * Hands out loopback ports that stay free while their broker is down.
 *
 * <p>They lie below the range that the kernel gives to outgoing connections, and this JVM holds the UDP
 * port of the same number, which keeps the other clients' JVMs away.
 */
public final class Ports {
    private static final int FIRST = 20_000;
    private static final int LAST = 32_000;
    private static final int ATTEMPTS = 100;
    private static final List<DatagramSocket> claims = new ArrayList<>();

    private Ports() {}

    public static synchronized int reserve() {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        IOException last = null;
        for (int i = 0; i < ATTEMPTS; i++) {
            int port = ThreadLocalRandom.current().nextInt(FIRST, LAST);
            try {
                claims.add(new DatagramSocket(port, loopback));
                new ServerSocket(port, 1, loopback).close();
                return port;
            } catch (IOException taken) {
                last = taken;
            }
        }
        throw new IllegalStateException("no free port between " + FIRST + " and " + LAST, last);
    }
}
