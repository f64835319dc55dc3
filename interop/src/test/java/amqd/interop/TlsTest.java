package amqd.interop;

import static amqd.interop.Logins.KEYS;
import static amqd.interop.Logins.keys;
import static amqd.interop.Logins.secure;
import static amqd.interop.Logins.senderAsSeen;
import static amqd.interop.Logins.trust;
import static amqd.interop.PermissionTest.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Broker;
import jakarta.jms.JMSException;
import java.io.IOException;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocket;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** TLS and mutual TLS from an sslContext, with inline logins. */
class TlsTest {
    private static Broker broker;

    @BeforeAll
    static void start() throws IOException {
        broker = new Broker("tls").with("keys", KEYS).start();
    }

    @AfterAll
    static void stop() {
        broker.close();
    }

    @Test
    void tlsCarriesAPasswordLogin() throws Exception {
        assertThat(senderAsSeen(secure(broker.port("tls"), null), "bob", "bob-secret", "staff")).isEqualTo("bob");
        assertRefused(() -> senderAsSeen(secure(broker.port("tls"), null), "bob", "wrong", "staff"));
    }

    @Test
    void mutualTlsAdmitsATrustedCertificateAndStillAsksForTheLogin() throws Exception {
        var factory = secure(broker.port("mutual"), keys("client.p12", "storepass"));
        assertThat(senderAsSeen(factory, "bob", "bob-secret", "staff")).isEqualTo("bob");
        assertRefused(() -> senderAsSeen(factory, "bob", "wrong", "staff"));
    }

    @Test
    void mutualTlsRefusesAClientWithoutATrustedCertificate() throws Exception {
        for (KeyManager[] keys : new KeyManager[][] {null, keys("broker.jks", "keypass")}) {
            var factory = secure(broker.port("mutual"), keys);
            assertThatThrownBy(() -> senderAsSeen(factory, "bob", "bob-secret", "staff")).isInstanceOf(JMSException.class);
        }
    }

    @Test
    void enabledProtocolsAreTheOnlyOnes() throws Exception {
        handshake("tls", "TLSv1.2");
        handshake("modern", "TLSv1.3");
        assertThatThrownBy(() -> handshake("modern", "TLSv1.2")).isInstanceOf(IOException.class);
    }

    private static void handshake(String port, String protocol) throws Exception {
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust(), null);
        try (var socket = (SSLSocket) context.getSocketFactory().createSocket("127.0.0.1", broker.port(port))) {
            socket.setEnabledProtocols(new String[] {protocol});
            socket.startHandshake();
        }
    }
}
