package amqd.interop.harness;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.TextMessage;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ConsumerId;

/** A consumer, and assertions on what it receives. */
public final class Inbox {
    public final ActiveMQMessageConsumer consumer;
    private final Client client;

    public Inbox(Client client, MessageConsumer consumer) {
        this.client = client;
        this.consumer = (ActiveMQMessageConsumer) consumer;
    }

    /** The text of a text message; any other kind describes itself. */
    public static String textOf(Message message) {
        try {
            return message instanceof TextMessage text ? text.getText() : String.valueOf(message);
        } catch (JMSException e) {
            throw new AssertionError("unreadable body", e);
        }
    }

    public ActiveMQMessage next() throws JMSException {
        return receive("a message");
    }

    /** Skips what other tests cause on a topic that all share. */
    public ActiveMQMessage nextMatching(Predicate<ActiveMQMessage> wanted) throws JMSException {
        long deadline = System.nanoTime() + Wait.PATIENCE.toNanos();
        while (System.nanoTime() < deadline) {
            ActiveMQMessage message = next();
            if (wanted.test(message)) {
                return message;
            }
        }
        throw new AssertionError("messages came, but not the wanted one");
    }

    public List<String> take(int count) throws JMSException {
        var texts = new ArrayList<String>();
        while (texts.size() < count) {
            texts.add(textOf(receive("message " + (texts.size() + 1) + " of " + count)));
        }
        return texts;
    }

    /** Receives exactly these texts next, and returns the last message. */
    public ActiveMQMessage expect(String... texts) throws JMSException {
        return expect(List.of(texts));
    }

    public ActiveMQMessage expect(List<String> texts) throws JMSException {
        ActiveMQMessage message = null;
        for (String text : texts) {
            message = receive(text);
            assertThat(textOf(message)).isEqualTo(text);
        }
        return message;
    }

    /** Receives exactly these texts, and nothing after them. */
    public void expectOnly(String... texts) throws JMSException {
        expect(texts);
        expectNothing();
    }

    public void expectNothing() throws JMSException {
        client.sync();
        assertThat(consumer.receive(Wait.QUIET.toMillis())).as("an unwanted message").isNull();
    }

    /** Waits until exactly this many messages lie unread in the client, and no more follow. */
    public void expectPrefetched(int count) throws JMSException, InterruptedException {
        Wait.eventually(() -> assertThat(consumer.getMessageSize()).as("prefetched").isGreaterThanOrEqualTo(count));
        client.sync();
        Thread.sleep(Wait.QUIET.toMillis());
        assertThat(consumer.getMessageSize()).as("prefetched").isEqualTo(count);
    }

    public String id() {
        return consumerId().toString();
    }

    public ConsumerId consumerId() {
        try {
            Method getter = ActiveMQMessageConsumer.class.getDeclaredMethod("getConsumerId");
            getter.setAccessible(true); // it is protected in old clients
            return (ConsumerId) getter.invoke(consumer);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError("the client hides its consumer's id", e);
        }
    }

    /** Closes the consumer, and waits until the broker knows. */
    public void close() throws JMSException {
        consumer.close();
        client.sync();
    }

    private ActiveMQMessage receive(String what) throws JMSException {
        Message message = consumer.receive(Wait.PATIENCE.toMillis());
        if (message == null) {
            throw new AssertionError("waited in vain for " + what);
        }
        return (ActiveMQMessage) message;
    }
}
