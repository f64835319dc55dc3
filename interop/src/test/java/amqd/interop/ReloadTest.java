package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Test;

/** Changes to an activemq.xml that has a runtimeConfigurationPlugin. */
@Differs("Classic needs the module activemq-runtime-config, which the one of these tests lacks")
@OwnBroker("reload")
class ReloadTest extends JmsTest {
    @Test
    void compositeComesAndGoesUnderOpenClients() throws Exception {
        var source = new ActiveMQQueue("source");
        var target = new ActiveMQQueue("target");
        String plain = Files.readString(file());
        Client ann = connect();
        var other = queue();
        Inbox bystander = ann.consume(other);
        ann.send(source, "before");

        replaceFile(plain.replace("<!-- more -->",
                "<compositeQueue name='source'><forwardTo><queue physicalName='target'/></forwardTo></compositeQueue>"));
        eventually(() -> {
            ann.send(source, "forwarded");
            assertThat(ann.browse(target)).contains("forwarded");
        });

        replaceFile(plain);
        eventually(() -> {
            ann.send(source, "after");
            assertThat(ann.browse(source)).contains("after");
        });
        ann.consume(source).expect("before");
        ann.consume(target).expect("forwarded");
        ann.send(other, "still there");
        bystander.expect("still there");
        assertThat(ann.failures()).isEmpty();
    }

    private Path file() {
        return broker.home().resolve("reload.xml");
    }

    private void replaceFile(String text) throws IOException {
        Files.move(Files.writeString(file().resolveSibling("next"), text), file(), StandardCopyOption.ATOMIC_MOVE);
    }
}
