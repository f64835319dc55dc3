package amqd.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.Wait;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.camel.CamelContext;
import org.apache.camel.builder.LambdaRouteBuilder;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.activemq.ActiveMQComponent;
import org.apache.camel.impl.DefaultCamelContext;
import org.apache.camel.spi.BrowsableEndpoint;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Camel routes on the {@code activemq:} component. */
class CamelTest extends JmsTest {
    private CamelContext camel(LambdaRouteBuilder routes) throws Exception {
        var camel = closing(new DefaultCamelContext());
        var activemq = new ActiveMQComponent();
        activemq.setConnectionFactory(new ActiveMQConnectionFactory( // one for all endpoints, or they would not share transactions
                broker.url() + "?jms.redeliveryPolicy.initialRedeliveryDelay=0&jms.redeliveryPolicy.redeliveryDelay=0"));
        camel.addComponent("activemq", activemq);
        RouteBuilder.addRoutes(camel, routes);
        camel.start();
        return camel;
    }

    private static String uri(ActiveMQQueue queue) {
        return "activemq:queue:" + queue.getPhysicalName();
    }

    @Test
    void aTransactedRouteMovesEachMessageOnceAndDeadLettersTheHopeless() throws Exception {
        var in = queue("individual");
        var out = queue();
        fill(in, 100);
        connect().send(in, "hopeless");
        Set<String> failed = ConcurrentHashMap.newKeySet();
        camel(route -> route.from(uri(in) + "?transacted=true&concurrentConsumers=4")
                .to(uri(out) + "?transacted=true")
                .process(exchange -> {
                    String body = exchange.getIn().getBody(String.class);
                    if (body.equals("hopeless") || body.endsWith("7") && failed.add(body)) {
                        throw new IllegalStateException("cannot route " + body);
                    }
                }));

        Client observer = connect();
        observer.expectQueued(prefixed("ActiveMQ.DLQ.Queue.", in), "hopeless");
        observer.expectQueued(in);
        assertThat(failed).hasSize(10);
        assertThat(observer.browse(out)).containsExactlyInAnyOrderElementsOf(numbers(100));
    }

    /** On a shared queue, Camel makes a new consumer, whose selector lists the open requests, for each poll. */
    @ParameterizedTest
    @ValueSource(strings = {"Temporary", "Shared", "Exclusive"})
    void eachRequestGetsItsOwnReply(String kind) throws Exception {
        var service = queue();
        var producer = camel(route -> route.from(uri(service) + "?concurrentConsumers=2").transform(route.simple("price of ${body}")))
                .createProducerTemplate();
        String request = uri(service) + "?receiveTimeout=100&requestTimeout=" + Wait.PATIENCE.toMillis() + "&replyToType=" + kind
                + (kind.equals("Temporary") ? "" : "&replyTo=" + queue().getPhysicalName());

        var replies = numbers(20).stream().map(n -> inBackground(() -> producer.requestBody(request, n, String.class))).toList();
        for (int i = 0; i < replies.size(); i++) {
            assertThat(resultOf(replies.get(i))).isEqualTo("price of " + i);
        }
    }

    @Test
    void aGroupKeepsItsOrderAmongConcurrentConsumers() throws Exception {
        var in = queue();
        Map<String, List<String>> groups = new ConcurrentHashMap<>();
        var producer = camel(route -> route.from(uri(in) + "?concurrentConsumers=4").process(exchange -> groups
                .computeIfAbsent(exchange.getIn().getHeader("JMSXGroupID", String.class), id -> new CopyOnWriteArrayList<>())
                .add(exchange.getIn().getBody(String.class)))).createProducerTemplate();
        for (String n : numbers(20)) {
            for (String group : List.of("a", "b", "c")) {
                producer.sendBodyAndHeader(uri(in), n, "JMSXGroupID", group);
            }
        }
        Wait.eventually(() -> assertThat(groups).isEqualTo(Map.of("a", numbers(20), "b", numbers(20), "c", numbers(20))));
    }

    @Test
    void anEndpointIsBrowsedAndPolled() throws Exception {
        var stock = queue();
        Client ann = connect();
        ann.send(stock, Draft.text("pears").with("ripe", false));
        ann.send(stock, Draft.text("plums").with("ripe", true));
        CamelContext camel = camel(route -> {});

        assertThat(camel.getEndpoint(uri(stock), BrowsableEndpoint.class).getExchanges())
                .extracting(exchange -> exchange.getIn().getBody(String.class))
                .containsExactly("pears", "plums");
        assertThat(camel.createConsumerTemplate().receiveBody(uri(stock) + "?selector=ripe", Wait.PATIENCE.toMillis())).isEqualTo("plums");
        ann.expectQueued(stock, "pears");
    }

    @Test
    void aDelayedMessageReachesEachQueueOfAVirtualTopic() throws Exception {
        String topic = "VirtualTopic." + unique();
        Client ann = connect();
        var billing = ann.consume(new ActiveMQQueue("Consumer.billing." + topic));
        var shipping = ann.consume(new ActiveMQQueue("Consumer.shipping." + topic));
        var producer = camel(route -> {}).createProducerTemplate();

        long due = System.currentTimeMillis() + 300;
        producer.sendBodyAndHeader("activemq:topic:" + topic, "order", "AMQ_SCHEDULED_DELAY", 300L);
        billing.expect("order");
        assertThat(System.currentTimeMillis()).isGreaterThanOrEqualTo(due);
        shipping.expect("order");
    }
}
