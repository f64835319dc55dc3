package amqd.interop.replica;

import static java.nio.charset.StandardCharsets.UTF_8;

import amqd.interop.harness.Ports;
import java.io.Closeable;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Relays the connections between nodes over loopback, and holds back each direction on demand, as a partition does. */
final class Switchboard implements AutoCloseable {
    private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();

    private final Set<Closeable> open = ConcurrentHashMap.newKeySet();
    private final Set<List<String>> stalled = new HashSet<>();

    /** Returns a port that leads to a node's. */
    int relay(String node, int port) throws IOException {
        var listener = new ServerSocket(Ports.reserve(), 50, LOOPBACK);
        open.add(listener);
        spawn(() -> {
            while (true) {
                Socket caller = listener.accept();
                spawn(() -> connect(caller, node, port));
            }
        });
        return listener.getLocalPort();
    }

    synchronized void stall(String from, String to) {
        stalled.add(List.of(from, to));
    }

    synchronized void heal() {
        stalled.clear();
        notifyAll();
    }

    private synchronized void awaitPassage(String from, String to) throws InterruptedException {
        while (stalled.contains(List.of(from, to))) {
            wait();
        }
    }

    /** A connection's first frame names the caller. */
    private void connect(Socket caller, String node, int port) throws Exception {
        try (caller; var callee = new Socket(LOOPBACK, port)) {
            caller.setTcpNoDelay(true);
            callee.setTcpNoDelay(true);
            String request = readFrame(caller);
            String from = Group.field(request, "from");
            awaitPassage(from, node);
            writeFrame(callee, request);
            spawn(() -> pump(callee, caller, node, from));
            pump(caller, callee, from, node);
        }
    }

    private void pump(Socket source, Socket sink, String from, String to) throws Exception {
        try (source; sink) {
            var buffer = new byte[32 << 10];
            while (true) {
                int count = source.getInputStream().read(buffer);
                awaitPassage(from, to);
                if (count < 0) {
                    return;
                }
                sink.getOutputStream().write(buffer, 0, count);
            }
        }
    }

    static String readFrame(Socket socket) throws IOException {
        var in = new DataInputStream(socket.getInputStream());
        return new String(in.readNBytes(in.readInt()), UTF_8);
    }

    static void writeFrame(Socket socket, String json) throws IOException {
        byte[] text = json.getBytes(UTF_8);
        socket.getOutputStream().write(ByteBuffer.allocate(4 + text.length).putInt(text.length).put(text).array());
    }

    private interface Work {
        void run() throws Exception;
    }

    private static void spawn(Work work) {
        var thread = new Thread(() -> {
            try {
                work.run();
            } catch (Exception ended) {
                // One side hung up, which the other now sees.
            }
        }, "switchboard");
        thread.setDaemon(true);
        thread.start();
    }

    @Override
    public void close() throws IOException {
        heal();
        for (Closeable listener : open) {
            listener.close();
        }
    }
}
