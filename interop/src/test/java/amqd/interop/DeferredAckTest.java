package amqd.interop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.OwnBroker;
import java.net.URI;
import org.junit.jupiter.api.Test;

/** What the sample alerts see of an idle consumer with optimizeAcknowledge. */
@OwnBroker("watched")
@NeedsClient(since = "5.17", because = "it lacks the option that this test sets")
@Differs("has no such metric")
class DeferredAckTest extends JmsTest {
    @Test
    void handledMessagesCountAsDeferred() throws Exception {
        var queue = queue();
        connect().send(queue, numbers(10));
        Client idle = connect("jms.optimizeAcknowledge=true", "jms.optimizeAcknowledgeTimeOut=600000"); // however slow the machine is
        idle.consume(queue).expect(numbers(10));
        idle.sync();

        String ten = "{destination=\"" + queue.getPhysicalName() + "\"} 10";
        try (var metrics = URI.create("http://127.0.0.1:" + broker.port("http") + "/metrics").toURL().openStream()) {
            assertThat(new String(metrics.readAllBytes(), UTF_8).lines())
                    .contains("activemq_queue_queue_size" + ten, "amqd_queue_deferred_acks" + ten);
        }
    }
}
