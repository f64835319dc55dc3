package amqd.interop.replica;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.ArrayList;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What a new leader flags as redelivered. */
@Differs("Classic has no replicated store")
class RedeliveryFlagTest {
    private static final Queue ORDERS = new ActiveMQQueue("orders");
    private static final String PREFETCH_ONE = "jms.prefetchPolicy.all=1";

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void whatWasDispatchedAndLittleMore(boolean crash) throws Exception {
        try (var group = new Group("2s")) {
            group.launch().awaitWhole();
            var leader = group.node(group.awaitLeader());
            try (var sender = new Client(leader.url(), Session.SESSION_TRANSACTED);
                    var busy = new Client(leader.url(), Session.CLIENT_ACKNOWLEDGE, PREFETCH_ONE);
                    var idle = new Client(leader.url(), Session.CLIENT_ACKNOWLEDGE, PREFETCH_ONE)) {
                for (int n = 0; n < 200; n++) {
                    sender.send(ORDERS, Draft.text(String.valueOf(n)).with("n", n));
                }
                sender.session.commit();
                busy.consume(ORDERS, "n = 0 OR n = 150").expect("0", "150");
                idle.consume(ORDERS, "n = 150");
                if (crash) {
                    leader.kill();
                } else {
                    leader.stop();
                }
            }

            try (var client = new Client(group.failoverUrl("") + "?maxReconnectDelay=200", Session.AUTO_ACKNOWLEDGE)) {
                Inbox inbox = client.consume(ORDERS);
                var flagged = new ArrayList<String>();
                for (int n = 0; n < 200; n++) {
                    ActiveMQMessage message = inbox.expect(String.valueOf(n));
                    assertThat(message.getRedeliveryCounter()).isLessThan(2);
                    if (message.getJMSRedelivered()) {
                        flagged.add(message.getStringProperty("n"));
                    }
                }
                assertThat(flagged).contains("0", "150").hasSizeLessThanOrEqualTo(crash ? 16 : 2);
            }
        }
    }
}
