import java.net.URI;
import org.apache.activemq.broker.BrokerFactory;

/** Runs ActiveMQ Classic from the activemq.xml that the only argument names. */
public final class Classic {
    private Classic() {}

    public static void main(String[] args) throws Exception {
        URI config = URI.create("xbean:" + args[0] + "?validate=false");
        BrokerFactory.createBroker(config, true).waitUntilStopped();
    }
}
