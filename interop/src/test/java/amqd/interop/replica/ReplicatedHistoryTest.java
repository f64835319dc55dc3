package amqd.interop.replica;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Amqd;
import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import jakarta.jms.Session;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Test;

@Differs("Classic keeps no history")
class ReplicatedHistoryTest {
    private static final ActiveMQQueue KEPT = new ActiveMQQueue("kept");

    @Test
    void historyOutlivesTheLeadersDisk() throws Exception {
        try (var group = new Group("2s")) {
            group.launch().awaitWhole();
            var any = new Amqd(group.node("a"));
            eventually(() -> assertThat(any.run("trace", "ID:none", "--json")).contains("\"history\": true"));
            String id;
            try (var shop = connect(group, "shop")) {
                id = shop.send(KEPT, Draft.text("order")).getJMSMessageID();
                shop.session.commit();
                shop.consume(KEPT).expect("order");
                shop.session.commit();
            }

            String leader = group.awaitLeader();
            group.wipe(leader);

            var survivor = new Amqd(group.node(Group.others(leader).get(0)));
            eventually(() -> assertThat(survivor.story(id)).containsExactly(
                    "Sent to queue://kept by client \"shop\".",
                    "Delivered from queue://kept to client \"shop\".",
                    "Acknowledged by client \"shop\"."));
            survivor.run("replay", "kept", "--since", "1h", "--yes");
            try (var worker = connect(group, "worker")) {
                assertThat(worker.consume(KEPT).expect("order").getJMSMessageID()).isEqualTo(id);
            }
        }
    }

    private static Client connect(Group group, String clientId) throws Exception {
        return new Client(group.failoverUrl("") + "?maxReconnectDelay=200", Session.SESSION_TRANSACTED, "jms.clientID=" + clientId);
    }
}
