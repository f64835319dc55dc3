package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Wait;
import jakarta.jms.Session;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ConnectionControl;
import org.apache.activemq.command.ConnectionId;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.command.MessageDispatch;
import org.apache.activemq.transport.DefaultTransportListener;
import org.apache.activemq.transport.Transport;
import org.apache.activemq.transport.TransportFactory;
import org.apache.activemq.transport.TransportFilter;
import org.apache.activemq.util.IntrospectionSupport;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The options of a transportConnector. */
@OwnBroker("listeners")
@NeedsClient(since = "5.17", because = "it lacks some of the options that these tests set")
class ListenerOptionTest extends JmsTest {
    private static final String SHORT_INACTIVITY = "wireFormat.maxInactivityDuration=1500&wireFormat.maxInactivityDurationInitalDelay=100";

    @Test
    void subscriberThatStopsReadingLosesItsMessages() throws Exception {
        var queue = queue();
        Client stuck = connectTo(url("timed"), Session.AUTO_ACKNOWLEDGE);
        stuck.consume(queue);
        var never = new Semaphore(0);
        closing(() -> never.release(1000));
        Transport transport = stuck.connection.getTransportChannel();
        transport.setTransportListener(new TransportFilter(transport) {
            @Override
            public void onCommand(Object command) {
                if (command instanceof MessageDispatch) {
                    never.acquireUninterruptibly();
                }
            }

            @Override
            public void onException(IOException error) {
                stuck.connection.onException(error);
            }
        });

        anotherConsumerGetsAllOf(queue);
    }

    @Test
    void stompSubscriberThatStopsReadingLosesItsMessages() throws Exception {
        var queue = queue();
        Socket stuck = stomp("stomp");
        assertThat(ask(stuck, "SUBSCRIBE\nid:1\nack:client\nreceipt:r\ndestination:/queue/" + queue.getPhysicalName() + "\n\n")).startsWith("RECEIPT");

        anotherConsumerGetsAllOf(queue);
    }

    @ParameterizedTest
    @ValueSource(strings = {"stomp", "auto"})
    void maxDataLengthBoundsTheBodyAlone(String port) throws Exception {
        String head = "SEND\nreceipt:r\npadding:" + "p".repeat(200) + "\ndestination:/queue/" + queue().getPhysicalName() + "\n";
        String fits = "x".repeat(100);

        assertThat(ask(stomp(port), head + "content-length:100\n\n" + fits)).startsWith("RECEIPT");
        assertThat(ask(stomp(port), head + "\n" + fits)).startsWith("RECEIPT");
        assertThat(ask(stomp(port), head + "content-length:101\n\n" + fits + "x")).startsWith("ERROR").contains("maximum data length");
        assertThat(ask(stomp(port), head + "\n" + fits + "xx")).startsWith("ERROR").contains("maximum data length");
    }

    @Test
    void maxDataLengthLeavesOpenWireAlone() throws Exception {
        expectLargeMessageToPass(connectTo(url("auto"), Session.AUTO_ACKNOWLEDGE));
    }

    @Test
    void frameLimitMayBeSwitchedOff() throws Exception {
        expectLargeMessageToPass(connectTo(url("large"), Session.AUTO_ACKNOWLEDGE, "wireFormat.maxFrameSizeEnabled=false"));
    }

    @Test
    void brokerWithoutKeepAlivesIsTakenForDead() throws Exception {
        Client idle = connectTo(url("quiet"), Session.AUTO_ACKNOWLEDGE, SHORT_INACTIVITY);

        assertThat(idle.nextFailure()).hasMessageContaining("inactive for too");
    }

    @Test
    void clientWithoutKeepAlivesStaysByAnswering() throws Exception {
        Client asked = connectTo(url("asking"), Session.AUTO_ACKNOWLEDGE, SHORT_INACTIVITY, "useKeepAlive=false");
        Client unasked = connect(SHORT_INACTIVITY, "useKeepAlive=false");

        unasked.nextFailure();
        letPass(1500);

        asked.sync();
        assertThat(asked.failures()).isEmpty();
    }

    @Test
    void clientsAreToldThePublishedAddress() throws Exception {
        List<String> told = new CopyOnWriteArrayList<>();
        Transport transport = TransportFactory.connect(URI.create(url("published")));
        closing(transport::stop);
        transport.setTransportListener(new DefaultTransportListener() {
            @Override
            public void onCommand(Object command) {
                if (command instanceof ConnectionControl control) {
                    var fields = new HashMap<String, String>(); // the oldest client has no such getter
                    IntrospectionSupport.getProperties(control, fields, null);
                    told.add(fields.get("connectedBrokers"));
                }
            }
        });
        transport.start();
        var info = new ConnectionInfo(new ConnectionId(unique()));
        info.setClientId(unique());
        info.setManageable(true);
        transport.request(info);

        eventually(() -> assertThat(told).containsExactly(url("openwire") + "?soTimeout=7"));
    }

    private void expectLargeMessageToPass(Client client) throws Exception {
        var queue = queue();
        client.send(queue, text("large").paddedBy(8));
        connect().consume(queue).expect("large");
    }

    private void anotherConsumerGetsAllOf(ActiveMQQueue queue) throws Exception {
        fill(queue, 20, draft -> draft.paddedBy(50));
        assertThat(connect().consume(queue).take(20)).containsExactlyInAnyOrderElementsOf(numbers(20));
    }

    private String url(String port) {
        return "tcp://127.0.0.1:" + broker.port(port);
    }

    private Socket stomp(String port) throws IOException {
        Socket socket = closing(new Socket());
        socket.setReceiveBufferSize(64 << 10);
        socket.setSoTimeout((int) Wait.PATIENCE.toMillis());
        socket.connect(new InetSocketAddress(InetAddress.getLoopbackAddress(), broker.port(port)));
        assertThat(ask(socket, "CONNECT\naccept-version:1.2\nhost:x\n\n")).startsWith("CONNECTED");
        return socket;
    }

    private static String ask(Socket socket, String frame) throws IOException {
        socket.getOutputStream().write((frame + "\0").getBytes(UTF_8));
        var answer = new ByteArrayOutputStream();
        for (int b; (b = socket.getInputStream().read()) > 0; ) {
            answer.write(b);
        }
        return answer.toString(UTF_8).stripLeading();
    }
}
