package amqd.interop;

import amqd.interop.harness.Wait;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.UUID;
import javax.net.ssl.KeyManager;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;
import org.apache.activemq.ActiveMQSslConnectionFactory;

/** Ways to reach a guarded broker, with stores that keytool made. */
final class Logins {
    static final Path KEYS = Path.of(System.getProperty("interop.dir"), "../internal/auth/testdata").normalize();
    private static final char[] STORE_PASSWORD = "storepass".toCharArray();

    private Logins() {}

    /** Sends a message to a new queue under the prefix, and returns the JMSXUserID that it comes back with. */
    static String senderAsSeen(ConnectionFactory factory, String user, String password, String prefix) throws JMSException {
        Connection connection = factory.createConnection(user, password);
        try {
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            Queue queue = session.createQueue(prefix + "." + UUID.randomUUID());
            session.createProducer(queue).send(session.createMessage());
            return session.createConsumer(queue).receive(Wait.PATIENCE.toMillis()).getStringProperty("JMSXUserID");
        } finally {
            try {
                connection.close();
            } catch (JMSException expected) {
                // Closing a refused connection throws.
            }
        }
    }

    static ConnectionFactory secure(int port, KeyManager[] keys) throws Exception {
        var factory = new ActiveMQSslConnectionFactory();
        factory.setBrokerURL("ssl://localhost:" + port);
        factory.setKeyAndTrustManagers(keys, trust(), null);
        return factory;
    }

    static KeyManager[] keys(String store, String keyPassword) throws Exception {
        var factory = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        factory.init(KeyStore.getInstance(KEYS.resolve(store).toFile(), STORE_PASSWORD), keyPassword.toCharArray());
        return factory.getKeyManagers();
    }

    static TrustManager[] trust() throws Exception {
        var factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        factory.init(KeyStore.getInstance(KEYS.resolve("trust.p12").toFile(), STORE_PASSWORD));
        return factory.getTrustManagers();
    }
}
