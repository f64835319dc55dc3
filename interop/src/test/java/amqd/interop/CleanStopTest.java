package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

/** A clean stop leaves unfinished messages for the next start. */
@OwnBroker("shared")
class CleanStopTest extends JmsTest {
    @Test
    void busyWorkersMessagesAreNotHandedToOthers() throws Exception {
        var queue = queue();
        List<String> received = new CopyOnWriteArrayList<>();
        var workers = new ArrayList<Client>();
        for (int i = 0; i < 20; i++) {
            Client worker = connect(Session.CLIENT_ACKNOWLEDGE);
            worker.consume(queue).consumer.setMessageListener(message -> received.add(Inbox.textOf(message)));
            workers.add(worker);
        }
        fill(queue, 10);
        eventually(() -> assertThat(received).hasSize(10));

        broker.restart();

        for (Client worker : workers) {
            worker.nextFailure();
        }
        assertThat(received).containsExactlyInAnyOrderElementsOf(numbers(10));
        assertThat(connect().consume(queue).take(10)).isEqualTo(numbers(10));
    }

    @Test
    void stopsDoNotUseUpRedeliveries() throws Exception {
        var queue = queue();
        var topic = topic();
        String[] options = {"jms.clientID=" + unique(), "jms.redeliveryPolicy.maximumRedeliveries=1"};
        Client first = connect(options);
        first.subscribe(topic, "sub").close();
        first.send(queue, "q");
        first.send(topic, "t");
        first.close();

        for (int stops = 0; stops < 3; stops++) {
            if (stops > 0) {
                broker.restart();
            }
            Client worker = connect(Session.SESSION_TRANSACTED, options);
            assertThat(worker.consume(queue).expect("q").getRedeliveryCounter()).isLessThan(2);
            assertThat(worker.subscribe(topic, "sub").expect("t").getRedeliveryCounter()).isLessThan(2);
        }
    }
}
