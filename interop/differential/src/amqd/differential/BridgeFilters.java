package amqd.differential;

import java.util.List;

/** The filters about bridges. */
final class BridgeFilters {
    static final List<Filter> ALL = List.of();

    private BridgeFilters() {}
}
