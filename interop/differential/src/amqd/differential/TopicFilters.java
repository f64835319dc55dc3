package amqd.differential;

import java.util.List;

/** The filters about topics and durable subscriptions. */
final class TopicFilters {
    static final List<Filter> ALL = List.of(
            new Filter.Mask("The size of a topic", (seen, history) -> {
                if (seen.isCounters() && seen.subject().startsWith("topic")) {
                    seen.remove("size", "inflightCount");
                }
            }));

    private TopicFilters() {}
}
