package amqd.bench;

import java.io.File;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.store.kahadb.KahaDBPersistenceAdapter;

/**
 * Runs ActiveMQ Classic with its default policies. Arguments: DIR HOST:PORT BRIDGE_TO (may be empty) STOMP_HOST:PORT AMQP_HOST:PORT MQTT_HOST:PORT.
 * The OpenWire port uses TLS if the JVM is given a key store.
 */
public final class Classic {
    private Classic() {}

    public static void main(String[] args) throws Exception {
        File dir = new File(args[0]);
        KahaDBPersistenceAdapter store = new KahaDBPersistenceAdapter();
        store.setDirectory(new File(dir, "kahadb"));
        store.setJournalDiskSyncStrategy("always");

        BrokerService broker = new BrokerService();
        broker.setBrokerName(dir.getName());
        broker.setDataDirectoryFile(dir);
        broker.setPersistenceAdapter(store);
        broker.setUseJmx(false);
        broker.addConnector("stomp://" + args[3]);
        broker.addConnector("amqp://" + args[4]);
        broker.addConnector("mqtt://" + args[5]);
        broker.addConnector((System.getProperty("javax.net.ssl.keyStore") == null ? "tcp://" : "ssl://") + args[1]);
        if (!args[2].isEmpty()) {
            broker.addNetworkConnector("static:(tcp://" + args[2] + ")").setDuplex(true);
        }
        broker.start();
        broker.waitUntilStopped();
    }
}
