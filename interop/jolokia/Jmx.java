import java.util.Map;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanServerConnection;
import javax.management.ObjectName;
import javax.management.remote.JMXConnector;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXServiceURL;

/** Uses a broker as a JMX tool would, at the JMX URL and with the login that the arguments give. */
public final class Jmx {
    private Jmx() {}

    public static void main(String[] args) throws Exception {
        Map<String, Object> login = Map.of(JMXConnector.CREDENTIALS, new String[] {args[1], args[2]});
        try (JMXConnector connector = JMXConnectorFactory.connect(new JMXServiceURL(args[0]), login)) {
            MBeanServerConnection server = connector.getMBeanServerConnection();
            for (ObjectName name : server.queryNames(new ObjectName("org.apache.activemq:*"), null)) {
                for (MBeanAttributeInfo attribute : server.getMBeanInfo(name).getAttributes()) {
                    Object value = server.getAttribute(name, attribute.getName());
                    String type = value == null ? "null" : value.getClass().getSimpleName();
                    System.out.printf("%s %s = %s (%s)%n", name.getKeyProperty("destinationName"), attribute.getName(), value, type);
                }
            }
            ObjectName orders = new ObjectName(
                    "org.apache.activemq:type=Broker,brokerName=localhost,destinationType=Queue,destinationName=orders");
            String[] text = {String.class.getName()};
            server.invoke(orders, "sendTextMessage", new Object[] {"by JMX"}, text);
            System.out.println("then " + server.getAttribute(orders, "QueueSize"));
            System.out.println("removed " + server.invoke(orders, "removeMatchingMessages", new Object[] {"n = 5"}, text));
        }
    }
}
