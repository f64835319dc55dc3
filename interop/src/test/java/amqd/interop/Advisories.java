package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.jms.Destination;
import java.util.function.Predicate;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.DestinationInfo;
import org.apache.activemq.command.RemoveInfo;

/** Reading advisory messages. */
final class Advisories {
    private Advisories() {}

    /** The command that an advisory carries. */
    static <T> T payload(ActiveMQMessage advisory, Class<T> type) {
        assertThat(advisory.getDataStructure()).isInstanceOf(type);
        return type.cast(advisory.getDataStructure());
    }

    /** The id of the consumer whose arrival or slowness is reported. */
    static String consumerOf(ActiveMQMessage advisory) {
        return payload(advisory, ConsumerInfo.class).getConsumerId().toString();
    }

    /** The id of the connection, consumer or producer whose end is reported. */
    static String removedBy(ActiveMQMessage advisory) {
        return payload(advisory, RemoveInfo.class).getObjectId().toString();
    }

    static Predicate<ActiveMQMessage> added(Destination destination) {
        return changed(destination, DestinationInfo.ADD_OPERATION_TYPE);
    }

    static Predicate<ActiveMQMessage> removed(Destination destination) {
        return changed(destination, DestinationInfo.REMOVE_OPERATION_TYPE);
    }

    private static Predicate<ActiveMQMessage> changed(Destination destination, byte operation) {
        return advisory -> advisory.getDataStructure() instanceof DestinationInfo info
                && info.getDestination().equals(destination)
                && info.getOperationType() == operation;
    }
}
