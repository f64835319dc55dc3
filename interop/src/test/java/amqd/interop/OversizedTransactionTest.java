package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;

/** The store holds 4 MiB, and sends wait at that limit. */
@OwnBroker("small-store")
class OversizedTransactionTest extends JmsTest {
    @Test
    @Differs("Classic has no error for a transaction that fills the store limit")
    void commitFailsAndTheSessionGoesOn() throws Exception {
        var queue = queue();
        Client ann = connect(Session.SESSION_TRANSACTED);
        Future<?> producer = inBackground(() -> {
            for (String number : numbers(120)) {
                ann.send(queue, text(number).paddedBy(256));
            }
            ann.session.commit();
            return null;
        });

        assertThatThrownBy(() -> resultOf(producer)).cause()
                .isInstanceOf(TransactionRolledBackException.class)
                .hasMessageContaining("the transaction alone fills the broker's store limit");
        ann.send(queue, "small");
        ann.session.commit();
        connect().expectQueued(queue, "small");
    }
}
