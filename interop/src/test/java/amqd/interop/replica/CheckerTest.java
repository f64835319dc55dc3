package amqd.interop.replica;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Each rule of the checker can fail. */
class CheckerTest {
    private static List<String> faultsIn(String... events) {
        return new Checker(Stream.of(events).map(event -> "q " + event)).faults();
    }

    @Test
    void acceptsFlaggedRepeatsAndEitherOutcomeOfADoubt() {
        assertThat(faultsIn("DELIVERED 0 0", "CONFIRMED 0 0", "FLAGGED 0 0", "CONSUMED 0 0", "IN_DOUBT 1 2", "IN_DOUBT 3 4",
                "FLAGGED 3 3", "DELIVERED 4 4")).isEmpty();
    }

    @Test
    void findsEachKindOfFault() {
        assertThat(faultsIn("CONFIRMED 0 1", "DELIVERED 1 1")).containsExactly("q: message 0 was confirmed and never arrived");
        assertThat(faultsIn("CONFIRMED 0 0", "DELIVERED 0 0", "CONSUMED 0 0", "FLAGGED 0 0"))
                .containsExactly("q: message 0 came back after its consumption was committed");
        assertThat(faultsIn("CONFIRMED 0 0", "DELIVERED 0 0", "DELIVERED 0 0"))
                .containsExactly("q: message 0 came again without JMSRedelivered");
        assertThat(faultsIn("CONFIRMED 0 1", "DELIVERED 1 1", "FLAGGED 0 0")).containsExactly("q: message 0 arrived after message 1");
        assertThat(faultsIn("IN_DOUBT 0 1", "DELIVERED 0 0"))
                .containsExactly("q: message 0 is in a transaction of which only part arrived");
        assertThat(faultsIn("DELIVERED 0 0")).containsExactly("q: message 0 arrived though it was rolled back");
    }
}
