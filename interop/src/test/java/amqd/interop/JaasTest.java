package amqd.interop;

import static amqd.interop.Logins.KEYS;
import static amqd.interop.Logins.keys;
import static amqd.interop.Logins.secure;
import static amqd.interop.Logins.senderAsSeen;
import static amqd.interop.PermissionTest.assertRefused;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Wait;
import jakarta.jms.ConnectionFactory;
import java.io.IOException;
import java.net.Socket;
import java.net.SocketException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The properties, guest and certificate modules of a login.config. */
class JaasTest {
    private static Broker broker;

    @BeforeAll
    static void start() throws IOException {
        broker = new Broker("jaas").with("keys", KEYS);
        Path conf = broker.home();
        Files.writeString(conf.resolve("login.config"), """
                passwords {
                    org.apache.activemq.jaas.GuestLoginModule sufficient
                        credentialsInvalidate=true;
                    org.apache.activemq.jaas.PropertiesLoginModule requisite
                        reload=true
                        org.apache.activemq.jaas.properties.user="users.properties"
                        org.apache.activemq.jaas.properties.group="groups.properties";
                };
                certificates {
                    org.apache.activemq.jaas.TextFileCertificateLoginModule required
                        org.apache.activemq.jaas.textfiledn.user="subjects.properties"
                        org.apache.activemq.jaas.textfiledn.group="groups.properties";
                };
                """);
        Files.writeString(conf.resolve("users.properties"), "bob=bob-secret\n");
        Files.writeString(conf.resolve("groups.properties"), "staff=ann,bob,cy\nbob=ann\n");
        Files.writeString(conf.resolve("subjects.properties"),
                "ann=EMAILADDRESS=ann@example.com, CN=ann, O=\"Example, Inc.\", C=DE\n");
        broker.start();
    }

    @AfterAll
    static void stop() {
        broker.close();
    }

    @Test
    void passwordComesFromThePropertiesFile() throws Exception {
        assertThat(senderAsSeen(plain(), "bob", "bob-secret", "staff")).isEqualTo("bob");
        assertRefused(() -> senderAsSeen(plain(), "bob", "wrong", "staff"));
        assertRefused(() -> senderAsSeen(plain(), "bob", "bob-secret", "lobby"));
    }

    @Test
    void clientWithoutPasswordIsAGuest() throws Exception {
        assertThat(senderAsSeen(plain(), "bob", null, "lobby")).isEqualTo("guest");
        assertRefused(() -> senderAsSeen(plain(), "bob", null, "staff"));
    }

    @Test
    void changedUsersAreNoticed() throws Exception {
        assertRefused(() -> senderAsSeen(plain(), "cy", "cy-secret", "staff"));
        Path users = broker.home().resolve("users.properties");
        Path next = Files.writeString(users.resolveSibling("next"), "bob=bob-secret\ncy=cy-secret\n");
        Files.move(next, users, StandardCopyOption.ATOMIC_MOVE);

        assertThat(senderAsSeen(plain(), "cy", "cy-secret", "staff")).isEqualTo("cy");
    }

    @Test
    void tlsClientWithoutCertificateIsRefused() throws Exception {
        var factory = secure(broker.port("tls"), null);
        assertRefused(() -> senderAsSeen(factory, "bob", "bob-secret", "staff"));
        assertRefused(() -> senderAsSeen(factory, null, null, "lobby"));
    }

    @Test
    void certificateIsTheLoginWhateverNameIsGiven() throws Exception {
        var factory = secure(broker.port("mutual"), keys("client.p12", "storepass"));
        assertThat(senderAsSeen(factory, null, null, "staff")).isEqualTo("ann");
        assertThat(senderAsSeen(factory, "bob", "wrong", "staff")).isEqualTo("ann");
        assertRefused(() -> senderAsSeen(factory, null, null, "lobby"));
    }

    @Test
    void grantToAUserDoesNotGoToTheGroupOfThatName() throws Exception {
        assertThat(senderAsSeen(plain(), "bob", "bob-secret", "own")).isEqualTo("bob");
        var ann = secure(broker.port("mutual"), keys("client.p12", "storepass"));
        assertRefused(() -> senderAsSeen(ann, null, null, "own"));
    }

    @Test
    void autoPortSpeaksOnlyTheProtocolsThatItLists() throws Exception {
        var openWire = new ActiveMQConnectionFactory("tcp://127.0.0.1:" + broker.port("narrow"));
        assertThat(senderAsSeen(openWire, "bob", "bob-secret", "staff")).isEqualTo("bob");
        assertThat(admitsStomp("auto")).isTrue();
        assertThat(admitsStomp("narrow")).isFalse();
    }

    private static boolean admitsStomp(String port) throws IOException {
        try (var socket = new Socket("127.0.0.1", broker.port(port))) {
            socket.setSoTimeout((int) Wait.PATIENCE.toMillis());
            socket.getOutputStream().write("CONNECT\nlogin:bob\npasscode:bob-secret\n\n\0".getBytes(UTF_8));
            return new String(socket.getInputStream().readNBytes(9), UTF_8).equals("CONNECTED");
        } catch (SocketException reset) {
            return false;
        }
    }

    private static ConnectionFactory plain() {
        return new ActiveMQConnectionFactory(broker.url());
    }
}
