package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Session;
import org.junit.jupiter.api.Test;

/** Two brokers on one data directory. */
@OwnBroker("plain")
class StandbyTest extends JmsTest {
    @Test
    void standbyKeepsItsPortShutUntilItTakesOver() throws Exception {
        var queue = queue();
        Broker standby = closing(new Broker("plain")).with("data", broker.data()).launch();
        eventually(() -> assertThat(standby.log()).containsPattern("(?i)standby|is locked"));
        Client ann = connectTo(Client.failover(broker.url(), standby.url()), Session.AUTO_ACKNOWLEDGE);
        ann.send(queue, "before");
        assertThat(standby.isListening()).isFalse();

        broker.kill();
        standby.awaitListening();
        ann.send(queue, "after");
        ann.consume(queue).expectOnly("before", "after");
    }

    @Test
    void frozenBrokerKeepsItsDirectory() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, "before");
        broker.signal("STOP");
        Broker standby = closing(new Broker("plain")).with("data", broker.data()).launch();
        eventually(() -> assertThat(standby.log()).containsPattern("(?i)standby|is locked"));
        letPass(1500);
        assertThat(standby.isListening()).isFalse();

        broker.signal("CONT");
        ann.send(queue, "after");
        ann.consume(queue).expectOnly("before", "after");
    }
}
