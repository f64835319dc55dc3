package amqd.differential;

import static java.util.stream.Collectors.joining;

import java.nio.file.Path;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;

/** Writes a scenario's settings as the activemq.xml that both products read. */
final class BrokerXml {
    /** The options of a policy line that are not attributes of its policyEntry. */
    private static final String[] POLICY_PARTS =
            {"deadLetter", "deadLetterPrefix", "processNonPersistent", "processExpired", "perSubscriber", "retain", "dispatchPolicy"};

    private static final String USERS = """
            <users>
              <authenticationUser username="app" password="secret" groups="users"/>
              <authenticationUser username="bridge" password="secret" groups="users,brokers"/>
            </users>""";

    /** What a bridge line's replay option adds to every policy. */
    private static final String REPLAY =
            "<conditionalNetworkBridgeFilterFactory replayWhenNoConsumers=\"true\" selectorAware=\"true\"/>";

    private final Scenario scenario;

    BrokerXml(Scenario scenario) {
        this.scenario = scenario;
    }

    /** The peer is null for a broker on its own. The store is tuned so that Classic starts quickly. */
    String text(Node node, Node peer, Path data) {
        return """
                <beans xmlns="http://www.springframework.org/schema/beans">
                <broker xmlns="http://activemq.apache.org/schema/core" brokerName="%s" dataDirectory="%s"
                  useJmx="false" useShutdownHook="false" start="false"%s>
                %s
                %s
                <networkConnectors>%s</networkConnectors>
                <persistenceAdapter>
                  <kahaDB directory="%2$s" journalMaxFileLength="256kb" journalMaxWriteBatchSize="64kb"
                    journalDiskSyncStrategy="never" enableIndexDiskSyncs="false" enableIndexRecoveryFile="false"/>
                </persistenceAdapter>
                <plugins>
                %s<statisticsBrokerPlugin/>
                </plugins>
                <transportConnectors>
                  <transportConnector name="openwire" uri="tcp://127.0.0.1:%d"/>
                  <transportConnector name="stomp" uri="stomp://127.0.0.1:%d"/>
                </transportConnectors>
                </broker>
                </beans>
                """.formatted(node.brokerName, escape(data.toString()), each("broker", BrokerXml::attributes) + id(node), interceptors(), policies(),
                each("bridge", line -> line.subject().equals(node.name) ? bridge(line, peer) : ""),
                each("plugin", BrokerXml::plugin), node.openWirePort, node.stompPort);
    }

    /** Classic replays a message only to a broker whose id it carries, and would make up a new one at a restart. */
    private String id(Node node) {
        return scenario.uses("replay") ? attribute("brokerId", node.brokerName) : "";
    }

    private String each(String verb, Function<Line, String> write) {
        return scenario.all(verb).stream().map(write).collect(joining());
    }

    private String interceptors() {
        String all = each("virtual", line -> element("virtualTopic", attribute("name", line.subject()) + attributes(line), ""))
                + each("composite", BrokerXml::composite);
        return all.isEmpty() ? "" : nest(all, "destinationInterceptors", "virtualDestinationInterceptor", "virtualDestinations");
    }

    private static String composite(Line line) {
        var targets = new StringBuilder();
        for (int i = 0; i < 3; i++) {
            String to = line.get("to" + i);
            String selector = line.get("selector" + i);
            if (to != null && selector != null) {
                targets.append(element("filteredDestination", destination(to) + attribute("selector", selector), ""));
            } else if (to != null) {
                targets.append(destinationElement(to));
            }
        }
        return element(
                kind(line.subject()).equals("queue") ? "compositeQueue" : "compositeTopic",
                attribute("name", name(line.subject())) + copy(line, "forwardOnly") + copy(line, "sendWhenNotMatched"),
                nest(targets.toString(), "forwardTo"));
    }

    private String policies() {
        String entries = each("policy", line -> line.subject().equals("default") ? "" : policy(line, destination(line.subject())));
        String fallback = scenario.all("policy").stream()
                .filter(line -> line.subject().equals("default"))
                .map(line -> nest(policy(line, ""), "defaultEntry"))
                .findFirst()
                .orElse(scenario.uses("replay") ? nest(policy(new Line("policy", "default"), ""), "defaultEntry") : "");
        String all = (entries.isEmpty() ? "" : nest(entries, "policyEntries")) + fallback;
        return all.isEmpty() ? "" : nest(all, "destinationPolicy", "policyMap");
    }

    private String policy(Line line, String destination) {
        var parts = new StringBuilder();
        if (line.has("deadLetter")) {
            parts.append(nest(deadLetterStrategy(line), "deadLetterStrategy"));
        }
        if (line.has("retain", "last")) {
            parts.append(nest("<lastImageSubscriptionRecoveryPolicy/>", "subscriptionRecoveryPolicy"));
        } else if (line.has("retain")) {
            String count = attribute("maximumSize", line.get("retain"));
            parts.append(nest(element("fixedCountSubscriptionRecoveryPolicy", count, ""), "subscriptionRecoveryPolicy"));
        }
        if (line.has("dispatchPolicy")) {
            parts.append(nest(element(line.get("dispatchPolicy"), "", ""), "dispatchPolicy"));
        }
        if (scenario.uses("replay")) {
            parts.append(nest(REPLAY, "networkBridgeFilterFactory"));
            line = line.with("enableAudit", line.subject().startsWith("topic") ? null : false); // or Classic drops what returns
        }
        return element("policyEntry", destination + attributes(line, POLICY_PARTS), parts.toString());
    }

    private static String deadLetterStrategy(Line line) {
        String common = copy(line, "processNonPersistent") + copy(line, "processExpired");
        String prefix = line.get("deadLetterPrefix");
        return switch (line.get("deadLetter")) {
            case "shared" -> element("sharedDeadLetterStrategy", common,
                    prefix == null ? "" : nest(destinationElement("queue://" + prefix + "all"), "deadLetterQueue"));
            case "individual" -> element("individualDeadLetterStrategy",
                    common + attribute("queuePrefix", prefix) + attribute("topicPrefix", prefix)
                            + attribute("destinationPerDurableSubscriber", line.get("perSubscriber")), "");
            default -> element(line.get("deadLetter"), "", "");
        };
    }

    private static String plugin(Line line) {
        return element(line.subject(), attributes(line), line.subject().equals("simpleAuthenticationPlugin") ? USERS : "");
    }

    private static String bridge(Line line, Node peer) {
        String uri = "static:(tcp://127.0.0.1:%d)?initialReconnectDelay=50&useExponentialBackOff=false".formatted(peer.openWirePort);
        String excluded = line.has("exclude") ? Stream.of(line.get("exclude").split(",")).map(BrokerXml::destinationElement).collect(joining()) : "";
        return element("networkConnector",
                attribute("name", line.subject()) + attribute("uri", uri) + attribute("userName", "bridge")
                        + attribute("password", "secret") + attributes(line, "exclude", "replay"),
                excluded.isEmpty() ? "" : nest(excluded, "excludedDestinations"));
    }

    private static String kind(String destination) {
        return destination.split("://")[0];
    }

    private static String name(String destination) {
        return destination.split("://")[1];
    }

    private static String destination(String destination) {
        return attribute(kind(destination), name(destination));
    }

    private static String destinationElement(String destination) {
        return element(kind(destination), attribute("physicalName", name(destination)), "");
    }

    private static String attributes(Line line, String... except) {
        return line.options().keySet().stream()
                .filter(key -> !Set.of(except).contains(key))
                .map(key -> copy(line, key))
                .collect(joining());
    }

    private static String copy(Line line, String key) {
        return attribute(key, line.get(key));
    }

    private static String attribute(String name, String value) {
        return value == null ? "" : " %s=\"%s\"".formatted(name, escape(value));
    }

    private static String escape(String text) {
        return text.replace("&", "&amp;").replace("<", "&lt;").replace("\"", "&quot;");
    }

    private static String element(String name, String attributes, String content) {
        return "<%s%s>%s</%1$s>\n".formatted(name, attributes, content);
    }

    private static String nest(String content, String... outermostFirst) {
        for (int i = outermostFirst.length - 1; i >= 0; i--) {
            content = element(outermostFirst[i], "", content);
        }
        return content;
    }
}
