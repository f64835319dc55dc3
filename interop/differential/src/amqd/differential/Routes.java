package amqd.differential;

import jakarta.jms.JMSException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.filter.NonCachedMessageEvaluationContext;
import org.apache.activemq.selector.SelectorParser;

/** Questions about where the messages of a play go, for the filters and the DeliveryCheck. */
record Routes(History history) {
    /** Returns the names in a composite, each with its kind. */
    static List<String> members(String name) {
        String kind = name.substring(0, "queue://".length());
        return Stream.of(name.split(",")).map(member -> member.contains("://") ? member : kind + member).toList();
    }

    /** Returns the names that a step consumes or browses. */
    static List<String> read(Line step) {
        return step.is("subscribe", "browse") && step.has("from") ? members(step.get("from")) : List.of();
    }

    static boolean reads(Line step, String name) {
        return read(step).stream().anyMatch(member -> overlap(member, name));
    }

    /** Whether some name matches both, of which either may be a pattern. */
    static boolean overlap(String a, String b) {
        String[] left = a.split("://|\\.");
        String[] right = b.split("://|\\.");
        for (int i = 0; i < Math.max(left.length, right.length); i++) {
            String one = i < left.length ? left[i] : "";
            String other = i < right.length ? right[i] : "";
            if (one.equals(">") || other.equals(">")) {
                return true;
            }
            if (one.isEmpty() || other.isEmpty() || !one.equals(other) && !one.equals("*") && !other.equals("*")) {
                return false;
            }
        }
        return true;
    }

    /** The setting for virtual topics, which has no options if it is the default. */
    Line virtual() {
        return history.written.all("virtual").stream().findFirst().orElse(new Line("virtual", "VirtualTopic.>"));
    }

    /** Other virtual destinations replace the default ones, and the mirror with them. */
    boolean mirrors() {
        return history.written.uses("useMirroredQueues") && !history.any(setting -> setting.is("virtual", "composite"));
    }

    boolean makesCopies(Line send) {
        return mirrors() || reached(send).size() > 1 || send.get("to").contains("VirtualTopic");
    }

    boolean reachesTopic(Line send) {
        return mirrors() || reached(send).stream().anyMatch(name -> name.startsWith("topic"));
    }

    /** Whether a name is that of a virtual topic's queue, plain or wildcard. */
    boolean isVirtualQueue(String name) {
        return name.startsWith("queue://" + virtual().get("prefix", "Consumer.*.").replace("*.", ""));
    }

    /** Whether a name stands for a queue to which a composite topic forwards. */
    boolean isCompositeTopicsQueue(String name) {
        return name.startsWith("queue") && history.played().all("composite").stream()
                .filter(line -> line.subject().startsWith("topic"))
                .flatMap(Routes::targets)
                .anyMatch(target -> overlap(target, name));
    }

    /** Whether a name stands for a queue that a topic feeds. */
    boolean isFed(String name) {
        return isVirtualQueue(name) || isCompositeTopicsQueue(name);
    }

    static Stream<String> targets(Line composite) {
        return Stream.of("to0", "to1", "to2").filter(composite::has).map(composite::get);
    }

    /** Returns the destinations and patterns that a line names. */
    static Stream<String> named(Line line) {
        Stream<String> sentTo = line.is("send") && line.has("to") ? members(line.get("to")).stream() : targets(line);
        return Stream.concat(read(line).stream(), sentTo);
    }

    /** Returns the names that a send gives, and those to which composites may forward it, once for each route. */
    List<String> reached(Line send) {
        return named(send)
                .flatMap(name -> Stream.concat(Stream.of(name),
                        history.played().all("composite").stream().filter(line -> line.subject().equals(name)).flatMap(Routes::targets)))
                .toList();
    }

    /** Returns the destinations that may have a copy of a send's message, among them the queues of virtual topics. */
    List<String> holders(Line send) {
        List<String> reached = reached(send);
        String prefix = "queue://" + virtual().get("prefix", "Consumer.*.");
        Stream<String> queues = history.played().steps().stream()
                .flatMap(step -> read(step).stream())
                .filter(this::isVirtualQueue)
                .filter(queue -> reached.stream().anyMatch(name -> overlap(queue, name.replace("topic://", prefix) + virtual().get("postfix", ""))));
        Stream<String> others = reached.stream().filter(name -> name.startsWith("queue") || history.any(step -> reads(step, name)));
        return Stream.concat(others, queues).distinct().toList();
    }

    /** Returns the destinations that keep a send's message, once the composites have forwarded it. */
    List<String> keepers(Line send) {
        var keepers = new ArrayList<String>();
        for (String name : members(send.get("to"))) {
            Line composite = history.written.all("composite").stream().filter(line -> line.subject().equals(name)).findFirst().orElse(null);
            if (composite == null) {
                keepers.add(name);
                continue;
            }
            List<String> matched = Stream.of(0, 1, 2)
                    .filter(i -> composite.has("to" + i) && selects(composite.get("selector" + i), false, send))
                    .map(i -> composite.get("to" + i))
                    .toList();
            keepers.addAll(matched);
            if (composite.has("sendWhenNotMatched") ? matched.isEmpty() : composite.has("forwardOnly", "false")) {
                keepers.add(name);
            }
        }
        return keepers;
    }

    /** Whether a topic is virtual, and copies its messages to a queue if that exists. */
    boolean feeds(String topic, String queue) {
        boolean isVirtual = history.any(line -> line.is("virtual")) || !history.any(line -> line.is("composite"));
        String copies = topic.replace("topic://", "queue://" + virtual().get("prefix", "Consumer.*.")) + virtual().get("postfix", "");
        return isVirtual && overlap("topic://" + virtual().subject(), topic) && overlap(queue, copies);
    }

    /** Whether a send's message may be at a destination, other than as a dead letter. */
    boolean mayKeep(String name, Line send) {
        return keepers(send).stream().anyMatch(keeper -> keeper.equals(name) || feeds(keeper, name))
                || mirrors() && (name.contains("Mirror") || isVirtualQueue(name) && Names.areSeveral(name));
    }

    /** Whether a selector, which may be null, takes a send's message. One with a protocol option has its properties as text, as in STOMP. */
    static boolean selects(String selector, boolean convertsText, Line send) {
        if (selector == null) {
            return true;
        }
        // Classic shares the parser's cache, which mixes up the two kinds, so each has white space that no scenario has.
        String text = (convertsText ? "convert_string_expressions:(\t%s)" : "(\n%s)").formatted(selector);
        try {
            var message = new ActiveMQMessage();
            message.setJMSPriority(send.number("priority", 4));
            message.setJMSType(send.get("type"));
            if (send.has("n")) {
                message.setObjectProperty("n", send.has("protocol") ? send.get("n") : (Object) send.number("n", 0));
            }
            var context = new NonCachedMessageEvaluationContext();
            context.setMessageReference(message);
            return SelectorParser.parse(text).matches(context);
        } catch (JMSException e) {
            throw new IllegalArgumentException("cannot apply the selector " + selector, e);
        }
    }

    /** Whether the steps so far leave no doubt that a queue exists. */
    boolean exists(String queue) {
        boolean exists = false;
        for (Line step : history.played().steps()) {
            if (step.is("delete") && step.has("name", queue)) {
                exists = false;
            } else if (step.has("from", queue) || step.is("send") && named(step).anyMatch(queue::equals)) {
                exists = true;
            }
        }
        return exists;
    }

    /** Returns the sends of the transactions that are open. */
    List<Line> uncommitted() {
        List<Line> steps = history.played().steps();
        return steps.stream()
                .filter(send -> send.is("send") && history.connection(send).has("ack", "transacted"))
                .filter(send -> history.since(send::equals).stream().noneMatch(step -> step.is("restart")
                        || step.subject().equals(send.subject()) && step.is("commit", "rollback", "disconnect", "drop")))
                .toList();
    }
}
