package amqd.interop;

import static amqd.interop.Statistics.DESTINATION;
import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Test;

/** The replies to {@code ActiveMQ.Statistics.*}. One test resets every counter, so they have their own broker. */
@OwnBroker("plain")
class StatisticsTest extends JmsTest {
    @Test
    void destinationReplyHasClassicsFieldsAndTypes() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.session.createProducer(queue);
        ann.send(queue, numbers(5));
        Inbox inbox = ann.consume(prefetch(2, queue));
        inbox.expect("0");
        inbox.expectPrefetched(2);

        MapMessage reply = Statistics.all(ann, prefixed(DESTINATION, queue), text("").correlationId("c")).get(0);
        assertThat(reply.getJMSCorrelationID()).isEqualTo("c");
        assertThat(reply.getJMSDeliveryMode()).isEqualTo(DeliveryMode.NON_PERSISTENT);
        assertThat(fields(reply))
                .containsEntry("brokerName", "plain").containsEntry("destinationName", queue.getQualifiedName())
                .containsEntry("size", 4L).containsEntry("inflightCount", 2L).containsEntry("expiredCount", 0L)
                .containsEntry("enqueueCount", 5L).containsEntry("dequeueCount", 1L).containsEntry("dispatchCount", 3L)
                .containsEntry("consumerCount", 1L).containsEntry("producerCount", 1L);
        expectTypes(reply, String.class, "brokerId");
        expectTypes(reply, Long.class, "messagesCached", "averageMessageSize", "memoryUsage", "memoryLimit");
        expectTypes(reply, Integer.class, "memoryPercentUsage");
        expectTypes(reply, Double.class, "averageEnqueueTime", "minEnqueueTime", "maxEnqueueTime");
    }

    @Test
    void wildcardGetsAReplyForEachMatchAndAnEndMarkOnRequest() throws Exception {
        String root = queue().getPhysicalName();
        Client ann = connect();
        ann.send(new ActiveMQQueue(root + ".a"), "m");
        ann.send(new ActiveMQQueue(root + ".b"), "m");

        List<MapMessage> replies = Statistics.all(ann, new ActiveMQQueue(DESTINATION + root + ".*"),
                text("").with(DESTINATION + "List.End.With.Null", true));
        assertThat(replies).hasSize(3);
        assertThat(replies.subList(0, 2)).map(reply -> reply.getString("destinationName"))
                .containsExactlyInAnyOrder("queue://" + root + ".a", "queue://" + root + ".b");
        assertThat(fields(replies.get(2))).isEmpty();
    }

    @Test
    void firstMessagesTimestampComesOnRequest() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, "first");
        letPass(5);
        ann.send(queue, "second");

        MapMessage reply = Statistics.all(ann, prefixed(DESTINATION, queue),
                text("").with(DESTINATION + "Include.First.Message.Timestamp", true)).get(0);
        assertThat(reply.getLong("firstMessageTimestamp")).isEqualTo(ann.consume(queue).next().getBrokerInTime());
    }

    @Test
    void brokerReplyHasTotalsLimitsAndAddresses() throws Exception {
        Client ann = connect();
        long before = Statistics.broker(ann).getLong("size");
        ann.send(queue(), "a", "b");

        MapMessage reply = Statistics.broker(ann);
        assertThat(reply.getLong("size")).isGreaterThanOrEqualTo(before + 2);
        assertThat(reply.getString("openwire")).startsWith("tcp://").endsWith(":" + broker.port("openwire"));
        assertThat(reply.getString("dataDirectory")).startsWith(broker.data().toString());
        assertThat(reply.getLong("storeUsage")).isPositive().isLessThan(reply.getLong("storeLimit"));
        expectTypes(reply, Long.class, "tempUsage", "tempLimit", "memoryUsage", "memoryLimit", "enqueueCount", "consumerCount");
        expectTypes(reply, Integer.class, "storePercentUsage", "tempPercentUsage", "memoryPercentUsage");
        expectTypes(reply, String.class, "stomp", "ssl", "stomp+ssl", "vm");
    }

    @Test
    @Differs("Classic resets only the broker's totals, and not each destination's counters")
    void resetClearsCountersButNotSizes() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, "a", "b");
        Statistics.all(ann, new ActiveMQQueue("ActiveMQ.Statistics.Broker"), text("").with("ActiveMQ.Statistics.Broker.Reset", true));

        assertThat(statistic(queue, "enqueueCount")).isZero();
        assertThat(statistic(queue, "size")).isEqualTo(2);
    }

    @Test
    @Differs("Classic subtracts a deleted destination's counters from the broker's")
    void brokersCountersOutliveADestination() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, numbers(100));
        Inbox inbox = ann.consume(queue);
        inbox.take(100);
        inbox.close();
        MapMessage before = Statistics.broker(ann);

        ann.connection.destroyDestination(queue);
        MapMessage after = Statistics.broker(ann);
        for (String counter : List.of("enqueueCount", "dispatchCount", "dequeueCount")) {
            assertThat(after.getLong(counter)).as(counter).isGreaterThanOrEqualTo(before.getLong(counter)).isGreaterThanOrEqualTo(100);
        }
    }

    @Test
    void subscriptionReplyDescribesEachConsumer() throws Exception {
        var queue = queue();
        String id = unique();
        Client ann = connect("jms.clientID=" + id);
        Inbox inbox = ann.consume(with(queue, "consumer.prefetchSize=5&consumer.exclusive=true"), "JMSPriority = 4");
        ann.send(queue, numbers(3));
        inbox.expect("0");
        inbox.expectPrefetched(2);

        var replies = new ArrayList<Map<String, Object>>();
        for (MapMessage reply : Statistics.all(connect(), new ActiveMQQueue("ActiveMQ.Statistics.Subscription"))) {
            replies.add(fields(reply));
        }
        assertThat(replies).filteredOn(reply -> queue.getPhysicalName().equals(reply.get("destinationName"))).singleElement()
                .satisfies(reply -> assertThat(reply)
                        .containsEntry("clientId", id).containsEntry("selector", "JMSPriority = 4")
                        .containsEntry("enqueueCounter", 3L).containsEntry("dequeueCounter", 1L)
                        .containsEntry("dispatchedCounter", 3L).containsEntry("dispatchedQueueSize", 2L)
                        .containsEntry("prefetchSize", 5).containsEntry("maximumPendingMessageLimit", 0)
                        .containsEntry("exclusive", true).containsEntry("retroactive", false).containsEntry("slowConsumer", false)
                        .containsKeys("connectionId", "sessionId"));
    }

    private static Map<String, Object> fields(MapMessage reply) throws JMSException {
        var fields = new HashMap<String, Object>();
        for (Enumeration<?> names = reply.getMapNames(); names.hasMoreElements(); ) {
            String name = (String) names.nextElement();
            fields.put(name, reply.getObject(name));
        }
        return fields;
    }

    private static void expectTypes(MapMessage reply, Class<?> type, String... names) throws JMSException {
        for (String name : names) {
            assertThat(reply.getObject(name)).as(name).isInstanceOf(type);
        }
    }
}
