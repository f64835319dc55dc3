package amqd.interop.replica;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.util.Collections;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;

/** Artemis's notification of a slow consumer, in a group. */
@Differs("Classic has no replicated store")
class NotificationTest {
    private static final ActiveMQTopic NOTIFICATIONS = new ActiveMQTopic("activemq.notifications");
    private static final ActiveMQQueue ORDERS = new ActiveMQQueue("orders");

    @Test
    void notificationOutlivesTheLeadersDisk() throws Exception {
        try (var group = new Group("2s")) {
            Group.IDS.forEach(id -> group.node(id).withEnvironment("AMQD_SLOW_CONSUMER", "1/s"));
            group.launch().awaitWhole();
            try (var pager = connect(group, "pager")) {
                pager.subscribe(NOTIFICATIONS, "slow");
            }
            try (var billing = connect(group, "billing")) {
                Inbox advisories = billing.consume(new ActiveMQTopic("ActiveMQ.Advisory.SlowConsumer.>"));
                billing.send(ORDERS, Collections.nCopies(5, "order"));
                billing.consume(ORDERS);
                advisories.next();
                billing.send(ORDERS, "committed after the notification");
            }

            group.wipe(group.awaitLeader());

            try (var pager = connect(group, "pager")) {
                Inbox missed = pager.subscribe(NOTIFICATIONS, "slow");
                Message notification = missed.next();
                assertThat(notification.getStringProperty("_AMQ_NotifType")).isEqualTo("CONSUMER_SLOW");
                assertThat(notification.getStringProperty("clientId")).isEqualTo("billing");
                missed.expectNothing();
            }
        }
    }

    private static Client connect(Group group, String clientId) throws Exception {
        return new Client(group.failoverUrl("") + "?maxReconnectDelay=200", Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + clientId);
    }
}
