import jakarta.jms.*;
import java.util.*;
import javax.transaction.xa.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;

/** The Java side of TestConsoleWithJava: "fill URL", or "print URL QUEUE". */
public class Kinds {
    public static void main(String[] args) throws Exception {
        var factory = new ActiveMQConnectionFactory(args[1]);
        factory.setTrustAllPackages(true);
        factory.setUseCompression(true);
        factory.getRedeliveryPolicy().setMaximumRedeliveries(0);
        try (var connection = factory.createConnection()) {
            connection.start();
            var session = connection.createSession(Session.SESSION_TRANSACTED);
            if (args[0].equals("print")) {
                for (var all = session.createBrowser(session.createQueue(args[2])).getEnumeration(); all.hasMoreElements(); ) {
                    System.out.println("got " + describe((Message) all.nextElement()));
                }
                return;
            }
            sendEachKind(session);
            fail(session);
        }
        prepare(args[1], "keep");
        prepare(args[1], "drop");
    }

    static void sendEachKind(Session session) throws Exception {
        var bytes = session.createBytesMessage();
        bytes.writeBytes(new byte[] {0, 1, 'J', (byte) 0xfe});
        var map = session.createMapMessage();
        map.setShort("short", (short) 7);
        map.setChar("char", 'c');
        map.setBytes("bytes", new byte[] {1, 2, 3});
        map.setLong("long", Long.MAX_VALUE);
        var stream = session.createStreamMessage();
        stream.writeFloat(1.5f);
        stream.writeString("two");
        var producer = session.createProducer(session.createQueue("kinds"));
        for (var m : List.of(session.createTextMessage("one\r\ntwo"), bytes, map, stream, session.createObjectMessage(new ArrayList<>(List.of("x"))), session.createMessage())) {
            m.setByteProperty("small", (byte) 3);
            m.setLongProperty("large", 1541815603606036481L);
            m.setStringProperty("lines", "a\nb");
            m.setJMSCorrelationID("c-1");
            producer.send(m);
        }
        session.commit();
    }

    static void fail(Session session) throws Exception {
        var queue = session.createQueue("failing");
        var consumer = session.createConsumer(queue);
        for (int i = 0; i < 2; i++) {
            session.createProducer(queue).send(session.createTextMessage("fails"));
            session.commit();
            consumer.receive();
            session.rollback();
        }
    }

    static void prepare(String url, String name) throws Exception {
        try (var connection = new ActiveMQXAConnectionFactory(url).createXAConnection()) {
            var session = connection.createXASession();
            var xid = new Xid() {
                public int getFormatId() { return 1; }
                public byte[] getGlobalTransactionId() { return name.getBytes(); }
                public byte[] getBranchQualifier() { return new byte[] {1}; }
            };
            session.getXAResource().start(xid, XAResource.TMNOFLAGS);
            session.createProducer(session.createQueue(name)).send(session.createTextMessage("in a branch"));
            session.getXAResource().end(xid, XAResource.TMSUCCESS);
            session.getXAResource().prepare(xid);
        }
    }

    static String describe(Message m) throws Exception {
        var parts = new ArrayList<String>();
        if (m instanceof TextMessage text) {
            parts.add(typed(text.getText()));
        } else if (m instanceof BytesMessage bytes) {
            var body = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(body);
            parts.add(typed(body));
        } else if (m instanceof ObjectMessage object) {
            parts.add(typed(object.getObject()));
        } else if (m instanceof MapMessage map) {
            for (var name : new TreeSet<String>(Collections.list(map.getMapNames()))) parts.add(name + "=" + typed(map.getObject(name)));
        } else if (m instanceof StreamMessage stream) {
            parts.add(typed(stream.readObject()) + " " + typed(stream.readObject()));
        }
        parts.add("| " + m.getJMSCorrelationID());
        var names = new TreeSet<String>(Collections.list(m.getPropertyNames()));
        names.remove("JMSXDeliveryCount");
        for (var name : names) parts.add(name + "=" + typed(m.getObjectProperty(name)));
        return String.join(" ", parts);
    }

    static String typed(Object value) {
        var text = value instanceof byte[] bytes ? Arrays.toString(bytes) : value.toString();
        return value.getClass().getSimpleName() + ":" + text.replace("\r", "\\r").replace("\n", "\\n");
    }
}
