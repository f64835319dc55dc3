package amqd.interop.network;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import jakarta.jms.Session;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;

/** A virtual topic with local="true", across a two-way bridge. */
class LocalVirtualTopicTest {
    @Test
    void onlyTheSendersBrokerFillsItsQueues() throws Exception {
        var topic = new ActiveMQTopic("VirtualTopic.news");
        var nearQueue = new ActiveMQQueue("Consumer.Near.VirtualTopic.news");
        var farQueue = new ActiveMQQueue("Consumer.Far.VirtualTopic.news");
        try (var far = new Broker("local-virtual").with("name", "far").with("connectors", "").start();
                var near = new Broker("local-virtual").with("name", "near").with("connectors", """
                        <networkConnector duplex="true" uri="static:(%s)">
                          <excludedDestinations><queue physicalName="Consumer.Far.>"/></excludedDestinations>
                        </networkConnector>""".formatted(far.url())).start();
                var ann = new Client(near.url(), Session.AUTO_ACKNOWLEDGE);
                var bob = new Client(far.url(), Session.AUTO_ACKNOWLEDGE)) {
            Inbox unbridged = bob.consume(farQueue);
            Inbox bridged = bob.consume(nearQueue);
            Inbox subscriber = bob.consume(topic);
            for (String name : new String[] {"Queue." + nearQueue.getPhysicalName(), "Topic." + topic.getPhysicalName()}) {
                ann.consume(new ActiveMQTopic("ActiveMQ.Advisory.Consumer." + name)).next();
            }
            ann.send(topic, "1", "2", "3");

            subscriber.expectOnly("1", "2", "3");
            bridged.expectOnly("1", "2", "3");
            unbridged.expectNothing();
            bob.send(topic, "home");
            unbridged.expectOnly("home");
        }
    }
}
