package amqd.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.frameworks.Mover.Moment;
import amqd.interop.harness.Client;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Wait;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Stream;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Narayana completes what a SIGKILL left of a two-phase commit, and each message is moved exactly once. */
@OwnBroker("plain")
class XaRecoveryTest extends JmsTest {
    enum Victim {
        APPLICATION,
        BROKER,
        BOTH
    }

    private ActiveMQQueue in;
    private ActiveMQQueue out;

    static Stream<Arguments> kills() {
        return Arrays.stream(Victim.values()).flatMap(victim -> Arrays.stream(Moment.values())
                .filter(moment -> moment != Moment.NEVER)
                .map(moment -> Arguments.of(victim, moment)));
    }

    @ParameterizedTest
    @MethodSource("kills")
    void eachMessageIsMovedOnce(Victim victim, Moment moment) throws Exception {
        in = queue();
        out = queue();
        fill(in, 5);
        Process mover = startMover(moment);
        assertThat(mover.inputReader().readLine()).isEqualTo(Mover.PAUSED);
        assertThat(inDoubt()).hasSize(moment.branchesInDoubt);

        if (victim != Victim.BROKER) {
            mover.destroyForcibly().waitFor();
        }
        if (victim != Victim.APPLICATION) {
            broker.crashAndRestart();
        }
        assertThat(inDoubt()).hasSize(moment.branchesInDoubt);
        assertThat(connect().browse(out)).containsExactly("0", "1");
        if (victim == Victim.BROKER) {
            mover.getOutputStream().close();
        } else {
            startMover(Moment.NEVER);
        }

        Client observer = connect();
        Wait.eventually(() -> assertThat(observer.browse(out)).containsAll(numbers(5)));
        Wait.eventually(() -> assertThat(inDoubt()).isEmpty());
        observer.expectQueued(in);
        assertThat(observer.browse(out)).containsExactlyInAnyOrderElementsOf(numbers(5));
    }

    /** The branches that the broker holds prepared. */
    private Xid[] inDoubt() throws Exception {
        try (var client = new Client(broker.url(), Client.XA)) {
            return client.xa().recover(XAResource.TMSTARTRSCAN);
        }
    }

    private Process startMover(Moment pauseAt) throws IOException {
        Path home = broker.home();
        Process mover = new ProcessBuilder(Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", System.getProperty("java.class.path"), Mover.class.getName(),
                broker.url(), in.getPhysicalName(), out.getPhysicalName(), home.resolve(in.getPhysicalName()).toString(), pauseAt.name())
                .redirectError(Redirect.appendTo(home.resolve("mover.log").toFile()))
                .start();
        closing(() -> mover.destroyForcibly().waitFor());
        assertThat(mover.inputReader().readLine()).isEqualTo(Mover.READY); // so that no wait is spent on a JVM's start
        return mover;
    }
}
