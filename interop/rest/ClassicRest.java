import java.net.InetSocketAddress;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.TransportConnector;
import org.apache.activemq.web.MessageServlet;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;

/** Runs ActiveMQ Classic with its REST messaging, and prints the two addresses. */
public final class ClassicRest {
    private ClassicRest() {}

    public static void main(String[] args) throws Exception {
        BrokerService broker = new BrokerService();
        broker.setPersistent(false);
        broker.setUseJmx(false);
        TransportConnector openWire = broker.addConnector("tcp://127.0.0.1:0");
        broker.start();

        ServletContextHandler api = new ServletContextHandler(ServletContextHandler.SESSIONS);
        api.setContextPath("/api");
        api.addServlet(MessageServlet.class, "/message/*").setAsyncSupported(true);
        Server web = new Server(new InetSocketAddress("127.0.0.1", 0));
        web.setHandler(api);
        web.start();
        System.out.printf("ready at 127.0.0.1:%d and 127.0.0.1:%d%n", web.getURI().getPort(), openWire.getConnectUri().getPort());
    }
}
