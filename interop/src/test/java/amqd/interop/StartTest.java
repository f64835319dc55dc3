package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import jakarta.jms.Session;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

/** Starts that must be refused, and settings that only amqd has. */
@Differs("these are amqd's own checks and settings")
class StartTest extends JmsTest {
    @Test
    void cycleAmongCompositesIsRefusedByName() throws Exception {
        Broker cyclic = closing(new Broker("cycle"));

        assertThatThrownBy(cyclic::start).hasMessageContaining("exited with code 1");
        assertThat(cyclic.log()).contains("cycle.xml:", "ping", "pong");
    }

    @Test
    void busyPortStopsTheStart() throws Exception {
        Broker rival = closing(new Broker("plain")).with("port.openwire", broker.port("openwire")).launch();

        eventually(() -> assertThat(rival.isAlive()).isFalse());
        assertThat(rival.log()).contains("plain.xml:", ":" + broker.port("openwire"), "in use");
    }

    @Test
    void directoryThatHoldsSomethingElseIsRefusedUntouched() throws Exception {
        Broker intruder = closing(new Broker("plain"));
        Path letter = Files.writeString(Files.createDirectories(intruder.data()).resolve("letter.txt"), "Dear Ann");

        assertThatThrownBy(intruder::start).hasMessageContaining("exited with code 1");
        assertThat(intruder.data().toFile().list()).containsExactly("letter.txt");
        assertThat(letter).hasContent("Dear Ann");
    }

    @Test
    void brokerInMemoryWritesNothingAndForgets() throws Exception {
        Broker forgetful = closing(new Broker("plain")).withEnvironment("AMQD_MEMORY", "true").start();
        var queue = queue();
        Client ann = connectTo(forgetful.url(), Session.AUTO_ACKNOWLEDGE);
        ann.send(queue, "m");
        ann.expectQueued(queue, "m");
        forgetful.restart();

        assertThat(connectTo(forgetful.url(), Session.AUTO_ACKNOWLEDGE).browse(queue)).isEmpty();
        assertThat(forgetful.data()).doesNotExist();
    }

    @Test
    void oneThresholdMayWatchEveryDestination() throws Exception {
        Broker watchful = closing(new Broker("plain")).withEnvironment("AMQD_SLOW_CONSUMER", "2/s").start();
        var queue = queue();
        Client ann = connectTo(watchful.url(), Session.AUTO_ACKNOWLEDGE, "jms.clientID=sluggard");
        Inbox advisories = ann.consume(advisory("SlowConsumer", queue));
        ann.send(queue, numbers(10));
        String stalled = ann.consume(queue).id();

        assertThat(Advisories.consumerOf(advisories.next())).isEqualTo(stalled);
        eventually(() -> assertThat(watchful.log().lines())
                .anySatisfy(line -> assertThat(line).contains("slow consumer", "sluggard", "127.0.0.1", "0/s", "2/s")));
    }
}
