package amqd.differential;

import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;

/**
 * What one scenario makes use of. With a few features and a few names, the steps meet each other far more often
 * than they would if every scenario used everything.
 */
final class Features {
    enum Feature {
        QUEUES(80), TOPICS(55), VIRTUAL_TOPICS(35), COMPOSITES(25), MIRRORS(4), WILDCARDS(45), SELECTORS(40), GROUPS(25),
        PRIORITIES(25), EXCLUSIVE(20), PREFETCH(45), DURABLES(55), RETROACTIVE(35), TRANSACTIONS(45), DEAD_LETTERS(45),
        EXPIRY(12), SCHEDULER(6), DELETIONS(25), RESTARTS(15), ADVISORIES(20), STOMP(25), LOGINS(20), BRIDGES(15), RACES(3);

        private final int percent;

        Feature(int percent) {
            this.percent = percent;
        }
    }

    static final String[] PATTERNS = {"a.>", "a.*", "*.x", "*.x.>", "a.*.z", "*.x.*", "a.x.>", "b.>"};
    static final String[] SELECTORS = {"n=1", "n>1", "n<>2", "n<3", "JMSPriority>4", "JMSType='t'"};

    private final Set<Feature> used = EnumSet.noneOf(Feature.class);
    private final Dice dice;

    /** The destinations that the program sends to, and those that it consumes from. */
    final List<String> sentTo = new ArrayList<>();
    final List<String> consumed = new ArrayList<>();

    Features(Dice dice, List<Feature> with, List<Feature> without) {
        this.dice = dice;
        for (Feature feature : Feature.values()) {
            if (dice.chance(feature.percent)) {
                used.add(feature);
            }
        }
        used.addAll(with);
        used.removeAll(without);
        if (!has(Feature.TOPICS) && !has(Feature.VIRTUAL_TOPICS)) {
            used.add(Feature.QUEUES);
        }
        if (has(Feature.QUEUES)) {
            addNames("queue://");
        }
        if (has(Feature.TOPICS)) {
            addNames("topic://");
        }
    }

    private void addNames(String kind) {
        for (int i = dice.between(1, 2); i > 0; i--) {
            String name = kind + dice.pick("a.x", "a.y", "b.x", "a.x.z");
            sentTo.add(name);
            consumed.add(name);
        }
    }

    boolean has(Feature feature) {
        return used.contains(feature);
    }

    boolean chance(Feature feature, int percent) {
        return has(feature) && dice.chance(percent);
    }

    /** Returns one of the choices with the given chance if the feature is in use, and otherwise null. */
    String maybe(Feature feature, int percent, String... choices) {
        return has(feature) ? dice.maybe(percent, choices) : null;
    }
}
