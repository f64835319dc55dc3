package amqd.differential;

import java.util.List;

/** The filters about wildcards, virtual and composite destinations, and deletion. */
final class RoutingFilters {
    static final List<Filter> ALL = List.of(
            new Filter.Rewrite("The order among several destinations of one consumer", (line, history) ->
                    line.is("subscribe") && Names.areSeveral(line.get("from")) ? line.with("prefetch", 999) : line),
            new Filter.Ignore("A pattern that a consumer names", (seen, history) ->
                    seen.isCounters() && Names.areSeveral(seen.subject()) && seen.fields().get("size").equals(0L)));

    private RoutingFilters() {}
}
