package amqd.interop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Wait;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.eclipse.paho.client.mqttv3.IMqttDeliveryToken;
import org.eclipse.paho.client.mqttv3.MqttAsyncClient;
import org.eclipse.paho.client.mqttv3.MqttCallback;
import org.eclipse.paho.client.mqttv3.MqttConnectOptions;
import org.eclipse.paho.client.mqttv3.MqttException;
import org.eclipse.paho.client.mqttv3.MqttMessage;
import org.eclipse.paho.client.mqttv3.persist.MemoryPersistence;

/** A Paho client of MQTT 3.1 and 3.1.1, whose calls wait for their answers, and which keeps what it receives. */
final class MqttPaho implements AutoCloseable, MqttCallback {
    record Arrival(String topic, MqttMessage message) {
        String text() {
            return new String(message.getPayload(), UTF_8);
        }

        /** As "topic text QoS", and then "retained" if it is. */
        @Override
        public String toString() {
            return topic + " " + text() + " " + message.getQos() + (message.isRetained() ? " retained" : "");
        }
    }

    private static final long PATIENCE = Wait.PATIENCE.toMillis();

    final MqttAsyncClient client;
    final MqttConnectOptions options = new MqttConnectOptions();
    final BlockingQueue<Arrival> arrivals = new LinkedBlockingQueue<>();
    private final CountDownLatch lost = new CountDownLatch(1);
    boolean sessionPresent;

    MqttPaho(String url, String clientId) throws MqttException {
        client = new MqttAsyncClient(url, clientId, new MemoryPersistence());
        client.setCallback(this);
        options.setMqttVersion(MqttConnectOptions.MQTT_VERSION_3_1_1);
        options.setMaxInflight(1000); // Paho frees a place only some time after it has reported the ack
    }

    MqttPaho stored() {
        options.setCleanSession(false);
        return this;
    }

    MqttPaho as(String user, String password) {
        options.setUserName(user);
        options.setPassword(password.toCharArray());
        return this;
    }

    MqttPaho connect() throws MqttException {
        var token = client.connect(options);
        token.waitForCompletion(PATIENCE);
        sessionPresent = token.getSessionPresent();
        return this;
    }

    int trySubscribe(String filter, int qos) throws MqttException {
        var token = client.subscribe(filter, qos);
        token.waitForCompletion(PATIENCE);
        return token.getGrantedQos()[0];
    }

    MqttPaho subscribe(String filter, int qos) throws MqttException {
        assertThat(trySubscribe(filter, qos)).as("the granted QoS").isEqualTo(qos);
        return this;
    }

    void publish(String topic, String text, int qos) throws MqttException {
        client.publish(topic, text.getBytes(UTF_8), qos, false).waitForCompletion(PATIENCE);
    }

    void retain(String topic, String text) throws MqttException {
        client.publish(topic, text.getBytes(UTF_8), 1, true).waitForCompletion(PATIENCE);
    }

    Arrival next() throws InterruptedException {
        Arrival arrival = arrivals.poll(PATIENCE, TimeUnit.MILLISECONDS);
        assertThat(arrival).as("a message").isNotNull();
        return arrival;
    }

    void expect(String arrival) throws InterruptedException {
        assertThat(next()).hasToString(arrival);
    }

    void expectLoss() throws InterruptedException {
        assertThat(lost.await(PATIENCE, TimeUnit.MILLISECONDS)).as("the connection has ended").isTrue();
    }

    void leave() throws MqttException {
        client.disconnect().waitForCompletion(PATIENCE);
    }

    /** Hangs up without a DISCONNECT. */
    void drop() throws MqttException {
        client.disconnectForcibly(0, 1, false);
    }

    @Override
    public void close() {
        try {
            drop();
            client.close(true);
        } catch (MqttException busy) {
            // It was connecting or disconnecting, and its threads end with that.
        }
    }

    @Override
    public void messageArrived(String topic, MqttMessage message) {
        arrivals.add(new Arrival(topic, message));
    }

    @Override
    public void connectionLost(Throwable cause) {
        lost.countDown();
    }

    @Override
    public void deliveryComplete(IMqttDeliveryToken token) {}
}
