package amqd.differential;

/** Questions about destinations as scenarios write them, such as {@code queue://a.*,topic://b}. */
final class Names {
    private Names() {}

    /** Whether the name is a pattern or a composite. */
    static boolean areSeveral(String name) {
        return name.matches(".*[*>,].*");
    }

    /** Whether the name is one that only the tester's own connections use, or an advisory about one. */
    static boolean isTesters(String name) {
        return name.matches(".*(tester|ID:|ActiveMQ\\.(Statistics|Scheduler)).*");
    }

    static boolean isDeadLetterQueue(String name) {
        return name.matches("queue://(ActiveMQ\\.DLQ|dead\\d).*");
    }

    static boolean isAdvisory(String name) {
        return name.contains("ActiveMQ.Advisory.");
    }
}
