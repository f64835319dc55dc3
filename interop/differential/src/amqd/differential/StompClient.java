package amqd.differential;

import amqd.differential.StompProcess.Frame;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/**
 * A client that uses stomp.py. Every step waits for a receipt. A rollback outside a transaction is a NACK.
 * Its connect step may name a {@code version}, and make a transaction's ACKs {@code cumulative}. Two options do as stomp-php does:
 * {@code readsServer} looks for ActiveMQ in the server header, and {@code contentLength} puts that header on each ACK.
 */
final class StompClient implements Client {
    private static final Map<String, String> MODES =
            Map.of("auto", "auto", "client", "client", "individual", "client-individual", "transacted", "client-individual");
    private static final Map<String, String> SEND_HEADERS = Map.of(
            "body", "correlation-id", "n", "n", "type", "type", "priority", "priority", "group", "JMSXGroupID", "sequence", "JMSXGroupSeq", "delay", "AMQ_SCHEDULED_DELAY");
    private static final Map<String, String> SUBSCRIBE_HEADERS = Map.of(
            "selector", "selector", "prefetch", "activemq.prefetchSize", "retroactive", "activemq.retroactive",
            "exclusive", "activemq.exclusive", "priority", "activemq.priority", "noLocal", "activemq.noLocal");
    private static final String BROWSER = "browser"; // the id of its subscription

    private final String name;
    private final String mode;
    private final String version;
    private final boolean cumulative;
    private final boolean contentLength;
    private final Recorder recorder;
    private final StompProcess process;
    private final String id;
    private final BlockingQueue<Frame> answers = new LinkedBlockingQueue<>();
    private final Queue<Frame> arrived = new ConcurrentLinkedQueue<>();
    private final List<Frame> unacknowledged = new ArrayList<>();
    private Line subscription;
    private String transaction;
    private int frames;

    StompClient(Line connect, Node node, Recorder recorder, StompProcess process) throws Exception {
        this.name = connect.subject();
        this.mode = connect.get("ack", "auto");
        this.version = connect.get("version", "1.2");
        this.cumulative = connect.has("cumulative") && mode.equals("transacted");
        this.contentLength = connect.has("contentLength");
        this.recorder = recorder;
        this.process = process;
        id = process.register(this::heard);
        var headers = Map.of("port", String.valueOf(node.stompPort), "version", version,
                "login", "app", "passcode", connect.get("password", "secret"), "client-id", name);
        process.send(new Frame(id, "CONNECT", headers, ""));
        try {
            String server = await("CONNECTED").headers().get("server");
            if (connect.has("readsServer")) {
                recorder.add(name + " takes the broker for ActiveMQ", String.valueOf(server.toLowerCase(Locale.ROOT).contains("activemq")));
            }
        } catch (IOException refused) {
            drop();
            throw refused;
        }
    }

    private void heard(Frame frame) {
        if (!frame.command().equals("MESSAGE") || "end".equals(frame.headers().get("browser"))) {
            answers.add(frame);
        } else if (BROWSER.equals(frame.headers().get("subscription"))) {
            recorder.frame(name + " browses", frame);
        } else {
            arrived.add(frame);
            recorder.frame(name + " gets", frame);
            if (mode.equals("auto")) {
                recorder.acknowledged(name, frame.body());
            }
        }
    }

    private Frame await(String command) throws IOException, InterruptedException {
        Frame answer = answers.poll(Player.PATIENCE.toSeconds(), TimeUnit.SECONDS);
        if (answer == null || !answer.command().equals(command)) {
            throw new IOException(answer == null ? "no answer" : answer.command());
        }
        return answer;
    }

    private void call(String command, Map<String, String> headers, String body) throws IOException, InterruptedException {
        frames++;
        var all = new HashMap<>(headers);
        all.put("receipt", String.valueOf(frames));
        answers.clear();
        process.send(new Frame(id, command, all, body));
        await("RECEIPT");
    }

    @Override
    public void play(Line step) throws Exception {
        switch (step.verb()) {
            case "send" -> send(step);
            case "subscribe" -> subscribe(step);
            case "receive" -> receive();
            case "commit" -> commit(step.has("order", "reverse"));
            case "rollback" -> rollback();
            case "close" -> closeSubscription();
            case "unsubscribe" -> deleteDurable();
            case "disconnect" -> call("DISCONNECT", Map.of(), "");
            case "browse" -> browse(step);
            case "delete", "jobs" -> {}
            default -> throw new IllegalArgumentException("there is no such step: " + step);
        }
    }

    private static String destination(String name) {
        return name.replaceAll("(queue|topic)://", "/$1/");
    }

    private static Map<String, String> headers(Line step, Map<String, String> names) {
        var headers = new HashMap<String, String>();
        names.forEach((option, header) -> headers.compute(header, (key, absent) -> step.get(option)));
        return headers;
    }

    private void send(Line step) throws Exception {
        Map<String, String> headers = headers(step, SEND_HEADERS);
        headers.put("destination", destination(step.get("to")));
        headers.put("persistent", step.get("persistent", "true"));
        if (step.has("replyTo")) {
            headers.put("reply-to", destination(step.get("replyTo")));
        }
        if (step.has("ttl")) {
            headers.put("expires", String.valueOf(System.currentTimeMillis() + step.number("ttl", 0)));
        }
        call("SEND", enlist(headers), step.get("body"));
    }

    private Map<String, String> enlist(Map<String, String> headers) throws Exception {
        if (!mode.equals("transacted")) {
            return headers;
        }
        if (transaction == null) {
            transaction = "t" + frames;
            call("BEGIN", Map.of("transaction", transaction), "");
        }
        var all = new HashMap<>(headers);
        all.put("transaction", transaction);
        return all;
    }

    private void subscribe(Line step) throws Exception {
        if (subscription != null) {
            return;
        }
        Map<String, String> headers = headers(step, SUBSCRIBE_HEADERS);
        headers.putAll(Map.of("destination", destination(step.get("from")), "id", name, "ack", cumulative ? "client" : MODES.get(mode)));
        if (step.has("durable")) {
            headers.put("activemq.subscriptionName", name);
        }
        arrived.clear();
        if (step.has("receipt", "false")) {
            process.send(new Frame(id, "SUBSCRIBE", headers, ""));
            call("BEGIN", Map.of("transaction", "empty"), ""); // whose receipt comes after it
            call("ABORT", Map.of("transaction", "empty"), "");
        } else {
            call("SUBSCRIBE", headers, "");
        }
        subscription = step;
    }

    private void browse(Line step) throws Exception {
        if (!step.get("from").startsWith("queue")) {
            return;
        }
        Map<String, String> headers = headers(step, SUBSCRIBE_HEADERS);
        headers.putAll(Map.of("destination", destination(step.get("from")), "id", BROWSER, "browser", "true"));
        call("SUBSCRIBE", headers, "");
        await("MESSAGE"); // that marks the end
        call("UNSUBSCRIBE", Map.of("id", BROWSER), "");
    }

    private void receive() {
        if (subscription == null || mode.equals("auto")) {
            return;
        }
        do {
            Frame next = arrived.poll();
            if (next == null) {
                return;
            }
            unacknowledged.add(next);
        } while (Names.areSeveral(subscription.get("from")));
    }

    private void commit(boolean reverse) throws Exception {
        List<String> covered = unacknowledged.stream().map(Frame::body).toList();
        if (mode.equals("client") && !version.equals("1.2") && !covered.isEmpty()) {
            covered = covered.subList(0, covered.indexOf(covered.get(covered.size() - 1)) + 1); // a message-id names the first of its copies
        }
        if (mode.equals("client") && !unacknowledged.isEmpty()) {
            unacknowledged.subList(0, unacknowledged.size() - 1).clear(); // the last covers them
        }
        if (reverse) {
            Collections.reverse(unacknowledged);
        }
        settle("ACK");
        end("COMMIT");
        covered.forEach(body -> recorder.acknowledged(name, body));
    }

    private void rollback() throws Exception {
        if (mode.equals("transacted")) {
            for (Frame message : unacknowledged) {
                answer("ACK", message); // which the client may do again afterwards
            }
            end("ABORT");
        } else {
            settle("NACK");
        }
    }

    private void settle(String command) throws Exception {
        while (!unacknowledged.isEmpty()) {
            answer(command, unacknowledged.remove(0));
        }
    }

    private void answer(String command, Frame message) throws Exception {
        var headers = new HashMap<String, String>();
        if (version.equals("1.2")) {
            headers.put("id", message.headers().get("ack"));
        } else {
            headers.put("message-id", message.headers().get("message-id"));
        }
        if (version.equals("1.1")) {
            headers.put("subscription", name);
        }
        if (contentLength) {
            // stomp-php copies the message's, though no body follows.
            headers.put("content-length", String.valueOf(message.body().length()));
        }
        call(command, enlist(headers), "");
    }

    private void end(String command) throws Exception {
        if (transaction != null) {
            String ending = transaction;
            transaction = null;
            call(command, Map.of("transaction", ending), "");
        }
    }

    private void closeSubscription() throws Exception {
        if (subscription != null) {
            subscription = null;
            unacknowledged.clear();
            call("UNSUBSCRIBE", Map.of("id", name), "");
        }
    }

    private void deleteDurable() throws Exception {
        if (subscription == null) {
            call("UNSUBSCRIBE", Map.of("id", name, "activemq.subscriptionName", name), "");
        }
    }

    @Override
    public void flush() {
        // The receipts have seen to it.
    }

    @Override
    public void drop() {
        process.close(id);
    }
}
