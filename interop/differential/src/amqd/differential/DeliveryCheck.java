package amqd.differential;

import amqd.differential.Filter.Observation;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Reads a trace for lost, doubled and misrouted messages. It asks only what must hold whichever consumer gets a message. */
final class DeliveryCheck {
    private static final Pattern ARRIVAL = Pattern.compile("(\\S+) gets from /?(queue|topic)(?:://|/)(\\S+)(?: once (\\S+))?");

    /** A message at one destination. The origin tells apart the dead letters of its copies. */
    private record Copy(String body, String at, String origin) {}

    /** A durable one outlives its consumers. */
    private static final class Subscription {
        Line step;
        String broker;
        boolean overStomp;
        boolean open;
        /** The Java client keeps a closed consumer until its transaction ends, and its messages then look like this one's. */
        boolean followsUnclosed;
        final List<Copy> held = new ArrayList<>();
        final List<Copy> consumed = new ArrayList<>();
        final Set<Copy> sinceOpening = new HashSet<>();
        final Set<Copy> got = new HashSet<>();
        /** What topics owe it, and the part of that which it has been open to receive. */
        final Set<Copy> owed = new HashSet<>();
        final Set<Copy> due = new HashSet<>();

        boolean wants(String name, Line send) {
            return Routes.reads(step, name) && Routes.selects(step.get("selector"), overStomp, send);
        }
    }

    private final History history;
    private final Scenario scenario;
    private final Routes routes;
    private final List<String> faults = new ArrayList<>();
    private final Map<String, Line> connections = new HashMap<>();
    private final Map<String, List<Line>> uncommitted = new HashMap<>();
    private final Map<String, Line> sent = new HashMap<>();
    private final Set<String> receiving = new HashSet<>(); // the clients that have received in their open transaction
    private final List<Subscription> subscriptions = new ArrayList<>();
    private final Map<String, Subscription> latest = new HashMap<>();
    private final Map<String, Subscription> durables = new HashMap<>();
    private final Set<List<String>> virtualQueues = new HashSet<>(); // each is a broker and a name
    private final Set<Copy> queued = new HashSet<>();
    private final Set<Copy> rejectable = new HashSet<>();
    private final List<String> deadLetters = new ArrayList<>();

    private DeliveryCheck(History history) {
        this.history = history;
        scenario = history.written;
        routes = new Routes(history);
    }

    static List<String> faults(History history) {
        var check = new DeliveryCheck(history);
        for (Trace.Step step : history.trace.steps()) {
            check.follow(step);
            step.seen().forEach(check::see);
        }
        check.findLost();
        return check.faults;
    }

    private void follow(Trace.Step step) {
        Line line = step.line();
        String client = line.subject();
        if (line.is("restart")) {
            List.copyOf(connections.keySet()).forEach(this::disconnect);
            queued.removeIf(copy -> !isPersistent(copy));
            durables.values().forEach(durable -> durable.owed.removeIf(copy -> !isPersistent(copy)));
        } else if (line.is("connect") && !step.failed()) {
            connections.put(client, line);
        } else if (line.is("disconnect", "drop")) {
            disconnect(client);
        } else if (connections.containsKey(client) && !step.failed()) {
            followClient(line);
        }
    }

    private void followClient(Line line) {
        String client = line.subject();
        Line connection = connections.get(client);
        switch (line.verb()) {
            case "send" -> {
                Line send = line.with("protocol", connection.get("protocol"));
                if (connection.has("ack", "transacted")) {
                    uncommitted.computeIfAbsent(client, name -> new ArrayList<>()).add(send);
                } else {
                    route(send);
                }
            }
            case "receive" -> {
                if (connection.has("ack", "transacted") && !connection.has("protocol")) {
                    receiving.add(client);
                }
            }
            case "commit" -> {
                uncommitted.getOrDefault(client, List.of()).forEach(this::route);
                endTransaction(client);
            }
            case "rollback" -> endTransaction(client);
            case "subscribe" -> open(line);
            case "close" -> close(client);
            case "unsubscribe" -> durables.remove(client);
            case "delete" -> delete(line.get("name"));
            default -> {}
        }
    }

    private String brokerOf(String client) {
        return connections.get(client).get("broker", "one");
    }

    private void open(Line step) {
        String client = step.subject();
        Subscription subscription = durables.get(client);
        if (subscription == null || !step.has("durable") || !DurableFilters.isSameSubscription(step, subscription.step)
                || step.has("selector") && subscription.overStomp != connections.get(client).has("protocol")) {
            subscription = new Subscription();
            subscriptions.add(subscription);
        }
        subscription.step = step;
        subscription.broker = brokerOf(client);
        subscription.overStomp = connections.get(client).has("protocol");
        subscription.open = true;
        subscription.followsUnclosed = receiving.contains(client);
        subscription.held.clear();
        subscription.sinceOpening.clear();
        latest.put(client, subscription);
        if (step.has("durable")) {
            durables.put(client, subscription);
        }
        Routes.read(step).stream()
                .filter(name -> routes.isVirtualQueue(name) && !Names.areSeveral(name))
                .forEach(name -> virtualQueues.add(List.of(brokerOf(client), name)));
    }

    private void close(String client) {
        Subscription subscription = latest.get(client);
        if (subscription == null || !subscription.open) {
            return;
        }
        subscription.open = false;
        boolean byPolicy = scenario.uses("topicPrefetch") || scenario.uses("durableTopicPrefetch");
        if (subscription.step.number("prefetch", byPolicy ? 1 : 999) >= 999) {
            subscription.due.addAll(subscription.owed);
        }
    }

    private void disconnect(String client) {
        close(client);
        connections.remove(client);
        endTransaction(client);
    }

    private void endTransaction(String client) {
        uncommitted.remove(client);
        receiving.remove(client);
    }

    private void delete(String name) {
        if (Names.areSeveral(name)) {
            return; // that deletes no other destination
        }
        queued.removeIf(copy -> copy.at().equals(name));
        virtualQueues.removeIf(queue -> queue.get(1).equals(name));
        durables.values().removeIf(durable -> !durable.open && Routes.reads(durable.step, name));
    }

    /** Notes where a message must now arrive. */
    private void route(Line send) {
        String body = send.get("body");
        if (send.has("delay")) {
            return;
        }
        sent.put(body, send);
        if (send.isShortLived()) {
            return;
        }
        String broker = brokerOf(send.subject());
        for (String name : routes.keepers(send)) {
            if (name.startsWith("queue")) {
                queued.add(new Copy(body, name, ""));
                continue;
            }
            virtualQueues.stream()
                    .filter(queue -> queue.get(0).equals(broker) && routes.feeds(name, queue.get(1)) && !routes.virtual().has("selectorAware"))
                    .forEach(queue -> queued.add(new Copy(body, queue.get(1), "")));
            subscriptions.stream()
                    .filter(each -> each.open || durables.containsValue(each))
                    .filter(each -> each.wants(name, send) && !each.step.has("noLocal"))
                    .filter(each -> each.broker.equals(broker) || crosses(name, broker))
                    .forEach(each -> each.owed.add(new Copy(body, name, "")));
        }
    }

    private boolean crosses(String name, String from) {
        return scenario.all("bridge").stream().anyMatch(bridge ->
                (bridge.has("duplex") || bridge.subject().equals(from)) && !Routes.overlap(bridge.get("exclude", "none"), name));
    }

    private void see(Observation seen) {
        String client = seen.client();
        Subscription subscription = latest.get(client);
        Matcher arrival = ARRIVAL.matcher(seen.stream());
        if (arrival.matches() && subscription == null) {
            faults.add("misrouted: %s gets %s without a subscription".formatted(client, seen.subject()));
        } else if (arrival.matches()) {
            arrive(subscription, new Copy(seen.subject(), arrival.group(2) + "://" + arrival.group(3), ""), arrival.group(4));
        } else if (seen.stream().endsWith(" acknowledges")) {
            acknowledge(subscription, seen.subject());
        }
    }

    private void acknowledge(Subscription present, String body) {
        for (Subscription subscription : withUnclosed(present)) {
            for (Copy copy : subscription.held) {
                if (copy.body().equals(body)) {
                    subscription.held.remove(copy);
                    subscription.consumed.add(copy);
                    return;
                }
            }
        }
    }

    /** Returns a subscription, and then those of its client that the broker may still serve, the newest first. */
    private List<Subscription> withUnclosed(Subscription present) {
        if (!present.followsUnclosed) {
            return List.of(present);
        }
        var own = new ArrayList<>(subscriptions.stream().filter(each -> each != present && each.step.subject().equals(present.step.subject())).toList());
        own.add(present);
        Collections.reverse(own);
        return own;
    }

    private void arrive(Subscription subscription, Copy plain, String once) {
        String client = subscription.step.subject();
        Line send = sent.get(plain.body());
        String event = "%s gets %s from %s".formatted(client, plain.body(), plain.at());
        boolean dead = Names.isDeadLetterQueue(plain.at());
        if (plain.at().equals("queue://jobs")) {
            return;
        }
        boolean mayBeThere = send != null && (dead ? mayHaveFailed(send) : routes.mayKeep(plain.at(), send));
        if (!mayBeThere || withUnclosed(subscription).stream().noneMatch(each -> each.wants(plain.at(), send))) {
            faults.add("misrouted: " + event);
            return;
        }
        var copy = new Copy(plain.body(), plain.at(), dead ? String.valueOf(once) : "");
        if (isDoubled(subscription, copy, send)) {
            faults.add("doubled: " + event);
        }
        subscription.got.add(plain);
        subscription.sinceOpening.add(copy);
        subscription.held.add(copy);
        Line connection = connections.getOrDefault(client, subscription.step);
        if (dead) {
            deadLetters.add(plain.body());
        } else if (connection.has("redeliveries") || connection.has("protocol")) {
            rejectable.add(plain);
        }
    }

    private boolean mayHaveFailed(Line send) {
        return send.isShortLived() || rejectable.stream().anyMatch(copy -> send.has("body", copy.body()));
    }

    /** A virtual destination that has consumers of its own crosses a bridge, and the peer then makes copies for its own consumers. */
    private boolean mayBeCopiedOnBoth(Line send) {
        Stream<String> sources = routes.reached(send).stream()
                .filter(name -> name.contains("//VirtualTopic.") || history.any(line -> line.is("composite") && line.subject().equals(name)));
        return scenario.isBridged() && sources.anyMatch(name -> history.any(step -> Routes.reads(step, name)));
    }

    private boolean isDoubled(Subscription subscription, Copy copy, Line send) {
        if (copy.at().startsWith("topic")) {
            return !subscription.followsUnclosed && subscription.sinceOpening.contains(copy);
        }
        boolean oneOfEachSubscriber = copy.origin().contains("topic");
        boolean retained = routes.isFed(copy.at()) && scenario.uses("retain") && (scenario.uses("retroactive") || scenario.uses("alwaysRetroactive"));
        if (oneOfEachSubscriber || retained) {
            return false;
        }
        List<Subscription> others = subscriptions.stream()
                .filter(each -> each.consumed.contains(copy) || each.open && !each.followsUnclosed && each.held.contains(copy))
                .toList();
        if (routes.mirrors() && scenario.isBridged()) {
            return others.size() > 1; // each broker mirrors a message that passes through it
        }
        return others.stream().anyMatch(each -> each.broker.equals(subscription.broker) || !mayBeCopiedOnBoth(send));
    }

    private void findLost() {
        for (Subscription subscription : subscriptions) {
            subscription.due.stream().filter(copy -> !subscription.got.contains(copy)).forEach(copy ->
                    faults.add("lost: %s never gets %s from %s".formatted(subscription.step.subject(), copy.body(), copy.at())));
        }
        // Only the last readers are still open.
        subscriptions.stream()
                .flatMap(each -> Stream.concat(each.consumed.stream(), each.open ? each.held.stream() : Stream.empty()))
                .forEach(copy -> queued.remove(new Copy(copy.body(), copy.at(), "")));
        for (Copy copy : queued) {
            boolean hasDeadLetter = deadLetters.remove(copy.body());
            if (!rejectable.contains(copy) || !hasDeadLetter && keepsDeadLetter(copy)) {
                faults.add("lost: %s is neither consumed from %s, nor left there, nor dead-lettered".formatted(copy.body(), copy.at()));
            }
        }
    }

    private boolean keepsDeadLetter(Copy copy) {
        return isPersistent(copy) && !history.any(line -> line.has("deadLetter", "discarding") || line.subject().equals("discardingDLQBrokerPlugin"));
    }

    private boolean isPersistent(Copy copy) {
        return scenario.all("plugin").stream()
                .filter(plugin -> plugin.has("persistenceFlag"))
                .map(plugin -> plugin.has("persistenceFlag", "true"))
                .findFirst()
                .orElse(!history.send(copy.body()).has("persistent", "false"));
    }
}
