package amqd.interop;

import static amqd.interop.harness.Wait.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Differs;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Product;
import jakarta.jms.Session;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.command.ActiveMQDestination;
import org.eclipse.paho.client.mqttv3.MqttException;

/**
 * {@link CrashTest} with stored MQTT sessions. Paho publishes at QoS 2. Its subscriber at QoS 1 may get a message again only with the
 * DUP flag, and the one at QoS 2 may get none again. That is Paho for Python, which keeps one message for each packet id.
 * libmosquitto keeps a PUBLISH that is sent again as a second message, and so repeats it itself.
 */
@OwnBroker("mqtt-crash")
@Differs("Classic keeps no packet ids and no QoS 2 state across a crash")
class MqttCrashTest extends CrashTest {
    private static final int IN_FLIGHT = 20;

    @Override
    void startFlow(String name, ActiveMQDestination destination, int mode) throws Exception {
        if (destination.isQueue()) {
            return;
        }
        boolean exactlyOnce = mode == Session.SESSION_TRANSACTED;
        var ledger = new Ledger(exactlyOnce ? "MQTT at QoS 2" : "MQTT at QoS 1");
        flows.put(ledger, destination);
        String topic = destination.getPhysicalName().replace('.', '/');
        MqttPaho subscriber = paho().connect().subscribe(topic, exactlyOnce ? 2 : 1);
        if (exactlyOnce) {
            subscriber.leave();
            consumers.add(inBackground(() -> consumeInPython(subscriber.client.getClientId(), ledger)));
        } else {
            consumers.add(inBackground(() -> consume(subscriber, ledger)));
        }
        MqttPaho publisher = paho();
        producers.add(inBackground(() -> produce(publisher, topic, ledger)));
    }

    private MqttPaho paho() throws MqttException {
        return closing(new MqttPaho("tcp://127.0.0.1:" + broker.port("mqtt"), unique())).stored();
    }

    private static boolean isConnected(MqttPaho paho) throws InterruptedException {
        try {
            return paho.client.isConnected() || paho.connect().client.isConnected();
        } catch (MqttException brokerIsDown) {
            letPass(50);
            return false;
        }
    }

    /** A message that Paho has taken counts as confirmed, since it sends that again until it is. */
    private Void produce(MqttPaho paho, String topic, Ledger ledger) throws Exception {
        for (int number = 0; producing; number++) {
            if (!isConnected(paho) || ledger.lead() > MAX_LEAD || paho.client.getPendingDeliveryTokens().length >= IN_FLIGHT) {
                letPass(5);
                continue;
            }
            List<String> id = List.of(String.valueOf(number));
            try {
                paho.client.publish(topic, id.get(0).getBytes(UTF_8), 2, false);
                ledger.confirmed(id);
            } catch (MqttException lost) {
                ledger.inDoubt(id);
            }
        }
        eventually(() -> assertThat(isConnected(paho)).isTrue());
        return null;
    }

    private Void consume(MqttPaho paho, Ledger ledger) throws InterruptedException {
        while (consuming) {
            MqttPaho.Arrival arrival = isConnected(paho) ? paho.arrivals.poll(100, TimeUnit.MILLISECONDS) : null;
            if (arrival != null) {
                ledger.delivered(arrival.text(), arrival.message().isDuplicate());
            }
        }
        return null;
    }

    private Void consumeInPython(String clientId, Ledger ledger) throws IOException, InterruptedException {
        String script = Product.INTEROP_DIR.resolve("mqtt/subscriber.py").toString();
        try (var python = new LineProcess(new ProcessBuilder("/usr/bin/python3", script, String.valueOf(broker.port("mqtt")), clientId))) {
            while (consuming) {
                String line = python.poll(100);
                if (line != null) {
                    ledger.delivered(line, false);
                }
            }
        }
        return null;
    }
}
