package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The Java client with the wire settings that the .NET and C++ clients offer, beside one with its own. */
@NeedsClient(since = "5.12", because = "it lacks their versions of OpenWire")
class ForeignWireTest extends JmsTest {
    enum Wire {
        NMS("version=10", "tightEncodingEnabled=false", "cacheEnabled=false", "cacheSize=0", "stackTraceEnabled=false"),
        CMS("version=11", "tightEncodingEnabled=true", "cacheEnabled=false", "stackTraceEnabled=true");

        final String options;

        Wire(String... settings) {
            options = "wireFormat." + String.join("&wireFormat.", settings);
        }
    }

    @ParameterizedTest
    @EnumSource
    void aRequestIsAnsweredOnATemporaryQueue(Wire wire) throws Exception {
        var service = queue();
        Client foreign = connect(wire.options);
        Client java = connect();
        var replies = foreign.session.createTemporaryQueue();
        Message sent = foreign.send(service, Draft.text("größe?").replyTo(replies).with("article", 7L));

        Message request = java.consume(service, "article = 7").expect("größe?");
        assertThat(request.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        java.awaitNewsOf(replies).send(request.getJMSReplyTo(), Draft.text("groß").correlationId(request.getJMSMessageID()));
        assertThat(foreign.consume(replies).expect("groß").getJMSCorrelationID()).isEqualTo(sent.getJMSMessageID());
    }

    @ParameterizedTest
    @EnumSource
    void aRejectedMessageIsDeadLetteredWithItsCause(Wire wire) throws Exception {
        var queue = queue();
        String id = connect().send(queue, Draft.text("m")).getJMSMessageID();
        Client foreign = connect(Session.SESSION_TRANSACTED, wire.options, "jms.redeliveryPolicy.maximumRedeliveries=1");
        Inbox inbox = foreign.consume(queue);
        for (int delivery = 0; delivery < 2; delivery++) {
            inbox.expect("m");
            foreign.session.rollback();
        }
        assertThat(deadLetter(id).next().getStringProperty("dlqDeliveryFailureCause")).contains("redelivery policy");
    }

    @ParameterizedTest
    @EnumSource
    void anExceptionKeepsItsClass(Wire wire) throws Exception {
        Client foreign = connect(wire.options, "jms.clientID=" + unique());
        assertThatThrownBy(() -> foreign.session.unsubscribe("unknown")).isInstanceOf(InvalidDestinationException.class);
    }
}
