package amqd.differential;

import java.util.List;

/** The filters about STOMP. */
final class StompFilters {
    static final List<Filter> ALL = List.of();

    private StompFilters() {}
}
