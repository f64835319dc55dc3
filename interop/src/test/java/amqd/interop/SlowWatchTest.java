package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Message;
import java.io.IOException;
import java.net.URI;
import java.util.regex.Pattern;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;

/** What an operator who was not looking finds later. */
@OwnBroker("watched")
@Differs("Classic measures no rate")
class SlowWatchTest extends JmsTest {
    private static final ActiveMQTopic NOTIFICATIONS = new ActiveMQTopic("activemq.notifications");

    @Test
    void notificationWaitsForAnAbsentSubscriberAcrossACrash() throws Exception {
        var queue = queue();
        String selector = "_AMQ_Address = '" + queue.getPhysicalName() + "'";
        try (Client pager = connect("jms.clientID=pager")) {
            pager.subscribe(NOTIFICATIONS, "slow", selector, false);
        }
        Inbox advisories = connect().consume(advisory("SlowConsumer", queue));
        fill(queue, 50);
        connect("jms.clientID=billing").consume(queue);
        advisories.next();
        connect().send(queue(), "synced after the notification");
        broker.crashAndRestart();

        Inbox missed = connect("jms.clientID=pager").subscribe(NOTIFICATIONS, "slow", selector, false);
        Message notification = missed.next();
        assertThat(notification.getStringProperty("_AMQ_NotifType")).isEqualTo("CONSUMER_SLOW");
        assertThat(notification.getStringProperty("clientId")).isEqualTo("billing");
        assertThat(notification.getJMSDeliveryMode()).isEqualTo(DeliveryMode.PERSISTENT);
        missed.expectNothing();
    }

    @Test
    void rateLeavesOutABurstSinceTheLastRequest() throws Exception {
        var queue = queue();
        fill(queue, 1000);
        Inbox consumer = connect().consume(queue);
        shownRate(queue);
        consumer.take(900);
        for (int second = 0; second < 15; second++) {
            letPass(1000);
            consumer.next();
        }
        assertThat(shownRate(queue)).isBetween(0.1, 2.0);
    }

    @Test
    void rateOfAWorkerCoversItsEarlierConsumers() throws Exception {
        var queue = queue();
        fill(queue, 1000);
        Client worker = connect();
        inBackground(() -> {
            while (true) {
                Inbox consumer = worker.consume(prefetch(1, queue));
                letPass(200);
                consumer.next();
                consumer.close();
            }
        });
        eventually(() -> assertThat(shownRate(queue)).isBetween(1.5, 6.0));
    }

    /** Returns the rate that the HTTP API shows for the queue's consumer, or -1. */
    private double shownRate(ActiveMQQueue queue) throws IOException {
        var uri = URI.create("http://127.0.0.1:" + broker.port("http") + "/api/v1/consumers?destination=" + queue.getPhysicalName());
        try (var body = uri.toURL().openStream()) {
            var rate = Pattern.compile("\"rate\":([\\d.]+)").matcher(new String(body.readAllBytes(), UTF_8));
            return rate.find() ? Double.parseDouble(rate.group(1)) : -1;
        }
    }
}
