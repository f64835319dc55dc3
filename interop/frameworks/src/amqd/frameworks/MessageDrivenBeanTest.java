package amqd.frameworks;

import static amqd.interop.harness.Inbox.textOf;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Product;
import amqd.interop.harness.Wait;
import jakarta.jms.MessageListener;
import jakarta.jms.Session;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.locks.LockSupport;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.ra.ActiveMQActivationSpec;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.jms.core.JmsTemplate;

/** activemq-ra feeds many sessions from one consumer, and so they acknowledge and commit in any order. */
@OwnBroker("plain")
class MessageDrivenBeanTest extends JmsTest {
    private static final Narayana NARAYANA = new Narayana(Product.INTEROP_DIR.resolve("target/narayana"));

    private ActiveMQQueue in;
    private ActiveMQQueue out;
    private JmsTemplate jms;

    @BeforeEach
    void openAPoolThatJoinsTheBeansBranch() {
        in = queue();
        out = queue();
        var pool = NARAYANA.pool(broker.url());
        closing(pool::stop);
        jms = new JmsTemplate(pool);
    }

    private static ActiveMQActivationSpec spec(ActiveMQDestination from) {
        var spec = new ActiveMQActivationSpec();
        spec.setDestination(from.getPhysicalName());
        spec.setDestinationType(from.isQueue() ? "jakarta.jms.Queue" : "jakarta.jms.Topic");
        spec.setMaxSessions("8");
        spec.setInitialRedeliveryDelay(0);
        return spec;
    }

    private Container deploy(ActiveMQActivationSpec spec, String options, MessageListener bean) throws Exception {
        var container = closing(new Container(broker.url() + options));
        container.deploy(spec, NARAYANA.manager, bean);
        return container;
    }

    private void expectMovedOnce(int count) throws Exception {
        Client observer = connect();
        Wait.eventually(() -> assertThat(observer.browse(out)).containsAll(numbers(count)));
        observer.expectQueued(in);
        assertThat(observer.browse(out)).containsExactlyInAnyOrderElementsOf(numbers(count));
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "?jms.rmIdFromConnectionId=true", "?jms.prefetchPolicy.queuePrefetch=5", "?jms.nonBlockingRedelivery=true"})
    void concurrentTransactionsMoveEachMessageOnce(String options) throws Exception {
        fill(in, 200);
        Set<String> failed = ConcurrentHashMap.newKeySet();
        deploy(spec(in), options, message -> {
            String text = textOf(message);
            jms.convertAndSend(out, text);
            LockSupport.parkNanos(Integer.parseInt(text) % 5 * 1_000_000L);
            if (text.endsWith("7") && failed.add(text)) {
                throw new IllegalStateException("cannot handle " + text);
            }
        });
        expectMovedOnce(200);
        assertThat(failed).hasSize(20);
    }

    @Test
    void aMessageThatLaterOnesOvertookSurvivesTheBrokersKill() throws Exception {
        fill(in, 5);
        var killed = new CompletableFuture<Void>();
        deploy(spec(in), "", message -> {
            if (textOf(message).equals("0")) {
                killed.join();
            }
            jms.convertAndSend(out, textOf(message));
        });
        closing(() -> killed.complete(null));
        Client observer = connect();
        Wait.eventually(() -> assertThat(observer.browse(out)).containsExactlyInAnyOrder("1", "2", "3", "4"));

        broker.crashAndRestart();
        assertThat(connect().browse(in)).containsExactly("0");
        killed.complete(null);
        expectMovedOnce(5);
    }

    /** The client replays the bean's branch, but only the part that was done on its own connection. */
    @Test
    @Differs("commits the replayed branch without the other connection's send")
    void aFailoverInMidFlowLosesNothing() throws Exception {
        fill(in, 200);
        var relay = relay();
        Set<String> cutAt = ConcurrentHashMap.newKeySet();
        var container = closing(new Container(Client.failover(relay.url()) + "&jms.checkForDuplicates=false"));
        container.deploy(spec(in), NARAYANA.manager, message -> {
            String text = textOf(message);
            jms.convertAndSend(out, text);
            if (List.of("50", "100", "150").contains(text) && cutAt.add(text)) {
                relay.cut();
            }
        });
        Client observer = connect();
        Wait.eventually(() -> assertThat(observer.browse(out)).containsAll(numbers(200)));
        observer.expectQueued(in);
    }

    @Test
    void onlyTheHopelessMessageIsDeadLettered() throws Exception {
        connect().send(in, "0", "hopeless", "1", "2");
        var spec = spec(in);
        spec.setMaximumRedeliveries(2);
        deploy(spec, "", message -> {
            jms.convertAndSend(out, textOf(message));
            if (textOf(message).equals("hopeless")) {
                throw new IllegalStateException("cannot handle it");
            }
        });
        connect().consume(SHARED_DLQ).expectOnly("hopeless");
        expectMovedOnce(3);
    }

    @Test
    void aDurableBeanGetsWhatItMissedWhileUndeployed() throws Exception {
        var news = topic();
        String clientId = unique();
        try (var earlier = new Client(broker.url(), Session.AUTO_ACKNOWLEDGE, "jms.clientID=" + clientId)) {
            earlier.subscribe(news, "bean");
        }
        for (List<String> round : List.of(numbers(40).subList(0, 20), numbers(40).subList(20, 40))) {
            connect().send(news, round);
            var spec = spec(news);
            spec.setSubscriptionDurability("Durable");
            spec.setSubscriptionName("bean");
            spec.setClientId(clientId);
            Container container = deploy(spec, "", message -> jms.convertAndSend(out, textOf(message)));
            expectMovedOnce(Integer.parseInt(round.get(19)) + 1);
            container.close();
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aBeanWithoutXaGetsEachMessageOnce(boolean inLocalBatches) throws Exception {
        fill(in, 200);
        var spec = spec(in);
        spec.setUseRAManagedTransaction(String.valueOf(inLocalBatches));
        spec.setEnableBatch(String.valueOf(inLocalBatches));
        spec.setMaxMessagesPerBatch("7");
        List<String> seen = new CopyOnWriteArrayList<>();
        closing(new Container(broker.url())).deploy(spec, null, message -> seen.add(textOf(message)));

        Wait.eventually(() -> assertThat(seen).containsExactlyInAnyOrderElementsOf(numbers(200)));
        connect().expectQueued(in);
    }
}
