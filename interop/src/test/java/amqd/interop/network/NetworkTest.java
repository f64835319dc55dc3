package amqd.interop.network;

import static amqd.interop.harness.Product.AMQD;
import static amqd.interop.network.Network.DUPLEX;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Product;
import amqd.interop.harness.Wait;
import amqd.interop.network.Network.Node;
import java.util.ArrayList;
import java.util.List;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Test;

/** Networks of amqd alone. MixedNetworkTest has those with Classic. */
@NeedsClient(since = "5.1", because = "it drops the broker path of a message that it receives")
class NetworkTest {
    @Test
    void pairs() throws Exception {
        Topologies.pairs(AMQD, AMQD);
    }

    @Test
    void chain() throws Exception {
        Topologies.chain(AMQD, AMQD);
    }

    @Test
    void mesh() throws Exception {
        Topologies.mesh(AMQD, AMQD, AMQD);
    }

    /** Spring's listeners, without caching, open a consumer for each receive. */
    @Test
    void listenersThatComeAndGoCauseNoRedeliveryAndNoShuttling() throws Exception {
        try (var network = new Network()) {
            Node a = network.add("a", AMQD);
            Node b = network.add("b", AMQD);
            a.dial(b, DUPLEX);
            network.start();
            List<Client> clients = List.of(a.client(), b.client());
            Scenarios.queue(a, b, 1);
            for (String name : List.of("orders", "delayed.orders")) {
                var queue = new ActiveMQQueue(name);
                var sent = new ArrayList<String>();
                for (int i = 0; i < 40; i++) {
                    sent.add("m" + i);
                    clients.get(i % 2).send(queue, "m" + i);
                }
                var received = new ArrayList<String>();
                while (received.size() < sent.size()) {
                    Inbox inbox = clients.get(received.size() % 2).consume(queue);
                    ActiveMQMessage message = inbox.next();
                    inbox.close();
                    received.add(Inbox.textOf(message));
                    assertThat(message.getJMSRedelivered()).isFalse();
                    if (name.startsWith("delayed")) {
                        assertThat(message.getBrokerPath()).isNullOrEmpty();
                    } else if (received.size() == 6) {
                        break; // each of these waits for the backlog to follow it
                    }
                }
                assertThat(sent).containsAll(received);
                assertThat(received).doesNotHaveDuplicates();
            }
        }
    }

    @Test
    void failoverClientsLearnOfOtherBrokersAndSpreadOverThem() throws Exception {
        try (var network = new Network()) {
            Node a = network.add("a", Product.UNDER_TEST);
            Node b = network.add("b", Product.UNDER_TEST);
            a.broker.with("listener", "updateClusterClients='true' rebalanceClusterClients='true'");
            a.dial(b, DUPLEX);
            network.start();
            Scenarios.queue(a, b, 1);
            var clients = new ArrayList<Client>();
            for (int i = 0; i < 4; i++) {
                clients.add(network.connect(Client.failover(a.broker.url()), "randomize=false"));
            }
            Wait.eventually(() -> assertThat(clients).extracting(c -> c.connection.getBrokerName()).contains("a", "b"));

            a.broker.kill();
            Wait.eventually(() -> assertThat(clients).extracting(c -> c.connection.getBrokerName()).containsOnly("b"));
        }
    }
}
