package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Relay;
import jakarta.jms.Destination;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ConsumerInfo;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Temporary queues and topics, and request/reply over them. */
@Tag("core")
class TemporaryDestinationTest extends JmsTest {
    /** Without advisories the client cannot vet a send, and so leaves it to the broker. */
    private static final String UNINFORMED = "jms.watchTopicAdvisories=false";

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void requestAndReply(boolean overTopic) throws Exception {
        var requests = queue();
        Client server = connect();
        Inbox served = server.consume(requests);
        Client ann = connect();
        Destination replies = overTopic ? ann.session.createTemporaryTopic() : ann.session.createTemporaryQueue();
        Inbox inbox = ann.consume(replies);
        ann.send(requests, text("ping").replyTo(replies));

        server.send(served.expect("ping").getJMSReplyTo(), "pong");
        assertThat(inbox.expect("pong").getJMSDestination()).isEqualTo(replies);
    }

    @Test
    @Differs("Classic may announce them after it has confirmed the subscription")
    void freshConnectionKnowsExistingTemporaries() throws Exception {
        Client ann = connect();
        for (int i = 0; i < 30; i++) {
            TemporaryQueue replies = ann.session.createTemporaryQueue();
            try (Client responder = connect()) {
                responder.send(replies, "pong");
            }
            ann.consume(replies).expect("pong");
        }
    }

    @Test
    void otherClientsLearnOfADeletion() throws Exception {
        TemporaryQueue replies = connect().session.createTemporaryQueue();
        Client bob = connect();
        bob.awaitNewsOf(replies).send(replies, "in time");
        replies.delete();

        eventually(() -> assertThat(bob.connection.isDeleted((ActiveMQDestination) replies)).isTrue());
    }

    @Test
    @NeedsClient(since = "5.1", because = "without advisories it takes every temporary destination for deleted")
    void sendToADeletedTemporaryIsRefused() throws Exception {
        TemporaryQueue replies = connect().session.createTemporaryQueue();
        replies.delete();

        assertThatThrownBy(() -> connect(UNINFORMED, "jms.alwaysSyncSend=true").send(replies, "late"))
                .isInstanceOf(JMSException.class)
                .hasMessageContaining(replies.getQueueName());
    }

    @Test
    @NeedsClient(since = "5.1", because = "without advisories it takes every temporary destination for deleted")
    void failedAsyncSendGoesToTheExceptionListener() throws Exception {
        TemporaryQueue replies = connect().session.createTemporaryQueue();
        replies.delete();
        Client bob = connect(UNINFORMED);
        bob.send(replies, text("late").nonPersistent());

        assertThat(bob.nextFailure()).hasMessageContaining(replies.getQueueName());
        bob.sync();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void temporariesEndWithTheirConnection(boolean abruptly) throws Exception {
        Relay relay = relay();
        Client ann = connectTo(relay.url(), Session.AUTO_ACKNOWLEDGE);
        var replies = (ActiveMQDestination) ann.session.createTemporaryQueue();
        Client bob = connect().awaitNewsOf(replies);
        if (abruptly) {
            relay.cut();
        } else {
            ann.close();
        }

        eventually(() -> assertThat(bob.connection.isDeleted(replies)).isTrue());
    }

    @Test
    void onlyTheOwnerMayConsume() throws Exception {
        var replies = (ActiveMQDestination) connect().session.createTemporaryQueue();
        Client bob = connect();
        ConsumerInfo foreign = Commands.consumer(bob, replies);

        assertThatThrownBy(() -> bob.connection.syncSendPacket(foreign)).isInstanceOf(InvalidDestinationException.class);
    }
}
