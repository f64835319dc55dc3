package amqd.bench;

import java.io.File;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import org.apache.activemq.artemis.api.core.SimpleString;
import org.apache.activemq.artemis.core.config.Configuration;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.server.JournalType;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;

/**
 * Runs ActiveMQ Artemis with an OpenWire acceptor. Arguments: DIR HOST:PORT SYNC_NANOS.
 * The acceptor uses TLS if the JVM is given a key store.
 *
 * <p>The settings follow those that {@code artemis create --nio} writes, which fits the journal's buffer
 * time-out to the time that the disk takes for a sync. The library's own default would hold every
 * persistent send for 3 ms.
 */
public final class Artemis {
    private Artemis() {}

    public static void main(String[] args) throws Exception {
        int syncNanos = Integer.parseInt(args[2]);
        String keyStore = System.getProperty("javax.net.ssl.keyStore");
        String tls = keyStore == null ? "" : ";sslEnabled=true;keyStorePath=" + URLEncoder.encode(keyStore, StandardCharsets.UTF_8)
                + ";keyStorePassword=" + System.getProperty("javax.net.ssl.keyStorePassword");
        Configuration config = new ConfigurationImpl()
                .setSecurityEnabled(false)
                .setJMXManagementEnabled(false)
                .setJournalType(JournalType.NIO)
                .setJournalDatasync(true)
                .setJournalSyncTransactional(true)
                .setJournalSyncNonTransactional(true)
                .setJournalPoolFiles(10)
                .setJournalBufferTimeout_NIO(syncNanos)
                .setMaxDiskUsage(-1)
                .addAddressSetting("#", new AddressSettings()
                        .setDeadLetterAddress(SimpleString.of("DLQ"))
                        .setExpiryAddress(SimpleString.of("ExpiryQueue")))
                .addAcceptorConfiguration("openwire", "tcp://" + args[1]
                        + "?protocols=OPENWIRE;tcpSendBufferSize=1048576;tcpReceiveBufferSize=1048576"
                        + ";supportAdvisory=false;suppressInternalManagementObjects=false"
                        + ";virtualTopicConsumerWildcards=Consumer.*.%3E%3B2" + tls);
        config.setBrokerInstance(new File(args[0]));
        new EmbeddedActiveMQ().setConfiguration(config).start();
        Thread.currentThread().join();
    }
}
