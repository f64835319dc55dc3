package amqd.interop.network;

import amqd.interop.harness.Broker;
import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import jakarta.jms.Destination;
import jakarta.jms.Session;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;

/** Virtual topics with local="true", and temporary queues, across a two-way bridge. */
class BridgedRoutingTest {
    @Test
    void onlyTheSendersBrokerFillsItsQueues() throws Exception {
        var topic = new ActiveMQTopic("VirtualTopic.news");
        var nearQueue = new ActiveMQQueue("Consumer.Near.VirtualTopic.news");
        var farQueue = new ActiveMQQueue("Consumer.Far.VirtualTopic.news");
        try (var far = new Broker("bridged-routing").with("name", "far").with("connectors", "").start();
                var near = new Broker("bridged-routing").with("name", "near").with("connectors", """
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

    @Test
    @Differs("Classic refuses its own bridge a temporary queue of another connection")
    void staticBridgeCarriesRepliesIfItListsTemporaryQueues() throws Exception {
        var requests = new ActiveMQQueue("requests");
        String connector = """
                <networkConnector staticBridge="true" uri="static:(%s)">
                  <staticallyIncludedDestinations>%s</staticallyIncludedDestinations>
                </networkConnector>""";
        try (var far = new Broker("bridged-routing").with("name", "far");
                var near = new Broker("bridged-routing").with("name", "near")) {
            near.with("connectors", connector.formatted(far.url(), "<queue physicalName='requests'/>")).start();
            far.with("connectors", connector.formatted(near.url(), "<tempQueue physicalName='>'/>")).start();
            try (var ann = new Client(near.url(), Session.AUTO_ACKNOWLEDGE);
                    var bob = new Client(far.url(), Session.AUTO_ACKNOWLEDGE, "jms.watchTopicAdvisories=false")) {
                Destination replies = ann.session.createTemporaryQueue();
                Inbox inbox = ann.consume(replies);
                ann.send(requests, Draft.text("question").replyTo(replies));
                Destination replyTo = bob.consume(requests).expect("question").getJMSReplyTo();
                bob.send(replyTo, "answer");

                inbox.expectOnly("answer");
            }
        }
    }
}
