package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

/** The ledger behind {@link CrashTest} notices each kind of broken promise. */
class LedgerTest {
    private final Ledger ledger = new Ledger("test");

    @Test
    void loss() {
        ledger.confirmed(List.of("a", "b"));
        ledger.delivered("a", false);

        assertThat(ledger.undelivered()).containsExactly("b");
    }

    @Test
    void repeatWithoutTheFlag() {
        ledger.confirmed(List.of("a"));
        ledger.delivered("a", false);
        ledger.delivered("a", true);
        assertThat(ledger.faults()).isEmpty();

        ledger.delivered("a", false);
        assertThat(ledger.faults()).containsExactly("a came again without JMSRedelivered");
    }

    @Test
    void returnAfterACommit() {
        ledger.confirmed(List.of("a"));
        ledger.delivered("a", false);
        ledger.committedAsConsumed(List.of("a"));
        ledger.delivered("a", true);

        assertThat(ledger.faults()).containsExactly("a came back after its consumption was committed");
    }

    @Test
    void tornOrRolledBackTransaction() {
        ledger.inDoubt(List.of("a", "b"));
        ledger.delivered("a", false);
        ledger.delivered("c", false);

        assertThat(ledger.faults())
                .containsExactly("only part of the transaction [a, b] arrived", "c arrived though it was rolled back");
    }
}
