package amqd.interop.harness;

import java.io.Closeable;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** A loopback proxy that breaks its present connections on demand. Later connections work again. */
public final class Relay implements AutoCloseable {
    private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
    private final List<Link> links = new CopyOnWriteArrayList<>();
    private final int targetPort;

    private static final class Link {
        Socket client;
        Socket broker;
        volatile boolean dropRequests;
        volatile boolean dropReplies;
        volatile boolean abandoned;
        volatile boolean closedByBroker;
    }

    public Relay(int targetPort) throws IOException {
        this.targetPort = targetPort;
        daemon(this::accept);
    }

    public String url() {
        return "tcp://127.0.0.1:" + listener.getLocalPort();
    }

    /** Closes both ends, as the death of either process would. */
    public void cut() {
        links.forEach(Relay::closeBoth);
    }

    /** Closes only the client's end, so that the broker believes the connection alive. */
    public void abandon() {
        for (Link link : links) {
            link.abandoned = true;
            closeQuietly(link.client);
        }
    }

    /** Discards what clients send, keep-alives included. */
    public void dropRequests() {
        links.forEach(link -> link.dropRequests = true);
    }

    /** Discards what the broker sends. */
    public void dropReplies() {
        links.forEach(link -> link.dropReplies = true);
    }

    /** Whether the broker has hung up on the first connection. */
    public boolean closedByBroker() {
        return links.get(0).closedByBroker;
    }

    @Override
    public void close() {
        closeQuietly(listener);
        cut();
    }

    private void accept() {
        while (!listener.isClosed()) {
            var link = new Link();
            try {
                link.client = listener.accept();
                link.broker = new Socket(InetAddress.getLoopbackAddress(), targetPort);
                link.client.setTcpNoDelay(true);
                link.broker.setTcpNoDelay(true);
            } catch (IOException closedOrRefused) {
                closeBoth(link);
                continue;
            }
            links.add(link);
            daemon(() -> pump(link, link.client, link.broker));
            daemon(() -> pump(link, link.broker, link.client));
        }
    }

    private static void pump(Link link, Socket from, Socket to) {
        boolean replies = from == link.broker;
        byte[] buffer = new byte[16 * 1024];
        try {
            for (int n; (n = from.getInputStream().read(buffer)) >= 0; ) {
                if (!link.abandoned && !(replies ? link.dropReplies : link.dropRequests)) {
                    to.getOutputStream().write(buffer, 0, n);
                }
            }
        } catch (IOException ended) {
            // A reset ends the link just as a close does.
        }
        if (replies && !from.isClosed()) {
            link.closedByBroker = true;
        }
        if (!link.abandoned) {
            closeBoth(link);
        }
    }

    private static void closeBoth(Link link) {
        closeQuietly(link.client);
        closeQuietly(link.broker);
    }

    private static void closeQuietly(Closeable socket) {
        try {
            if (socket != null) {
                socket.close();
            }
        } catch (IOException alreadyBroken) {
            // It is closed either way.
        }
    }

    private static void daemon(Runnable task) {
        var thread = new Thread(task, "relay");
        thread.setDaemon(true);
        thread.start();
    }
}
