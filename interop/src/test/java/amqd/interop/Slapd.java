package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Product;
import amqd.interop.harness.Wait;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Hashtable;
import java.util.Map;
import javax.naming.Context;
import javax.naming.NamingException;
import javax.naming.directory.BasicAttributes;
import javax.naming.directory.DirContext;
import javax.naming.directory.InitialDirContext;

/** An OpenLDAP server in a child process, as interop/slapd configures it. */
final class Slapd implements AutoCloseable {
    private static final String SUFFIX = ",dc=example,dc=com";

    private final Path dir;
    private final int port;
    private final Process process;

    Slapd(Path parent, int port, int tlsPort) throws IOException {
        this.port = port;
        dir = Files.createDirectory(parent.resolve("slapd"));
        process = new ProcessBuilder(Product.INTEROP_DIR.resolve("slapd").toString(), dir.toString(), "" + port, "" + tlsPort)
                .redirectErrorStream(true)
                .redirectOutput(dir.resolve("log").toFile())
                .start();
        Runtime.getRuntime().addShutdownHook(new Thread(this::close));
        Wait.eventually(() -> assertThat(!process.isAlive() || answers()).as("slapd answers").isTrue());
        if (!process.isAlive()) {
            throw new IOException("slapd has exited: " + Files.readString(dir.resolve("log")));
        }
    }

    /** The options by which a JVM trusts this server. */
    String trustOptions() throws IOException, GeneralSecurityException {
        Path file = dir.resolve("trust.p12");
        KeyStore store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        try (var in = Files.newInputStream(dir.resolve("server.pem")); var out = Files.newOutputStream(file)) {
            store.setCertificateEntry("slapd", CertificateFactory.getInstance("X.509").generateCertificate(in));
            store.store(out, "storepass".toCharArray());
        }
        return "-Djavax.net.ssl.trustStore=" + file + " -Djavax.net.ssl.trustStorePassword=storepass";
    }

    /** Both names are given without the directory's suffix. */
    void addMember(String group, String member) throws NamingException {
        DirContext root = connect();
        try {
            root.modifyAttributes(group + SUFFIX, DirContext.ADD_ATTRIBUTE, new BasicAttributes("member", member + SUFFIX));
        } finally {
            root.close();
        }
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }

    private boolean answers() {
        try {
            connect().close();
            return true;
        } catch (NamingException notYet) {
            return false;
        }
    }

    private DirContext connect() throws NamingException {
        return new InitialDirContext(new Hashtable<>(Map.of(
                Context.INITIAL_CONTEXT_FACTORY, "com.sun.jndi.ldap.LdapCtxFactory",
                Context.PROVIDER_URL, "ldap://127.0.0.1:" + port,
                Context.SECURITY_PRINCIPAL, "cn=root" + SUFFIX,
                Context.SECURITY_CREDENTIALS, "root-secret")));
    }
}
