package amqd.differential;

import static amqd.differential.Features.Feature.*;

import java.util.ArrayList;
import java.util.List;

/** Makes the settings of a scenario, and adds the destinations that they bring in to its features. */
final class SettingsGenerator {
    private final Dice dice;
    private final Features features;
    private final List<Line> lines = new ArrayList<>();

    SettingsGenerator(Dice dice, Features features) {
        this.dice = dice;
        this.features = features;
    }

    List<Line> generate() {
        lines.add(new Line("broker", "all")
                .with("populateJMSXUserID", features.maybe(LOGINS, 80, "true"))
                .with("schedulerSupport", features.maybe(SCHEDULER, 100, "true"))
                .with("useMirroredQueues", features.maybe(MIRRORS, 100, "true"))
                .with("rejectDurableConsumers", features.maybe(DURABLES, 2, "true")));
        if (features.has(MIRRORS)) {
            features.consumed.add("topic://VirtualTopic.Mirror.a.x");
        }
        if (features.has(VIRTUAL_TOPICS)) {
            virtualTopics();
        }
        if (features.has(COMPOSITES)) {
            composite();
        }
        for (int i = dice.between(0, 5); i > 0; i--) {
            policy();
        }
        if (features.has(EXPIRY)) {
            lines.add(new Line("policy", "default"));
        }
        plugins();
        if (features.has(BRIDGES)) {
            bridges();
        }
        return lines;
    }

    private void virtualTopics() {
        String prefix = "Consumer.*.";
        String postfix = "";
        if (features.has(COMPOSITES) || dice.chance(60)) {
            prefix = dice.pick("Consumer.*.", "Consumer.*.", "VT.*.");
            postfix = dice.pick("", "", "", "", ".in");
            lines.add(new Line("virtual", dice.pick("VirtualTopic.>", "VirtualTopic.>", "VirtualTopic.*"))
                    .with("prefix", prefix)
                    .with("postfix", postfix.isEmpty() ? null : postfix)
                    .with("selectorAware", features.maybe(SELECTORS, 50, "true"))
                    .with("setOriginalDestination", dice.maybe(10, "false"))
                    .with("local", features.maybe(BRIDGES, 60, "true")));
        }
        for (String topic : List.of("VirtualTopic.p", dice.pick("VirtualTopic.p", "VirtualTopic.q", "VirtualTopic.p.r"))) {
            features.sentTo.add("topic://" + topic);
            features.consumed.add("queue://" + prefix.replace("*", dice.pick("A", "B")) + topic + postfix);
        }
        if (dice.chance(25)) {
            features.consumed.add("topic://VirtualTopic.p");
        }
        for (int i = 0; i < 2 && features.has(WILDCARDS); i++) {
            String topics = dice.pick("VirtualTopic.>", "VirtualTopic.*", "VirtualTopic.p.>", "*.p", ">");
            features.consumed.add("queue://" + prefix.replace("*", dice.pick("A", "A", "B", "*")) + topics
                    + (topics.endsWith(">") ? "" : postfix));
        }
    }

    private void composite() {
        String source = dice.pick("queue://in", "topic://in");
        var line = new Line("composite", source)
                .with("forwardOnly", dice.maybe(50, "false"))
                .with("sendWhenNotMatched", dice.maybe(40, "true"));
        var targets = features.sentTo.stream().distinct().toList();
        for (int i = 0; i < targets.size() && i < 3; i++) {
            line = line.with("to" + i, targets.get(i)).with("selector" + i, dice.maybe(50, Features.SELECTORS));
        }
        lines.add(line);
        features.sentTo.addAll(List.of(source, source));
        features.consumed.add(source);
    }

    private void policy() {
        String name = dice.pick(features.consumed);
        String kind = name.substring(0, "queue://".length());
        String pattern = dice.chance(25) ? name : kind + (dice.chance(30) ? ">" : dice.pick(Features.PATTERNS));
        var line = new Line("policy", dice.chance(8) ? "default" : pattern)
                .with("prioritizedMessages", features.maybe(PRIORITIES, 60, "true"))
                .with("deadLetter", features.maybe(DEAD_LETTERS, 70, "shared", "individual", "individual", "discarding"))
                .with("processNonPersistent", features.maybe(DEAD_LETTERS, 30, "true"))
                .with("processExpired", features.maybe(EXPIRY, 30, "false"))
                .with("deadLetterPrefix", features.maybe(DEAD_LETTERS, 60, "dead" + lines.size() + "."))
                .with("perSubscriber", features.maybe(DEAD_LETTERS, 20, "true"))
                .with("advisoryForConsumed", features.maybe(ADVISORIES, 40, "true"))
                .with("advisoryForDelivery", features.maybe(ADVISORIES, 40, "true"))
                .with("sendAdvisoryIfNoConsumers", features.maybe(ADVISORIES, 30, "true"));
        lines.add(kind.equals("queue://") ? queuePolicy(line) : topicPolicy(line));
        if (features.has(RETROACTIVE) && dice.chance(30)) {
            lines.add(topicPolicy(new Line("policy", "topic://>")));
        }
    }

    private Line queuePolicy(Line line) {
        return line.with("queuePrefetch", features.maybe(PREFETCH, 30, "1", "2"))
                .with("strictOrderDispatch", dice.maybe(10, "true"))
                .with("useConsumerPriority", features.maybe(EXCLUSIVE, 15, "false"))
                .with("allConsumersExclusiveByDefault", features.maybe(EXCLUSIVE, 20, "true"));
    }

    private Line topicPolicy(Line line) {
        return line.with("topicPrefetch", features.maybe(PREFETCH, 20, "2"))
                .with("durableTopicPrefetch", features.maybe(PREFETCH, 20, "1", "2"))
                .with("retain", features.maybe(RETROACTIVE, 80, "last", "2", "5"))
                .with("alwaysRetroactive", features.maybe(RETROACTIVE, 15, "true"));
    }

    private void plugins() {
        if (features.has(LOGINS)) {
            lines.add(new Line("plugin", "simpleAuthenticationPlugin"));
        }
        if (dice.chance(8)) {
            lines.add(new Line("plugin", "timeStampingBrokerPlugin")
                    .with("zeroExpirationOverride", dice.maybe(50, "3600000"))
                    .with("ttlCeiling", dice.maybe(50, "7200000")));
        }
        if (dice.chance(6)) {
            lines.add(new Line("plugin", "forcePersistencyModeBrokerPlugin").with("persistenceFlag", dice.pick("true", "false")));
        }
        if (features.chance(DEAD_LETTERS, 8)) {
            lines.add(new Line("plugin", "discardingDLQBrokerPlugin"));
        }
    }

    private void bridges() {
        boolean duplex = dice.chance(40);
        lines.add(bridge("one").with("duplex", duplex ? "true" : null));
        if (!duplex && dice.chance(60)) {
            lines.add(bridge("two"));
        }
    }

    private Line bridge(String from) {
        return new Line("bridge", from)
                .with("decreaseNetworkConsumerPriority", dice.maybe(30, "true", "false"))
                .with("exclude", dice.maybe(20, dice.pick(features.consumed)));
    }
}
