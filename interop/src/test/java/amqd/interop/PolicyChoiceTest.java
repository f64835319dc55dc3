package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.Session;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Which entry of a policy map applies to a destination. */
@OwnBroker("crossing")
class PolicyChoiceTest extends JmsTest {
    @ParameterizedTest
    @CsvSource({
        "other, 1", "shop.cart, 2", "shop.payments.card, 3", "shop.payments.exact, 4",
        "shop.late, 2", "zoo.z, 5", "shop.early, 6", "middle.a.x, 1", "both, 1"
    })
    void queueGetsTheEntryThatClassicPrefers(String name, int prefetch) throws Exception {
        var queue = new ActiveMQQueue(name);
        fill(queue, 10);

        connect().consume(queue).expectPrefetched(prefetch);
    }

    @Test
    void redeliveryPoliciesAreChosenLikewise() throws Exception {
        var queue = queue("retried.cards");
        connect().send(queue, "m");
        Poison poison = Poison.on(connect(Session.SESSION_TRANSACTED, Poison.NO_RETRIES), queue);
        poison.reject("m");
        poison.inbox().close();

        assertThat(connect().consume(queue).expect("m").getLongProperty("redeliveryDelay")).isEqualTo(1002);
    }

    @Test
    void narrowerEntryInYamlKeepsWhatTheXmlGave() throws Exception {
        var queue = queue("ranked.watched");
        Client client = connect();
        client.send(queue, Draft.text("low").priority(1));
        client.send(queue, Draft.text("high").priority(9));

        client.consume(queue).expect("high", "low");
    }

    @ParameterizedTest
    @CsvSource({"1000, 100", "120, 120", "32767, 150"})
    void entryLowersOnlyADefaultDurablePrefetchTo100(int asked, int prefetched) throws Exception {
        var topic = topic();
        Inbox inbox = connect("jms.clientID=" + unique()).subscribe(prefetch(asked, topic), "s");
        fill(topic, 150);

        inbox.expectPrefetched(prefetched);
    }
}
