package amqd.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Wait;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Message;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.ValueSource;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jms.config.JmsListenerEndpointRegistry;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/** {@link Shop} on Spring Boot's ActiveMQ starter, with its default caching and with pooled-jms. */
@OwnBroker("plain")
@ParameterizedClass(name = "pooled={0}")
@ValueSource(booleans = {false, true})
class SpringBootTest extends JmsTest {
    @Parameter
    boolean pooled;

    private String shop;
    private ConfigurableApplicationContext application;
    private JmsTemplate jms;

    @BeforeEach
    void nameTheShop() {
        shop = unique();
    }

    private void start() {
        application = closing(SpringApplication.run(Shop.class, "--shop=" + shop, "--spring.main.banner-mode=off",
                "--spring.activemq.broker-url=" + broker.url() + "?jms.redeliveryPolicy.initialRedeliveryDelay=0&jms.redeliveryPolicy.redeliveryDelay=0",
                "--spring.activemq.pool.enabled=" + pooled,
                "--spring.jms.template.receive-timeout=" + Wait.PATIENCE.toMillis()));
        jms = application.getBean(JmsTemplate.class);
        assertThat(application.getBean(ConnectionFactory.class))
                .isInstanceOf(pooled ? JmsPoolConnectionFactory.class : CachingConnectionFactory.class);
    }

    private ActiveMQQueue shopQueue(String name) {
        return new ActiveMQQueue(shop + "." + name);
    }

    @Test
    void aListenerThatThrowsTakesBackItsSendAndIsCalledAgain() throws Exception {
        start();
        numbers(100).forEach(order -> jms.convertAndSend(shop + ".orders", order));
        jms.convertAndSend(shop + ".orders", "hopeless");

        assertThat(jms.receiveAndConvert(SHARED_DLQ)).isEqualTo("hopeless");
        Client observer = connect();
        observer.expectQueued(shopQueue("orders"));
        assertThat(observer.browse(shopQueue("shipments"))).containsExactlyInAnyOrderElementsOf(numbers(100));
    }

    @Test
    void aTemplateBrowsesAndReceivesBySelector() throws Exception {
        start();
        var stock = shopQueue("stock");
        for (String n : numbers(30)) {
            jms.convertAndSend(stock, n, message -> {
                message.setIntProperty("shelf", Integer.parseInt(n) % 10);
                return message;
            });
        }
        assertThat(browse(stock, "shelf = 3")).containsExactly("3", "13", "23");
        assertThat(jms.receiveSelectedAndConvert(stock, "shelf = 3")).isEqualTo("3");
        Wait.eventually(() -> assertThat(browse(stock, "shelf = 3")).containsExactly("13", "23"));
        assertThat(browse(stock, "shelf = 10")).isEmpty();
        assertThat(browse(stock, null)).hasSize(29);
    }

    private List<String> browse(ActiveMQQueue queue, String selector) {
        return jms.browseSelected(queue, selector, (session, browser) -> {
            List<?> all = Collections.list((Enumeration<?>) browser.getEnumeration());
            return all.stream().map(message -> Inbox.textOf((Message) message)).toList();
        });
    }

    @Test
    void eachReceiveOfATemplateGetsTheNextMessageUnflagged() throws Exception {
        start();
        var stock = shopQueue("stock");
        fill(stock, 20);
        for (String n : numbers(20)) {
            Message message = jms.receive(stock);
            assertThat(Inbox.textOf(message)).isEqualTo(n);
            assertThat(message.getJMSRedelivered()).isFalse();
        }
    }

    @Test
    void eachRequestGetsItsOwnReply() throws Exception {
        start();
        List<Future<String>> replies = numbers(16).stream()
                .map(article -> inBackground(() -> Inbox.textOf(jms.sendAndReceive(shop + ".quotes", session -> session.createTextMessage(article)))))
                .toList();
        for (int i = 0; i < replies.size(); i++) {
            assertThat(resultOf(replies.get(i))).isEqualTo("price of " + i);
        }
    }

    @Test
    void aListenersSelectorLeavesTheRest() throws Exception {
        start();
        for (int level : new int[] {1, 3}) {
            connect().send(shopQueue("alerts"), Draft.text("level " + level).with("level", level));
        }
        Wait.eventually(() -> assertThat(application.getBean(Shop.class).seen).containsExactly("level 3"));
        connect().expectQueued(shopQueue("alerts"), "level 1");
    }

    @Test
    void aDurableListenerGetsWhatItMissed() throws Exception {
        start();
        var news = (DefaultMessageListenerContainer) application.getBean(JmsListenerEndpointRegistry.class).getListenerContainer("news");
        Wait.eventually(() -> assertThat(news.isRegisteredWithDestination()).isTrue());
        application.close();
        connect().send(new ActiveMQTopic(shop + ".news"), "missed");

        start();
        Wait.eventually(() -> assertThat(application.getBean(Shop.class).seen).containsExactly("missed"));
    }

    @Test
    void listenersComeBackAfterTheBrokerIsKilled() throws Exception {
        start();
        fill(shopQueue("orders"), 200);
        broker.crashAndRestart();
        Client observer = connect();
        observer.send(shopQueue("orders"), "200");

        observer.expectQueued(shopQueue("orders"));
        Wait.eventually(() -> assertThat(observer.browse(shopQueue("shipments"))).containsExactlyInAnyOrderElementsOf(numbers(201)));
    }
}
