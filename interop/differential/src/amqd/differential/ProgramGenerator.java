package amqd.differential;

import static amqd.differential.Features.Feature.*;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Makes the steps of a scenario. It tracks just enough to make steps that are likely to do something. */
final class ProgramGenerator {
    private final Dice dice;
    private final Features features;
    private final List<Line> lines = new ArrayList<>();
    private final List<String> names = new ArrayList<>();

    // The steps in force, by client.
    private final Map<String, Line> connected = new LinkedHashMap<>();
    private final Map<String, Line> subscribed = new LinkedHashMap<>();
    private final Map<String, Line> durables = new LinkedHashMap<>();
    private final Map<String, String> brokers = new LinkedHashMap<>();
    private int messages;

    ProgramGenerator(Dice dice, Features features) {
        this.dice = dice;
        this.features = features;
        for (int i = dice.between(2, 5); i > 0; i--) {
            names.add("c" + i);
            brokers.put("c" + i, features.maybe(BRIDGES, 50, "two"));
        }
    }

    List<Line> generate() {
        if (features.has(ADVISORIES)) {
            for (int i = dice.between(1, 3); i > 0; i--) {
                lines.add(new Line("watch", dice.pick("Consumer.>", "Producer.>", "Queue", "Topic", "MessageDLQd.>", "Expired.>",
                        "MessageConsumed.>", "MessageDelivered.>", "NoConsumer.>")));
            }
        }
        if (features.has(RACES)) {
            lines.add(new Line("policy", "topic://" + Race.TOPIC).with("dispatchPolicy", "strictOrderDispatchPolicy"));
            lines.add(new Line("race", "one"));
        }
        for (int i = dice.between(15, 45); i > 0; i--) {
            step(dice.pick(names));
        }
        // What durable subscriptions still hold shows only when they return.
        durables.forEach((client, subscribe) -> {
            connect(client);
            lines.add(new Line("close", client));
            lines.add(subscribe.with("prefetch", 999));
        });
        return lines;
    }

    private void step(String client) {
        connect(client);
        if (features.chance(RESTARTS, 5)) {
            lines.add(new Line("restart", brokers.get(client) == null ? "one" : "two"));
            connected.clear();
            subscribed.clear();
        } else if (features.chance(DELETIONS, 7)) {
            lines.add(new Line("delete", client).with("name", dice.chance(30) ? pattern() : dice.pick(features.consumed)));
        } else if (features.chance(SCHEDULER, 10)) {
            lines.add(new Line("jobs", client)
                    .with("action", dice.pick("BROWSE", "REMOVEALL"))
                    .with("end", dice.maybe(60, "0", "1", "99999999999999")));
        } else if (features.chance(LOGINS, 2)) {
            lines.add(new Line("connect", "stranger").with("password", "wrong"));
        } else if (dice.chance(3)) {
            lines.add(new Line("counters", "all"));
        } else if (dice.chance(3)) {
            lines.add(new Line("browse", client).with("from", dice.pick(features.consumed)).with("selector", selector()));
        } else if (dice.chance(42)) {
            send(client);
        } else if (subscribed.containsKey(client)) {
            consume(client);
        } else if (durables.containsKey(client) && dice.chance(15)) {
            lines.add(new Line("unsubscribe", client));
            durables.remove(client);
        } else {
            subscribe(client);
        }
    }

    private void connect(String client) {
        if (connected.containsKey(client)) {
            return;
        }
        String ack = features.chance(TRANSACTIONS, 45) ? "transacted" : dice.maybe(65, "client", "individual");
        var line = new Line("connect", client)
                .with("broker", brokers.get(client))
                .with("protocol", features.maybe(STOMP, 45, "stomp"))
                .with("ack", ack)
                .with("redeliveries", features.maybe(DEAD_LETTERS, 80, "0", "0", "1"));
        if (line.has("protocol")) {
            line = line.with("version", dice.maybe(50, "1.0", "1.1", "1.1"))
                    .with("cumulative", "transacted".equals(ack) ? dice.maybe(50, "true") : null)
                    .with("readsServer", dice.maybe(25, "true"))
                    .with("contentLength", dice.maybe(25, "true"));
        }
        connected.put(client, line);
        lines.add(line);
    }

    private void send(String client) {
        String to = dice.pick(features.sentTo);
        if (features.chance(COMPOSITES, 10)) {
            to = composite(to, dice.pick(features.sentTo));
        }
        for (int i = dice.between(1, 3); i > 0; i--) {
            messages++;
            String group = features.maybe(GROUPS, 70, "g1", "g2", "g3", "g4");
            lines.add(new Line("send", client)
                    .with("to", to)
                    .with("body", "m" + messages)
                    .with("n", features.has(SELECTORS) || features.has(COMPOSITES) ? dice.between(1, 3) : null)
                    .with("persistent", dice.maybe(25, "false"))
                    .with("priority", features.maybe(PRIORITIES, 70, "1", "5", "9"))
                    .with("group", group)
                    .with("sequence", group == null ? null : dice.maybe(15, "-1", "1", "2"))
                    .with("ttl", features.maybe(EXPIRY, 20, String.valueOf(Player.SHORT_TTL_MILLIS), "36000000"))
                    .with("delay", features.maybe(SCHEDULER, 30, "3600000"))
                    .with("type", dice.maybe(15, "t"))
                    .with("replyTo", dice.maybe(5, "queue://reply", "topic://reply")));
        }
        if (connected.get(client).has("ack", "transacted") && dice.chance(70)) {
            lines.add(new Line(dice.pick("commit", "commit", "commit", "rollback"), client));
        }
    }

    private void subscribe(String client) {
        Line line = durables.get(client);
        if (line == null || dice.chance(25)) {
            line = newSubscription(client);
        }
        if (line.has("durable")) {
            durables.put(client, line);
        }
        if (connected.get(client).has("protocol")) {
            line = line.with("receipt", dice.maybe(40, "false"));
        }
        subscribed.put(client, line);
        lines.add(line);
    }

    private Line newSubscription(String client) {
        String from = features.chance(WILDCARDS, 25) ? pattern() : dice.pick(features.consumed);
        if (features.chance(COMPOSITES, 12)) {
            from = composite(from, dice.pick(features.consumed));
        }
        var line = new Line("subscribe", client)
                .with("from", from)
                .with("selector", selector())
                .with("prefetch", features.maybe(PREFETCH, 60, "1", "1", "2", "3"))
                .with("retroactive", features.maybe(RETROACTIVE, 60, "true"));
        if (from.startsWith("queue")) {
            return line.with("exclusive", features.maybe(EXCLUSIVE, 35, "true"))
                    .with("priority", features.maybe(EXCLUSIVE, 35, "1", "2"));
        }
        return line.with("durable", features.maybe(DURABLES, 60, "true")).with("noLocal", dice.maybe(8, "true"));
    }

    private void consume(String client) {
        if (dice.chance(22)) {
            String verb = dice.pick("close", "close", "disconnect", "drop");
            lines.add(new Line(verb, client));
            subscribed.remove(client);
            if (!verb.equals("close")) {
                connected.remove(client);
            }
            return;
        }
        for (int i = dice.between(1, 3); i > 0; i--) {
            lines.add(new Line("receive", client));
        }
        String ack = connected.get(client).get("ack");
        if (ack != null && dice.chance(80)) {
            boolean fails = dice.chance(features.has(DEAD_LETTERS) ? 50 : 20);
            lines.add(new Line(fails ? "rollback" : "commit", client).with("order", fails ? null : dice.maybe(20, "reverse")));
        }
    }

    private String selector() {
        return features.maybe(SELECTORS, 50, Features.SELECTORS);
    }

    private String pattern() {
        return dice.pick(features.consumed).substring(0, "queue://".length()) + dice.pick(Features.PATTERNS);
    }

    private static String composite(String first, String second) {
        return first.equals(second) ? first : first + "," + second;
    }
}
