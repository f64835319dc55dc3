package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import java.util.List;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a topic keeps for subscribers that come late. */
class RetroactiveTest extends JmsTest {
    private static final String RETROACTIVE = "consumer.retroactive=true";

    @ParameterizedTest
    @CsvSource({"plain, live", "lastImage, 4 live", "lastThree, 2 3 4 live", "lastHour, 0 1 2 3 4 live"})
    void policyDecidesWhatIsRecovered(String policy, String expected) throws Exception {
        var topic = topic(policy);
        Client ann = connect();
        ann.send(topic, numbers(5));
        Inbox inbox = ann.consume(with(topic, RETROACTIVE));
        ann.send(topic, "live");

        inbox.expectOnly(expected.split(" "));
    }

    @Test
    void ordinaryConsumerRecoversNothing() throws Exception {
        var topic = topic("lastImage");
        Client ann = connect();
        ann.send(topic, "m");

        ann.consume(topic).expectNothing();
    }

    @Test
    void policyMakesEveryConsumerRetroactive() throws Exception {
        var topic = topic("alwaysRetroactive");
        Client ann = connect();
        ann.send(topic, "old", "last");

        ann.consume(topic).expectOnly("last");
    }

    @Test
    void timedRecoveryForgets() throws Exception {
        var topic = topic("lastMoment");
        Client ann = connect();
        ann.send(topic, "m");

        eventually(() -> ann.consume(with(topic, RETROACTIVE)).expectNothing());
    }

    @Test
    void selectorsAndWildcardsApplyToWhatIsRecovered() throws Exception {
        String root = topic("lastImage").getPhysicalName();
        Client ann = connect();
        for (String name : List.of("a", "b", "c")) {
            ann.send(new ActiveMQTopic(root + "." + name), text(name).with("name", name));
        }

        Inbox inbox = ann.consume(with(new ActiveMQTopic(root + ".*"), RETROACTIVE), "name <> 'b'");
        assertThat(inbox.take(2)).containsExactlyInAnyOrder("a", "c");
        inbox.expectNothing();
    }

    @Test
    void newDurableSubscriptionMayBeRetroactive() throws Exception {
        var topic = topic("lastThree");
        Client ann = connect("jms.clientID=" + unique());
        ann.send(topic, numbers(4));

        ann.subscribe(with(topic, RETROACTIVE), "sub").expectOnly("1", "2", "3");
    }
}
