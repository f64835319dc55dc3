package amqd.interop;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.OwnBroker;
import jakarta.jms.JMSException;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQTempQueue;
import org.junit.jupiter.api.Test;

/** Ways round a permission that must stay shut. */
@OwnBroker("guests")
class GuestTest extends JmsTest {
    @Test
    void temporaryNameCannotSmuggleInARealQueue() throws Exception {
        var real = queue();
        Client staff = connect("jms.userName=ann", "jms.password=secret");
        staff.send(real, "allowed");
        Client guest = connect();
        var own = (ActiveMQDestination) guest.session.createTemporaryQueue();
        var smuggler = new ActiveMQTempQueue(own.getPhysicalName() + "," + real.getQualifiedName());

        assertThatThrownBy(() -> guest.connection.syncSendPacket(Commands.message(guest, smuggler, "smuggled")))
                .isInstanceOf(JMSException.class)
                .hasMessageContaining("not authorized");
        staff.expectQueued(real, "allowed");
    }
}
